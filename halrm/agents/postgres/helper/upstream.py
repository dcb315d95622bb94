"""The primary on another host, as a standby sees it."""

import asyncio
import os
import re
import shutil
from contextlib import suppress

import msgspec
import psycopg
from psycopg.conninfo import make_conninfo

from hacore.host.threads import in_thread
from halrm.agents.postgres.helper import sql
from halrm.agents.postgres.helper.files import Files
from halrm.agents.postgres.helper.settings import Settings
from halrm.agents.postgres.history import Copy, Descent, place_of, read_history
from halrm.agents.postgres.messages import Plan, Setup
from halrm.seams import AgentError

_ADMITS = 2.0  # A new primary turns standbys away until the store has recorded it.
_ANSWERS = 10.0
_MIB = 2**20
# With these, a connection to a host that has died ends within seconds.
_TIMEOUTS = "connect_timeout=4 keepalives_idle=5 keepalives_interval=2 tcp_user_timeout=15000"
_SEGMENT = re.compile(r"[0-9A-F]{8}([0-9A-F]{8})([0-9A-F]{8})")
_FACTS = """
    SELECT (pg_control_system()).system_identifier AS system,
           pg_current_wal_flush_lsn()::text AS end,
           pg_walfile_name(pg_current_wal_flush_lsn()) AS segment,
           pg_size_bytes(current_setting('wal_segment_size')) AS segment_size,
           pg_read_binary_file('hacrm.json') AS descent,
           ARRAY(SELECT pg_ls_dir('pg_wal')) AS wal
"""


class Upstream:
    def __init__(self, setup: Setup, files: Files, settings: Settings) -> None:
        self._setup, self._files, self._settings = setup, files, settings
        self.slot = sql.slot_of(setup.node)

    def target(self, address: str, *, as_standby: bool = False) -> str:
        """Only the server itself goes by the node's name, since whatever does so may confirm commits."""
        name = self._setup.node if as_standby else "hacrm"
        access = {"user": sql.ROLE, "dbname": "postgres", "passfile": str(self._settings.passfile)}
        return make_conninfo(_TIMEOUTS, host=address, port=self._setup.how.port, application_name=name, **access)

    async def look(self, address: str, *, streaming: bool) -> Copy:
        """It also sees to this standby's slot, which a connection from before a reboot may still hold."""
        self._settings.write_passfile()
        async with asyncio.timeout(_ANSWERS), await self._connect(address) as connection:
            facts = await sql.row(connection, _FACTS)
            timeline, histories = int(facts.segment[:8], 16), {}
            if timeline > 1:
                history = await sql.row(
                    connection, "SELECT pg_read_binary_file(%s) AS text", f"pg_wal/{timeline:08X}.history"
                )
                histories[timeline] = read_history(history.text.decode(errors="replace"))
            await self._free_slot(connection, streaming=streaming)
        segments = [found.groups() for name in facts.wal if (found := _SEGMENT.fullmatch(name))]
        start = min((int(high, 16) << 32) + int(low, 16) * facts.segment_size for high, low in segments)
        descent = msgspec.json.decode(facts.descent, type=Descent)
        return Copy(facts.system % 2**64, descent, timeline, place_of(facts.end), histories, start)

    async def reach_primary(self, address: str) -> None:
        """Only a primary lets a standby in."""
        self._settings.write_passfile()
        await (await self._connect(address)).close()

    async def checkpoint_primary(self, plan: Plan) -> None:
        """Until the first checkpoint on its new timeline, `pg_rewind` sees nothing to do."""
        async with await self._connect(plan.address) as connection:
            found = await sql.row(connection, "SELECT timeline_id FROM pg_control_checkpoint()")
            if found.timeline_id != plan.primary.timeline:
                await sql.rows(connection, "CHECKPOINT")

    async def prepare_clone(self, plan: Plan) -> str:
        """Returns the folder to clone into."""
        files = self._files
        files.claim()
        if os.path.ismount(files.data):
            raise AgentError(f"{files.data} is a mount point, so no clone can take its place; use a folder within it")
        await in_thread(lambda: shutil.rmtree(files.clone, ignore_errors=True))
        async with await self._connect(plan.address) as connection:
            size = (
                await sql.row(connection, "SELECT sum(pg_database_size(oid))::bigint AS size FROM pg_database")
            ).size
            await self._free_slot(connection, streaming=False)
        if (free := shutil.disk_usage(files.own).free) < (needed := size + 64 * _MIB):
            raise AgentError(
                f"a clone needs {needed // _MIB} MiB, and the disk of {files.data} has {free // _MIB} MiB free; "
                f"make room, as by removing {files.data}.old-*"
            )
        return str(files.clone)

    async def _connect(self, address: str) -> sql.Connection:
        clock, pause = asyncio.get_running_loop(), 0.01
        late = clock.time() + _ADMITS
        while True:
            try:
                return await sql.connect(self.target(address))
            except psycopg.OperationalError as error:
                if clock.time() >= late:
                    raise AgentError(f"it cannot reach the primary: {sql.why_failed(error)}") from None
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 0.5)

    async def _free_slot(self, connection: sql.Connection, *, streaming: bool) -> None:
        query = "SELECT active_pid, wal_status FROM pg_replication_slots WHERE slot_name = %s"
        slots = await sql.rows(connection, query, self.slot)
        if slots and slots[0].active_pid and not streaming:
            await sql.rows(connection, "SELECT pg_terminate_backend(%s, 1000)", slots[0].active_pid)
        if lost := bool(slots) and slots[0].wal_status == "lost" and not streaming:
            await sql.rows(connection, "SELECT pg_drop_replication_slot(%s)", self.slot)
        if lost or not slots:
            with suppress(psycopg.errors.DuplicateObject):
                await sql.rows(connection, "SELECT pg_create_physical_replication_slot(%s, true)", self.slot)
