"""Which units a resource owns: all that its unit stands for, and nothing that it only needs."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from halrm.agents.systemd.facts import PULLED_BY, PULLS, STARTS_LATER, TRIGGERS, Graph, UnitFacts

_OURS = ("halrm.service", "halrm-watchdog.service", "hacrm.service", "hacrm-etcd.service")
_OUR_HELPERS = ("hacrm-hold-", "hacrm-engine-", "hacrm-stop-")
_MEMBERS = ("service", "socket", "timer", "path", "target")
_BOOT = {f"{name}.target" for name in ("multi-user", "graphical", "basic", "sysinit", "sockets", "timers", "paths")}


@dataclass(frozen=True)
class Owned:
    """The units that one resource owns, as they were at one look."""

    root: UnitFacts  # The config names this unit.
    units: Mapping[str, UnitFacts]  # These include the root, which comes first.
    expected: tuple[UnitFacts, ...]  # A start brings up these other units. Jobs are not among them.
    triggered: frozenset[str]
    undecided: tuple[tuple[str, str], ...]  # Each is a target, and a unit that may be its member or may be shared.
    companions: frozenset[str]  # These are owned only because they would start the resource again.

    @property
    def busy(self) -> list[UnitFacts]:
        return [unit for unit in self.units.values() if not unit.at_rest]

    @property
    def lasting(self) -> list[str]:
        return [name for name, unit in self.units.items() if not unit.fleeting and unit.state.load != "invalid"]


def owned_by(graph: Graph, name: str, managed: Container[str] = (), earlier: Iterable[str] = ()) -> Owned:
    """Returns what the resource with this root unit owns.

    `managed` holds the units that the config names. `earlier` are those that the resource has owned since its start.
    """
    root = graph[name]
    units, apart = _gather(graph, root, managed)
    companions: set[str] = set()
    passed: set[str] = set()  # A target among these only lies on the way to a companion, and may want shared units too.
    while found := next(_companions(graph, units, companions, managed), None):
        more, bound = _gather(graph, found, managed)
        companions |= more.keys() - units.keys()
        units |= more
        passed = (passed - more.keys()) | {found.name}
        apart += [each for each in bound if each.name not in units]
    theirs = {each for other in apart for each in _gather(graph, other, managed)[0]}
    units |= {each: graph[each] for each in earlier if each not in units and each not in theirs}
    triggers = [unit for unit in units.values() if unit.kind in TRIGGERS]
    triggered = {each: unit.kind for unit in triggers for each in graph.linked(unit, "Triggers")}
    own = [unit for unit in units.values() if unit.name not in passed]
    for unit in own:  # A target that one of the resource's own targets wants is its own too.
        own += [each for each in _wanted(graph, unit) if each.name in units and each not in own]
    undecided = tuple(
        (target.name, member.name)
        for target in own
        for member in _wanted(graph, target)
        if member.name not in units and not _is_managed(member, managed)
        if member.name in target.enabled or not starts_at_boot(graph, member, units)
    )
    # What a target wants and stops is its member, so its crash must be seen.
    unwatched = companions - {member.name for target in own for member in _wanted(graph, target)}
    expected = _expected(graph, root, {each: unit for each, unit in units.items() if each not in unwatched}, triggered)
    return Owned(root, units, expected, frozenset(triggered), undecided, frozenset(companions))


def _gather(graph: Graph, root: UnitFacts, managed: Container[str]) -> tuple[dict[str, UnitFacts], list[UnitFacts]]:
    """Returns the root's units, and the other resources that are bound to one. Those need it, but are no part of it."""
    units, queue = {root.name: root}, [root]
    apart: list[UnitFacts] = []
    for unit in queue:
        found = [graph[name] for name in graph.linked(unit, "ConsistsOf", "PropagatesStopTo", "Triggers")]
        for bound in (graph[name] for name in graph.linked(unit, "BoundBy")):
            (apart if _is_managed(bound, managed) and bound.name not in units else found).append(bound)
        found += [
            member
            for member in _wanted(graph, unit)
            if member.name in unit.enabled and not starts_at_boot(graph, member, units)
        ]
        for each in found:
            if each.name not in units and not _belongs_to_the_host(each):
                units[each.name] = each
                queue.append(each)
    return units, apart


