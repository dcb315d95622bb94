"""Carries out `on_stop_failure = "fence"`. The node is emptied first, and then fenced."""

from collections.abc import Iterable

from hacore.config.model import OnStopFailure
from hacore.records.events import Level
from hacore.records.orders import Status
from hacrm.decide.draft import Draft
from hacrm.decide.node.states import ask_for_fence
from hacrm.decide.node.transitions import condemned, spared
from hacrm.decide.resource.dependencies import stuck_dependent
from hacrm.decide.resource.phase import ResourcePhase, phase_of


def condemn_nodes(draft: Draft, stuck: Iterable[str]) -> None:
    doomed = {
        copy.node
        for name in stuck
        for copy in draft.copies(name)
        if copy.status is Status.STOP_FAILED and not draft.is_harmless(copy.order)
        if (draft.resource(name) or copy.order.resource).on_stop_failure is OnStopFailure.FENCE
    }
    for node in [each for each in draft.node_names() if each in doomed or draft.node(each).condemned]:
        lock, record = draft.live_lock(node), draft.node(node)
        if lock is None or node not in doomed or draft.directive.disarmed:
            draft.change_node(node, spared)
        elif not record.condemned:
            draft.change_node(node, condemned)
        elif lock.fence_mark is None and record.fence is None and _is_emptied(draft, node):
            ask_for_fence(draft, node, lock.epoch)
            draft.tell("fence", f"{node} is to be fenced, because a stop has failed there", Level.ERROR, node=node)


def _is_emptied(draft: Draft, node: str) -> bool:
    return all(_cannot_leave(draft, name) for name in draft.owned_by(node))


def _cannot_leave(draft: Draft, name: str) -> bool:
    phase = phase_of(draft, name)
    if phase is ResourcePhase.IGNORED or draft.stuck(name):
        return True
    return phase is ResourcePhase.STOP_DUE and stuck_dependent(draft, name) is not None
