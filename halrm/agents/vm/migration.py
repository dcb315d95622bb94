"""The source's end of a live migration.

QEMU goes on sending when virsh or libvirtd dies. So a migration is on record from before it begins until libvirt has
said that it is over.
"""

import asyncio
import contextlib

from halrm.agents.context import AgentContext
from halrm.agents.jobs import Jobs
from halrm.agents.linux.virsh import ENV, NoAnswer, NotInstalled, Virsh, failure
from halrm.seams import AgentError

_RECORDS = "migration"
_POLL = 0.5
_POLLS_FOR_VIRSH = 6
_POLLS_FOR_LIBVIRT = 20


class Migrations:
    """Runs and aborts migrations from this host. One counts as under way for as long as it is on record."""

    def __init__(self, context: AgentContext, jobs: Jobs) -> None:
        self._context = context
        self._jobs = jobs

    def may_go_on(self, name: str) -> bool:
        job = self._jobs.last(name)  # An older halrm leaves only the job, and no record.
        return (job is not None and job.action == "migrate") or self._context.read(_RECORDS, name, str) is not None

    async def run(self, name: str, virsh: Virsh, domain: str, destination: str) -> None:
        words = "--live", "--abort-on-error", *await virsh.select(domain), "--desturi", destination
        self._context.write(_RECORDS, name, domain)
        outcome = await self._jobs.run(name, "migrate", virsh.command("migrate", *words), ENV, scope=True)
        if outcome.status != 0:
            with contextlib.suppress(AgentError):  # If the abort fails, the migration stays on record for the next one.
                await self.abort(name, virsh, domain)
            raise failure("migrate", outcome)
        self._context.remove(_RECORDS, name)

    async def abort(self, name: str, virsh: Virsh, domain: str) -> None:
        """Always ends the migration's virsh. Raises AgentError unless libvirt then says that the guest has no job."""
        try:
            await self._end_virsh(name, virsh, domain)
            await self._end_job(virsh, domain)
        except AgentError as error:
            raise AgentError(f"cannot tell whether its migration is over: {error}") from error
        self._context.remove(_RECORDS, name)

    async def _end_virsh(self, name: str, virsh: Virsh, domain: str) -> None:
        """Ends virsh. It gets a moment to end by itself, since only it can tell the source how the target fared."""
        try:
            for _ in range(_POLLS_FOR_VIRSH):
                await _cancel(virsh, domain)
                if await self._jobs.wait(name, _POLL):
                    break
        finally:
            self._jobs.cut(name)
        if not await self._jobs.wait(name, _POLL * _POLLS_FOR_VIRSH):
            raise AgentError("virsh does not die")

    async def _end_job(self, virsh: Virsh, domain: str) -> None:
        for _ in range(_POLLS_FOR_LIBVIRT):
            if not await _has_job(virsh, domain):
                return
            await _cancel(virsh, domain)
            await asyncio.sleep(_POLL)
        raise AgentError("libvirt does not abort the job")


async def _cancel(virsh: Virsh, domain: str) -> None:
    try:
        await virsh.ask("domjobabort", *await virsh.select(domain))
    except NoAnswer:
        raise
    except AgentError:
        pass  # The job may be over, or may not have begun yet.


async def _has_job(virsh: Virsh, domain: str) -> bool:
    if not await _is_active(virsh, domain):
        return False
    try:
        info = await virsh.ask("domjobinfo", *await virsh.select(domain))
    except AgentError:
        if await _is_active(virsh, domain):
            raise
        return False
    return info.split()[:3] != ["Job", "type:", "None"]


async def _is_active(virsh: Virsh, domain: str) -> bool:
    try:
        found = (await virsh.domains.fresh()).get(domain)
    except NotInstalled:
        return False
    return found is not None and found.active
