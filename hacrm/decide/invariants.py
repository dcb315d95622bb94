"""What must hold of every decision, checked before it is committed.

The checks compare the orders in the store with those in the draft. They share no code with the steps that gave those
orders, so that one mistake does not get past both. Only what the draft changes is judged: a store that is wrong
already must not keep the manager from mending it.
"""

from collections.abc import Iterator, Mapping
from enum import StrEnum

from hacore.cluster.catalog import claim_of, digest_of
from hacore.config.model import Role, Sync
from hacore.records.locks import Ending
from hacore.records.orders import Action, Order, Status
from hacrm.decide.draft import Draft

_MAY_RUN = (Action.START, Action.ADOPT, Action.MIGRATE)


class Breach(StrEnum):
    """Each value completes the sentence "The decision would ..."."""

    SECOND_COPY = "start it while another order for it exists"
    TWO_MAIN_COPIES = "have two nodes run it"
    FREED_EARLY = "free it without a confirmed stop or an ended epoch"
    UNPROBED = "start it before every node had probed"
    CLAIM_HELD = "start it while another resource may hold its address, unit or domain"
    UNELECTED = "promote a replica that has not answered a poll since the role was free"
    COMMITS_LOST = "promote a replica that may lack an acknowledged commit"
    ORDER_REWRITTEN = "change what an order does without giving it a new id"


def breaches_of(draft: Draft) -> dict[str, Breach]:
    """Returns the resources whose changes must not be committed, each with the first rule that they break."""
    found = {name: breach for name in sorted(draft.changed_orders) if (breach := next(_breaches(draft, name), None))}
    return dict.fromkeys(_with_a_held_claim(draft), Breach.CLAIM_HELD) | found


def why_refused(breaches: Mapping[str, Breach]) -> str:
    if not breaches:
        return ""
    name = min(breaches)
    more = f" (and {len(breaches) - 1} more)" if len(breaches) > 1 else ""
    return (
        f"its decision about {name}{more} is refused, because that would {breaches[name]}. "
        "This is a bug in hacrm: please report it, with the output of `hactl events`"
    )


def _breaches(draft: Draft, name: str) -> Iterator[Breach]:
    before, after = draft.state.orders.get(name, {}), draft.orders(name)
    new = _new_orders(before, after)
    starts = [order for order in new.values() if order.action is Action.START]
    if starts and len(after) > 1:
        yield Breach.SECOND_COPY
    if (
        any(order.action in _MAY_RUN for order in new.values())
        and sum(o.action in _MAY_RUN for o in after.values()) > 1
    ):
        yield Breach.TWO_MAIN_COPIES
    for node, order in before.items():
        if node not in after or (node in new and new[node].action is Action.START):
            if not _is_over(draft, name, node, order):
                yield Breach.FREED_EARLY
        elif node not in new and (after[node].action, after[node].resource.run) != (order.action, order.resource.run):
            yield Breach.ORDER_REWRITTEN
    if any(draft.record(name).probes.probed != digest_of(order.resource) for order in starts):
        yield Breach.UNPROBED
    if any(order.action is Action.START and not _is_elected(draft, node, order) for node, order in new.items()):
        yield Breach.UNELECTED
    if any(order.action is Action.START and _may_lack_commits(draft, node, order) for node, order in new.items()):
        yield Breach.COMMITS_LOST


def _is_elected(draft: Draft, node: str, order: Order) -> bool:
    """The store must show the replica's answer to a poll, beside a role that has no order."""
    role = order.resource
    if not isinstance(role.run, Role) or role.primary is None or role.primary.by_agent:
        return True
    election = draft.record(role.name).election
    if election.accepted == node or (election.primary == node and election.handed_by is not None):
        return True
    stored = draft.state.resources.get(role.name)
    report = draft.state.reports.get(f"{role.name.rpartition('/')[0]}@{node}", {}).get(node)
    if stored is None or report is None or report.standing is None or role.name in draft.state.orders:
        return False
    return report.standing.poll == stored.election.poll != 0


def _may_lack_commits(draft: Draft, node: str, order: Order) -> bool:
    """The store must show that the replica is as far as the last primary, or as all of its synchronous standbys."""
    role, stored = order.resource, draft.state.resources.get(order.resource.name)
    if not isinstance(role.run, Role) or role.primary is None or role.primary.sync in (None, Sync.OFF) or not stored:
        return False
    election, now = stored.election, draft.record(role.name).election
    same_host = not election.primary_removed
    if election.primary is None or now.primary is None or now.accepted == node or (now.primary == node and same_host):
        return False

    def position(on: str) -> tuple[int, ...]:
        report = draft.state.reports.get(f"{role.name.rpartition('/')[0]}@{on}", {}).get(on)
        standing = report.standing if report else None
        return standing.position if standing and standing.poll == election.poll else ()

    def is_no_further(other: str) -> bool:
        return bool(position(other)) and position(other)[0] == position(node)[0] and position(other) <= position(node)

    members = election.quorum.members
    return not (
        position(node)
        and ((same_host and is_no_further(election.primary)) or (members and all(map(is_no_further, members))))
    )


def _new_orders(before: Mapping[str, Order], after: Mapping[str, Order]) -> dict[str, Order]:
    return {node: order for node, order in after.items() if node not in before or before[node].id != order.id}


def _is_over(draft: Draft, name: str, node: str, order: Order) -> bool:
    """Whether the store shows that this order's copy is gone, or is no longer the cluster's to account for."""
    lock, report = draft.state.locks.get(node), draft.state.reports.get(name, {}).get(node)
    if lock is None:
        return False
    if lock.ended in (Ending.FENCED, Ending.CONFIRMED):
        return True
    if order.unprotected and draft.is_left_running(name):
        return True
    resource = draft.catalog.resources.get(name, order.resource)
    if not (order.resource.exclusive or resource.exclusive) and (lock.ended is not None or node in draft.lapsed):
        return True
    if lock.ended is not None or lock.epoch != order.epoch:
        return not order.unprotected
    answered = report is not None and (report.epoch, report.order) == (order.epoch, order.id)
    stopped = report is not None and report.status is Status.STOPPED
    return answered and stopped and order.action in (Action.STOP, Action.WATCH)


def _with_a_held_claim(draft: Draft) -> list[str]:
    started = [
        (name, claim)
        for name, after in sorted(draft.changed_orders.items())
        for order in _new_orders(draft.state.orders.get(name, {}), after).values()
        if order.action is Action.START and (claim := claim_of(order.resource))
    ]
    if not started:
        return []
    holders: dict[str | None, set[str]] = {claim: set() for _, claim in started}
    for name, orders in (draft.state.orders | draft.changed_orders).items():
        for order in orders.values():
            if (held := claim_of(order.resource)) in holders:
                holders[held].add(name)
    return [name for name, claim in started if any(_whole(each) != _whole(name) for each in holders[claim])]


def _whole(name: str) -> tuple[str, str]:
    """The replicas of one resource share its unit."""
    return name.partition("@")[:2]
