"""The local server as a standby: how far its data goes, and whether it streams."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from hacore.records.replication import NO_DATA
from halrm.agents.postgres.helper import sql
from halrm.agents.postgres.helper.files import Files, read
from halrm.agents.postgres.helper.local import NOT_OPEN, LocalServer, is_cancelled
from halrm.agents.postgres.helper.settings import DETACHED, LIST, Settings
from halrm.agents.postgres.helper.upstream import Upstream
from halrm.agents.postgres.history import Copy, Step, place_of, position_of, step_to_follow
from halrm.agents.postgres.messages import Plan
from halrm.seams import AgentError

_SETTLES = 2.0  # An election goes on without a replica that takes longer to open or to replay, if it can.
_STALLS = 5.0
_CHECKPOINT_EVERY = 10.0
_PAUSED = "its replay is paused; see its log, and run `SELECT pg_wal_replay_resume()` there"
_STATE = """
    SELECT pg_is_in_recovery() AS standby,
           current_setting('primary_conninfo') AS source,
           current_setting('recovery_target_timeline') <> 'latest' AS held,
           (SELECT coalesce(status, '') FROM pg_stat_wal_receiver) AS receiver,
           (SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'startup') AS waits_for,
           coalesce(pg_last_wal_receive_lsn(), '0/0')::text AS received,
           coalesce(pg_last_wal_replay_lsn(), '0/0')::text AS replayed
