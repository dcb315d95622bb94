"""Which resources need looking at, so that one event costs time in proportion to what it touches."""

from hacore.cluster.state import State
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
        if self.everything:
            names = {*state.catalog.resources, *state.resources, *state.orders, *self.resources, *self.claims.held}
        else:
            names = self.resources | self._neighbours(state) | self.blocked | self._tied_to_nodes(state)
            names.update(name for name, time in self.timers.items() if time <= now)
        self.everything, self.resources, self.nodes = False, set(), set()
        return sorted(names)

    def _neighbours(self, state: State) -> set[str]:
        catalog, names = state.catalog, set[str]()
        for name in self.resources:
            names.update(catalog.followers.get(name, ()))
            if (resource := catalog.resources.get(name)) is not None:
                names.update(resource.requires, resource.after)
        return names

    def _tied_to_nodes(self, state: State) -> set[str]:
        nodes = self.nodes
        if not nodes:
            return set()
        names = {name for name, orders in state.orders.items() if not nodes.isdisjoint(orders)}
        names.update(name for name, reports in state.reports.items() if not nodes.isdisjoint(reports))
        names.update(
            name
            for name, record in state.resources.items()
            if record.placement.target in nodes or ((held := record.placement.held) and held.node in nodes)
        )
        return names
