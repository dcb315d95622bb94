"""Starts and stops the server of one replica.

A replica is *resting* while halrm itself keeps its server down: after a demotion, during a rewind or a clone, and while
it has no data. It counts as running then, and the server is started again as soon as that is possible.
"""

import asyncio
import os
import re
import signal
from contextlib import suppress

from hacore.config.model import Postgres
from hacore.frozen import Frozen
from hacore.host.threads import in_thread
from hacore.records.codec import Damaged
from hacore.waiting import Signal, first
from halrm.agents.context import AgentContext
from halrm.agents.jobs import own_cgroup
from halrm.agents.linux.pidfd import Watched, ending_of, send, until_gone
from halrm.agents.linux.program import Program, account_of
from halrm.agents.linux.spawn import spawn
from halrm.agents.linux.unit import cgroup_of
from halrm.agents.postgres.layout import Layout, make_socket_folder
from halrm.agents.postgres.link import Link
from halrm.agents.postgres.processes import Processes, processes_of
from halrm.seams import AgentError

_RECORDS = "postgres"
_INTO_LOG = ("/bin/sh", "-c", 'umask 027; exec "$@" >>"$0" 2>&1')
# A copy that has gone beyond the fork of a timeline that it knows of starts only with this.
_STAY_ON_TIMELINE = ("-c", "recovery_target_timeline=current")
_UNIT = re.compile(r".*/postgresql[^/]*\.service")
_FIRST_LOOK = 0.2
_LAST_WORDS = 1.0  # After its last checkpoint, the standbys and the archiver get this long to take the rest.
_IMMEDIATE = 0.25
_UNIT_ENDS = 10.0


class Resting(Frozen, frozen=True):
    boot: str