"""


class Standby:
    def __init__(self, files: Files, settings: Settings, local: LocalServer, upstream: Upstream) -> None:
        self._files, self._settings, self._local, self._upstream = files, settings, local, upstream
        self._clock = asyncio.get_running_loop()
        self._next_checkpoint = 0.0
        self._checkpoint: asyncio.Task[None] | None = None

    async def position(self, final: bool) -> tuple[int, ...]:
        late, pause = self._clock.time() + _SETTLES, 0.005
        while self._files.has_data():
            try:
                state, copy = await self._identify()
            except NOT_OPEN as error:
                why, patient = f"it takes no connections yet: {sql.why_failed(error)}", self._clock.time() < late
            else:
                if not state.standby and not final and copy.timeline in copy.descent.terms:
                    await self._shorten_shutdown()
                patient = self._clock.time() < late
                if not (why := self._why_not_final(state, copy, patient=patient) if final and state.standby else ""):
                    return position_of(copy)
            if not patient or is_cancelled():
                raise AgentError(why)
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 0.1)
        return NO_DATA

    async def plan(self, address: str) -> Plan:
        own, state = await self._own_copy() if self._files.has_data() else (None, None)
        upstream = self._upstream
        streaming = bool(
            state and state.receiver == "streaming" and state.source == upstream.target(address, as_standby=True)
        )
        primary = await upstream.look(address, streaming=streaming)
        step = Step.CLONE if own is None else step_to_follow(own, primary)
        if step is Step.REWIND and state is None:
            step = Step.CLONE  # It has never become consistent, so it cannot be stopped cleanly.
        return Plan(step, address, primary, own, upstream.target(address), upstream.slot)

    def point(self, plan: Plan) -> None:
        """The terms are on its disk before it can confirm a commit, or it could not tell later that it has that."""
        if max(self._files.descent().terms.values(), default=0) <= max(plan.primary.descent.terms.values()):
            self._files.set_descent(plan.primary.descent)
        source = {
            "primary_conninfo": self._upstream.target(plan.address, as_standby=True),
            "primary_slot_name": plan.slot,
        }
        # A reload also ends its wait before it tries to connect again.
        self._settings.write(source | {LIST: self._settings.waiting_list}, admits_standbys=False, reloads=True)

    async def stream(self, plan: Plan) -> str:
        """Returns once it streams and has replayed all that the primary had, or else why it gets no further."""
        self.point(plan)
        source, seen = self._upstream.target(plan.address, as_standby=True), None
        late, pause, why = self._clock.time() + _STALLS, 0.05, ""
        while not is_cancelled():
            await asyncio.sleep(pause)
            try:
                state = await self._local.row(_STATE)
                why, progress = _why_astray(state), state.replayed
                if not why and state.source == source and place_of(progress) >= plan.primary.end:
                    return ""
            except NOT_OPEN as error:
                why, progress = (
                    f"it takes no connections yet: {sql.why_failed(error)}",
                    await self._progress_if_closed(),
                )
            if progress != seen:
                seen, late = progress, self._clock.time() + _STALLS
            if self._clock.time() >= late:
                break
            pause = min(1.5 * pause, 0.25)
        return f"{why or 'it receives WAL, but does not replay it'}; its log is {self._files.layout.log}"

    async def why_astray(self) -> str:
        return _why_astray(await self._local.row(_STATE)) if self._files.has_data() else "it has no data"

    async def can_be_rewound(self, plan: Plan) -> bool:
        """`pg_rewind` takes the timeline from the last checkpoint, and would miss the changes on a later one."""
        control = await self._files.control()
        return (
            control.state.startswith("shut down")
            and plan.own is not None
            and control.checkpoint_timeline == plan.own.timeline
        )

    async def is_held_on_timeline(self, plan: Plan) -> bool:
        """Whether it is set on another timeline than the primary's. Only a restart changes that."""
        with suppress(*NOT_OPEN):
            if (await self._local.row(_STATE)).held:
                return True
        return bool(self._other_timelines(plan))

    def forget_other_timelines(self, plan: Plan) -> None:
        self._files.claim()
        for timeline in self._other_timelines(plan):
            (self._files.data / f"pg_wal/{timeline:08X}.history").unlink()

    def _other_timelines(self, plan: Plan) -> set[int]:
        if plan.own is None or plan.step is not Step.STREAM:
            return set()
        return self._files.histories(plan.own.timeline + 1).keys() - plan.primary.timelines

    async def _identify(self) -> tuple[Any, Copy]:
        state, identity = await self._local.row(_STATE), await self._local.identify()
        timeline, end = int(identity.timeline), place_of(identity.xlogpos)
        return state, Copy(
            int(identity.systemid), self._files.descent(), timeline, end, self._files.histories(timeline)
        )

    def _why_not_final(self, state: Any, copy: Copy, *, patient: bool) -> str:
        if state.source or state.receiver is not None:
            self._settings.write(DETACHED | {LIST: self._settings.waiting_list}, admits_standbys=False, reloads=True)
            return "it has not stopped receiving"
        if state.held and max(copy.histories, default=0) > copy.timeline:
            return "it has gone beyond the fork of a later timeline"
        # It may go to sleep with received WAL left, and it begins to receive only once it has replayed what it had.
        received = place_of(state.received)
        if received <= copy.end and (state.waits_for == "RecoveryRetrieveRetryInterval" or (received and not patient)):
            return ""
        waits = {"RecoveryPause": _PAUSED, "RestoreCommand": "its restore_command is slow, or hangs"}
        return waits.get(state.waits_for, "it is still replaying its WAL")

    async def _own_copy(self) -> tuple[Copy, Any]:
        """A standby may open only once it streams. The control file then says how far its data goes."""
        late = self._clock.time() + _SETTLES
        while True:
            try:
                state, copy = await self._identify()
                break
            except NOT_OPEN as error:
                if self._clock.time() >= late or is_cancelled():
                    return await self._closed_copy(sql.why_failed(error)), None
            await asyncio.sleep(0.02)
        if not state.standby:
            raise AgentError("it runs as a primary of its own")
        replayed = place_of(state.replayed)
        return replace(copy, end=replayed, start=max(copy.end, replayed)), state

    async def _closed_copy(self, why: str) -> Copy:
        files, control = self._files, await self._files.control()
        if control.state != "in archive recovery" or not control.recovery_end:
            raise AgentError(f"it takes no connections yet: {why}")
        label = re.search(r"START WAL LOCATION: (\w+/\w+)", read(files.data / "backup_label"))
        timeline, end = control.recovery_timeline, control.recovery_end
        return Copy(
            control.system,
            files.descent(),
            timeline,
            end,
            files.histories(timeline),
            place_of(label[1]) if label else end,
        )

    async def _progress_if_closed(self) -> object:
        return (await self._files.control()).recovery_end

    async def _shorten_shutdown(self) -> None:
        """A primary that has led is asked before a planned move. What it writes now, it need not write then."""

        async def checkpoint() -> None:
            with suppress(*NOT_OPEN):
                await self._local.rows("CHECKPOINT")

        if self._clock.time() >= self._next_checkpoint:
            self._next_checkpoint, self._checkpoint = (
                self._clock.time() + _CHECKPOINT_EVERY,
                asyncio.create_task(checkpoint()),
            )
            await asyncio.wait([self._checkpoint], timeout=_SETTLES)


def _why_astray(state: Any) -> str:
    if not state.standby:
        return "it runs as a primary of its own"
    if state.waits_for == "RecoveryPause":
        return _PAUSED
    return "" if state.receiver == "streaming" else "it is not streaming"
