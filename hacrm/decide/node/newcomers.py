"""A newcomer is a node that some other host has not written down yet. This module says what it may not do.

`hacore/cluster/roster.py` says why.
"""

from collections.abc import Iterable

from hacore.cluster import roster
from hacore.records.orders import Action
from hacrm.decide.draft import Draft
from hacrm.decide.requests.refusal import RequestRefused


def limits(draft: Draft) -> dict[str, float]:
    """Returns for each newcomer how long the cluster would wait for it at the least, if the store were wiped now."""
    enrolments = draft.state.enrolments
    return {
        name: min(enrolments[other].promise for other in unaware)
        for name, unaware in sorted(roster.newcomers(draft.state).items())
    }


def outlasts_the_wait(draft: Draft, node: str) -> bool:
    """Whether the node's promise is longer than that wait. Such a node is given nothing to run."""
    limit = draft.directive.newcomers.get(node)
    return limit is not None and (lock := draft.live_lock(node)) is not None and (lock.terms.promise or 0.0) > limit


def absent_writers(draft: Draft, node: str) -> list[str]:
    """Returns the nodes that have not written this one down, and will not until they are back."""
    unaware = roster.newcomers(draft.state).get(node, ()) if node in draft.directive.newcomers else ()
    return [other for other in unaware if not draft.responsive(other)]


def owners(draft: Draft) -> list[str]:
    """Returns the newcomers that may be running something under their promise."""
    return [
        node
        for node in draft.directive.newcomers
        if any(
            (order := draft.orders(name)[node]).action is not Action.WATCH and order.resource.exclusive
            for name in draft.owned_by(node)
        )
    ]


def refuse_lifting_promise(draft: Draft, nodes: Iterable[str]) -> None:
    for node in nodes:
        if absent := absent_writers(draft, node):
            raise RequestRefused(
                f"what runs on {node} must stay under its promise, because {', '.join(absent)} has not written that "
                f"node down, and a wiped store could forget it. Start halrm on {absent[0]}, run "
                f"`hactl node remove {absent[0]}`, or first move everything off {node}"
            )
