"""What a host remembers across boots about its place in a cluster. `halrm` alone writes it."""

from enum import StrEnum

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
    roster: tuple[str, ...] = ()
    excluded: Exclusion | None = None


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


async def save(host: Host, membership: Membership) -> None:
    data = encode(membership, editable=True)  # an operator may be told to delete `excluded`
    await host.machine.offload(lambda: host.files.write(path_of(host), data, durable=True))
