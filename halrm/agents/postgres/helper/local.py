"""The server on this host, through its socket."""

import asyncio
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from hacore.host.threads import in_thread
from halrm.agents.postgres.helper import sql
from halrm.agents.postgres.helper.files import Files
from halrm.seams import AgentError

_KEPT = 1.5
NOT_OPEN = (AgentError, psycopg.OperationalError)  # A server that takes no connection yet raises one of these.


class LocalServer:
    """It keeps a connection for the questions that are asked again and again."""

    def __init__(self, files: Files, user: str) -> None:
        self._files, self._user = files, user
        self._idle: list[sql.Connection] = []
        self._idle_senders: list[sql.Connection] = []
        self._closing: asyncio.TimerHandle | None = None

    async def connect(self, **more: str) -> sql.Connection:
        return await sql.connect(self._target(), **more)

    async def rows(self, query: str, *values: object) -> list[Any]:
        return await self._ask(self._idle, {}, query, *values)

    async def row(self, query: str, *values: object) -> Any:
        return (await self.rows(query, *values))[0]

    async def identify(self) -> Any:
        """Only a replication connection tells the true timeline. It looks like a standby, so it is soon closed."""
        (identity,) = await self._ask(self._idle_senders, {"replication": "database"}, "IDENTIFY_SYSTEM")
        if self._closing is not None:
            self._closing.cancel()
        self._closing = asyncio.get_running_loop().call_later(_KEPT, self._close_senders)
        return identity

    def _close_senders(self) -> None:
        while self._idle_senders:
            self._idle_senders.pop().pgconn.finish()

    async def _ask(self, idle: list[sql.Connection], options: dict[str, str], query: str, *values: object) -> list[Any]:
        """The query must do no harm if it runs twice, since a kept connection may be one to an earlier server."""
        while True:
            kept = bool(idle)
            connection = idle.pop() if kept else await self.connect(**options)
            try:
                found = await sql.rows(connection, query, *values)
            except BaseException as error:
                stale = kept and connection.broken and isinstance(error, psycopg.Error) and not is_cancelled()
                await connection.close()
                if stale:
                    continue
                raise
            idle.append(connection)
            return found

    async def answers(self) -> bool:
        """Raises AgentError unless it does. A refusal is an answer, so a full or recovering server has not failed."""
        if self._files.postmaster() is None and (self._files.data / "postmaster.pid").exists():
            return True  # It has only just been started.
        target = self._target().encode()
        if await in_thread(lambda: pq.PGconn.ping(target)) not in (pq.Ping.OK, pq.Ping.REJECT):
            raise AgentError("PostgreSQL does not answer")
        return True

    async def is_primary(self) -> bool:
        try:
            return not (await self.row("SELECT pg_is_in_recovery() AS standby")).standby
        except NOT_OPEN:
            # Until its recovery begins, a crashed primary's control file still says that it is in production.
            state, postmaster = (await self._files.control()).state, self._files.postmaster()
            if postmaster is None:
                raise
            if postmaster.status == "starting":
                return not self._files.is_standby_at_start()
            return state not in ("in archive recovery", "shut down in recovery")

    def _target(self) -> str:
        if (postmaster := self._files.postmaster()) is None:
            raise AgentError("PostgreSQL is not running")
        return make_conninfo(
            host=postmaster.host, port=postmaster.port, user=self._user, dbname="postgres", connect_timeout=4
        )


def is_cancelled() -> bool:
    """The driver waits for the server after a cancellation, and may then raise its own error in place of that."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
