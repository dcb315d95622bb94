"""Tells who owns something that is found in the way. Whatever the cluster leaves on a host carries a stamp."""

from collections.abc import Container
from enum import Enum, auto

from hacore.frozen import Frozen


class Stamp(Frozen, frozen=True):
    """The mark of ownership on something such as a process, an address or a guest."""

    cluster: str  # This is the cluster's uid.
    owner: str  # This is the uid of the resource or node that owns it.


class Ownership(Enum):
    """Whose a stamped thing is, from the point of view of the resource or node that asks."""

    OURS = auto()  # It is the asker's own, so it is not in the way.
    # It has no stamp. It is never deleted, and is adopted only if it is exactly what the config names.
    NOT_OURS = auto()
    OTHER_CLUSTER = auto()  # Another cluster owns it. The work is refused, with a message that names that cluster.
    DUPLICATE = auto()  # Another resource or node of this cluster owns it. The work is refused, naming that owner.
    STALE = auto()  # Its owner no longer exists. It is cleaned up, and the work goes on.


def judge(found: Stamp | None, asker: Stamp, owners: Container[str]) -> Ownership:
    """`owners` holds the uids that exist in the asker's cluster."""
    if found is None:
        return Ownership.NOT_OURS
    if found.cluster != asker.cluster:
        return Ownership.OTHER_CLUSTER
    if found.owner == asker.owner:
        return Ownership.OURS
    return Ownership.DUPLICATE if found.owner in owners else Ownership.STALE
