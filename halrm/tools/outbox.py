"""Agents' changes to attributes, from the call of a tool until they are in the store."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from hacore.cluster.attribute_edits import BadAttribute, edited, guards_of, held_in, record_of
from hacore.cluster.attributes import SCORE_PREFIX, owner_of, score_in, values_in
from hacore.frozen import Frozen
from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.attributes import Attribute, Table
from hacore.records.codec import Damaged, decode, encode
from hacore.records.events import Event, Level
from hacore.store.base import Entry, Put, StoreError
from hacore.waiting import Signal
from halrm.tools.folder import tools_folder
from halrm.tools.knowledge import ATTEMPT, RETRY, Knowledge

TRIES = 5  # A report waits for this many attempts at a store that answers, and as many more for new scores.
SOURCES = (keys.ATTRIBUTES, keys.LOCKS, keys.ENROLMENTS)  # These tell which attributes there are, and which count.


class Change(Frozen, frozen=True):
    table: Table
    name: str
    attribute: Attribute | None  # None removes it.
    due: float  # A dampened change waits until this time.
    owner: str | None  # It was meant for this boot or this node.
    epoch: str | None  # This node was in this epoch, or in none if it is empty. None means that it could not tell.


class _Saved(Frozen, frozen=True):
    boot: str
    changes: list[Change]


class Outbox:
    """Holds the latest change to each attribute, in memory and in `run_dir`. Whoever reads through it sees them."""

    def __init__(self, host: Host, knowledge: Knowledge) -> None:
        self._host = host
        self._knowledge = knowledge
        self._path = f"{tools_folder(host.config.run_dir)}/outbox.json"
        self._changes: dict[tuple[Table, str], Change] = {}
        self._sending = asyncio.Lock()
        self._news = Signal()
        self._unsaved = LogOnce(host, "attributes")
        with suppress(OSError, Damaged):
            if (saved := decode(host.files.read(self._path) or b"", _Saved)).boot == host.machine.boot_id():
                self._changes = {(each.table, each.name): each for each in saved.changes}
        # A commit to one of these may yet arrive. The next must be made even if it changes nothing, to outdate it.
        self._in_doubt = {table for table, _ in self._changes}

    def values(self, table: Table) -> dict[str, Attribute]:
        # This node is up, whatever its lock says.
        read = held_in if table.node == self._host.config.name else values_in
        values = {**read(self._knowledge.state, table)} | {
            name: change.attribute for (each, name), change in self._changes.items() if each == table
        }
        return {name: attribute for name, attribute in values.items() if attribute is not None}

    def has_change(self, table: Table, name: str) -> bool:
        return (table, name) in self._changes

    def put(self, table: Table, name: str, attribute: Attribute | None, delay: float = 0.0) -> None:
        """Queues a change, or raises BadAttribute.

        With a delay, it is stored once the attribute has differed from the store for that long. A first value never
        waits, since rules would take the node for one that has none.
        """
        edited(self.values(table), {name: attribute})
        state, now, earlier = self._knowledge.state, self._host.clock.now(), self._changes.get((table, name))
        present = held_in(state, table).get(name)
        same = (present and present.value) == (attribute and attribute.value)
        if same and earlier is None and not self._knowledge.store_away:
            return
        due = now if same or present is None else now + delay
        # An earlier change that only repeats the store's value has not begun the delay.
        if earlier and (present and present.value) != (earlier.attribute and earlier.attribute.value):
            due = min(due, earlier.due)
        self._changes[table, name] = Change(table, name, attribute, due, owner_of(state, table), self._epoch())
        self._save()
        self._news.notify()

    async def run(self) -> None:
        while True:
            try:
                await self._send()
            except StoreError:
                await asyncio.sleep(RETRY)
                continue
            due = min((change.due for change in self._changes.values()), default=None)
            await self._news.wait(None if due is None else max(due - self._host.clock.now(), RETRY / 10))

    async def flush(self) -> None:
        """Returns once the changes that are due are in the store. Raises StoreError only if that is away."""
        tried: list[Change] = []
        for attempt in range(2 * TRIES):
            due = self._due()
            # A run of other writes may have used up the attempts before the score was set.
            new_score = any(change.name.startswith(SCORE_PREFIX) and change not in tried for change in due)
            if not due or (attempt >= TRIES and not new_score):
                return
            tried = due
            try:
                await self._send()
            except StoreError:
                await self._host.store.read(keys.FORMAT, ATTEMPT)

    def _due(self) -> list[Change]:
        now = self._host.clock.now()
        return [change for change in self._changes.values() if change.due <= now]

    async def _send(self) -> None:
        async with self._sending:
            if not self._due() or self._host.format.too_new:
                return
            await self._knowledge.read(*SOURCES)
            for table in sorted({change.table for change in self._due()}):
                await self._send_table(table)

    async def _send_table(self, table: Table) -> None:
        state = self._knowledge.state
        changes = [change for change in self._due() if change.table == table]
        before = values = dict(held_in(state, table))
        dropped = {}
        for change in changes:
            try:
                after = edited(values, {change.name: change.attribute})
                if after != values and (why := self._why_outdated(change, before)):
                    dropped[change.name] = why
                else:
                    values = after
            except BadAttribute as error:
                dropped[change.name] = str(error)
        if (values != before or table in self._in_doubt) and self._exists(table):
            self._in_doubt.add(table)
            value = self._host.format.encode(record_of(state, table, values))
            # The changes were judged by this lock, and the commit may arrive long after it has ended.
            guards = [*guards_of(state, table), self._knowledge.unchanged(keys.LOCKS + self._host.config.name)]
            revision = await self._host.store.commit(guards, [Put(table.key, value)], ATTEMPT)
            if revision is None:
                return
            self._knowledge.committed(table.key, Entry(value, revision))
        self._in_doubt.discard(table)
        for name, why in dropped.items():
            text = f"an agent's change to the attribute {name} of {table.node or 'the cluster'} is dropped: {why}"
            self._host.log(Event("attributes", text, node=self._host.config.name, level=Level.WARNING))
        for change in changes:
            if self._changes[table, change.name] is change:
                del self._changes[table, change.name]
        self._save()

    def _exists(self, table: Table) -> bool:
        state = self._knowledge.state
        return not table.node or (table.node in state.enrolments and owner_of(state, table) is not None)

    def _why_outdated(self, change: Change, present: Mapping[str, Attribute]) -> str:
        """A node that was cut off speaks only for itself, and overrules the others only to lower its score."""
        table, node = change.table, self._host.config.name
        if not self._exists(table):
            return "there is no such node"
        if change.owner not in (None, owner_of(self._knowledge.state, table)):
            return "that node has rebooted or been replaced since"
        old = present.get(change.name)
        if table.node == node and (old is None or old.agent_on == node or _lowers_score(change, old)):
            return ""
        if change.epoch is None or (change.epoch and change.epoch == self._epoch()):
            return ""
        return "this node has lost its lock, so the cluster may have moved on"

    def _epoch(self) -> str | None:
        lock = self._knowledge.state.locks.get(self._host.config.name)
        return None if lock is None else "" if lock.ended else lock.epoch

    def _save(self) -> None:
        try:
            saved = _Saved(self._host.machine.boot_id(), list(self._changes.values()))
            self._host.files.write(self._path, encode(saved))
            self._unsaved.clear()
        except OSError as error:
            self._unsaved.note(f"a restart of halrm would lose the attributes that are not in the store yet: {error}")


def _lowers_score(change: Change, old: Attribute) -> bool:
    if not change.name.startswith(SCORE_PREFIX) or (before := score_in(old.value)) is None:
        return False
    after = score_in(change.attribute.value) if change.attribute else None
    return before >= 0 if after is None else after < before
