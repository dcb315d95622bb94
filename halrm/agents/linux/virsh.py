"""libvirt, through its command line."""

import asyncio
import os
import shutil
from typing import NamedTuple
from urllib.parse import urlsplit

from hacore.host.threads import in_thread
from halrm.agents.linux.command import CommandResult, run
from halrm.agents.linux.program import Program, search_path
from halrm.agents.linux.shared import SharedRun
from halrm.seams import AgentError

ENV = {"LC_ALL": "C.UTF-8"}
_STATES = ("in no state", "running", "blocked", "paused", "shutting down", "shut off", "crashed", "suspended")
_PAUSES = {
    2: "migration",
    5: "I/O error",
    6: "watchdog",
    10: "crash",
    11: "start",
    12: "migration",
    13: "failed migration",
    14: "failed resume",
}
# libvirt ends these pauses by itself, unless that fails. Before 9.2, it then leaves the reason as it was.
# It has no reason (0) for QEMU's pause after an internal error. A pause in neither table may be the operator's.
_PASSING_PAUSES = {0: "by QEMU", 3: "after a save", 4: "after a dump", 8: "in its shutdown", 9: "after a snapshot"}
_ENDINGS = {1: "shut down", 2: "was destroyed", 3: "crashed", 4: "migrated away", 5: "was saved", 6: "failed"}
_ANSWER_WAIT = 15.0  # This is less than a monitor has by default, so that its report names the cause.


class NotInstalled(AgentError):
    def __init__(self) -> None:
        super().__init__("libvirt is not installed")


class NoAnswer(AgentError):
    def __init__(self) -> None:
        super().__init__(f"libvirt does not answer within {_ANSWER_WAIT:g}s")


class Domain(NamedTuple):
    state: str
    reason: str  # This is the reason for a pause or an end, where it matters.
    passing: str = ""  # This describes a pause that is no fault while libvirt is at work on the guest.

    @property
    def active(self) -> bool:
        return self.state != "shut off"


class Virsh:
    """Runs virsh against one URI. Callers that list the domains at about the same time share one fresh listing."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.domains = SharedRun(self._domains)
        self._uuids = SharedRun(self._list_uuids)

    def command(self, *words: str) -> list[str]:
        return ["virsh", "--quiet", "--connect", self.uri, *words]

    async def run(self, *words: str) -> str:
        outcome = await run(Program(self.command(*words), ENV))
        if outcome.status != 0:
            raise failure(words[0], outcome)
        return outcome.out

    async def ask(self, *words: str) -> str:
        """Works like `run`, but with a time limit. It is for what a working libvirt answers at once."""
        try:
            async with asyncio.timeout(_ANSWER_WAIT):
                return await self.run(*words)
        except TimeoutError:
            raise NoAnswer from None

    async def select(self, name: str) -> tuple[str, str]:
        """Returns the arguments that mean exactly this domain. virsh would try a name as an id and as a UUID first."""
        if (uuid := (await self._uuids.fresh()).get(name)) is None:
            raise AgentError(f"there is no domain {name}")
        return "--domain", uuid

    async def stats(self, *groups: str) -> dict[str, dict[str, str]]:
        """Returns these groups of statistics for every domain."""
        stats: dict[str, dict[str, str]] = {}
        current: dict[str, str] = {}
        for line in (await self.ask("domstats", "--raw", "--nowait", *groups)).split("\n"):
            if line.startswith("Domain: '"):
                current = stats.setdefault(line.removeprefix("Domain: '").removesuffix("'"), {})
            else:
                key, _, value = line.strip().partition("=")
                current[key] = value
        return stats

    def pid_file(self, domain: str) -> str | None:
        return f"/run/libvirt/qemu/{domain}.pid" if self.uri == "qemu:///system" else None

    async def _list_uuids(self) -> dict[str, str]:
        rows = (line.partition(" ") for line in (await self.ask("list", "--all", "--uuid", "--name")).split("\n"))
        return {name: uuid for uuid, _, name in rows if name}

    async def _domains(self) -> dict[str, Domain]:
        try:
            stats = await self.stats("--state")
        except NoAnswer:
            raise
        except AgentError:
            if not await in_thread(self._installed):
                raise NotInstalled from None
            raise
        return {name: _domain(int(each["state.state"]), int(each["state.reason"])) for name, each in stats.items()}

    def _installed(self) -> bool:
        uri, path = urlsplit(self.uri), f"{search_path()}:/usr/sbin"
        daemons = ("libvirtd", f"virt{uri.scheme.partition('+')[0]}d")
        if shutil.which("virsh", path=path) and (uri.netloc or any(shutil.which(each, path=path) for each in daemons)):
            return True
        # Guests outlive the removal of its packages.
        guests = os.listdir("/run/libvirt/qemu") if os.access("/run/libvirt/qemu", os.R_OK) else []
        return any(name.endswith(".xml") for name in guests)


def failure(verb: str, outcome: CommandResult) -> AgentError:
    errors = [line.removeprefix("error: ") for line in outcome.err.splitlines() if line.startswith("error: ")]
    return AgentError(f"virsh {verb}: {': '.join(errors)[:500]}" if errors else f"virsh {verb} {outcome}")


def _domain(number: int, reason: int) -> Domain:
    state = _STATES[number]
    if state == "paused" and reason in _PASSING_PAUSES:
        return Domain(state, "", _PASSING_PAUSES[reason])
    return Domain(state, {"paused": _PAUSES, "shut off": _ENDINGS}.get(state, {}).get(reason, ""))
