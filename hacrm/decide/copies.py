"""Where a resource may be running. This is the only place that frees one."""

from msgspec.structs import replace

from hacore.config.model import Ocf, Process, Resource, Wanted
from hacore.records import keys
from hacore.records.events import Level
from hacore.records.groups import Phase
from hacore.records.locks import Ending
from hacore.records.orders import Action, Status
from hacrm.decide import targets
from hacrm.decide.claims import Claims
from hacrm.decide.draft import RUNS, Copy, Draft

SEEN_OFF = (Ending.FENCED, Ending.CONFIRMED)
FOUND = (Status.RUNNING, Status.FAILED)


def review_copies(draft: Draft, name: str, claims: Claims) -> None:
    if (receiver := draft.copy(name, Action.RECEIVE)) and draft.copy(name, Action.MIGRATE) and not receiver.order.loose:
        # From now on the guest may land on that host, even in a later boot, which no promise covers.
        draft.set_order(receiver.node, replace(receiver.order, loose=True))
    for copy in draft.copies(name):
        if copy.action is Action.RECEIVE and copy.order.loose:
            continue  # nothing about the target frees it until the source's job is over
        lock = draft.live_lock(copy.node)
        if lock is not None and lock.epoch == copy.order.epoch:
            _review_live(draft, name, copy, claims)
        elif copy.node in draft.state.locks:  # a lock that is damaged or lost has not ended
            _review_ended(draft, name, copy, claims)
    if (resource := draft.resource(name)) is not None and not claims.rival_of(draft, resource):
        _notice_found(draft, resource)


def _review_live(draft: Draft, name: str, copy: Copy, claims: Claims) -> None:
    if copy.report is None:
        return
    if copy.status is Status.STOPPED and copy.action in (Action.STOP, Action.WATCH):
        if not _looks_for_old_name(draft, name, copy, claims):
            draft.withdraw(name, copy.node)
    elif copy.action is Action.WATCH and is_given_away(draft, name):
        if _pass_on(draft, name, copy, claims):
            draft.withdraw(name, copy.node)
    elif copy.order.loose and copy.report.covered and copy.action is not Action.WATCH and _promises(draft, copy.node):
        draft.set_order(copy.node, replace(copy.order, loose=False))


def is_given_away(draft: Draft, name: str) -> bool:
    """It was ignored when it left the config, so it is no longer the cluster's, and is left running."""
    return draft.resource(name) is None and draft.own_wanted(name) is Wanted.IGNORED


def _pass_on(draft: Draft, name: str, copy: Copy, claims: Claims) -> bool:
    """A copy that is given away may have a new name. True once the store holds an order for it under each of those."""
    if isinstance(copy.order.resource.run, Process | Ocf) and keeps_values(draft, name):
        return False  # the instance that would get them may be its new name
    successors = claims.successors(draft, name)
    if successors and isinstance(copy.order.resource.run, Process):
        return False  # a process is known only by the name that started it
    for successor in successors:
        if copy.node not in draft.orders(successor.name):
            draft.issue(copy.node, Action.WATCH, successor, epoch=copy.order.epoch)
    return all(_has_taken_over(draft, successor, copy.node) for successor in successors)


def keeps_values(draft: Draft, name: str) -> bool:
    """Whether this member is given away, and a group in the config could hand out a value of its instance."""
    instance = draft.state.instances.get(name.rpartition("/")[0])
    if instance is None or not is_given_away(draft, name) or draft.record(name).forgotten:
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
    """Such an order stays, or `_pass_on` would issue it again in every round."""
    resource = draft.resource(name)
    if copy.action is not Action.WATCH or resource is None or not isinstance(resource.run, Ocf):
        return False
    rivals = claims.rivals_of(draft, resource)
    return any(is_given_away(draft, rival) and copy.node in draft.orders(rival) for rival in rivals)


def _promises(draft: Draft, node: str) -> bool:
    """If not, this very round may be ending its epoch, as one that frees nothing."""
    return draft.state.locks[node].terms.promise is not None


def _review_ended(draft: Draft, name: str, copy: Copy, claims: Claims) -> None:
    lock = draft.state.locks[copy.node]
    if (
        not copy.order.loose
        or lock.ended in SEEN_OFF
        or (is_given_away(draft, name) and _pass_on(draft, name, copy, claims))
    ):
        draft.withdraw(name, copy.node)
        if copy.action in RUNS:
            targets.lose_node(draft, name, copy.node, lock if lock.epoch == copy.order.epoch else None)
        if copy.action in (Action.MIGRATE, Action.RECEIVE):
            draft.update(name, probed="", round=None)  # the guest may have landed on a target that has no order
    elif lock.ended is None:
        # No promise covered it, so only the node itself can say what became of it.
        draft.issue(copy.node, Action.WATCH, copy.order.resource, epoch=lock.epoch)


def _notice_found(draft: Draft, resource: Resource) -> None:
    for node, report in sorted(draft.state.reports.get(resource.name, {}).items()):
        lock = draft.state.locks.get(node)
        if report.order or report.status not in FOUND or lock is None or lock.ended in SEEN_OFF:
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
