"""Which resources need looking at, so that one event costs time in proportion to what it touches."""

from collections.abc import Mapping

from hacore.cluster.state import State
from hacore.config.replicas import configured_name, replica_name
from hacore.records import keys
from hacrm.decide.resource.claims import Claims


class DirtySet:
    """The resources that the next round has to look at. One too many costs only time; one too few is a bug."""

    def __init__(self) -> None:
        self.everything = True
        self.resources: set[str] = set()
        self.nodes: set[str] = set()
        self.blocked: set[str] = set()  # No key of theirs shows the end of their wait, so every round looks.
        self.timers: dict[str, float] = {}
        self.claims = Claims()
        self._replicas: Mapping[str, tuple[str, ...]] = {}

    def note(self, key: str) -> None:
        """Notes that the value of this key has changed."""
        for prefix in (keys.ORDERS, keys.REPORTS):
            if key.startswith(prefix):
                self.resources.add(key.removeprefix(prefix).partition("/")[2])
                return
        if key.startswith(keys.RESOURCES):
            self.resources.add(key.removeprefix(keys.RESOURCES))
        elif key.startswith((keys.INSTANCES, keys.IDENTITY, keys.SIZES)):
            self.everything = True
        elif key.startswith((keys.LOCKS, keys.ENROLMENTS, keys.PROBE_ROUNDS, keys.NODES)):
            self.nodes.add(key.rpartition("/")[2])

    def drop(self, name: str) -> None:
        self.blocked.discard(name)
        self.timers.pop(name, None)

    def take(self, state: State, now: float) -> list[str]:
        if state.catalog.replicas is not self._replicas:  # Replicas come and go with their nodes.
            self.everything |= state.catalog.replicas != self._replicas
            self._replicas = state.catalog.replicas
        if self.everything:
            names = {*state.catalog.resources, *state.resources, *state.orders, *self.resources, *self.claims.held}
        else:
            # A retry brings back what requires the resource too, and the plan must hold both.
            self.resources.update(name for name, time in self.timers.items() if time <= now)
            tied = self._tied_to_nodes(state)
            if state.catalog.replicas:  # What depends on a replica need not be on its node.
                self.resources |= tied
            names = self.resources | self._neighbours(state) | self.blocked | tied
        self.everything, self.resources, self.nodes = False, set(), set()
        return sorted(names)

    def _neighbours(self, state: State) -> set[str]:
        catalog, names = state.catalog, set[str]()
        for name in self.resources:
            names.update(catalog.followers.get(name, ()))
            if (resource := catalog.resources.get(name)) is not None:
                for other in resource.requires + resource.after + resource.beside:
                    names.update(catalog.replicas.get(other, (other,)))
                if resource.replicas:
                    names.update(catalog.replicas[configured_name(name)])
        return names

    def _tied_to_nodes(self, state: State) -> set[str]:
        nodes = self.nodes
        if not nodes:
            return set()
        names = {name for name, orders in state.orders.items() if not nodes.isdisjoint(orders)}
        names.update(replica_name(name, node) for name in state.catalog.replicas for node in nodes)
        names.update(name for name, reports in state.reports.items() if not nodes.isdisjoint(reports))
        names.update(
            name
            for name, record in state.resources.items()
            if record.placement.target in nodes or ((held := record.placement.held) and held.node in nodes)
        )
        return names
