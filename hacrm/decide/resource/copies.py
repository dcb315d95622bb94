"""Where a resource may be running. This is the only module that frees one.

A resource may be running wherever it has an order. An order is withdrawn when its node reports the copy stopped, or
when the epoch that it was given for has ended. An unprotected order is one that no promise covers, so the end of its
epoch proves nothing: its node has to report, or be known to be off. Only what is not exclusive is freed by silence
alone.
"""

from msgspec.structs import replace

from hacore.config.model import Ocf, Process, Resource, Role
from hacore.config.replicas import node_of_replica
from hacore.records import keys
from hacore.records.events import Level
from hacore.records.groups import Phase
from hacore.records.locks import Ending
from hacore.records.orders import Action, Past, Status
from hacrm.decide.draft import RUNS, Copy, Draft
from hacrm.decide.replicas.standings import is_replica_up
from hacrm.decide.resource import probes, targets
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.transitions.election import following_seen, lead_reported, promotion_unconfirmed
from hacrm.decide.resource.transitions.probes import probes_outdated

SEEN_OFF = (Ending.FENCED, Ending.CONFIRMED)
FOUND = (Status.RUNNING, Status.FAILED)


def review_copies(draft: Draft, name: str, claims: Claims) -> None:
    if (
        (receiver := draft.copy(name, Action.RECEIVE))
        and draft.copy(name, Action.MIGRATE)
        and not receiver.order.unprotected
    ):
        # From now on the guest may land on that host, even in a later boot, which no promise covers.
        draft.set_order(receiver.node, replace(receiver.order, unprotected=True))
    resource = draft.resource(name)
    for ordered in draft.copies(name):
        copy = _as_reported(draft, ordered) if ordered.action is Action.WATCH else ordered
        if copy.action is Action.RECEIVE and copy.order.unprotected:
            continue  # Nothing about the target frees it until the source's job is over.
        if _has_led(draft, copy):
            _note_lead(draft, copy)
        lock = draft.live_lock(copy.node)
        if draft.is_harmless(copy.order) and _is_lost(draft, copy.node):
            _give_up(draft, name, copy)
        elif lock is not None and lock.epoch == copy.order.epoch:
            _review_live(draft, name, copy, claims)
        elif copy.node in draft.state.locks:  # A lock that is damaged or lost has not ended.
            _review_ended(draft, name, copy, claims)
        if resource is not None and copy.order.resource.run != resource.run and copy.node not in draft.orders(name):
            probes.probe_after_old_copy(draft, resource, copy, claims)
    if resource is not None and not claims.rival_of(draft, resource):
        _notice_found(draft, resource)


def _has_led(draft: Draft, copy: Copy) -> bool:
    """Whether this is a role that has been up, though it may be down again. A restored store's reports are too old."""
    if copy.report is None or copy.report.past is not Past.LED or copy.action is Action.WATCH:
        return False
    lock = draft.state.locks.get(copy.node)
    recent = lock is not None and lock.epoch == copy.order.epoch and lock.ended not in SEEN_OFF
    return recent and isinstance(copy.order.resource.run, Role) and copy.node not in draft.manager_state.awaited


def _note_lead(draft: Draft, copy: Copy) -> None:
    """If the last primary has led again, and no term will begin, a follower that is down has missed that."""
    role, election = copy.order.resource, draft.election(copy.order.resource.name)
    over = copy.action is Action.STOP or copy.status is not Status.RUNNING
    if over and not election.term and copy.node == election.primary and copy.order.id > election.ended:
        up = tuple(node for node in election.following if is_replica_up(draft, role, node))
        draft.change_election(role.name, following_seen, up, {}, {})
    draft.change_election(role.name, lead_reported, copy.node, copy.order.at_least)


def _is_lost(draft: Draft, node: str) -> bool:
    lock = draft.state.locks.get(node)
    return lock is not None and (lock.ended is not None or (node in draft.lapsed and not draft.responsive(node)))


def _give_up(draft: Draft, name: str, copy: Copy) -> None:
    """The copy may run on. If its node comes back, a probe finds it."""
    lock = draft.state.locks[copy.node]
    draft.withdraw(name, copy.node)
    if copy.action in RUNS:
        targets.lose_node(draft, name, copy.node, lock if lock.epoch == copy.order.epoch else None)


def _as_reported(draft: Draft, copy: Copy) -> Copy:
    """A `watch` order that only probed may have found a copy. No promise covers that one."""
    if copy.order.unprotected or copy.report is None or copy.status is Status.STOPPED:
        return copy
    order = replace(copy.order, unprotected=True)
    draft.set_order(copy.node, order)
    return replace(copy, order=order)


