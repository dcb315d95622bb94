"""Rounds of probes: nothing starts for the first time until every node with a lock has looked for it."""

from hacore.cluster.catalog import digest_of
from hacore.config.model import Resource, Wanted
from hacore.records import keys
from hacore.records.orders import Status
from hacrm.decide.draft import Draft
from hacrm.decide.resource.claims import Claims


def is_probed(draft: Draft, resource: Resource) -> bool:
    return draft.record(resource.name).probed == digest_of(resource)


def review_probes(draft: Draft, resource: Resource, claims: Claims, everyone_has_done: int) -> None:
    name, record = resource.name, draft.record(resource.name)
    outdated = any(order.resource.run != resource.run for order in draft.orders(name).values())
    unmanaged = draft.directive.disarmed or draft.wanted(name) is Wanted.IGNORED
    if unmanaged or outdated or claims.rival_of(draft, resource):
        draft.update(name, probed="", round=None)
        return
    digest = digest_of(resource)
    if record.probed == digest:
        return
    if record.round is None or record.probing != digest:
        draft.update(name, probed="", probing=digest, round=draft.state.directive.round + 1)
    elif record.round <= min(everyone_has_done, draft.state.directive.round) and not _doubts(draft, name):
        draft.update(name, probed=digest, probing="", round=None)


def round_done_by_all(draft: Draft) -> int:
    rounds = [draft.finished_round(node) for node in _expected(draft)]
    return min((-1 if each is None else each for each in rounds), default=-1)


def awaited_probes(draft: Draft, name: str) -> tuple[str, bool]:
    """What its first start waits for, and whether that passes by itself."""
    if doubts := _doubts(draft, name):
        return "; ".join(doubts), False
    needed = draft.record(name).round or 0
    late = [node for node in _expected(draft) if (draft.finished_round(node) or 0) < needed]
    if silent := [node for node in late if not draft.responsive(node)]:
        locks = [draft.live_lock(node) for node in silent]
        passes = all(lock is not None and lock.terms.promise is not None for lock in locks)
        return f"{silent[0]} has not probed it, and is silent: {draft.node(silent[0]).reason}", passes
    return "waiting for every node to probe it", True


def _expected(draft: Draft) -> list[str]:
    return [node for node in draft.node_names() if draft.live_lock(node) or keys.LOCKS + node in draft.state.damaged]


def _doubts(draft: Draft, name: str) -> list[str]:
    return [
        f"{node} cannot tell whether it runs there: {report.detail}"
        for node, report in sorted(draft.state.reports.get(name, {}).items())
        if not report.order and report.status is Status.UNKNOWN
        if (lock := draft.live_lock(node)) is not None and lock.epoch == report.epoch
    ]
