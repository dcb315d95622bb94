"""Turns the states of a resource's units into one probe result."""

from halrm.agents.base import RUNNING, STOPPED
from halrm.agents.linux.bus import UnitState
from halrm.agents.systemd.facts import UnitFacts
from halrm.agents.systemd.ownership import Owned
from halrm.seams import Presence, ProbeResult


def judge(owned: Owned, *, starting: bool = False) -> tuple[ProbeResult, UnitFacts]:
    """Returns the probe result, and the unit that it is about. While `starting`, every part must come up or finish."""
    root = owned.root
    result = _result_of(root.state)
    if result.presence in (Presence.STOPPED, Presence.UNFIT) and owned.busy:
        stray = owned.busy[0]
        return ProbeResult(Presence.BROKEN, f"{stray.name} runs without {root.name}"), root
    if result == RUNNING:
        parts = [(_result_of_part(part, owned, starting), part) for part in owned.expected]
        for presence in (Presence.BROKEN, Presence.UNKNOWN):
            for each, part in parts:
                if each.presence is presence:
                    return each, part
    return result, root


def parts_down(owned: Owned) -> tuple[str, ...]:
    """Returns the parts that count as failed, provided that the root unit is up and something still does work."""
    root = owned.root
    is_umbrella = root.kind == "target" or (root.service.remains and not root.service.stops)
    if _result_of(root.state) != RUNNING or (is_umbrella and all(part.at_rest for part in owned.expected)):
        return ()
    resting = [part for part in owned.expected if part.at_rest]
    return tuple(part.name for part in resting if _result_of_part(part, owned, False) != RUNNING)


def _result_of_part(part: UnitFacts, owned: Owned, starting: bool) -> ProbeResult:
    result = _result_of(part.state)
    finishes = part.service.type == "oneshot" and not part.service.remains
    if part.state.load in ("masked", "not-found") and part.at_rest:
        return RUNNING
    if not part.at_rest:
        if finishes:
            return ProbeResult(Presence.UNKNOWN, f"{part.name} has not finished") if starting else RUNNING
        return result
    if part.state.active == "failed":
        return result
    if part.skipped or (part.attempted and (finishes or part.name in owned.triggered)):
        return RUNNING
    if not part.attempted and not starting:
        return RUNNING  # The part was enabled after the start.
    return ProbeResult(Presence.BROKEN, f"{part.name} {'did not start' if starting else 'has stopped'}")


def _result_of(unit: UnitState) -> ProbeResult:
    name = unit.name
    if unit.load == "invalid":
        return ProbeResult(Presence.UNFIT, f"systemd does not take {name!r} for the name of a unit")
    if unit.active in ("active", "reloading", "refreshing"):
        return RUNNING
    if unit.sub.startswith("auto-restart"):
        return ProbeResult(Presence.BROKEN, f"{name} ended, and systemd is about to restart it")
    if unit.active == "activating" or unit.job_type in ("start", "restart"):
        return ProbeResult(Presence.UNKNOWN, f"systemd is starting {name}")
    if unit.active == "inactive" and not unit.job:
        if unit.load == "loaded":
            return STOPPED
        return ProbeResult(Presence.UNFIT, f"{name} is {'not installed' if unit.load == 'not-found' else unit.load}")
    return ProbeResult(Presence.BROKEN, f"{name} is {unit.active}")
