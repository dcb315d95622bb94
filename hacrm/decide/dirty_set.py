"""Which resources need looking at, so that one event costs time in proportion to what it touches."""

from collections.abc import Mapping

from hacore.cluster.state import State
from hacore.config.replicas import configured_name, replica_name
from hacore.records import keys
from hacrm.decide.draft import Draft
from hacrm.decide.resource.claims import Claims
from hacrm.decide.tallies import Tallies


class DirtySet:
    """The resources that the next round has to look at. One too many costs only time; one too few is a bug."""

    def __init__(self) -> None:
        self.everything = True
        self.resources: set[str] = set()
        self.nodes: set[str] = set()
        self.blocked: set[str] = set()  # No key of theirs shows the end of their wait, so every round looks.
        # These members of a stack's large layers need a look only once an answer of the `tallies` has turned.
        self.dozing: set[str] = set()
        self.tallies: Tallies[Draft] = Tallies()
        self._turned = False  # That happened in the last round, perhaps by a change whose neighbours did not doze yet.
        self.timers: dict[str, float] = {}
        self.claims = Claims()
        self._replicas: Mapping[str, tuple[str, ...]] = {}

    def note(self, key: str) -> None:
        """Notes that the value of this key has changed."""
        for prefix in (keys.ORDERS, keys.REPORTS):
            if key.startswith(prefix):
                self._note_resource(key.removeprefix(prefix).partition("/")[2])
                return
        if key.startswith(keys.RESOURCES):
            self._note_resource(key.removeprefix(keys.RESOURCES))
        elif key.startswith((keys.INSTANCES, keys.IDENTITY, keys.SIZES)):
            self.everything = True
        elif key.startswith((keys.LOCKS, keys.ENROLMENTS, keys.PROBE_ROUNDS, keys.NODES)):
            self.nodes.add(key.rpartition("/")[2])
            self.tallies.note_all()

    def _note_resource(self, name: str) -> None:
        self.resources.add(name)
        self.tallies.note(name)

    def woken_by(self, draft: Draft) -> list[str]:
        """Returns those that doze, if an answer has turned."""
        if not draft.answers_have_turned():
            return []
        self._turned = True
        return self._wake()

    def _wake(self) -> list[str]:
        names, self.dozing = sorted(self.dozing), set()
        return names

    def drop(self, name: str) -> None:
        self.dozing.discard(name)
        self.blocked.discard(name)
        self.timers.pop(name, None)

    def take(self, state: State, now: float) -> list[str]:
        if state.catalog.replicas is not self._replicas:  # Replicas come and go with their nodes.
            self.everything |= state.catalog.replicas != self._replicas
            self._replicas = state.catalog.replicas
        if self.everything:
            names = {*state.catalog.resources, *state.resources, *state.orders, *self.resources, *self.claims.held}
            self.tallies.clear()
        else:
            # A retry brings back what requires the resource too, and the plan must hold both.
            self.resources.update(name for name, time in self.timers.items() if time <= now)
            tied = self._tied_to_nodes(state)
            if state.catalog.replicas:  # What depends on a replica need not be on its node.
                self.resources |= tied
            names = self.resources | self._near(state) | self.blocked | tied
        self.dozing -= names
        self.everything, self._turned, self.resources, self.nodes = False, False, set(), set()
        return sorted(names)

    def _near(self, state: State) -> set[str]:
        """Returns the neighbours of what has changed. If that is only in large layers, the other layers doze."""
        stacked = state.catalog.layers.stacked
        if self.nodes or self._turned or not stacked.keys() >= self.resources:
            return self._neighbours(state, self.resources).union(self._wake())
        by_group: dict[str, set[str]] = {}
        for name in self.resources:
            by_group.setdefault(stacked[name], set()).add(name)
        near = set[str]()
        for group, changed in by_group.items():
            neighbours = self._neighbours(state, changed)
            near.update(name for name in neighbours if stacked.get(name, group) == group)
            self.dozing |= neighbours
        return near

    def _neighbours(self, state: State, changed: set[str]) -> set[str]:
        catalog, names = state.catalog, set[str]()
        resources = [catalog.resources[name] for name in changed if name in catalog.resources]
        names.update(*{each.requires + each.after + each.beside for each in resources})
        names.update(configured_name(each.name) for each in resources if each.replicas)
        for whole in names & catalog.replicas.keys():
            names.remove(whole)
            names.update(catalog.replicas[whole])
        return names.union(*{catalog.followers.get(name, ()) for name in changed})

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
