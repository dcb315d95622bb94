"""Notices a store that was restored or wiped, starts a new generation in it, and adds what this host remembers."""

from contextlib import suppress

from msgspec.structs import replace

from hacore.cluster import roster
from hacore.host.seams import Host
from hacore.local.membership import Membership
from hacore.records import keys
from hacore.records.cluster import Identity, ManagerState
from hacore.records.codec import Damaged, TooNew, decode
from hacore.store.base import AtRevision, Entry, Guard, Put, get


def went_back(membership: Membership, identity: Identity, revision: int) -> bool:
    """Tells whether the store has lost something that this node saw in it."""
    known = membership.identity
    if known is None or identity.uid != known.uid:
        return False
    return revision < membership.revision if identity.generation == known.generation else identity.number < known.number


def successor(membership: Membership, found: Identity | None, generation: str, *, gathering: bool = False) -> Identity:
    """Returns the identity of a new generation.

    The cluster that this host remembers goes on, even if a new host has just founded another in its store. What other
    hosts have added to `found` counts only while that is `gathering`. Later, those nodes may be gone.
    """
    earlier = [identity for identity in (membership.identity, found) if identity is not None]
    if not earlier:
        return with_memory(Identity(uid=generation, generation=generation), membership)
    identity = Identity(earlier[0].uid, generation, max(each.number for each in earlier) + 1)
    if found is not None:
        identity = replace(identity, replaces=found.replaces if found.uid == identity.uid else found.uid)
    if found is not None and gathering:
        identity = replace(identity, awaited=found.awaited, promise=found.promise)
    return with_memory(identity, membership)


def with_memory(identity: Identity, membership: Membership) -> Identity:
    awaited = {*identity.awaited, *membership.roster, *([membership.name] if membership.enrolled_in else [])}
    return replace(identity, awaited=tuple(sorted(awaited)), promise=max(identity.promise, membership.promise))


async def agree(host: Host, membership: Membership, spoilt: str | None, *, moving: bool) -> tuple[Identity, int, int]:
    """Returns the identity to work under, the revision of its key, and the store's revision.

    It first commits a new or amended identity if one is needed. `spoilt` is a generation that is known to have gone
    back. A host that is `moving` is meant to change clusters.
    """
    while True:
        snapshot = await host.store.read(keys.IDENTITY)
        entry = snapshot.entries.get(keys.IDENTITY)
        found = None if entry is None else _readable(entry.value, membership)
        guards: list[Guard] = [AtRevision(keys.IDENTITY, entry.revision if entry else 0)]
        if found is None:
            identity = successor(membership, None, host.machine.new_id())
        elif found.restoring:
            identity = found
        elif found.generation == spoilt or went_back(membership, found, snapshot.revision):
            manager_state = _manager_state_in(await get(host.store, keys.MANAGER_STATE))
            identity = successor(
                membership, found, host.machine.new_id(), gathering=roster.is_gathering(found, manager_state)
            )
        elif membership.identity is not None and membership.identity.generation == found.generation:
            identity = found
        else:
            identity, more = await _arrive(host, membership, found, moving=moving)
            guards += more
        if entry is not None and identity == found:
            return identity, entry.revision, snapshot.revision
        revision = await host.store.commit(guards, [Put(keys.IDENTITY, host.format.encode(identity))])
        if revision is not None:
            return identity, revision, revision


async def _arrive(host: Host, membership: Membership, found: Identity, *, moving: bool) -> tuple[Identity, list[Guard]]:
    """Returns what the identity becomes when a host first comes to a generation, and the guards for that change."""
    manager_state = await get(host.store, keys.MANAGER_STATE)
    gathering = roster.is_gathering(found, _manager_state_in(manager_state))
    if membership.identity is None or found.continues(membership.identity):
        return with_memory(found, membership) if gathering else found, []
    # Another cluster gives way only if it is new, and has never been able to start anything.
    if moving or found.number > 1 or not (gathering or await get(host.store, keys.CONFIG) is None):
        return found, []
    guard = (
        AtRevision(keys.MANAGER_STATE, manager_state.revision if manager_state else 0)
        if gathering
        else AtRevision(keys.CONFIG, 0)
    )
    return successor(membership, found, host.machine.new_id(), gathering=gathering), [guard]


def _manager_state_in(entry: Entry | None) -> ManagerState:
    """Decodes the manager's state. A damaged one counts as absent, as it does for the manager."""
    with suppress(Damaged):
        if entry is not None:
            return decode(entry.value, ManagerState)
    return ManagerState()


def _readable(value: bytes, membership: Membership) -> Identity | None:
    """Decodes the identity.

    A damaged one counts as lost, so a node that remembers the cluster starts a new generation.
    """
    try:
        return decode(value, Identity)
    except Damaged as error:
        if isinstance(error, TooNew) or membership.identity is None:
            raise
        return None
