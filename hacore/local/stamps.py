"""Whose is the thing that is in the way? Whatever the cluster leaves on a host carries a stamp."""

from collections.abc import Container
from enum import Enum, auto

from hacore.frozen import Frozen


class Stamp(Frozen, frozen=True):
    cluster: str  # its uid
    owner: str  # the uid of a resource or a node


class Ownership(Enum):
    OURS = auto()  # the asker's own, so not in the way
    NOT_OURS = auto()  # never deleted; adopted only if it is exactly what the config names
    OTHER_CLUSTER = auto()  # refused, naming that cluster
    DUPLICATE = auto()  # refused, naming the owner
    STALE = auto()  # cleaned up, and the work goes on


def judge(found: Stamp | None, asker: Stamp, owners: Container[str]) -> Ownership:
    """`owners` holds the uids that exist in the asker's cluster."""
    if found is None:
        return Ownership.NOT_OURS
    if found.cluster != asker.cluster:
        return Ownership.OTHER_CLUSTER
    if found.owner == asker.owner:
        return Ownership.OURS
    return Ownership.DUPLICATE if found.owner in owners else Ownership.STALE
