"""Gives a resource's services their variables, through a drop-in that names a file.

systemd reads that file whenever it runs a command, so only a new drop-in can need a daemon-reload.
"""

import json
import os
from collections.abc import Iterable, Mapping
from hashlib import sha256

from halrm.agents.context import AgentContext
from halrm.agents.linux.shared import SharedRun
from halrm.agents.systemd.drop_ins import put_drop_in
from halrm.agents.systemd.ownership import Owned


class Environment:
    """Writes and removes the services' variables. Starts that need a daemon-reload at the same time share one."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._reload = SharedRun(self._reload_systemd)

    async def give(self, owned: Owned, variables: Mapping[str, str]) -> None:
        files, systemd = self._context.host.files, await self._context.systemd()
        text = "".join(f"{key}={json.dumps(value, ensure_ascii=False)}\n" for key, value in variables.items())
        stale = False
        for name in _services(owned):
            files.write(self._path(name), text.encode())
            drop_in = f"/run/systemd/system/{name}.d/50-hacrm.conf"
            setting = f"[Service]\nEnvironmentFile=-{self._path(name).replace('%', '%%')}\n".encode()
            unit = owned.units.get(name)
            if put_drop_in(files, drop_in, setting):
                stale |= unit is None or drop_in in unit.drop_ins
            # systemd reads an idle unit afresh, and then has the drop-in already.
            if unit and drop_in not in unit.drop_ins:
                stale |= drop_in not in await systemd.get(unit.state, "DropInPaths", "Unit")
        if stale:
            await self._reload.fresh()

    def take_back(self, owned: Owned) -> None:
        """Removes the variables, so that a copy that is started by hand does not pass for the cluster's."""
        for name in _services(owned):
            self._context.host.files.remove(self._path(name))

    def _path(self, unit: str) -> str:
        # systemd would take the backslashes in a unit's name for a pattern.
        return os.path.abspath(self._context.path("environment", sha256(unit.encode()).hexdigest()[:32]))

    async def _reload_systemd(self) -> None:
        await (await self._context.systemd()).call("Reload")


def _services(owned: Owned) -> Iterable[str]:
    for unit in owned.units.values():
        if unit.template:
            yield unit.template
        elif unit.kind == "service" and unit.state.load == "loaded" and not unit.fleeting:
            yield unit.name
