"""Notices a store that was restored or wiped, and starts a new generation in it."""

from hacore.host.seams import Host
from hacore.membership import Membership
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, TooNew, decode
from hacore.store.base import AtRevision, Put


def went_back(membership: Membership, identity: Identity, revision: int) -> bool:
    """Whether the store has lost something that this node saw in it."""
    known = membership.identity
    if known is None or identity.uid != known.uid:
        return False
    return revision < membership.revision if identity.generation == known.generation else identity.number < known.number


def successor(membership: Membership, found: Identity | None, generation: str) -> Identity:
    earlier = [identity for identity in (found, membership.identity) if identity is not None]
    if not earlier:
        return Identity(uid=generation, generation=generation)
    awaited = {*membership.roster, *(found.awaited if found else ())}
    return Identity(earlier[0].uid, generation, max(each.number for each in earlier) + 1, tuple(sorted(awaited)))


def _readable(value: bytes, membership: Membership) -> Identity | None:
    """A damaged identity is a lost one. A node that remembers the cluster starts a new generation of it."""
    try:
        return decode(value, Identity)
    except Damaged as error:
        if isinstance(error, TooNew) or membership.identity is None:
            raise
        return None


async def agree(host: Host, membership: Membership, spoilt: str | None) -> tuple[Identity, int, int]:
    """The generation to work in, the revision of its key, and the store's. `spoilt` is one known to have gone back."""
    while True:
        snapshot = await host.store.read(keys.IDENTITY)
        entry = snapshot.entries.get(keys.IDENTITY)
        found = None if entry is None else _readable(entry.value, membership)
        if entry and found:
            sound = found.generation != spoilt and not went_back(membership, found, snapshot.revision)
            if sound or found.restoring:
                return found, entry.revision, snapshot.revision
        identity = successor(membership, found, host.machine.new_id())
        guard = AtRevision(keys.IDENTITY, entry.revision if entry else 0)
        if (
            revision := await host.store.commit([guard], [Put(keys.IDENTITY, host.format.encode(identity))])
        ) is not None:
            return identity, revision, revision
