"""Records about groups and their instances."""

from enum import StrEnum

from hacore.config.model import Resource
from hacore.frozen import Frozen


class Phase(StrEnum):
    """Where an instance is in its life."""

    LIVE = "live"
    NEW = "new"  # A scale-out added it, and is rolled back if it cannot start.
    ROLLING = "rolling"  # It is being restarted under a changed template.
    LEAVING = "leaving"  # It is being removed, and keeps its pool values until every member is confirmed stopped.


class Instance(Frozen, frozen=True):
    """One instance of a group, written by the manager.

    Its members are stored already rendered, so that a changed template can reach the instances one after another. No
    two instances may hold the same value of a pool.
    """

    uid: str
    values: dict[str, str]  # This maps each pool's name to the value that the instance holds.
    members: tuple[Resource, ...]  # Each member is named GROUP/INDEX/MEMBER.
    phase: Phase = Phase.LIVE
    group_uid: str = ""
    template: str = ""  # This is the digest of the template that the members were rendered from.


class Trial(Frozen, frozen=True):
    """The period in which a new or rolling instance has come up, and must show that it stays up."""

    until: float  # The trial ends at this cluster time.
    # This holds each member's order id and count of restarts. A change reveals downtime that no manager saw.
    runs: tuple[tuple[int, int], ...]


class GroupRecord(Frozen, frozen=True):
    """The size of a group, and the progress of its scaling and rolling. The manager writes it."""

    uid: str
    count: int  # The group should have this many instances now.
    instances_revision: int = 0  # This was the group's `instances_revision` when `count` last followed the config.
    cooldown_until: float = 0.0  # Autoscaling waits until this cluster time.
    rolled_back: str = ""  # This says why the last scale-out was rolled back. Setting the count again clears it.
    rolled_back_under: int = 0  # The config was at this revision when that rollback happened.
    obstacle: str = ""  # This says why the group cannot settle without an operator.
    halted: str = ""  # If a roll has halted, this is the digest of its template.
    settled: bool = False  # This is set when the group has `count` instances, and none is new, leaving or rolling.
    trials: dict[str, Trial] = {}  # Trials are keyed by the instance's uid.
