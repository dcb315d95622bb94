"""A decision in the making: the store's state, with this round's changes laid over it."""

from collections.abc import Callable, Collection, Container, Hashable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Concatenate, ParamSpec

from msgspec.structs import replace

from hacore.cluster import layers
from hacore.cluster.state import State
from hacore.config.model import Resource, SystemdUnit, Wanted
from hacore.config.replicas import replica_name
from hacore.frozen import Frozen
from hacore.records.cluster import Disarm
from hacore.records.events import Event, Level
from hacore.records.locks import Lock
from hacore.records.nodes import NodeRecord, NodeState
from hacore.records.orders import Action, Duty, Order, Report, Restart, Status
from hacore.records.requests import Answer
from hacore.records.resources import Election, Failures, Lifetime, Placement, Probes, ResourceRecord, ShownStatus, Stop
from hacrm.decide.tallies import Question, Tallies

RUNS = (Action.START, Action.ADOPT, Action.MIGRATE)
MIGRATES = frozenset((Action.RECEIVE, Action.MIGRATE))
NO_RECORD = ResourceRecord(Lifetime(uid=""))
LONGEST_REASON = 400  # An order has little room beside the largest definition.
_NONE: Mapping[str, Any] = MappingProxyType({})

P = ParamSpec("P")


class Copy(Frozen, frozen=True):
    """A node on which a resource may be running."""

    node: str
    order: Order
    report: Report | None  # A report on any other order does not count.

    @property
    def action(self) -> Action:
        return self.order.action

    @property
    def status(self) -> Status:
        if self.report is None:
            return Status.BUSY
        return Status.STOP_FAILED if self.report.failed_to_stop else self.report.status

    @property
    def has_failed(self) -> bool:
        """It has failed, and its node will not restart it."""
        return self.status in (Status.FAILED, Status.STOP_FAILED)

    @property
    def detail(self) -> str:
        return "" if self.report is None else self.report.detail


