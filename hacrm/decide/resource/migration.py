"""Live migration. Both ends own the resource until the source's job is over."""

from collections.abc import Iterable

from msgspec.structs import replace

from hacore.config.model import Resource, Wanted
from hacore.records.events import Level
from hacore.records.locks import Ending
from hacore.records.orders import Action, Status
from hacore.records.resources import Backoff
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.resource import targets
from hacrm.decide.resource.copies import SEEN_OFF
from hacrm.decide.resource.dependencies import unit_of

FIRST_BACKOFF = 10.0
LAST_BACKOFF = 600.0


def is_migrating(draft: Draft, name: str) -> bool:
    return draft.copy(name, Action.RECEIVE, Action.MIGRATE) is not None


def begin(draft: Draft, resource: Resource, main: Copy, target: str, migrating: Iterable[str]) -> str:
    """Ask the target to acknowledge. Returns what it waits for instead, if anything."""
    if main.status is not Status.RUNNING or len(draft.orders(resource.name)) > 1:
        return "it migrates once it is known to run here alone"
    ends = [node for name in migrating if is_migrating(draft, name) for node in draft.orders(name)]
    for node in (main.node, target):
        if ends.count(node) >= draft.settings.max_migrations:
            return f"{node} has as many migrations under way as max_migrations allows"
    draft.issue(target, Action.RECEIVE, resource)
    return ""


def advance(draft: Draft, name: str) -> None:
    main, receiver = draft.main(name), draft.copy(name, Action.RECEIVE)
    if main is not None and main.action is Action.MIGRATE:
        _conclude(draft, name, main, receiver)
    elif main is not None and receiver is not None:
        _prepare(draft, name, main, receiver)
    elif receiver is not None:
        _ask_receiver(draft, receiver)


def _prepare(draft: Draft, name: str, main: Copy, receiver: Copy) -> None:
    record = draft.record(name)
    if record.halt or record.target != receiver.node or draft.wanted(name) is not Wanted.STARTED:
        draft.issue(receiver.node, Action.STOP, receiver.order.resource)
    elif receiver.status is Status.FAILED or not draft.reachable(receiver) or must_empty(draft, receiver.node):
        draft.issue(receiver.node, Action.STOP, receiver.order.resource)
        _fail(draft, name, main.node, f"{receiver.node} cannot receive it: {receiver.detail or 'it is going away'}")
    elif receiver.status is Status.READY and draft.reachable(main):
        draft.issue(main.node, Action.MIGRATE, main.order.resource, target=receiver.node)


def _conclude(draft: Draft, name: str, source: Copy, receiver: Copy | None) -> None:
    if source.status in (Status.BUSY, Status.STOP_FAILED):
        return
    stayed = source.status is Status.RUNNING
    draft.issue(source.node, Action.ADOPT if stayed else Action.STOP, source.order.resource)
    if receiver is not None and stayed:
        draft.issue(receiver.node, Action.STOP, receiver.order.resource, unprotected=False)
    elif receiver is not None:
        _ask_receiver(draft, receiver)
    elif not stayed:
        targets.call_off(draft, name, f"{source.order.target} was lost during its migration")
        draft.update(name, probed="", round=None, lost=True)
    if stayed:
        _fail(draft, name, source.node, source.detail or "it is still on the source after its migration")


def _ask_receiver(draft: Draft, receiver: Copy) -> None:
    """The source's job is over, and the guest may have arrived. No promise covers it until the target answers.

    Only a power cut from now on shows that it is gone: after an earlier one, the host may have booted and taken it.
    """
    node, name, lock = receiver.node, receiver.order.resource.name, draft.state.locks.get(receiver.node)
    if lock is not None and lock.fence_mark is not None:
        return
    if lock is not None and lock.ended in SEEN_OFF and receiver.order.unprotected:
        if node not in draft.ended_locks:
            draft.ended_locks[node] = replace(lock, ended=Ending.EXPIRED)
            text = f"{node} was off, but may have booted since and received {name}; it has to report, or be off again"
            draft.tell("migration-failed", text, Level.WARNING, node=node, resource=name)
        return
    draft.issue(node, Action.ADOPT, receiver.order.resource)


def _fail(draft: Draft, name: str, source: str, why: str) -> None:
    record = draft.record(name)
    draft.tell(
        "migration-failed", f"{name} did not migrate from {source}: {why}", Level.WARNING, node=source, resource=name
    )
    if draft.wanted(name) is not Wanted.STARTED:
        return
    count = 1 + (record.backoff.count if record.backoff else 0)
    pause = min(FIRST_BACKOFF * 2 ** min(count - 1, 10), LAST_BACKOFF)
    for partner in unit_of(draft, name)[1:]:
        main = draft.main(partner)
        if (
            main is not None
            and main.node == source
            and main.action is not Action.MIGRATE
            and not must_empty(draft, source)
        ):
            targets.call_off(draft, partner, f"{name}, which is kept with it, did not migrate")
    targets.aim(draft, name, source, why)
    draft.update(name, move_failure=why, backoff=Backoff(count, draft.now + pause))
