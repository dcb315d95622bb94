"""What a host remembers across boots about its place in a cluster. `halrm` alone writes it."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, TooNew, decode, encode

FILE = "membership.json"
JOINED = "joined"  # left in `state_dir` by `hactl join`: a host that was shut out may enrol as a new node


class Exclusion(StrEnum):
    REMOVED = "removed"
    CLONE = "clone"


class Membership(Frozen, frozen=True):
    uid: str  # the node's
    name: str = ""
    identity: Identity | None = None
    enrolled_in: str = ""  # a generation
    revision: int = 0  # the store has been seen to reach this
    roster: tuple[str, ...] = ()  # the nodes to wait for if the store is lost
    excluded: Exclusion | None = None
    promise: float = 0.0  # how long to wait then for a node that is not in the roster


class Invitation(Frozen, frozen=True):
    """What `JOINED` holds: what the host's bundle knew of the cluster. The first release left that file empty."""

    roster: tuple[str, ...] = ()
    promise: float = 0.0
    identity: Identity | None = None  # None from `hactl init`: there was no cluster yet


def path_of(host: Host) -> str:
    return f"{host.config.state_dir}/{FILE}"


def load(host: Host) -> Membership | None:
    data = host.files.read(path_of(host))
    try:
        return None if data is None else decode(data, Membership)
    except TooNew as error:
        raise TooNew(f"{path_of(host)} is too new: {error}. Install the newer hacrm again") from error
    except Damaged as error:
        raise Damaged(f"{path_of(host)} cannot be read ({error}); delete it, and enrol this host again") from error


def load_invitation(host: Host) -> Invitation | None:
    """None if `hactl join` has not been run since the host last enrolled."""
    path = f"{host.config.state_dir}/{JOINED}"
    data = host.files.read(path)
    try:
        return None if data is None else decode(data, Invitation) if data else Invitation()
    except Damaged as error:
        raise Damaged(f"{path} cannot be read ({error}); run `hactl join` again") from error


def invitation_from(known: Membership) -> Invitation:
    return Invitation(tuple(sorted({*known.roster, known.name})), known.promise, known.identity)


def remembering(membership: Membership, roster: Iterable[str], promise: float) -> Membership:
    """With these added to what it remembers."""
    nodes = tuple(sorted({*membership.roster, *roster}))
    return replace(membership, roster=nodes, promise=max(membership.promise, promise))


async def save(host: Host, membership: Membership) -> None:
    data = encode(membership, editable=True)  # an operator may be told to delete `excluded`
    await host.machine.offload(lambda: host.files.write(path_of(host), data, durable=True))
