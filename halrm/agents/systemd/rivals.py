"""Where one resource's units meet another's: they overlap, or starting one starts the other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hacore.config.model import Resource, Role, SystemdUnit
from hacore.config.replicas import configured_name
from halrm.agents.base import run_of
from halrm.agents.systemd.facts import PULLS, STARTS_LATER, TRIGGERS, Graph
from halrm.agents.systemd.ownership import Owned, owned_by


class Clash(NamedTuple):
    """A unit of another resource that this one shares or links to."""

    unit: str
    other: Resource  # This resource owns the unit.
    via: str = ""  # This unit links to it.


def unit_of(resource: Resource) -> str:
    return run_of(resource, SystemdUnit).unit


class Roster:
    """The `systemd` resources that exist."""

    def __init__(self, resources: Iterable[Resource]) -> None:
        self.resources = [each for each in resources if isinstance(each.run, SystemdUnit)]
        self.by_unit = {unit_of(each): each for each in self.resources}


class Owners:
    """An index from each unit to the resources that own it on this host, as of one graph."""

    def __init__(self, graph: Graph, roster: Roster) -> None:
        self._graph = graph
        self._owners: dict[str, list[Resource]] = defaultdict(list)
        for resource in roster.resources:
            for name in owned_by(graph, unit_of(resource), roster.by_unit).units:
                self._owners[name].append(resource)

    def overlaps(self, resource: Resource, owned: Owned) -> list[Clash]:
        return [Clash(name, other) for name in owned.units for other in self._others(resource, name)]

    def pulls(self, resource: Resource, owned: Owned) -> list[Clash]:
        """Returns the other resources' units that systemd would start with this one, or later on its behalf."""
        reached = reach(self._graph, owned).items()
        return [Clash(name, other, via) for name, via in reached for other in self._others(resource, name)]

    def linked(self, resource: Resource, owned: Owned, link: str) -> list[Clash]:
        return [
            Clash(name, other, unit.name)
            for unit in owned.units.values()
            for name in self._graph.linked(unit, link)
            for other in self._others(resource, name)
        ]

    def _others(self, resource: Resource, unit: str) -> Iterator[Resource]:
        return (each for each in self._owners.get(unit, ()) if each.name != resource.name)


def reach(graph: Graph, owned: Owned) -> dict[str, str]:
    """Returns the units that the resource pulls in and does not own, each with the unit that links to it."""
    via, queue = {owned.root.name: ""}, [owned.root.name]
    for unit in (graph[name] for name in queue):
        # What a shared socket or timer that is up already may start is not this resource's doing.
        later = STARTS_LATER if unit.name in owned.units or unit.at_rest else ()
        for name in graph.linked(unit, *PULLS, *later):
            if name not in via:
                via[name] = unit.name
                queue.append(name)
    return {name: each for name, each in via.items() if name not in owned.units}


def starts_by_itself(owned: Owned) -> bool:
    """Tells whether systemd may start one of the units later, and so pull in again what that depends on."""
    return any(
        unit.kind in TRIGGERS or unit.service.restarts or unit.links.keys() & {"Upholds", "OnFailure", "OnSuccess"}
        for unit in owned.units.values()
    )


def required_by(resource: Resource, resources: Mapping[str, Resource]) -> list[str]:
    """Returns all that the resource requires, directly or not. The manager stops those only after it."""
    below = list(resource.requires)
    for name in below:
        below += [each for each in resources.get(name, resource).requires if each not in below]
    return below


def anchors_of(resource: Resource, resources: Mapping[str, Resource]) -> list[str]:
    """Returns all that the resource is beside, directly or not, by their names in the config."""
    by_name = {configured_name(name): each for name, each in resources.items() if not isinstance(each.run, Role)}
    below = [configured_name(name) for name in resource.beside]
    for name in below:
        below += [each for each in map(configured_name, by_name.get(name, resource).beside) if each not in below]
    return below


def why_overlap(name: str, clash: Clash) -> tuple[str, str]:
    """Returns the problem, and the fix."""
    return f"{clash.unit} belongs to both {name} and {clash.other.name}", "keep only one of the two resources"


def why_pull(name: str, clash: Clash) -> tuple[str, str]:
    other = clash.other.name
    return (
        f"{clash.via} pulls in {clash.unit}, so starting {name} where {other} does not run would start a second copy",
        f'add a rule of type "stack" with resources = ["{other}", "{name}"], or take the dependency out of {clash.via}',
    )
