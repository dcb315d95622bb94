"""Rounds of probes: nothing starts for the first time until every node with a lock has looked for it."""

from hacore.cluster.catalog import digest_of
from hacore.config.model import Resource, Wanted
from hacore.records import keys
from hacore.records.orders import Status
from hacrm.decide.draft import Draft
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.transitions.probes import probes_completed, probes_outdated, probes_requested


def is_probed(draft: Draft, resource: Resource) -> bool:
    return draft.record(resource.name).probes.probed == digest_of(resource)


def review_probes(draft: Draft, resource: Resource, claims: Claims, finished_by_all: int) -> None:
    name, probes = resource.name, draft.record(resource.name).probes
    redefined = any(order.resource.run != resource.run for order in draft.orders(name).values())
    unmanaged = draft.directive.disarmed or draft.wanted(name) is Wanted.IGNORED
    if unmanaged or redefined or claims.rival_of(draft, resource):
        draft.change_probes(name, probes_outdated)
        return
    digest, last_called = digest_of(resource), draft.state.directive.round
    if probes.probed == digest:
        return
    if probes.round is None or probes.probing != digest:
        draft.change_probes(name, probes_requested, digest, last_called + 1)
    elif probes.round <= min(finished_by_all, last_called) and not unsure_nodes(draft, name):
        draft.change_probes(name, probes_completed)


def round_finished_by_all(draft: Draft) -> int:
    """Returns the last round that every node has finished, or -1 if one has finished none."""
    rounds = [draft.finished_round(node) for node in _expected_nodes(draft)]
    return min((-1 if each is None else each for each in rounds), default=-1)


def late_nodes(draft: Draft, name: str) -> list[str]:
    """Returns the nodes that have not finished the round that this resource waits for."""
    needed = draft.record(name).probes.round or 0
    return [node for node in _expected_nodes(draft) if (draft.finished_round(node) or 0) < needed]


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
