"""The order in which a resource's units stop, and which of them need a clean stop to count as stopped."""

from collections.abc import Container

from halrm.agents.systemd.facts import TRIGGERS, ServiceFacts, UnitFacts
from halrm.agents.systemd.ownership import Owned


def next_to_stop(owned: Owned) -> list[UnitFacts]:
    """Returns the units to stop next. Triggers and companions go first, or they would start the others again.

    Then systemd's own order holds. It has to be kept here as well, since at shutdown the units' stops are queued behind
    this very daemon.
    """
    # One that refuses a manual stop is asked only when no other is left whose stop could take it along.
    willing = [
        each for each in owned.busy if not each.refuses_stop or each.state.job_type == "stop" or each is owned.root
    ]
    busy = willing or owned.busy
    early = [unit for unit in _early_companions(owned) if unit in busy]
    first = [unit for unit in busy if unit.kind in TRIGGERS]
    upheld = {name for unit in busy for name in unit.links.get("Upholds", ())}
    if len(free := _not_awaited(early)) < len(early) and upheld.isdisjoint(unit.name for unit in free):
        # The root has to wait for the next wave, since its stop takes along the parts that the other companions need.
        # It cannot wait for a companion that is upheld, which would only be started again.
        return [unit for unit in first if unit.state.job_type != "stop"] + free
    first += [unit for unit in reversed(busy) if unit not in first and (unit in early or unit is owned.root)]
    for unit in first:  # What upholds one of these has to stop with it.
        first += [each for each in busy if each not in first and unit.name in each.links.get("Upholds", ())]
    return [unit for unit in first if unit.state.job_type != "stop"] or _not_awaited(busy)


def _early_companions(owned: Owned) -> list[UnitFacts]:
    """Returns the companions that the resource's own work does not need, even through another companion."""
    companions = [unit for unit in owned.busy if unit.name in owned.companions and unit.kind not in TRIGGERS]
    # A target is ordered after all that it wants, but has no work that could need a companion.
    late = [unit for unit in owned.busy if unit.name not in owned.companions and unit.kind != "target"]
    for unit in late:
        late += [each for each in companions if each not in late and each.name in unit.links.get("After", ())]
    return [unit for unit in companions if unit not in late]


def _not_awaited(units: list[UnitFacts]) -> list[UnitFacts]:
    """Returns those that no other is ordered after, or all of them if their order is a cycle."""
    awaited = {name for unit in units for name in unit.links.get("After", ())}
    return [unit for unit in units if unit.name not in awaited] or units


def looks_like_wrapper(service: ServiceFacts) -> bool:
    """Tells whether the service counts as running with no process, and has a command to end whatever it began."""
    return service.remains and service.stops


def wrappers(owned: Owned, force: bool, daemons: Container[str], interrupted: Container[str]) -> list[UnitFacts]:
    """Returns the units whose work may outlive their processes.

    `daemons` had forked into their own cgroup when the stop began. `interrupted` were under way then. A job that had
    failed before that, and has no stop command, is over.
    """
    services = [unit for unit in owned.units.values() if unit.kind == "service"]
    if force:
        return [unit for unit in services if looks_like_wrapper(unit.service) and unit.name not in daemons]
    steady = (owned.root, *owned.expected)
    return [unit for unit in services if unit.service.stops or unit in steady or unit.name in interrupted]


def under_way(owned: Owned) -> list[str]:
    """Returns the units that a stop would interrupt. One that only waits for its restart has ended already."""
    return [unit.name for unit in owned.busy if not unit.state.sub.startswith("auto-restart")]


def skips_its_stop(unit: UnitFacts) -> bool:
    """systemd runs no ExecStop= for a unit that is starting or reloading. It only ends its processes."""
    return unit.service.stops and unit.state.active in ("activating", "reloading")