def _companions(
    graph: Graph, units: Mapping[str, UnitFacts], companions: Container[str], managed: Container[str]
) -> Iterator[UnitFacts]:
    """Yields what the units pull in that would start them again if it stayed behind, such as a service's own socket.

    Both the way out and the way back may lead through any number of other units.
    """

    def outside(names: Iterable[str]) -> list[UnitFacts]:
        found = (graph[name] for name in names if name not in units and name not in _BOOT and _may_be_member(name))
        return [
            each
            for each in found
            if not (each.name in units or _is_managed(each, managed) or _belongs_to_the_host(each))
        ]

    def follows(unit: UnitFacts, *, may_be_engine: bool) -> bool:
        def needs(unit: UnitFacts) -> list[str]:
            # The order tells it from something shared, such as an engine, that a unit has been enabled into.
            after = graph.linked(unit, "After")
            return [name for name in graph.linked(unit, *PULLS, *STARTS_LATER) if name in after or not may_be_engine]

        names = needs(unit)
        for name in names:
            for further in outside([name]):
                names += [each for each in needs(further) if each not in names]
        return any(name in units for name in names) and not starts_at_boot(graph, unit, units)

    pulled = outside(sorted({name for unit in units.values() for name in graph.linked(unit, *PULLS, *STARTS_LATER)}))
    for unit in pulled:
        further = [each for each in outside(graph.linked(unit, *PULLS)) if each not in pulled]
        if further and not starts_at_boot(graph, unit, units):
            pulled += further
    # A target is ordered after all that it wants, which says nothing if it only lies on the way to a companion.
    awaited = [unit for unit in units.values() if unit.kind != "target" or unit.name not in companions]
    behind = {name for unit in pulled if unit.kind == "socket" for name in graph.linked(unit, "Triggers")}
    awaited += [unit for unit in pulled if unit.name in behind]
    for unit in awaited:
        after = graph.linked(unit, "After")
        awaited += [each for each in (*pulled, *units.values()) if each not in awaited and each.name in after]

    for unit in pulled:
        upholds = any(name in units for name in graph.linked(unit, "Upholds"))
        # A target that stayed up would not pull its companion in again at the next start.
        passes_on = unit.kind == "target" and any(name in companions for name in graph.linked(unit, *PULLS))
        if (upholds or passes_on) and not starts_at_boot(graph, unit, units):
            yield unit
        if unit.kind != "target" and follows(unit, may_be_engine=unit in awaited or unit.kind in TRIGGERS):
            yield unit
        for started in (graph[name] for name in graph.linked(unit, "Triggers")):
            # Whoever uses a socket needs no order to wait for what is behind it, so that may always be an engine.
            if started.name in units or follows(started, may_be_engine=unit.kind == "socket"):
                yield unit


def _may_be_member(name: str) -> bool:
    return name.rpartition(".")[2] in _MEMBERS


def _wanted(graph: Graph, target: UnitFacts) -> Iterator[UnitFacts]:
    """Yields what a target pulls in that could be its member. A mount never is, unless it says so with PartOf=."""
    if target.kind == "target" and not target.special:
        for unit in (graph[name] for name in graph.linked(target, *PULLS)):
            if _may_be_member(unit.name) and unit.state.load == "loaded" and not _belongs_to_the_host(unit):
                yield unit


def _is_managed(unit: UnitFacts, managed: Container[str]) -> bool:
    return any(name in managed for name in (unit.name, *unit.aliases))


def _belongs_to_the_host(unit: UnitFacts) -> bool:
    return unit.special or unit.kind in ("slice", "device") or unit.name in _OURS or unit.name.startswith(_OUR_HELPERS)


def starts_at_boot(graph: Graph, unit: UnitFacts, but_for: Container[str]) -> bool:
    queue = [unit.name]
    for name in queue:
        if name in _BOOT:
            return True
        queue += [each for each in graph.linked(graph[name], *PULLED_BY) if each not in queue and each not in but_for]
    return False


def _expected(
    graph: Graph, root: UnitFacts, units: Mapping[str, UnitFacts], triggered: Mapping[str, str]
) -> tuple[UnitFacts, ...]:
    def is_job(unit: UnitFacts) -> bool:
        return unit.name in triggered and (triggered[unit.name] != "socket" or unit.service.type == "oneshot")

    queue = [root]
    for unit in queue:
        if unit.kind not in TRIGGERS:
            pulled = [units[name] for name in graph.linked(unit, *PULLS) if name in units]
            queue += [each for each in pulled if each not in queue and not is_job(each)]
    return tuple(queue[1:])


def why_undecided(owned: Owned) -> tuple[str, str] | None:
    """Returns why the resource's stop could not be trusted to end all that its start began, and the fix."""
    if owned.root.special:
        return f"{owned.root.name} is a part of the host itself", "give the resource a target of its own"
    for target, member in owned.undecided:
        return (
            f"{target} starts {member} but would not stop it, so that could run twice",
            f"add PartOf={target} to {member}; or, if it is shared, let a member want it instead of the target",
        )
    return None
