"""Finds a way to run a resource that is down, by a plain search over the strict rules and capacities."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from hacore.cluster.attributes import labels_of
from hacore.cluster.catalog import Catalog
from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Affinity, Config, NodeAffinity, ResourceAffinity, Wanted
from hacore.config.selectors import matches
from hactl.sim.scenario.model import capacity_of
from hactl.sim.scenario.names import host_in, is_role
from hactl.sim.world.world import World

MOST_TRIES = 20_000  # After this many tries the answer is no, which never fails a run.


@dataclass
class Room:
    """Searches for room in one fixed state of the cluster. Only `tries` changes."""

    config: Config
    catalog: Catalog
    labels: Mapping[str, Mapping[str, str]]  # These are keyed by host.
    ignored: frozenset[str]
    wanted: frozenset[str]  # These resources should run, and so count in rules.
    open_hosts: Sequence[str]
    placed: Mapping[str, str]  # This maps every running resource to its host.
    fled: frozenset[tuple[str, str]] = frozenset()  # Each of these resources has spent its restarts on that host.
    retried: frozenset[str] = frozenset()
    tries: int = 0

    def count(self, name: str) -> int:
        return sum(each in self.placed for each in self.catalog.replicas.get(name, (name,)))

    def runs_on(self, name: str, host: str, placement: Mapping[str, str] | None = None) -> bool:
        placement = self.placed if placement is None else placement
        return host in (placement.get(name), placement.get(f"{name}@{host}"))

    def admits(self, name: str, host: str) -> bool:
        """Whether the resource should run, and nothing about the host itself speaks against that."""
        return name in self.wanted and host in self.open_hosts and not self.is_ruled_out(name, host)

    def has_place(self, name: str, host: str) -> bool:
        """Whether the resource could start on the host while everything else stays as it is."""
        return (
            self.admits(name, host)
            and all(map(self._is_up, self.catalog.resources[name].requires))
            and self._allowed(name, host, {**self.placed, name: host})
        )

    def is_leaned_on(self, name: str) -> bool:
        """Whether something that runs needs this resource on its host."""
        return any(
            self.placed[other] == self.placed[name] and anchor in (name, name.split("@")[0])
            for other in self.placed.keys() & self.catalog.resources.keys()
            for anchor in self.catalog.resources[other].beside
        )

    def unit_of(self, name: str) -> list[str]:
        unit = [name]
        for member in unit:
            for rule in self._strict_affinities(member):
                if rule.affinity is Affinity.POSITIVE:
                    unit += [each for each in rule.resources if each in self.wanted and each not in unit]
        return unit

    def way_to_run(self, name: str) -> dict[str, str] | None:
        """Returns a placement that adds the resource and stops nothing.

        It moves only resources of no higher priority, and for a retry no partner back to where that has failed.
        """
        resources, unit = self.catalog.resources, self.unit_of(name)
        needs = (need for member in unit for need in resources[member].requires)
        if any(need not in unit and not self._is_up(need) for need in needs):
            return None
        rank = min(resources[member].priority for member in unit)
        movable = [
            other
            for other in self.placed
            if other in self.wanted
            and other not in unit
            and not any(host_in(each) or is_role(each) for each in self.unit_of(other))
            and not any(self.is_leaned_on(each) for each in self.unit_of(other) if each in self.placed)
            and all(resources[member].priority <= rank for member in self.unit_of(other))
        ]
        unit = [member for member in unit if member not in self.placed or resources[member].priority <= rank]
        spared = [member for member in unit if member in self.placed] if self.retried.intersection(unit) else []
        closed = {(member, host) for member, host in self.fled if member in spared and host != self.placed[member]}
        self.tries = 0
        for free in (unit, unit + movable):
            fixed = {other: host for other, host in self.placed.items() if other not in free}
            if len(free) < 200 and self._place(free, fixed, closed):
                return {each: fixed[each] for each in free if fixed[each] != self.placed.get(each)}
        return None

    def _place(self, names: Sequence[str], placement: dict[str, str], closed: Container[tuple[str, str]]) -> bool:
        if not names:
            return True
        name = names[0]
        for host in sorted(self.open_hosts, key=lambda host: host != self.placed.get(name)):
            self.tries += 1
            if self.tries > MOST_TRIES:
                break
            if (name, host) in closed:
                continue
            placement[name] = host
            if self._allowed(name, host, placement) and self._place(names[1:], placement, closed):
                return True
        placement.pop(name, None)
        return False

    def _is_up(self, name: str) -> bool:
        return any(each in self.placed and each in self.wanted for each in self.catalog.replicas.get(name, (name,)))

    def is_ruled_out(self, name: str, host: str) -> bool:
        return any(
            isinstance(rule, NodeAffinity) and name in rule.resources and self._forbids(rule, host)
            for rule in self.catalog.rules.values()
        )

    def _allowed(self, name: str, host: str, placement: Mapping[str, str]) -> bool:
        if self.is_ruled_out(name, host):
            return False
        for anchor in self.catalog.resources[name].beside:
            if not self.runs_on(anchor, host, placement) or not {anchor, f"{anchor}@{host}"} & self.wanted:
                return False
        return self._fits(host, placement) and all(
            self._keeps(rule, name, placement) for rule in self._strict_affinities(name)
        )

    def _forbids(self, rule: NodeAffinity, host: str) -> bool:
        return rule.strict and not (matches(rule.selector, self.labels[host]) if rule.selector else host in rule.nodes)

    def _fits(self, host: str, placement: Mapping[str, str]) -> bool:
        resources, overcommit = self.catalog.resources, self.config.cluster.overcommit
        here = [resources[name] for name, where in placement.items() if where == host and name in resources]
        cpu, memory = capacity_of(self.config, host)
        return (overcommit.cpu is None or sum(each.cpu for each in here) <= cpu * overcommit.cpu) and (
            overcommit.memory is None or sum(each.memory for each in here) <= memory * overcommit.memory
        )

    def _keeps(self, rule: ResourceAffinity, name: str, placement: Mapping[str, str]) -> bool:
        def domain(member: str) -> str | None:
            return self.labels[placement[member]].get(rule.topology) if rule.topology else placement[member]

        others = [each for each in rule.resources if each != name and each in placement and each in self.wanted]
        together = rule.affinity is Affinity.POSITIVE
        return domain(name) is not None and all((domain(other) == domain(name)) == together for other in others)

    def _strict_affinities(self, name: str) -> list[ResourceAffinity]:
        rules = self.catalog.rules.values()
        return [rule for rule in rules if isinstance(rule, ResourceAffinity) and rule.strict and name in rule.resources]


def room_in(world: World, state: State) -> Room:
    """Of the manager's records, it trusts only the operator's wishes, and what has failed where."""
    failures = {name: record.failures for name, record in state.resources.items()}
    wishes = {name: resource_status(state, name).wanted for name in state.catalog.resources}
    closed = {name for name, node in state.nodes.items() if node.maintenance}
    return Room(
        state.config,
        state.catalog,
        labels={host: labels_of(state, host) for host in world.hosts},
        ignored=frozenset(name for name, wish in wishes.items() if wish is Wanted.IGNORED),
        wanted=frozenset(
            name for name, wish in wishes.items() if wish is Wanted.STARTED and not state.manager_state.stopped
        ),
        open_hosts=[name for name, host in world.hosts.items() if host.up and name not in closed],
        placed={name: hosts[0] for name, hosts in world.copies.running().items()},
        fled=frozenset((name, shun.node) for name, each in failures.items() for shun in each.shunned),
        retried=frozenset(name for name, each in failures.items() if each.retries and not world.copies.of(name)),
    )
