"""The local server as the primary: its promotion, the standbys' access, and the list that commits wait for."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg

from hacore.records.replication import Lead
from halrm.agents.postgres.helper import sql
from halrm.agents.postgres.helper.files import Files, new_lineage
from halrm.agents.postgres.helper.local import NOT_OPEN, LocalServer
from halrm.agents.postgres.helper.settings import DETACHED, LIST, Settings, list_of
from halrm.agents.postgres.history import Copy, as_primary, before_promotion, place_of, position_of
from halrm.agents.postgres.link import NO_SECRET
from halrm.agents.postgres.messages import Setup
from halrm.seams import AgentError, Senders

_RELOADS = 2.0
_FIRST_COMMITS = 0.5  # After a failover the standbys have their access already, and upkeep would only slow them.
_FOR_REWIND = (
    "pg_ls_dir(text), pg_ls_dir(text, boolean, boolean), pg_stat_file(text, boolean), pg_read_binary_file(text), "
    "pg_read_binary_file(text, bigint, bigint, boolean), pg_control_system(), pg_control_checkpoint()"
)
_STATE = f"""
    SELECT pg_is_in_recovery() AS standby,
           pg_postmaster_start_time() AS started,
           pg_conf_load_time() AS loaded,
           current_setting('{LIST}') AS list,
           current_setting('synchronous_commit') AS commits,
           current_setting('listen_addresses') AS listens,
           current_setting('port')::int AS port,
           'on' IN (current_setting('wal_log_hints'), current_setting('data_checksums')) AS rewindable,
           ARRAY(SELECT name FROM pg_settings WHERE pending_restart) AS pending
"""
_SENDERS = """
    SELECT application_name AS node, usename = %s AND state = 'streaming' AS ours, sync_priority > 0 AS confirms,
           flush_lsn::text AS flushed
    FROM pg_stat_replication
