"""The order in which a resource's units stop, and which of them need a clean stop to count as stopped."""

from collections.abc import Container

from halrm.agents.systemd.facts import TRIGGERS, ServiceFacts, UnitFacts
from halrm.agents.systemd.ownership import Owned


def next_to_stop(owned: Owned) -> list[UnitFacts]:
    """Triggers go first, or they would start their jobs again. Then systemd's own order holds.

    It has to be kept here as well, since at shutdown the units' stops are queued behind this very daemon.
    """
    busy = owned.busy
    if triggers := [unit for unit in busy if unit.kind in TRIGGERS and unit.state.job_type != "stop"]:
        root = [owned.root] if owned.root in busy and owned.root not in triggers else []
        return triggers + [unit for unit in root if unit.state.job_type != "stop"]
    if owned.root in busy and owned.root.state.job_type != "stop":
        return [owned.root]
    awaited = {name for unit in busy for name in unit.links.get("After", ())}
    return [unit for unit in busy if unit.name not in awaited] or busy


def looks_like_wrapper(service: ServiceFacts) -> bool:
    """It counts as running with no process, and has a command to end whatever it began."""
    return service.remains and service.stops


def wrappers(owned: Owned, force: bool, daemons: Container[str], interrupted: Container[str]) -> list[UnitFacts]:
    """The units whose work may outlive their processes.

    `daemons` had forked into their own cgroup when the stop began. `interrupted` were under way then: a job that had
    failed before, and has no stop command, is over.
    """
    services = [unit for unit in owned.units.values() if unit.kind == "service"]
    if force:
        return [unit for unit in services if looks_like_wrapper(unit.service) and unit.name not in daemons]
    steady = (owned.root, *owned.expected)
    return [unit for unit in services if unit.service.stops or unit in steady or unit.name in interrupted]


def skips_its_stop(unit: UnitFacts) -> bool:
    """systemd runs no ExecStop= for a unit that is starting or reloading. It only ends its processes."""
    return unit.service.stops and unit.state.active in ("activating", "reloading")
