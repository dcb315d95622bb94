"""What a host remembers across boots about its place in a cluster. `halrm` alone writes it."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, TooNew, decode, encode

FILE = "membership.json"
JOINED = "joined"  # `hactl join` leaves this file in `state_dir`. It lets a host that was shut out enrol as a new node.


class Exclusion(StrEnum):
    """Why a host is shut out of its cluster."""

    REMOVED = "removed"
    CLONE = "clone"


class Membership(Frozen, frozen=True):
    """This host's node identity and its memory of the cluster, which `halrm` keeps in `state_dir`.

    It outlives the store. With it, the host notices a store that was wiped or restored, and tells the new generation
    which nodes to wait for.
    """

    uid: str  # This identifies the node, and tells it from an earlier node of the same name.
    name: str = ""
    identity: Identity | None = None  # This is the cluster's identity as the host last saw it.
    enrolled_in: str = ""  # This is the generation in which the node last held a lock. It is empty if it never has.
    revision: int = 0  # The store has been seen at this revision, so a lower one means that it has gone back.
    roster: tuple[str, ...] = ()  # If the store is lost, the cluster must wait for these nodes.
    excluded: Exclusion | None = None  # If this is set, the host may not enrol until `hactl join` is run.
    # If the store is lost, the cluster must wait this long for any node that is not in the roster.
    promise: float = 0.0


class Invitation(Frozen, frozen=True):
    """What the host's bundle knew of the cluster. Set-up writes it to the file `JOINED`, and `halrm` removes that.

    `roster` and `promise` mean the same as in `Membership`. The first release left the file empty.
    """

    roster: tuple[str, ...] = ()
    promise: float = 0.0
    identity: Identity | None = None  # This is None after `hactl init`, because there was no cluster yet.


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
    """Returns the invitation, or None if `hactl join` has not been run since the host last enrolled."""
    path = f"{host.config.state_dir}/{JOINED}"
    data = host.files.read(path)
    try:
        return None if data is None else decode(data, Invitation) if data else Invitation()
    except Damaged as error:
        raise Damaged(f"{path} cannot be read ({error}); run `hactl join` again") from error


def invitation_from(known: Membership) -> Invitation:
    return Invitation(tuple(sorted({*known.roster, known.name})), known.promise, known.identity)


def remembering(membership: Membership, roster: Iterable[str], promise: float) -> Membership:
    """Returns the membership with these nodes added to its roster, and with the longer of the two promises."""
    nodes = tuple(sorted({*membership.roster, *roster}))
    return replace(membership, roster=nodes, promise=max(membership.promise, promise))


async def save(host: Host, membership: Membership) -> None:
    data = encode(membership, editable=True)  # An operator may be told to delete `excluded`.
    await host.machine.offload(lambda: host.files.write(path_of(host), data, durable=True))
