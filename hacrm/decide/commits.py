"""From a draft to commits that fit the store's limits.

Each order rests only on what the store already held, and a resource's record and orders go in one commit. Where they
are too large for that, what stops or watches comes first, then the withdrawals with the record, and last what may run
it. So a manager that dies between two commits leaves nothing unsafe behind, and neither does one that has to leave out
the rest of a resource's writes because no commit could hold the next.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.records import keys
from hacore.records.cluster import ManagerState
from hacore.records.events import Event, EventBatch
from hacore.records.orders import Action
from hacore.records.requests import Answer
from hacore.records.resources import ResourceRecord
from hacore.records.store_format import put_format
from hacore.store.base import MAX_BYTES, MAX_OPERATIONS, AtRevision, Delete, Guard, Put, Write
from hacore.store.limits import first_part, in_parts, json_size, size_of
from hacrm.decide.draft import Draft

KEPT_BATCHES = 1000
KEPT_ANSWERS = 64
MAX_EVENTS = 128  # One commit holds no more.
MAX_ANSWERS = 32  # One decision gives no more, since each is a guard on all of its commits.
MAX_TEXT = 1000
MAX_PROSE = 20_000  # An answer may be this long, since it may list what stands in the way.
BUDGET = MAX_BYTES * 2 // 3  # The rest is for events.
EVENT_BUDGET = MAX_BYTES // 4
OVERHEAD = 1000  # This covers the caller's guards, and what the manager's state may still grow by.
ROOM = MAX_OPERATIONS - 3  # The others write the manager's state, add events and drop old ones.
GUARD_ROOM = MAX_OPERATIONS - 2 - MAX_ANSWERS  # The other guards are the caller's, and those on requests.


class Commit(Frozen, frozen=True):
    """The caller adds the guards on its own epoch and on the revision of the manager's state."""

    guards: tuple[Guard, ...]
    writes: tuple[Write, ...]
    events: tuple[Event, ...]


class _Step(NamedTuple):
    """Writes that must not be split. The steps of one part are committed in order, and together if they fit."""

    writes: list[Write]
    guards: tuple[Guard, ...] = ()


def commits_of(draft: Draft, wall: float, refusal: str = "") -> list[Commit]:
    """`refusal` says what the draft already lacks because it broke an invariant."""
    parts, too_large = _storable(draft, _parts(draft))
    left_out = "; ".join(filter(None, (refusal, too_large)))
    batches, news = list(_packed(parts)), _event_batches(draft)
    final = replace(draft.manager_state, uncommitted=left_out)
    if (
        left_out
        and not batches
        and replace(final, serial=draft.state.manager_state.serial) == draft.state.manager_state
    ):
        return []  # Nothing has happened, and a commit would only bring on the same decision again.
    crowded = any(_size(batch.writes) > BUDGET for batch in batches)  # Then the events go ahead alone.
    count = len(batches) + len(news) if crowded else max(len(batches), len(news), final != draft.state.manager_state)
    batches = [_Step([])] * (count - len(batches)) + batches
    # A request that was withdrawn must not take effect.
    requests = [_as_seen(draft, keys.REQUESTS + each) for each in _answered(draft)]
    commits = []
    for index, batch in enumerate(batches):
        told = news[index] if index < len(news) else ()
        manager_state = final if index == count - 1 else _midway(draft.state.manager_state, final)
        kept = draft.state.manager_state.event_batches + min(index + 1, len(news))
        manager_state = replace(
            manager_state, step=draft.state.manager_state.step + index + 1, time=draft.now, event_batches=kept
        )
        writes = [*batch.writes, _write(draft, keys.MANAGER_STATE, manager_state)]
        if told:
            writes.append(_write(draft, keys.numbered(keys.EVENTS, kept), EventBatch(wall, told)))
        if told and kept > KEPT_BATCHES:
            writes.append(Delete(keys.numbered(keys.EVENTS, kept - KEPT_BATCHES)))
        commits.append(Commit((*batch.guards, *requests), tuple(writes), told))
    return commits


def _midway(before: ManagerState, final: ManagerState) -> ManagerState:
    """Until the last commit, the manager's state only accounts for the ids that have been used, and for a cold start.

    Once the nodes' new epochs are stored, no later round could tell that there was one.
    """
    join_until = before.join_until if final.join_until is None else final.join_until
    return replace(before, serial=final.serial, moving=True, join_until=join_until)


def _event_batches(draft: Draft) -> list[tuple[Event, ...]]:
    events = (replace(event, text=event.text[:MAX_TEXT]) for event in draft.events)
    return [
        tuple(part[start : start + MAX_EVENTS])
        for part in in_parts(events, EVENT_BUDGET)
        for start in range(0, len(part), MAX_EVENTS)
    ]


def _answered(draft: Draft) -> list[str]:
    """The request that was carried out is the last. The others could not be read, and can wait for the next round."""
    return list(draft.answers)[-MAX_ANSWERS:]


def _as_seen(draft: Draft, key: str) -> Guard:
    return AtRevision(key, draft.state.revisions.get(key, 0))


def _write(draft: Draft, key: str, record: object | None) -> Write:
    return Delete(key) if record is None else Put(key, draft.state.format.encode(record))