class Server:
    """Whoever takes the server down in order to bring it back holds `turn`. A stop never waits for that."""

    def __init__(self, context: AgentContext, name: str, how: Postgres, layout: Layout) -> None:
        self.name, self.how, self.layout = name, how, layout
        self.link = Link(context, name, how, layout)
        self.turn = asyncio.Lock()
        self.changed = Signal()
        self.changes = 0  # This counts the rests and stops, so that a slow look at the server can tell it is stale.
        self.ending = ""  # This says why the server has last gone, if that is known.
        self._context = context
        self._boot = context.host.machine.boot_id()
        self._main: Watched | None = None
        self._recovering: Watched | None = None  # This server had not opened yet when its start ended.
        self._died_in_recovery = False
        self._unit = ""  # systemd has started the server in this cgroup.
        self.resting = False
        with suppress(Damaged, OSError):
            self.resting = context.read(_RECORDS, name, Resting) == Resting(self._boot)

    @property
    def main(self) -> Watched | None:
        return self._main if self._main and self._main.alive else None

    async def look(self) -> Processes:
        found = await in_thread(lambda: processes_of(self.layout.data, self.layout.uid))
        if self.main is None and self._main is not None and self._main.status is not None:
            self.ending = f"PostgreSQL {ending_of(self._main.status)}; its log is {self.layout.log}"
        if self._recovering is not None and not self._recovering.alive:
            self._died_in_recovery, self._recovering = self._recovering.status == 1, None
        if self.main is None and found.main is not None:
            self._main = Watched.adopt(found.main.pid, found.main.born)
            with suppress(OSError):
                self._unit = cgroup if _UNIT.fullmatch(cgroup := cgroup_of(found.main.pid)) else ""
        return found

    async def start(self, *, pointed: bool = False) -> None:
        """Starts it as a standby, or lets it rest if it has no data. Only a `pointed` one goes on to its primary."""
        changes = self.changes
        await self._until_unit_has_ended()
        if not await self.link.call("prepare_start", bool, pointed):
            return self._set_resting(self.changes == changes)
        failure = "" if self._died_in_recovery else await self._launch(changes)
        if failure or self._died_in_recovery:  # It has to run once more, to be stopped cleanly for its rewind.
            self._died_in_recovery = False
            if second := await self._launch(changes, *_STAY_ON_TIMELINE):
                raise AgentError(failure or second)
        return self._set_resting(False)

    async def rest(self, patience: float) -> None:
        self.changes += 1
        self._set_resting(True)
        await self._end(patience)

    async def wake(self, *, pointed: bool = False) -> None:
        """Starts a resting server again. If that fails, the replica has failed."""
        changes = self.changes
        if not self.resting or not await self.link.call("has_data", bool) or self.changes != changes:
            return
        await self._end(_LAST_WORDS)  # The stop for its rest may have been cut short.
        try:
            if self.changes == changes:
                await self.start(pointed=pointed)
        except AgentError as error:
            self._main, self.ending = self.main, str(error)
            self._set_resting(False)
            raise

    async def stop(self, patience: float) -> None:
        self.changes += 1
        self._set_resting(False)
        await self._end(patience)
        self._main, self.ending = None, ""

    async def clear_remains(self) -> None:
        """Kills what a dead server has left. One that has started since is a standby, and runs on."""
        while (found := await self.look()).all and self.main is None:
            send(found.all, signal.SIGKILL)
            await until_gone(found.all)

    async def _launch(self, changes: int, *options: str) -> str:
        """Returns why the server has ended at once, or an empty string."""
        layout, account = self.layout, await account_of(self.how.user)
        assert account is not None
        if layout.is_debian:
            await in_thread(lambda: make_socket_folder(account.uid, account.gid))
        logged = await self.link.call("log_size", int)

        async def record(child: Watched) -> None:
            await own_cgroup(self._context, self.name, child.pid)
            if self.changes != changes:
                raise AgentError("it was stopped meanwhile")
            self._main = child

        command = [layout.program("postgres"), "-D", layout.data, "-c", f"config_file={layout.config}/postgresql.conf"]
        command += ["-c", f"data_directory={layout.data}"]  # Other data would have no `standby.signal`.
        with self._context.output(self.name).inlet(account.uid) as out:
            program = Program([*_INTO_LOG, layout.log, *command, *options], {}, "/", account)
            child = await spawn(program, out, out, record)
        opened = await first(child.wait(), self.link.call("until_open", bool, child.pid))
        if child.alive:
            self._recovering = None if opened else child
            return ""
        return f"PostgreSQL {ending_of(child.status)}: {await self.link.call('why_not_started', str, logged)}"

    async def _end(self, patience: float) -> None:
        """Asks for a fast shutdown, and then for an immediate one. Neither loses a commit."""
        found = await self.look()
        if patience > 0 and (main := self.main):
            send(found.all, signal.SIGCONT)
            main.signal(signal.SIGINT)
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await first(main.wait(), self._until_it_only_lingers())
            main.signal(signal.SIGQUIT)
            with suppress(TimeoutError):
                async with asyncio.timeout(_IMMEDIATE):
                    await main.wait()
            found = await self.look()
        while found.all or self.main:
            if main := self.main:
                main.signal(signal.SIGKILL)
                await main.wait()
            send(found.all, signal.SIGKILL)
            await until_gone(found.all)
            found = await self.look()

    async def _until_it_only_lingers(self) -> None:
        """One frozen standby, or a stuck `archive_command`, holds up a fast shutdown for a minute or for ever."""
        while True:
            await asyncio.sleep(_FIRST_LOOK)
            with suppress(AgentError):
                if await self.link.call("is_shut_down", bool):
                    return await asyncio.sleep(_LAST_WORDS)

    async def _until_unit_has_ended(self) -> None:
        """Once a server that systemd started has gone, the unit's `ExecStop` would stop whichever server runs."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_UNIT_ENDS):
                while self._unit and os.path.exists(f"/sys/fs/cgroup{self._unit}"):
                    await asyncio.sleep(0.02)
        self._unit = ""

    def _set_resting(self, resting: bool) -> None:
        """Without its record, the next daemon takes a rest for a failure, which is safe."""
        if resting != self.resting:
            self.resting = resting
            with suppress(OSError):
                if resting:
                    self._context.write(_RECORDS, self.name, Resting(self._boot))
                else:
                    self._context.remove(_RECORDS, self.name)
            self.changed.notify()
