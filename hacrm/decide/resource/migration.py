"""Live migration. Both ends own the resource until the source's job is over."""

from collections.abc import Iterable

from msgspec.structs import replace

from hacore.config.model import Resource, ShutdownPolicy, Vm, Wanted
from hacore.records.events import Level
from hacore.records.locks import Ending
from hacore.records.orders import Action, Status
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.planning.node_infos import must_empty, policy_for
from hacrm.decide.resource import targets
from hacrm.decide.resource.anchors import anchor_not_up
from hacrm.decide.resource.causes import Wait, WaitCause
from hacrm.decide.resource.copies import SEEN_OFF
from hacrm.decide.resource.dependencies import is_required, unit_of
from hacrm.decide.resource.order_reasons import CALLED_OFF, why_there
from hacrm.decide.resource.phase import is_migrating
from hacrm.decide.resource.transitions.placement import migration_failed, node_was_lost
from hacrm.decide.resource.transitions.probes import probes_outdated


def moves_live(draft: Draft, resource: Resource) -> bool:
    placement = draft.placement(resource.name)
    if not isinstance(resource.run, Vm) or placement.target is None or placement.offline:
        return False
    if (main := draft.main(resource.name)) is None or main.action is Action.MIGRATE:
        return True  # A migration that has begun runs to its end, whatever has changed since.
    lock = draft.live_lock(main.node)
    if lock is not None and policy_for(draft, lock) not in (None, ShutdownPolicy.MIGRATE):
        return False
    # A node that is going away cannot wait out a back-off, so a migration that has failed is not tried again.
    return resource.live_migration and not (placement.backoff is not None and must_empty(draft, main.node))


def migrating_partner(draft: Draft, name: str) -> str | None:
    """A unit's guests go first, so that a failed migration costs the rest no downtime, unless they require the rest."""
    target = draft.placement(name).target
    if target is None or is_required(draft, name):
        return None
    if name in draft.catalog.partners and not draft.first(draft.catalog.layers.unit(name), _is_guest):
        return None
    for partner in unit_of(draft, name):
        resource, record, main = draft.resource(partner), draft.record(partner), draft.main(partner)
        if resource is None or main is None or record.placement.target != target or main.node == target:
            continue
        if moves_live(draft, resource) and not record.stop.due and draft.reachable(main):
            return partner
    return None


def _is_guest(draft: Draft, name: str) -> bool:
    return (resource := draft.resource(name)) is not None and isinstance(resource.run, Vm)


def backs_off(draft: Draft, name: str) -> bool:
    """After a failed migration a guest stays where it is for a while, unless its node cannot wait."""
    placement = draft.placement(name)
    if placement.backoff is None or placement.target is None or draft.now >= placement.backoff.until:
        return False
    return not draft.record(name).stop.due and draft.main(name) is not None and not must_empty(draft, placement.target)


def begin(draft: Draft, resource: Resource, main: Copy, target: str, migrating: Iterable[str]) -> Wait | None:
    """Orders the target to get ready. Returns what the migration waits for instead, if anything."""
    if not moves_live(draft, resource):
        return Wait(WaitCause.PARTNER_MIGRATES, migrating_partner(draft, resource.name) or "its partner")
    if main.status is not Status.RUNNING or len(draft.orders(resource.name)) > 1:
        return Wait(WaitCause.OTHER_COPIES)
    if anchor := anchor_not_up(draft, resource, target):
        return Wait(WaitCause.ANCHOR, anchor)
    ends = [node for name in migrating if is_migrating(draft, name) for node in draft.orders(name)]
    for node in (main.node, target):
        if ends.count(node) >= draft.settings.max_migrations:
            return Wait(WaitCause.MIGRATION_SLOT, node)
    draft.issue(target, Action.RECEIVE, resource, reason=why_there(draft, resource.name, target))
    return None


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
    if record.stop.due or record.placement.target != receiver.node or draft.wanted(name) is not Wanted.STARTED:
        draft.issue(receiver.node, Action.STOP, receiver.order.resource, reason=CALLED_OFF)
    elif receiver.status is Status.FAILED or not draft.reachable(receiver) or must_empty(draft, receiver.node):
        draft.issue(receiver.node, Action.STOP, receiver.order.resource, reason=CALLED_OFF)
        _fail(draft, name, main.node, f"{receiver.node} cannot receive it: {receiver.detail or 'it is going away'}")
    elif receiver.status is Status.READY and draft.reachable(main):
        draft.issue(main.node, Action.MIGRATE, main.order.resource, target=receiver.node, reason=receiver.order.reason)


def _conclude(draft: Draft, name: str, source: Copy, receiver: Copy | None) -> None:
    if source.status in (Status.BUSY, Status.STOP_FAILED):
        return
    stayed = source.status is Status.RUNNING
    reason = "" if stayed else f"it was sent to {source.order.target}: {source.order.reason}".removesuffix(": ")
    draft.issue(source.node, Action.ADOPT if stayed else Action.STOP, source.order.resource, reason=reason)
    if receiver is not None and stayed:
        draft.issue(receiver.node, Action.STOP, receiver.order.resource, unprotected=False, reason=CALLED_OFF)
    elif receiver is not None:
        _ask_receiver(draft, receiver)
    elif not stayed:
        targets.call_off(draft, name, f"{source.order.target} was lost during its migration")
        draft.change_probes(name, probes_outdated)
        draft.change_placement(name, node_was_lost)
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
    reason = f"it has migrated here: {receiver.order.reason}".removesuffix(": ")
    draft.issue(node, Action.ADOPT, receiver.order.resource, reason=reason)


def _fail(draft: Draft, name: str, source: str, why: str) -> None:
    draft.tell(
        "migration-failed", f"{name} did not migrate from {source}: {why}", Level.WARNING, node=source, resource=name
    )
    if draft.wanted(name) is not Wanted.STARTED:
        return
    for partner in unit_of(draft, name)[1:]:
        main = draft.main(partner)
        if (
            main is not None
            and main.node == source
            and main.action is not Action.MIGRATE
            and not must_empty(draft, source)
        ):
            targets.call_off(draft, partner, f"{name}, which is kept with it, did not migrate")
    draft.change_placement(name, migration_failed, source, why, draft.now)
