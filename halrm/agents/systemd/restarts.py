"""Keeps systemd from restarting a replica that has a primary role, and tells when something has done so anyway.

A primary that comes back by itself skips the election, and if it comes back empty, its followers copy that.
"""

from halrm.agents.context import AgentContext
from halrm.agents.systemd.drop_ins import put_drop_in
from halrm.agents.systemd.facts import UnitFacts
from halrm.agents.systemd.ownership import Owned

_SETTING = b"[Service]\nRestart=no\n"


async def forbid_restarts(context: AgentContext, owned: Owned) -> None:
    systemd, files, stale = await context.systemd(), context.host.files, False
    for unit in _lasting_services(owned):
        if put_drop_in(files, _drop_in(unit), _SETTING):
            stale |= await systemd.get(unit.state, "Restart") != "no"
        elif unit.service.restarts and _drop_in(unit) not in unit.drop_ins:
            stale = True  # An earlier daemon died before its reload.
    if stale:
        await systemd.call("Reload")


async def allow_restarts(context: AgentContext, owned: Owned, *, at_once: bool) -> None:
    """Gives the units their own setting back. Unless that is wanted `at_once`, it holds from systemd's next reload."""
    services = [unit for unit in owned.units.values() if _drop_in(unit) in unit.drop_ins]
    for unit in services:
        context.host.files.remove(_drop_in(unit))
    if services and at_once:
        await (await context.systemd()).call("Reload")


async def births_of(context: AgentContext, owned: Owned) -> tuple[str, ...]:
    systemd = await context.systemd()
    running = [unit for unit in _lasting_services(owned) if not unit.at_rest and unit.service.type != "oneshot"]
    return tuple([bytes(await systemd.get(unit.state, "InvocationID", "Unit") or b"").hex() for unit in running])


def _lasting_services(owned: Owned) -> list[UnitFacts]:
    units = (owned.root, *(unit for unit in owned.expected if unit.name not in owned.triggered))
    return [unit for unit in units if unit.kind == "service" and unit.state.load == "loaded" and not unit.fleeting]


def _drop_in(unit: UnitFacts) -> str:
    # Drop-ins apply in the order of their names, and this one must come after an operator's override.conf.
    return f"/run/systemd/system/{unit.name}.d/zz-hacrm-role.conf"
