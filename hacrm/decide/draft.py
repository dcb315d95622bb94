"""A decision in the making: the store's state, with this round's changes laid over it."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.config.model import Resource, Wanted
from hacore.frozen import Frozen
from hacore.records.cluster import Disarm
from hacore.records.events import Event, Level
from hacore.records.locks import Lock
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.orders import Action, Order, Report, Status
from hacore.records.requests import Answer
from hacore.records.resources import ResourceRecord

RUNS = (Action.START, Action.ADOPT, Action.MIGRATE)


class Copy(Frozen, frozen=True):
    """A node on which a resource may be running."""

    node: str
    order: Order
    report: Report | None  # only one that answers this order

    @property
    def action(self) -> Action:
        return self.order.action

    @property
    def status(self) -> Status:
        if self.report is None:
            return Status.BUSY
        return Status.STOP_FAILED if self.report.stuck else self.report.status

    @property
    def detail(self) -> str:
        return "" if self.report is None else self.report.detail


class Draft:
    def __init__(self, state: State, now: float) -> None:
        """`now` is cluster time."""
        self.state = state
        self.now = now
        self.catalog = state.catalog
        self.settings = state.config.cluster
        self.manager_state = state.manager_state
        self.directive = state.directive
        self.changed_records: dict[str, ResourceRecord | None] = {}
        self.changed_orders: dict[str, dict[str, Order]] = {}
        self.changed_nodes: dict[str, NodeRecord] = {}
        self.ended_locks: dict[str, Lock] = {}  # they free nothing until a later round has seen them committed
        self.answers: dict[str, Answer] = {}
        self.other_records: dict[str, object | None] = {}  # by key; None deletes
        self.new_format: int | None = None
        self.events: list[Event] = []
        self._node_names = sorted({*state.enrolments, *state.locks, *state.nodes})

    # Resources

    def resource(self, name: str) -> Resource | None:
        """None once it has left the config."""
        return self.catalog.resources.get(name)

    def record(self, name: str) -> ResourceRecord:
        record = self.changed_records.get(name) or self.state.resources.get(name)
        return record or ResourceRecord(uid="")

    def update(self, name: str, **changes: Any) -> None:
        record = self.record(name)
        if any(getattr(record, field) != value for field, value in changes.items()):
            self.changed_records[name] = replace(record, **changes)

    def own_wanted(self, name: str) -> Wanted:
        """By the file and the operator's wish alone."""
        resource, wish = self.resource(name), self.record(name).wish
        if resource is None:
            return Wanted.IGNORED if wish is not None and wish.state is Wanted.IGNORED else Wanted.STOPPED
        return resource.state if wish is None or wish.state_revision != resource.state_revision else wish.state

    def wanted(self, name: str) -> Wanted:
        wanted = Wanted.IGNORED if self.directive.disarmed is Disarm.IGNORE else self.own_wanted(name)
        barred = self.manager_state.stopped or (name in self.catalog.oversized and not self.orders(name))
        return Wanted.STOPPED if barred and wanted is Wanted.STARTED else wanted

    # Orders

    def orders(self, name: str) -> Mapping[str, Order]:
        return self.changed_orders[name] if name in self.changed_orders else self.state.orders.get(name, {})

    def copies(self, name: str) -> list[Copy]:
        reports = self.state.reports.get(name, {})
        return [
            Copy(node, order, _answer(order, reports.get(node))) for node, order in sorted(self.orders(name).items())
        ]

    def copy(self, name: str, *actions: Action) -> Copy | None:
        for node, order in self.orders(name).items():
            if order.action in actions:
                return Copy(node, order, _answer(order, self.state.reports.get(name, {}).get(node)))
        return None

    def main(self, name: str) -> Copy | None:
        """The one copy that the cluster keeps running."""
        return self.copy(name, *RUNS)

    def stuck(self, name: str) -> Copy | None:
        return next((copy for copy in self.copies(name) if copy.status is Status.STOP_FAILED), None)

    def issue(self, node: str, action: Action, resource: Resource, **fields: Any) -> None:
        """A new order. It is for the epoch of the one that it replaces, and as loose as that one."""
        if (storable := self.storable(resource)) is None:
            return
        earlier = self.orders(resource.name).get(node)
        fields.setdefault("unprotected", action is Action.WATCH or (earlier is not None and earlier.unprotected))
        if "epoch" not in fields:
            fields["epoch"] = self.state.locks[node].epoch if earlier is None else earlier.epoch
        self.manager_state = replace(self.manager_state, serial=self.manager_state.serial + 1)
        self.set_order(node, Order(id=self.manager_state.serial, action=action, resource=storable, **fields))

    def storable(self, resource: Resource) -> Resource | None:
        """One that has grown too large for an order keeps its earlier policy, for as long as it runs the same way."""
        if resource.name not in self.catalog.oversized:
            return resource
        ordered = [order.resource for order in self.orders(resource.name).values()]
        return resource if resource in ordered else next((each for each in ordered if each.run == resource.run), None)

    def set_order(self, node: str, order: Order) -> None:
        self.changed_orders[order.resource.name] = {**self.orders(order.resource.name), node: order}

    def withdraw(self, name: str, node: str) -> None:
        self.changed_orders[name] = {each: order for each, order in self.orders(name).items() if each != node}

    def owned_by(self, node: str) -> tuple[str, ...]:
        return tuple(sorted(name for name in {*self.state.orders, *self.changed_orders} if node in self.orders(name)))

    # Nodes

    def node_names(self) -> list[str]:
        return self._node_names

    def node(self, name: str) -> NodeRecord:
        return self.changed_nodes.get(name) or self.state.nodes.get(name) or NodeRecord()

    def update_node(self, name: str, **changes: Any) -> None:
        if (record := replace(self.node(name), **changes)) != self.node(name) or name not in self.state.nodes:
            self.changed_nodes[name] = record

    def live_lock(self, node: str) -> Lock | None:
        lock = self.state.locks.get(node)
        return lock if lock is not None and lock.ended is None else None

    def responsive(self, node: str) -> bool:
        return self.node(node).state in (NodeState.ONLINE, NodeState.MAINTENANCE)

    def reachable(self, copy: Copy) -> bool:
        """Its node is alive, and still in the epoch that the order is for."""
        return self.responsive(copy.node) and self.node(copy.node).epoch == copy.order.epoch

    def finished_round(self, node: str) -> int | None:
        """The last round of probes that the node has finished in its present epoch."""
        lock, survey = self.live_lock(node), self.state.probe_rounds.get(node)
        return survey.round if lock is not None and survey is not None and survey.epoch == lock.epoch else None

    def tell(self, kind: str, text: str, level: Level = Level.INFO, **about: str | None) -> None:
        self.events.append(Event(kind, text, level=level, **about))


def _answer(order: Order, report: Report | None) -> Report | None:
    return report if report is not None and (report.epoch, report.order) == (order.epoch, order.id) else None