"""
_END = "SELECT pg_current_wal_flush_lsn()::text AS end, pg_walfile_name(pg_current_wal_flush_lsn()) AS segment"


class Primary:
    """What it remembers is of one run of the server, and only saves work."""

    def __init__(self, setup: Setup, files: Files, settings: Settings, local: LocalServer) -> None:
        self._setup, self._files, self._settings, self._local = setup, files, settings, local
        self._spell: object = None  # It has been the primary since this start of the server, in this term.
        self._prepared: object = None  # The role and the slots have been made for this.
        self._waits: bool | None = None  # Whether commits are known to wait. With None, the duty says.
        self._clock, self._prepare_at = asyncio.get_running_loop(), 0.0
        self._checkpoints: asyncio.Task[None] | None = None

    async def prepare_promotion(self, waits: bool) -> None:
        """No commit may end, and no standby may connect, before the store has recorded the new primary."""
        if not self._files.has_data():
            raise AgentError("it has no data")
        listed = self._settings.waiting_list if waits else ""
        self._settings.write(DETACHED | {LIST: listed}, admits_standbys=False, reloads=True)
        await self._until_list_is(listed)
        timeline = int((await self._local.identify()).timeline)
        self._files.set_descent(before_promotion(self._copy(timeline, 0), new_lineage()))

    async def promote(self) -> None:
        with suppress(psycopg.errors.ObjectNotInPrerequisiteState):  # It is the primary already.
            await self._local.rows("SELECT pg_promote(false)")
        pause = 0.002
        while (await self._local.row("SELECT pg_is_in_recovery() AS standby")).standby:
            await asyncio.sleep(pause)
            pause = min(1.3 * pause, 0.1)
        self._files.keep_as_standby()

    async def lead(self, term: int, lead: Lead) -> Senders:
        if (state := await self._local.row(_STATE)).standby:
            raise AgentError("it is not the primary")
        if not self._files.has_data() or lead.lineage not in (0, self._files.descent().lineage):
            return Senders((0,), 0, False, {}, restart="it has other data than the last primary had")
        wanted = {LIST: list_of(lead.listed)} if lead.serial else {}
        # A server that is slow to reload may still show the wanted list, while its file has another from since.
        lists = {state.list, self._settings.written().get(LIST), list_of(lead.listed)}
        if "" in lists:
            self._note_lapse()
        if not (led_before := (state.started, term) == self._spell):
            self._files.set_descent(as_primary(await self._present_copy(), term, new_lineage()))
            self._files.keep_as_standby()
            self._settings.write(wanted, admits_standbys=True, reloads=True)
            if state.listens == "localhost":
                state = await self._reloaded(state)  # Its very first report has to say whether it needs a restart.
            self._spell, self._prepared = (state.started, term), None
            self._waits = False if self._waits is False else None  # A lapse stands until it is proved over.
            self._prepare_at = self._clock.time() + (0.0 if lead.lapsed else _FIRST_COMMITS)
        if wanted and len(lists) > 1:
            self._settings.write(wanted, admits_standbys=True, reloads=led_before)
            await self._until_list_is(wanted[LIST])
        unprepared = await self._prepare_for_standbys(lead)
        senders = await self._local.rows(_SENDERS, sql.ROLE)
        in_force = len(lists) == 1 and bool(lead.listed) and self._is_in_force(lead, state, senders)
        copy = await self._present_copy()
        flushed = {each.node: place_of(each.flushed) for each in senders if each.ours and each.flushed}
        restart = (
            "it listens only on localhost"
            if state.listens == "localhost" and "listen_addresses" in state.pending
            else ""
        )
        fork = max(copy.ancestors.values(), default=0)
        return Senders(
            position_of(copy), fork, in_force, flushed, restart, "; ".join([*unprepared, *self._problems(lead, state)])
        )

    async def _prepare_for_standbys(self, lead: Lead) -> list[str]:
        """Returns what has gone wrong. That must not keep the list from changing, or commits would wait for ever."""
        needs = lead.replicas, self._settings.password
        if needs == self._prepared or self._clock.time() < self._prepare_at:
            return []
        try:
            async with await self._local.connect() as connection:
                if self._settings.password:
                    await self._make_role(connection)
                await self._keep_slots(connection, {sql.slot_of(node) for node in lead.replicas})
                checkpoint = await sql.row(connection, "SELECT timeline_id FROM pg_control_checkpoint()")
        except psycopg.Error as error:
            return [f"it cannot be prepared for standbys: {sql.why_failed(error)}"]
        if checkpoint.timeline_id != (await self._present_copy()).timeline:
            self._begin_checkpoints(proving=False)  # Until the next, neither it nor the old primary can be rewound.
        self._prepared = needs
        return []

    async def _make_role(self, connection: sql.Connection) -> None:
        """The server gets only a verifier, and is kept from logging even that."""
        verifier = connection.pgconn.encrypt_password(
            self._settings.password.encode(), sql.ROLE.encode(), b"scram-sha-256"
        )
        known = await sql.rows(connection, "SELECT 1 AS one FROM pg_roles WHERE rolname = %s", sql.ROLE)
        quiet = "log_statement = 'none'", "log_min_duration_statement = -1", "log_min_error_statement = 'panic'"
        await sql.rows(
            connection,
            "; ".join(f"SET {each}" for each in ("synchronous_commit = 'local'", "lock_timeout = '1s'", *quiet)),
        )
        statements = (
            f"{'ALTER' if known else 'CREATE'} ROLE {sql.ROLE} LOGIN REPLICATION PASSWORD %s",
            f"GRANT CONNECT ON DATABASE postgres TO {sql.ROLE}",
            f"GRANT pg_checkpoint, pg_read_all_stats, pg_read_all_settings TO {sql.ROLE}",
            f"GRANT EXECUTE ON FUNCTION {_FOR_REWIND} TO {sql.ROLE}",
        )
        await sql.rows(connection, "; ".join(statements), verifier.decode())

    async def _keep_slots(self, connection: sql.Connection, wanted: set[str]) -> None:
        """A standby that cannot get its slot says so itself, and that must not keep the others out."""
        query = "SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'physical' AND starts_with(slot_name, %s)"
        present = {each.slot_name for each in await sql.rows(connection, query, sql.SLOT_PREFIX)}
        for slot in sorted(present ^ wanted):
            call = (
                "pg_drop_replication_slot(%s)" if slot in present else "pg_create_physical_replication_slot(%s, true)"
            )
            with suppress(psycopg.DatabaseError):
                await sql.rows(connection, f"SELECT {call}", slot)

    def _note_lapse(self) -> None:
        self._waits = False
        if self._checkpoints is not None and self._checkpoints.get_name() == "proving":
            self._checkpoints.cancel()

    def _is_in_force(self, lead: Lead, state: Any, senders: list[Any]) -> bool:
        """It is asked only if the server and its file had the list before this call."""
        if lead.lapsed if self._waits is None else not self._waits:
            self._begin_checkpoints(proving=True)
            return False
        listed = {node.lower() for node in lead.listed}
        return state.commits in ("on", "remote_apply") and all(
            each.node.lower() in listed for each in senders if each.confirms
        )

    def _begin_checkpoints(self, *, proving: bool) -> None:
        """Commits begin to wait once the checkpointer has read the config, which it does between two checkpoints."""
        spell = self._spell

        async def checkpoints() -> None:
            with suppress(*NOT_OPEN):
                async with await self._local.connect() as connection:
                    for _ in range(1 + proving):
                        await sql.rows(connection, "CHECKPOINT")
                if proving and spell == self._spell:
                    self._waits = True

        if self._checkpoints is None or self._checkpoints.done():
            self._checkpoints = asyncio.create_task(checkpoints(), name="proving" if proving else "first")

    def _problems(self, lead: Lead, state: Any) -> Iterator[str]:
        if not self._settings.password:
            yield NO_SECRET
        if lead.listed and state.commits not in ("on", "remote_apply"):
            yield f"synchronous_commit is {state.commits}, so no failover is safe; set it to on"
        if state.port != self._setup.how.port:
            yield f"it listens on port {state.port}; write port = {state.port} in its resource"
        if not state.rewindable:
            yield "until `hactl restart` has turned wal_log_hints on, it cannot be rewound after a failover"

    async def _reloaded(self, before: Any) -> Any:
        async with asyncio.timeout(_RELOADS):
            while (state := await self._local.row(_STATE)).loaded == before.loaded:
                await asyncio.sleep(0.005)
        return state

    async def _until_list_is(self, listed: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RELOADS):
                while (await self._local.row(f"SELECT current_setting('{LIST}') AS list")).list != listed:
                    await asyncio.sleep(0.002)
                return
        self._settings.reload()
        raise AgentError(f"it does not take up its {LIST}; mend its config, as {self._files.layout.log} says")

    async def _present_copy(self) -> Copy:
        found = await self._local.row(_END)
        return self._copy(int(found.segment[:8], 16), place_of(found.end))

    def _copy(self, timeline: int, end: int) -> Copy:
        return Copy(0, self._files.descent(), timeline, end, self._files.histories(timeline))
