"""Carries changes out, each at most once, with the code of the `hactl` command.

A change is written to the store before it begins. So a repeat finds it, whichever host it reaches.
"""

import asyncio
import dataclasses
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress
from functools import partial
from hashlib import sha256
from io import StringIO
from typing import Any

import msgspec
from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.host.service import describe
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.events import INTERNAL_ERROR, Event, Level
from hacore.records.nodes import NodeState
from hacore.store.base import AtRevision, Delete, Entry, Put, StoreError, Write, get
from hacore.store.mirror import Mirror
from hacore.waiting import Signal, first
from hactl.api.cluster.view import ClusterView
from hactl.api.contract.arguments import ChangeArguments
from hactl.api.contract.documents import ChangeStatus, Note
from hactl.api.contract.roles import Role
from hactl.api.http.callers import Caller, revoked
from hactl.api.http.refusal import Refusal
from hactl.cli import errors
from hactl.cli.call import Call
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Output, Part, printable
from hactl.client.reading import TICK, with_retries
from hactl.commands.change import Outcome

MOST_AT_ONCE = 16
MOST_RECORDS = 160_000  # Each change reads and holds all live records, at 2 KB each. So a large cluster allows fewer.
KEPT = 1000
KEPT_WHOLE = 20  # The store gets only the end of a long change, so the last few are also kept here.
STORED_LINES = 50
MOST_DELETES = 50

Work = Callable[[Call], Coroutine[Any, Any, Outcome]]

_LEFT = "Whoever asked has left. A request that had no answer is withdrawn, and other work goes on: see the status."


class StoredChange(Frozen, frozen=True):
    status: ChangeStatus
    role: Role  # Only those who could make this change may read it.
    digest: str  # This tells a repeat from another change under the same key.
    service: str  # This names one run of the service.


class _Notes(Output):
    """Keeps what a command prints."""

    def __init__(self, keep: Callable[[Note], None]) -> None:
        super().__init__(StringIO(), StringIO())
        self._keep = keep

    def line(self, *parts: Part) -> None:
        self._keep(Note(printable("".join(part if isinstance(part, str) else part.text for part in parts)), False))

    def complain(self, text: str, *, label: str = "") -> None:
        self._keep(Note(printable(text), True))