def _review_live(draft: Draft, name: str, copy: Copy, claims: Claims) -> None:
    if copy.report is None:
        return
    if copy.status is Status.STOPPED and copy.action in (Action.STOP, Action.WATCH):
        if not _looks_for_old_name(draft, name, copy, claims):
            draft.withdraw(name, copy.node)
    elif copy.action is Action.WATCH and draft.is_left_running(name):
        if _pass_on(draft, name, copy, claims):
            draft.withdraw(name, copy.node)
    elif (
        copy.order.unprotected
        and copy.report.covered
        and copy.order.resource.exclusive
        and copy.action is not Action.WATCH
        # Without a promise, this very round may be ending its epoch as one that frees nothing.
        and draft.has_promised(copy.node)
    ):
        draft.set_order(copy.node, replace(copy.order, unprotected=False))


def _pass_on(draft: Draft, name: str, copy: Copy, claims: Claims) -> bool:
    """A copy that is left running may have new names. Returns whether the store holds an order under each of them."""
    if isinstance(copy.order.resource.run, Process | Ocf) and keeps_values(draft, name):
        return False  # The instance that would get its values may be its new name.
    successors = [each for each in claims.successors(draft, name) if node_of_replica(each.name) in (None, copy.node)]
    if successors and isinstance(copy.order.resource.run, Process):
        return False  # A process is known only by the name that started it.
    for successor in successors:
        if copy.node not in draft.orders(successor.name):
            draft.issue(copy.node, Action.WATCH, successor, epoch=copy.order.epoch)
    return all(_has_taken_over(draft, successor, copy.node) for successor in successors)


def keeps_values(draft: Draft, name: str) -> bool:
    """Whether this member is left running, and a group in the config could hand out a value of its instance."""
    instance = draft.state.instances.get(name.rpartition("/")[0])
    if instance is None or not draft.is_left_running(name) or draft.record(name).lifetime.forgotten:
        return False
    values = set(instance.values.values())
    pools = (pool for group in draft.state.config.groups.values() for pool in group.pools.values())
    return instance.phase is Phase.LEAVING and any(not values.isdisjoint(pool) for pool in pools)


def _has_taken_over(draft: Draft, successor: Resource, node: str) -> bool:
    """Many OCF agents name their files after the resource, and so do not see the copy under its new name."""
    if node not in draft.state.orders.get(successor.name, {}):
        return False
    seen = any(copy.node == node and copy.status is Status.RUNNING for copy in draft.copies(successor.name))
    return seen or not isinstance(successor.run, Ocf)


def _looks_for_old_name(draft: Draft, name: str, copy: Copy, claims: Claims) -> bool:
    """Whether this order looks for a rival's copy. It must stay, or `_pass_on` would issue it again in every round."""
    resource = draft.resource(name)
    if copy.action is not Action.WATCH or resource is None or not isinstance(resource.run, Ocf):
        return False
    rivals = claims.rivals_of(draft, resource)
    return any(draft.is_left_running(rival) and copy.node in draft.orders(rival) for rival in rivals)


def _review_ended(draft: Draft, name: str, copy: Copy, claims: Claims) -> None:
    lock, heir = draft.state.locks[copy.node], draft.heir_of(name)
    if (
        not copy.order.unprotected
        or (heir is not None and not heir.exclusive and heir.primary is None)  # It runs on as a replica would.
        or lock.ended in SEEN_OFF
        or (draft.is_left_running(name) and _pass_on(draft, name, copy, claims))
    ):
        draft.withdraw(name, copy.node)
        if copy.action in RUNS:
            targets.lose_node(draft, name, copy.node, lock if lock.epoch == copy.order.epoch else None)
        if copy.action is Action.START and isinstance(copy.order.resource.run, Role) and copy.status is Status.BUSY:
            draft.change_election(name, promotion_unconfirmed, copy.node)
        if copy.action in (Action.MIGRATE, Action.RECEIVE):
            draft.change_probes(name, probes_outdated)  # The guest may have landed on a target that has no order.
    elif lock.ended is None:
        # No promise covered it, so only the node itself can say what became of it.
        draft.issue(copy.node, Action.WATCH, copy.order.resource, epoch=lock.epoch)


def _notice_found(draft: Draft, resource: Resource) -> None:
    for node, report in sorted(draft.state.reports.get(resource.name, {}).items()):
        lock = draft.state.locks.get(node)
        if not report.from_probe or report.status not in FOUND or lock is None or lock.ended in SEEN_OFF:
            continue
        if not resource.exclusive and _is_lost(draft, node):
            continue
        if node not in draft.orders(resource.name) and lock.epoch == report.epoch:
            draft.issue(node, Action.WATCH, resource)


def replace_damaged(draft: Draft, key: str) -> None:
    """An order that cannot be read may be a running copy. Ask its node."""
    node, _, name = key.removeprefix(keys.ORDERS).partition("/")
    resource, lock = draft.resource(name), draft.state.locks.get(node)
    if resource is not None:
        draft.issue(node, Action.WATCH, resource, epoch=lock.epoch if lock else "")
        text = f"the order for {name} on {node} was damaged; it counts as running there until {node} says otherwise"
        draft.tell("damaged", text, Level.ERROR, node=node, resource=name)
