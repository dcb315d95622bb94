"""Rounds of probes: nothing starts for the first time until every node with a lock has looked for it."""

from hacore.config.model import Resource, Wanted
from hacore.records import keys
from hacore.records.orders import Action, Status
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.transitions.probes import (
    definition_changed,
    edit_probes_dropped,
    edit_probes_requested,
    probes_completed,
    probes_outdated,
    probes_requested,
    survey_ended,
    survey_spared,
)


def is_probed(draft: Draft, resource: Resource) -> bool:
    return draft.record(resource.name).probes.probed == draft.catalog.digest(resource)


def review_probes(draft: Draft, resource: Resource, claims: Claims, finished_by_all: int) -> None:
    name, probes = resource.name, draft.record(resource.name).probes
    digest, last_called = draft.catalog.digest(resource), draft.state.directive.round
    if probes.earlier not in ("", digest):
        draft.change_probes(name, definition_changed)
    unmanaged = draft.directive.disarmed or draft.wanted(name) is Wanted.IGNORED
    if claims.rival_of(draft, resource):
        keeps = not unmanaged and _only_old_copy_is_probed(draft, resource)
        draft.change_probes(name, edit_probes_dropped if keeps else probes_outdated)
        return
    if unmanaged:
        _survey(draft, name, digest, min(finished_by_all, last_called))
        return
    if probes.probed == digest:
        if probes.round is not None:
            draft.change_probes(name, edit_probes_dropped)
        return
    if probes.round is None or probes.probing != digest:
        runs_on = _only_old_copy_is_probed(draft, resource)
        draft.change_probes(name, edit_probes_requested if runs_on else probes_requested, digest, last_called + 1)
    elif probes.round <= min(finished_by_all, last_called) and not unsure_nodes(draft, name):
        draft.change_probes(name, probes_completed)


def _survey(draft: Draft, name: str, digest: str, finished: int) -> None:
    """The nodes look once for a new definition that is not managed, so that `status` and `plan` know where it runs.

    That never counts as probed, since a copy may be started by hand at any time.
    """
    probes, survey = draft.record(name).probes, f"survey of {digest}"
    if probes.probed == digest:
        draft.change_probes(name, survey_spared, survey)
    elif probes.probing == survey and (probes.round is None or probes.round <= finished):
        draft.change_probes(name, survey_ended, survey)
    elif probes.probing != survey:
        draft.change_probes(name, probes_requested, survey, draft.state.directive.round + 1)


def _only_old_copy_is_probed(draft: Draft, resource: Resource) -> bool:
    main = draft.main(resource.name)
    return main is not None and is_probed(draft, main.order.resource) and not is_probed(draft, resource)


def probe_after_old_copy(draft: Draft, resource: Resource, old: Copy, claims: Claims) -> None:
    """A node does not probe a resource while it has an order for it, so it has yet to look for the new definition.

    Call this when that order, for an earlier definition, has been withdrawn. If the others have probed, only this node
    is asked, so that no silent node or slow monitor prolongs the outage.
    """
    name, lock = resource.name, draft.live_lock(old.node)
    asked = is_probed(draft, resource) and draft.wanted(name) is Wanted.STARTED and not claims.rival_of(draft, resource)
    if asked and lock is not None and lock.epoch == old.order.epoch:
        # Like a probe, the order holds nothing up if the node dies before it answers.
        draft.issue(old.node, Action.WATCH, resource, unprotected=False)
    if old.node not in draft.orders(name):
        draft.change_probes(name, probes_outdated)


def round_finished_by_all(draft: Draft) -> int:
    """Returns the last round that every node has finished, or -1 if one has finished none."""
    rounds = [draft.finished_round(node) for node in _expected_nodes(draft)]
    return min((-1 if each is None else each for each in rounds), default=-1)


def late_nodes(draft: Draft, name: str) -> list[str]:
    """Returns the nodes that have not finished the round that this resource waits for."""
    needed = draft.record(name).probes.round or 0
    return [node for node in _expected_nodes(draft) if (draft.finished_round(node) or 0) < needed]


def silent_nodes(draft: Draft) -> list[str]:
    """Returns the nodes that would hold up a new round."""
    return [node for node in draft.node_names() if not draft.responsive(node) and draft.live_lock(node)]


def unsure_nodes(draft: Draft, name: str) -> dict[str, str]:
    """Returns the nodes whose probe could not tell whether the resource runs there, each with what it reported."""
    return {
        node: report.detail
        for node, report in sorted(draft.state.reports.get(name, {}).items())
        if report.from_probe and report.status is Status.UNKNOWN
        if (lock := draft.live_lock(node)) is not None and lock.epoch == report.epoch
    }


def _expected_nodes(draft: Draft) -> list[str]:
    return [node for node in draft.node_names() if draft.live_lock(node) or keys.LOCKS + node in draft.state.damaged]