class Changes:
    """A change that began in this run stays in `_own` until the store has its end.

    So an unfinished record of this run that is not in `_own` never began: only the reply to its commit was lost.
    """

    def __init__(self, host: Host, view: ClusterView, stored: Mirror, moved: Signal) -> None:
        """`stored` mirrors the changes' records, and notifies `moved`."""
        self._host = host
        self._view = view
        self._stored = stored
        self._moved = moved
        self._service = host.machine.new_id()
        self._own: dict[str, StoredChange] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._claiming = asyncio.Lock()
        self._left: set[str] = set()

    async def end_earlier(self) -> None:
        """Ends the changes that an earlier run here left unfinished. Other hosts would wait for them for ever."""
        await self._moved.until(lambda: self._stored.loaded)
        for key, entry in list(self._stored.entries.items()):
            record = _decoded(entry) if key.startswith(keys.CHANGES) else None
            if record is None or record.service == self._service:
                continue
            if record.status.node == self._host.config.name and not record.status.finished:
                await self._keep_trying(
                    replace(record, status=_cut_short(record.status)), AtRevision(key, entry.revision)
                )

    async def begin(
        self, caller: Caller, role: Role, action: str, arguments: ChangeArguments, key: str | None, work: Work
    ) -> StoredChange:
        """Begins the change, unless the caller has used this key before."""
        change_id = _digest(caller.name, key)[:24] if key else secrets.token_hex(12)
        host = self._host
        status = ChangeStatus(change_id, action, arguments.names(), caller.name, host.config.name, host.clock.wall())
        new = StoredChange(status, role, _digest(action, arguments), self._service)
        async with self._claiming:
            record = self._own.get(change_id) or await self._claim(caller, new)
            if record.digest != new.digest:
                raise Refusal(422, "This Idempotency-Key was used for another change. Use a new key for each change.")
            if record.service == self._service and not record.status.finished and change_id not in self._own:
                self._refuse_too_many()
                self._own[change_id] = record
                self._tasks[change_id] = asyncio.create_task(self._carry_out(record, work))
        return record

    async def find(self, change_id: str) -> StoredChange:
        key = keys.CHANGES + change_id
        await self._moved.until(lambda: change_id in self._own or key in self._stored.entries, TICK / 4)
        if record := self._own.get(change_id) or _decoded(self._stored.entries.get(key)):
            return record
        if problem := self._stored.error:
            raise problem
        raise Refusal(404, f"There is no change {change_id!r}. The last {KEPT} are kept.")

    async def follow(self, record: StoredChange, *, attached: bool) -> AsyncGenerator[ChangeStatus, None]:
        """Yields the change at least once a second, each time with only the lines that are new.

        For a follower that is `attached`, to leave is what Ctrl-C is to `hactl`.
        """
        told = 0
        try:
            while True:
                status = self._newest(record)
                told, news = len(status.progress), replace(status, progress=status.progress[told:])
                yield news
                if news.finished:
                    return
                if len(status.progress) == told and not status.finished:
                    await self._moved.wait(TICK / 20 if attached else TICK)  # Only a write shows that it has left.
        finally:
            if attached and record.status.id in self._tasks:
                self._left.add(record.status.id)
                self._moved.notify()

    async def wait(self, record: StoredChange, within: float) -> ChangeStatus:
        deadline = self._host.clock.now() + within
        while not (status := self._newest(record)).finished and (left := deadline - self._host.clock.now()) > 0:
            await self._moved.wait(min(left, TICK))
        return status

    async def close(self) -> None:
        """A request that no manager has taken yet is withdrawn."""
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _newest(self, record: StoredChange) -> ChangeStatus:
        status = record.status
        if own := self._own.get(status.id):
            return own.status
        if not status.finished and (stored := _decoded(self._stored.entries.get(keys.CHANGES + status.id))):
            status = stored.status
        node = self._view.state.nodes.get(status.node)
        lost = status.node == self._host.config.name or (node is not None and node.state is NodeState.OFFLINE)
        return _cut_short(status) if lost and not status.finished else status

    def _refuse_too_many(self) -> None:
        most = max(2, min(MOST_AT_ONCE, MOST_RECORDS // (len(self._view.mirror.entries) + 1)))
        if len(self._tasks) >= most:
            raise Refusal(
                429, f"Nothing was changed, because {most} changes are under way, which is the limit. Try again."
            )

    async def _claim(self, caller: Caller, new: StoredChange) -> StoredChange:
        """Returns the record that the store now has under this id."""
        host, key = self._host, keys.CHANGES + new.status.id
        if why := host.format.too_new:
            raise Refusal(409, f"Nothing was changed, because {why}.")
        if key not in self._stored.entries:
            self._refuse_too_many()
        if problem := self._view.problem:
            raise problem
        # The token is a guard, so one that is revoked changes nothing even if this host has not heard of that.
        guards = [AtRevision(key, 0), *caller.guards]
        writes: list[Write] = [
            Put(key, host.format.encode(replace(new, status=_brief(new.status)))),
            *self._oldest(key),
        ]
        if await with_retries(host, lambda: host.store.commit(guards, writes)):
            return new
        for guard in caller.guards:
            token = await with_retries(host, partial(get, host.store, guard.key))
            if token is None or token.revision != guard.revision:
                raise revoked()
        if record := _decoded(await with_retries(host, lambda: get(host.store, key))):
            return record
        raise Refusal(
            409, "This Idempotency-Key was used before, and what came of that cannot be read. See the events."
        )

    def _oldest(self, but: str) -> list[Write]:
        entries = self._stored.entries
        changes = sorted(
            (key for key in entries if key.startswith(keys.CHANGES)), key=lambda key: entries[key].revision
        )
        return [Delete(key) for key in changes[:-KEPT][:MOST_DELETES] if key != but]

    async def _carry_out(self, record: StoredChange, work: Work) -> None:
        status, host = record.status, self._host

        def keep(note: Note) -> None:
            status.progress.append(note)
            self._moved.notify()

        host.log(Event("api-change", f"{status.by} asks for {status.action}; the change is {status.id}"))
        call = Call(_Notes(keep), None, dataclasses.replace(host, user=lambda: status.by), real=True)
        try:
            outcome = await first(work(call), self._fail_once_left(status.id))
            end = replace(status, finished=True, ok=True, exit=Exit.DONE, outcome=outcome)
        except Exception as error:
            if not isinstance(error, errors.EXPECTED):
                host.log(Event(INTERNAL_ERROR, f"Internal error: {describe(error)}", level=Level.ERROR))
            failure, plain = errors.explained(error, call)
            outcome = failure.document if isinstance(failure.document, Outcome) else None
            end = replace(
                status, finished=True, exit=plain.exit, error=plain.error, mistakes=plain.mistakes, outcome=outcome
            )
        await self._conclude(record, end)

    async def _fail_once_left(self, change_id: str) -> None:
        await self._moved.until(lambda: change_id in self._left)
        raise Failure(_LEFT, Exit.UNDER_WAY)

    async def _conclude(self, record: StoredChange, end: ChangeStatus) -> None:
        """Whoever is told that the change is finished then reads a status that shows it."""
        ended, stored = replace(record, status=end), False
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(3 * TICK):
                seen = (await self._host.store.read(keys.LEADER)).revision
                await first(self._view.mirror.reach(seen), asyncio.sleep(TICK))
                await self._keep_trying(ended)
                stored = True
        for field in end.__struct_fields__:  # Those who wait hold this object.
            setattr(record.status, field, getattr(end, field))
        self._moved.notify()
        if not stored:
            await self._keep_trying(ended)
        del self._tasks[end.id]
        self._left.discard(end.id)
        for old in [each for each in self._own if each not in self._tasks][:-KEPT_WHOLE]:
            del self._own[old]

    async def _keep_trying(self, record: StoredChange, *guards: AtRevision) -> None:
        value = self._host.format.encode(replace(record, status=_brief(record.status)))
        while True:
            with suppress(StoreError):
                await self._host.store.commit(guards, [Put(keys.CHANGES + record.status.id, value)])
                return
            await asyncio.sleep(TICK)


def _brief(status: ChangeStatus) -> ChangeStatus:
    """Mistakes are left out, because they quote a config that was refused, perhaps for holding a secret."""
    outcome = status.outcome
    if outcome is not None:
        resources = dict(list(outcome.resources.items())[:STORED_LINES])
        outcome = replace(outcome, resources=resources, warnings=outcome.warnings[:STORED_LINES])
        outcome.message = outcome.message[:4000]
    about, progress = status.about[:STORED_LINES], status.progress[-STORED_LINES:]
    return replace(status, about=about, progress=progress, outcome=outcome, mistakes=[])


def _cut_short(status: ChangeStatus) -> ChangeStatus:
    error = (
        f"hacrm-api on {status.node} stopped during this change, so it may or may not have been made. "
        "See the status and the events. To ask again, use a new Idempotency-Key."
    )
    return replace(status, finished=True, exit=Exit.FAILED, error=error)


def _decoded(entry: Entry | None) -> StoredChange | None:
    with suppress(Damaged):
        return entry and decode(entry.value, StoredChange)
    return None


def _digest(*parts: object) -> str:
    return sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()
