"""What the agents of all types share on one host."""

import asyncio
import os
from collections.abc import Mapping
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from hacore.config.model import Resource
from hacore.config.replicas import configured_name
from hacore.host.processes import ProcessTable
from hacore.host.seams import Host
from hacore.host.threads import in_thread
from hacore.local.stamps import Stamp
from hacore.records.codec import decode, encode
from hacore.records.events import Event, Level
from hacore.records.notices import Notice
from halrm.agents.linux.output import OutputPipe
from halrm.agents.linux.shared import SharedRun
from halrm.agents.linux.unit import label_of, own_unit
from halrm.seams import AgentError
from halrm.tools.links import ToolLinks

if TYPE_CHECKING:
    from halrm.agents.linux.bus import Systemd

T = TypeVar("T")

_SCOPE_WAIT = 10.0


class AgentContext:
    """The agents' records in `run_dir`, the resources' output pipes, and the one connection to systemd.

    There is one for each daemon. Its records outlast a restart of the daemon, and its attributes do not.
    """

    def __init__(self, host: Host) -> None:
        self.host = host
        self.cluster = ""
        self.known: Mapping[str, Resource] = {}
        self.notices: dict[str, Notice | None] = {}  # Each replica's order carries this one.
        self.unit = own_unit()
        self.table = SharedRun(lambda: in_thread(ProcessTable))
        self.tools = ToolLinks(host)
        self._outputs: dict[str, OutputPipe] = {}
        self._systemd: Systemd | None = None

    def stamp(self, resource: Resource) -> Stamp:
        return Stamp(self.cluster, resource.uid)

    def log(self, kind: str, name: str, text: str, level: Level = Level.INFO) -> None:
        self.host.log(Event(kind, f"{name}: {text}", node=self.host.config.name, resource=name, level=level))

    def variables(self, resource: Resource) -> dict[str, str]:
        return {"HA_RESOURCE": resource.name, "HA_NODE": self.host.config.name}

    def tool_variables(self, resource: Resource) -> dict[str, str]:
        """Returns the variables that lead an OCF agent to the stand-ins for Pacemaker's tools."""
        return self.tools.environment(replicated=configured_name(resource.name) != resource.name)

    def folder(self, kind: str) -> str:
        return f"{self.host.config.run_dir}/agents/{kind}"

    def path(self, kind: str, name: str) -> str:
        return f"{self.folder(kind)}/{file_name(name)}"

    def read(self, kind: str, name: str, record: type[T]) -> T | None:
        data = self.host.files.read(self.path(kind, name))
        return None if data is None else decode(data, record)

    def write(self, kind: str, name: str, record: object) -> None:
        self.host.files.write(self.path(kind, name), encode(record))

    def remove(self, kind: str, name: str) -> None:
        self.host.files.remove(self.path(kind, name))

    def output(self, name: str) -> OutputPipe:
        if name not in self._outputs:
            self._outputs[name] = OutputPipe(self.path("output", name), lambda *line: self.log("output", name, *line))
        return self._outputs[name]

    def close_output(self, name: str) -> None:
        self.output(name).close()
        del self._outputs[name]

    async def systemd(self) -> "Systemd":
        if self._systemd is None:
            module = await in_thread(lambda: import_module("halrm.agents.linux.bus"))
            self._systemd = self._systemd or module.Systemd()
        return self._systemd

    async def enclose(self, name: str, pid: int) -> str | None:
        """Moves a process out of the daemon's unit, with whose restart it would die. Returns its new scope, if any."""
        if self.unit is None:
            return None
        scope = f"hacrm-{label_of(name)}-{os.urandom(4).hex()}.scope"
        try:
            async with asyncio.timeout(_SCOPE_WAIT):
                # A host that is shutting down gives no scope, and needs none: the daemon is not restarted any more.
                if await (await self.systemd()).start_scope(scope, f"hacrm resource {name}", pid, before=self.unit):
                    return scope
        except (AgentError, TimeoutError) as error:
            why = str(error) or "systemd does not answer"
            self.log("no-scope", name, f"has no scope, so it may die with {self.unit}: {why}", Level.WARNING)
        return None


def file_name(name: str) -> str:
    text = quote(name, safe="")
    return text if len(text) <= 200 else f"{text[:160]}-{sha256(name.encode()).hexdigest()[:32]}"