def _parts(draft: Draft) -> Iterator[list[_Step]]:
    state = draft.state
    if draft.new_format is not None:
        yield [_Step([put_format(draft.new_format)], (_as_seen(draft, keys.FORMAT),))]
    for node, lock in draft.ended_locks.items():
        yield [_Step([_write(draft, keys.LOCKS + node, lock)], (_as_seen(draft, keys.LOCKS + node),))]
    for node, record in draft.changed_nodes.items():
        if record != state.nodes.get(node) and keys.NODES + node not in draft.other_records:
            yield [_Step([_write(draft, keys.NODES + node, record)])]
    # These are one part where they fit, so that a group's count and its instances agree. None rests on another.
    others = [_Step([_write(draft, key, other)]) for key, other in draft.other_records.items()]
    yield [step for step in others if _size(step.writes) <= BUDGET]
    yield from ([step] for step in others if _size(step.writes) > BUDGET)
    # A node starts what it hears of first, so the higher priorities go in the earlier commits.
    # `NAME/primary` sorts before `NAME@NODE`, so a role's record is stored before the duties that rest on it.
    names = {*draft.changed_records, *draft.deleted_records, *draft.changed_orders}
    for name in sorted(names, key=lambda name: (-getattr(draft.resource(name), "priority", 0), name)):
        yield _resource_steps(draft, name)
    if draft.directive != state.directive:
        yield [_Step([_write(draft, keys.DIRECTIVE, draft.directive)])]
    by_age = sorted(state.answers, key=lambda each: (state.revisions[keys.ANSWERS + each], each))
    old = [each for each in by_age[:-KEPT_ANSWERS][:MAX_ANSWERS] if each not in draft.answers]
    # This is one step, and the last, because every commit is guarded on the requests that this deletes.
    last: list[Write] = [Delete(keys.ANSWERS + each) for each in old]
    for each in _answered(draft):
        last += [Delete(keys.REQUESTS + each), _write(draft, keys.ANSWERS + each, _brief_answer(draft.answers[each]))]
    yield [_Step(last)]


def _brief_answer(answer: Answer) -> Answer:
    """A command shows the progress of the resources that are listed. What it waits for does not depend on them."""
    return replace(answer, text=answer.text[:MAX_PROSE], resources=tuple(first_part(answer.resources, EVENT_BUDGET)))


def _resource_steps(draft: Draft, name: str) -> list[_Step]:
    before, after = draft.state.orders.get(name, {}), draft.orders(name)
    halting: list[_Step] = []
    running: list[_Step] = []
    # A withdrawal may call for probes, and only the record says so.
    settling: list[Write] = []
    for node in sorted({*before, *after}):
        if before.get(node) == (order := after.get(node)):
            continue
        write = _write(draft, f"{keys.ORDERS}{node}/{name}", order)
        if order is None:
            settling.append(write)
        else:
            (halting if order.action in (Action.STOP, Action.WATCH) else running).append(_Step([write]))
    stored = draft.state.resources.get(name)
    changed = _brief_record(draft.changed_records[name]) if name in draft.changed_records else stored
    if (record := None if name in draft.deleted_records else changed) != stored:
        settling.append(_write(draft, keys.RESOURCES + name, record))
    # The record goes with the first of them, however many withdrawals there are.
    settling.reverse()
    return [*halting, *(_Step(settling[start : start + ROOM]) for start in range(0, len(settling), ROOM)), *running]


def _brief_record(record: ResourceRecord) -> ResourceRecord:
    """Cuts the texts of a record that is too large. Nothing that a decision reads is changed."""
    if json_size(record) <= EVENT_BUDGET:
        return record
    status, placement, failures = record.status, record.placement, record.failures
    nodes = tuple(replace(failure, detail="") for failure in failures.nodes[:-1]) + failures.nodes[-1:]
    return replace(
        record,
        status=replace(status, reason=status.reason[:MAX_TEXT]),
        placement=replace(
            placement, reason=placement.reason[:MAX_TEXT], move_failure=placement.move_failure[:MAX_TEXT]
        ),
        stop=replace(record.stop, reason=record.stop.reason[:MAX_TEXT]),
        failures=replace(failures, nodes=nodes),
    )


def _storable(draft: Draft, parts: Iterator[list[_Step]]) -> tuple[list[list[_Step]], str]:
    """Returns each part up to its first step that no commit could hold, and a sentence about what is left out."""
    kept, refused = [], []
    guarded = sum(len(keys.REQUESTS + each) for each in _answered(draft))
    largest = MAX_BYTES - OVERHEAD - json_size(draft.manager_state) - guarded
    for part in parts:
        end = next((index for index, step in enumerate(part) if sum(map(size_of, step.writes)) > largest), len(part))
        kept.append(part[:end])
        refused += [max(step.writes, key=size_of).key for step in part[end : end + 1]]
    if not refused:
        return kept, ""
    more = f" and {len(refused) - 1} more" if refused[1:] else ""
    return kept, f"the record {refused[0]}{more} would be over {MAX_BYTES:,} bytes; make the definition smaller"


def _packed(parts: list[list[_Step]]) -> Iterator[_Step]:
    batch, size = _Step([]), 0
    for part in parts:
        for step in _joined(part) if len(part) > 1 else part:
            added = _size(step.writes)
            full = len(batch.writes) + len(step.writes) > ROOM or len(batch.guards) + len(step.guards) > GUARD_ROOM
            if batch.writes and step.writes and (full or size + added > BUDGET):
                yield batch
                batch, size = _Step([]), 0
            batch, size = _Step(batch.writes + step.writes, batch.guards + step.guards), size + added
    if batch.writes:
        yield batch


def _joined(part: list[_Step]) -> list[_Step]:
    whole = _Step([write for step in part for write in step.writes], sum((step.guards for step in part), ()))
    return [whole] if len(whole.writes) <= ROOM and _size(whole.writes) <= BUDGET else part


def _size(writes: list[Write]) -> int:
    return sum(map(size_of, writes)) + 64 * len(writes)
