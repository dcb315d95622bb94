"""Runs a service's stop commands again, in a transient copy of it. systemd runs them only for a unit that is up."""

import asyncio

from dbus_fast import Variant

from halrm.agents.linux.bus import Systemd, UnitState, unless
from halrm.agents.systemd.holds import helper_name
from halrm.agents.systemd.reader import how_it_ended

_POLL = 0.1
_COPIED = {
    "User": "s",
    "Group": "s",
    "SupplementaryGroups": "as",
    "PAMName": "s",
    "RootDirectory": "s",
    "Environment": "as",
    "EnvironmentFiles": "a(sb)",
    "PassEnvironment": "as",
    "UnsetEnvironment": "as",
    "UMask": "u",
    "NetworkNamespacePath": "s",
    "NoNewPrivileges": "b",
    "AmbientCapabilities": "t",
    "StateDirectory": "as",
    "CacheDirectory": "as",
    "LogsDirectory": "as",
    "ConfigurationDirectory": "as",
}
# With any of these the commands would not find what they found before, and could take that for "nothing to stop".
_GONE_WITH_THE_UNIT = (
    *("RuntimeDirectory", "PIDFile", "PrivateTmp", "PrivateNetwork", "PrivateUsers", "DynamicUser", "RootImage"),
    *("BindPaths", "BindReadOnlyPaths", "TemporaryFileSystem", "LoadCredential", "SetCredential"),
)


def rerun_name(unit: str) -> str:
    return helper_name("stop", unit)


async def rerun_stop(systemd: Systemd, unit: UnitState) -> str | None:
    """Runs the unit's stop commands again, or waits for a run that an earlier call began.

    Returns why that failed, an empty string if it succeeded, or None if it cannot be done.
    """
    name = rerun_name(unit.name)
    if (await _state(systemd, name)).active in ("inactive", "failed"):
        if (properties := await _copy(systemd, unit)) is None:
            return None
        await end_rerun(systemd, unit.name)
        with unless("UnitExists"):
            await systemd.start_transient(name, properties)
    while (state := await _state(systemd, name)).job or state.active in ("activating", "deactivating"):
        await asyncio.sleep(_POLL)
    if state.active == "active":
        return ""
    return f"{await how_it_ended(systemd, state) or 'was cut short'} (see journalctl -u {name})"


async def end_rerun(systemd: Systemd, unit: str) -> None:
    with unless("NoSuchUnit"):
        await systemd.run_job("StopUnit", "ss", rerun_name(unit), "ignore-dependencies")
        await systemd.call("ResetFailedUnit", "s", rerun_name(unit))


async def _state(systemd: Systemd, name: str) -> UnitState:
    [state] = await systemd.units([name])
    assert state is not None
    return state


async def _copy(systemd: Systemd, unit: UnitState) -> dict[str, Variant] | None:
    told = await systemd.get_all(unit, "Service")
    stop, after = told.get("ExecStopEx", []), told.get("ExecStopPostEx", [])
    commands = [row[:3] for row in stop or after]
    # An ExecStopPost= has run since, and may have removed what the ExecStop= goes by.
    if not commands or (stop and after) or any(told.get(key) for key in _GONE_WITH_THE_UNIT):
        return None
    if any("MAINPID" in word for _, words, _ in commands for word in words):
        return None
    properties = {key: Variant(signature, told[key]) for key, signature in _COPIED.items() if told.get(key)}
    if directory := told["WorkingDirectory"]:  # systemd shows "!" where the unit file has "-".
        properties["WorkingDirectory"] = Variant("s", f"-{directory[1:]}" if directory[0] == "!" else directory)
    return properties | {
        "Description": Variant("s", f"Run the stop of {unit.name} again"),
        "Type": Variant("s", "oneshot"),
        "RemainAfterExit": Variant("b", True),
        "DefaultDependencies": Variant("b", False),  # This lets it run at shutdown too.
        "TimeoutStartUSec": Variant("t", told["TimeoutStopUSec"]),
        "ExecStartEx": Variant("a(sasas)", commands),
    }