class Draft:
    """Every step of a round reads and changes the draft, and none changes `state`. `commits.py` stores the result."""

    def __init__(
        self,
        state: State,
        now: float,
        refused: Container[str] = (),
        wall: float = 0.0,
        lapsed: Container[str] = (),
        overdue: Collection[str] = (),
        back_at: float = 0.0,
        tallies: "Tallies[Draft] | None" = None,
    ) -> None:
        """`now` is cluster time. `wall` is the time of day, which no decision reads. `Facts` explains the next three.

        The resources in `refused` keep their orders, and the sections that follow from those, and have no events. An
        operator's wish, the need for new probes and the status are still stored, since nothing would repeat them.
        """
        self.refused = refused
        self.state = state
        self.now = now
        self.wall = wall
        self.lapsed = lapsed
        self.overdue = overdue
        self.back_at = back_at
        self.catalog = state.catalog
        self.settings = state.config.cluster
        self.manager_state = state.manager_state
        self.directive = state.directive
        self.changed_records: dict[str, ResourceRecord] = {}
        self.deleted_records: set[str] = set()
        self.changed_orders: dict[str, dict[str, Order]] = {}
        self.changed_nodes: dict[str, NodeRecord] = {}
        self.ended_locks: dict[str, Lock] = {}  # They free nothing until a later round sees them committed.
        self.answers: dict[str, Answer] = {}
        self.other_records: dict[str, object | None] = {}  # These go by key, and None deletes one.
        self.new_format: int | None = None
        self.events: list[Event] = []
        self.author = ""  # This round's request came from this operator.
        self._node_names = state.node_names()
        self._copies: dict[str, list[Copy]] = {}
        self._tallies = tallies or Tallies()
        self._tallied_under: tuple[object, object] = (None, None)

    # Resources

    def those(
        self, names: tuple[str, ...], test: Callable[..., object], *args: Hashable, backwards: bool = False
    ) -> Iterator[str]:
        """Yields the names for which `test(draft, name, *args)` is true. The draft must not change meanwhile.

        Answers are kept. So the test may read only that one resource, the nodes' records, and what holds for the whole
        cluster. `backwards` turns round each large layer of a stack, and is for what is waited for: the members are
        taken in order, so the last one's name in a status seldom has to be rewritten.
        """
        if len(names) < layers.MANY:
            return (name for name in names if test(self, name, *args))
        return self._true_tallies().passing(self, self.catalog.layers.split(names), Question(test, args, backwards))

    def first(
        self, names: tuple[str, ...], test: Callable[..., object], *args: Hashable, backwards: bool = False
    ) -> str | None:
        if len(names) >= layers.MANY:
            return next(self.those(names, test, *args, backwards=backwards), None)
        for name in names:
            if test(self, name, *args):
                return name
        return None

    def answers_have_turned(self) -> bool:
        return self._true_tallies().have_turned(self)

    def _true_tallies(self) -> "Tallies[Draft]":
        if self._tallied_under[0] is not self.manager_state or self._tallied_under[1] is not self.directive:
            self._tallied_under = (self.manager_state, self.directive)
            steady = replace(self.manager_state, serial=0, step=0, time=0.0, event_batches=0, moving=False)
            self._tallies.note_circumstances((steady, self.directive.disarmed))
        return self._tallies

    def resource(self, name: str) -> Resource | None:
        """Returns its definition, or None once it has left the config."""
        return self.catalog.resources.get(name)

    def record(self, name: str) -> ResourceRecord:
        return self.changed_records.get(name) or self.state.resources.get(name) or NO_RECORD

    def placement(self, name: str) -> Placement:
        return self.record(name).placement

    def election(self, name: str) -> Election:
        return self.record(name).election

    def change_lifetime(
        self, name: str, transition: Callable[Concatenate[Lifetime, P], Lifetime], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        record = self.record(name)
        if (lifetime := transition(record.lifetime, *args, **kwargs)) != record.lifetime:
            self._put_always(name, replace(record, lifetime=lifetime))

    def change_placement(
        self, name: str, transition: Callable[Concatenate[Placement, P], Placement], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        record = self.record(name)
        if (placement := transition(record.placement, *args, **kwargs)) != record.placement:
            self._put(name, replace(record, placement=placement))

    def change_probes(
        self, name: str, transition: Callable[Concatenate[Probes, P], Probes], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        record = self.record(name)
        if (probes := transition(record.probes, *args, **kwargs)) != record.probes:
            # A refused resource gets no order for a copy that the probes found, so they must not count as complete.
            put = self._put if probes.probed else self._put_always
            put(name, replace(record, probes=probes))

    def change_failures(
        self, name: str, transition: Callable[Concatenate[Failures, P], Failures], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        record = self.record(name)
        if (failures := transition(record.failures, *args, **kwargs)) != record.failures:
            self._put(name, replace(record, failures=failures))

    def change_election(
        self, name: str, transition: Callable[Concatenate[Election, P], Election], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        record = self.record(name)
        if (election := transition(record.election, *args, **kwargs)) != record.election:
            self._put(name, replace(record, election=election))

    def set_stop(self, name: str, stop: Stop) -> None:
        if stop != (record := self.record(name)).stop:
            self._put(name, replace(record, stop=stop))

    def set_status(self, name: str, status: ShownStatus) -> None:
        if status != (record := self.record(name)).status:
            self._put_always(name, replace(record, status=status))

    def new_record(self, name: str, uid: str) -> None:
        if (record := ResourceRecord(Lifetime(uid))) != self.record(name):
            self._put(name, record)

    def delete_record(self, name: str) -> None:
        """The record can be read until the round ends."""
        if name not in self.refused:
            self.deleted_records.add(name)

    def _put(self, name: str, record: ResourceRecord) -> None:
        if name not in self.refused:
            self._put_always(name, record)

    def _put_always(self, name: str, record: ResourceRecord) -> None:
        self.changed_records[name] = record
        self._tallies.note(name)

    def is_left_running(self, name: str) -> bool:
        """It was ignored when it left the config, so it is no longer the cluster's, and nobody stops it."""
        return self.resource(name) is None and self.own_wanted(name) is Wanted.IGNORED

    def heir_of(self, name: str) -> Resource | None:
        """A unit that has gained `replicas` is left running, for its node's replica to adopt. Returns that replica."""
        if name not in self.catalog.replicas or len(orders := self.orders(name)) != 1:
            return None
        [(node, order)] = orders.items()
        heir, run = self.resource(replica_name(name, node)), order.resource.run
        passes = order.action is Action.WATCH or (order.action in RUNS and self.responsive(node))
        return heir if passes and isinstance(run, SystemdUnit) and heir is not None and heir.run == run else None

    def own_wanted(self, name: str) -> Wanted:
        """Returns the state that the config and the operator's wish ask for, whatever the whole cluster does."""
        # No question is asked more often than this one, so it does without `resource` and `record`.
        record = self.changed_records.get(name) or self.state.resources.get(name) or NO_RECORD
        resource, wish = self.catalog.resources.get(name), record.lifetime.wish
        if resource is None:
            ignored = wish is not None and wish.state is Wanted.IGNORED
            return Wanted.IGNORED if ignored or self.heir_of(name) else Wanted.STOPPED
        return resource.state if wish is None or wish.state_revision != resource.state_revision else wish.state

    def wanted(self, name: str) -> Wanted:
        if not (self.directive.disarmed or self.manager_state.stopped or self.catalog.oversized):
            return self.own_wanted(name)
        wanted = Wanted.IGNORED if self.directive.disarmed is Disarm.IGNORE else self.own_wanted(name)
        barred = self.manager_state.stopped or (name in self.catalog.oversized and not self.orders(name))
        return Wanted.STOPPED if barred and wanted is Wanted.STARTED else wanted

    # Orders

    def orders(self, name: str) -> Mapping[str, Order]:
        return self.changed_orders[name] if name in self.changed_orders else self.state.orders.get(name, _NONE)

    def copies(self, name: str) -> list[Copy]:
        """A look at a resource asks for these some twenty times, so they are kept. The caller must not change them."""
        if (copies := self._copies.get(name)) is None:
            copies = self._copies[name] = []
            if orders := self.orders(name):
                reports = self.state.reports.get(name, _NONE)
                for node in sorted(orders):
                    copies.append(Copy(node, orders[node], _answer(orders[node], reports.get(node))))
        return copies

    def copy(self, name: str, *actions: Action) -> Copy | None:
        if (copies := self._copies.get(name)) is None:
            copies = self.copies(name)
        if len(copies) < 2:
            return copies[0] if copies and copies[0].order.action in actions else None
        for node, order in self.orders(name).items():
            if order.action in actions:
                return Copy(node, order, _answer(order, self.state.reports.get(name, {}).get(node)))
        return None

    def main(self, name: str) -> Copy | None:
        """Returns the one copy that the cluster keeps running."""
        if (copies := self._copies.get(name)) is None or len(copies) > 1:
            return self.copy(name, *RUNS)
        return copies[0] if copies and copies[0].order.action in RUNS else None

    def stuck(self, name: str) -> Copy | None:
        for report in self.state.reports[name].values() if name in self.state.reports else ():
            if report.failed_to_stop:  # This is rare, and building the copies is slow.
                return next((copy for copy in self.copies(name) if copy.status is Status.STOP_FAILED), None)
        return None

    def issue(
        self,
        node: str,
        action: Action,
        resource: Resource,
        *,
        epoch: str | None = None,
        unprotected: bool | None = None,
        restart: Restart = Restart.NEVER,
        target: str | None = None,
        duty: Duty | None = None,
        at_least: tuple[int, ...] = (),
        reason: str = "",
    ) -> None:
        """Gives a new order. By default it keeps `epoch` and `unprotected` from the one that it replaces."""
        if (storable := self.storable(resource)) is None or resource.name in self.refused:
            return
        earlier = self.orders(resource.name).get(node)
        if unprotected is None:
            unprotected = (
                action is Action.WATCH or not resource.exclusive or (earlier is not None and earlier.unprotected)
            )
        if epoch is None:
            epoch = self.state.locks[node].epoch if earlier is None else earlier.epoch
        order = Order(
            id=self.next_serial(),
            epoch=epoch,
            action=action,
            resource=storable,
            unprotected=unprotected,
            restart=restart,
            target=target,
            duty=duty,
            at_least=at_least,
            reason=reason[:LONGEST_REASON],
        )
        self.set_order(node, order)

    def next_serial(self) -> int:
        self.manager_state = replace(self.manager_state, serial=self.manager_state.serial + 1)
        return self.manager_state.serial

    def storable(self, resource: Resource) -> Resource | None:
        """A resource that has grown too large for an order keeps its earlier policy while it runs the same way."""
        if resource.name not in self.catalog.oversized:
            return resource
        ordered = [order.resource for order in self.orders(resource.name).values()]
        return resource if resource in ordered else next((each for each in ordered if each.run == resource.run), None)

    def set_order(self, node: str, order: Order) -> None:
        if (name := order.resource.name) not in self.refused:
            self._put_orders(name, {**self.orders(name), node: order})

    def withdraw(self, name: str, node: str) -> None:
        if name not in self.refused:
            self._put_orders(name, {each: order for each, order in self.orders(name).items() if each != node})

    def _put_orders(self, name: str, orders: dict[str, Order]) -> None:
        self.changed_orders[name] = orders
        self._copies.pop(name, None)
        self._tallies.note(name)

    def is_harmless(self, order: Order) -> bool:
        """Whether a second copy does no harm, by the order and by the config alike."""
        resource = self.resource(order.resource.name)
        return not order.resource.exclusive and (resource is None or not resource.exclusive)

    def owned_by(self, node: str) -> tuple[str, ...]:
        return tuple(sorted(name for name in {*self.state.orders, *self.changed_orders} if node in self.orders(name)))

    # Nodes

    def node_names(self) -> list[str]:
        return self._node_names

    def node(self, name: str) -> NodeRecord:
        return self.changed_nodes.get(name) or self.state.nodes.get(name) or NodeRecord()

    def change_node(
        self, name: str, transition: Callable[Concatenate[NodeRecord, P], NodeRecord], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        before = self.node(name)
        if (record := transition(before, *args, **kwargs)) != before or name not in self.state.nodes:
            self.changed_nodes[name] = record
            self._tallies.note_all()

    def live_lock(self, node: str) -> Lock | None:
        lock = self.state.locks.get(node)
        return lock if lock is not None and lock.ended is None else None

    def has_promised(self, node: str) -> bool:
        """Whether the node's resources are freed if it is lost: by its promise or, if it is one of two, by a fence."""
        if (lock := self.live_lock(node)) is None:
            return False
        return lock.terms.promise is not None or (lock.terms.by_fence and node not in self.ended_locks)

    def responsive(self, node: str) -> bool:
        return self.node(node).state in (NodeState.ONLINE, NodeState.MAINTENANCE)

    def reachable(self, copy: Copy) -> bool:
        """Its node is alive, and still in the epoch that the order is for."""
        return self.responsive(copy.node) and self.node(copy.node).epoch == copy.order.epoch

    def finished_round(self, node: str) -> int | None:
        """Returns the last round of probes that the node has finished in its present epoch."""
        lock, done = self.live_lock(node), self.state.probe_rounds.get(node)
        return done.round if lock is not None and done is not None and done.epoch == lock.epoch else None

    def tell(self, kind: str, text: str, level: Level = Level.INFO, **about: str | None) -> None:
        """Adds an event to the cluster's log."""
        if (event := Event(kind, text, level=level, **about)).resource not in self.refused:
            self.events.append(event)


def _answer(order: Order, report: Report | None) -> Report | None:
    return report if report is not None and (report.epoch, report.order) == (order.epoch, order.id) else None
