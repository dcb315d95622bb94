"""From a draft to commits that fit the store's limits.

A resource's record and orders always go in one commit, and each order rests only on what the store already held. So a
manager that dies between two commits leaves nothing unsafe behind.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.records import keys
from hacore.records.events import Event, EventBatch
from hacore.records.store_format import put_format
from hacore.store.base import MAX_BYTES, MAX_OPERATIONS, AtRevision, Delete, Guard, Put, Write
from hacrm.decide.draft import Draft

KEPT_BATCHES = 1000
KEPT_ANSWERS = 64
MAX_EVENTS = 128  # in one commit
MAX_TEXT = 1000
BUDGET = MAX_BYTES * 2 // 3  # the rest is for events
ROOM = MAX_OPERATIONS - 3  # beside the ledger, the events, and dropping old events


class Commit(Frozen, frozen=True):
    """The caller adds the guards on its own epoch and on the ledger's revision."""

    guards: tuple[Guard, ...]
    writes: tuple[Write, ...]
    events: tuple[Event, ...]


def commits_of(draft: Draft, wall: float) -> list[Commit]:
    batches = list(_packed(_parts(draft)))
    events = [replace(event, text=event.text[:MAX_TEXT]) for event in draft.events]
    count = max(len(batches), -(-len(events) // MAX_EVENTS), draft.ledger != draft.state.ledger)
    commits = []
    for index in range(count):
        guards, writes = batches[index - count + len(batches)] if index >= count - len(batches) else ([], [])
        told = tuple(events[index * MAX_EVENTS : (index + 1) * MAX_EVENTS])
        # Until the last commit, the ledger only accounts for the ids that have been used.
        ledger = (
            draft.ledger if index == count - 1 else replace(draft.state.ledger, serial=draft.ledger.serial, moving=True)
        )
        kept = draft.state.ledger.event_batches + min(index + 1, -(-len(events) // MAX_EVENTS))
        ledger = replace(ledger, step=draft.state.ledger.step + index + 1, time=draft.now, event_batches=kept)
        writes = [*writes, _write(draft, keys.LEDGER, ledger)]
        if told:
            writes.append(_write(draft, keys.numbered(keys.EVENTS, kept), EventBatch(wall, told)))
        if told and kept > KEPT_BATCHES:
            writes.append(Delete(keys.numbered(keys.EVENTS, kept - KEPT_BATCHES)))
        commits.append(Commit((*guards, *_request_guards(draft)), tuple(writes), told))
    return commits


_Part = tuple[list[Guard], list[Write]]


def _request_guards(draft: Draft) -> list[Guard]:
    """A request that was withdrawn must not take effect."""
    return [_as_seen(draft, keys.REQUESTS + each) for each in draft.answers]


def _as_seen(draft: Draft, key: str) -> Guard:
    return AtRevision(key, draft.state.revisions.get(key, 0))


def _write(draft: Draft, key: str, record: object | None) -> Write:
    return Delete(key) if record is None else Put(key, draft.state.format.encode(record))


def _parts(draft: Draft) -> Iterator[_Part]:
    state = draft.state
    if draft.new_format is not None:
        yield [_as_seen(draft, keys.FORMAT)], [put_format(draft.new_format)]
    for node, lock in draft.ended_locks.items():
        yield [_as_seen(draft, keys.LOCKS + node)], [_write(draft, keys.LOCKS + node, lock)]
    for node, record in draft.changed_nodes.items():
        if record != state.nodes.get(node) and keys.NODES + node not in draft.other_records:
            yield [], [_write(draft, keys.NODES + node, record)]
    # As one part where they fit, so that a group's count and its instances agree.
    yield [], [_write(draft, key, other) for key, other in draft.other_records.items()]
    for name in sorted({*draft.changed_records, *draft.changed_orders}):
        if writes := _resource_writes(draft, name):
            yield [], writes
    last = [_write(draft, keys.DIRECTIVE, draft.directive)] if draft.directive != state.directive else []
    for each, answer in draft.answers.items():
        last += [Delete(keys.REQUESTS + each), _write(draft, keys.ANSWERS + each, answer)]
    by_age = sorted(state.answers, key=lambda each: (state.revisions[keys.ANSWERS + each], each))
    last += [Delete(keys.ANSWERS + each) for each in by_age[:-KEPT_ANSWERS][:KEPT_ANSWERS] if each not in draft.answers]
    if last:
        yield [], last


def _resource_writes(draft: Draft, name: str) -> list[Write]:
    before, after = draft.state.orders.get(name, {}), draft.orders(name)
    changed = [node for node in sorted({*before, *after}) if before.get(node) != after.get(node)]
    writes = [_write(draft, f"{keys.ORDERS}{node}/{name}", after.get(node)) for node in changed]
    if name in draft.changed_records and draft.changed_records[name] != draft.state.resources.get(name):
        writes.append(_write(draft, keys.RESOURCES + name, draft.changed_records[name]))
    return writes


def _packed(parts: Iterator[_Part]) -> Iterator[_Part]:
    guards: list[Guard] = []
    writes: list[Write] = []
    size = 0
    for part_guards, part_writes in parts:
        fits = len(part_writes) <= ROOM and _size(part_writes) <= BUDGET
        for chunk in [part_writes] if fits else [[write] for write in part_writes]:
            added = _size(chunk)
            if writes and (len(writes) + len(chunk) > ROOM or size + added > BUDGET):
                yield guards, writes
                guards, writes, size = [], [], 0
            guards, writes, size = guards + part_guards, writes + chunk, size + added
    if writes:
        yield guards, writes


def _size(writes: list[Write]) -> int:
    return sum(len(write.key) + 64 + (len(write.value) if isinstance(write, Put) else 0) for write in writes)
