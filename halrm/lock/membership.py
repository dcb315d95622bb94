"""Which cluster this host belongs to, and which generation of its store."""

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, decode, encode
from hacore.store.base import AtRevision, Put


class Membership(Frozen, frozen=True):
    """Kept in `state_dir`."""

    uid: str  # the node's
    identity: Identity | None = None
    revision: int = 0  # the store has been seen to reach this
    roster: tuple[str, ...] = ()


def path_of(host: Host) -> str:
    return f"{host.config.state_dir}/membership.json"


def load(host: Host) -> Membership:
    data = host.files.read(path_of(host))
    if data is None:
        return Membership(host.machine.new_id())
    try:
        return decode(data, Membership)
    except Damaged as error:
        raise Damaged(f"{path_of(host)}: {error}") from error


async def save(host: Host, membership: Membership) -> None:
    await host.machine.offload(lambda: host.files.write(path_of(host), encode(membership), durable=True))


def went_back(membership: Membership, identity: Identity, revision: int) -> bool:
    """Whether the store has lost something that this node saw in it."""
    known = membership.identity
    if known is None:
        return False
    if identity.generation == known.generation:
        return revision < membership.revision
    return identity.uid != known.uid or identity.number < known.number


def successor(membership: Membership, found: Identity | None, generation: str) -> Identity:
    earlier = [identity for identity in (found, membership.identity) if identity is not None]
    if not earlier:
        return Identity(uid=generation, generation=generation)
    awaited = {*membership.roster, *(found.awaited if found else ())}
    return Identity(earlier[0].uid, generation, max(each.number for each in earlier) + 1, tuple(sorted(awaited)))


async def join_generation(host: Host, membership: Membership, spoilt: str | None) -> tuple[Membership, int]:
    """Agree with the store on a generation, and start a new one if it was restored or wiped.

    `spoilt` is a generation that is known to have gone back. Also returns the revision of the identity's key.
    """
    while True:
        snapshot = await host.store.read(keys.IDENTITY)
        entry = snapshot.entries.get(keys.IDENTITY)
        found = None if entry is None else decode(entry.value, Identity)
        if entry and found and found.generation != spoilt and not went_back(membership, found, snapshot.revision):
            return replace(membership, identity=found, revision=snapshot.revision), entry.revision
        identity = successor(membership, found, host.machine.new_id())
        guard = AtRevision(keys.IDENTITY, entry.revision if entry else 0)
        if (revision := await host.store.commit([guard], [Put(keys.IDENTITY, encode(identity))])) is not None:
            return replace(membership, identity=identity, revision=revision), revision
