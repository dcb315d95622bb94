"""Records about groups and their instances."""

from enum import StrEnum

from hacore.config.model import Resource
from hacore.frozen import Frozen


class Phase(StrEnum):
    LIVE = "live"
    NEW = "new"  # added by a scale-out, and rolled back if it cannot start
    ROLLING = "rolling"  # being restarted under a changed template
    LEAVING = "leaving"  # it keeps its values until every member is confirmed stopped


class Instance(Frozen, frozen=True):
    """Its members are kept rendered, so that a changed template can roll through."""

    uid: str
    values: dict[str, str]
    members: tuple[Resource, ...]  # named GROUP/INDEX/MEMBER
    phase: Phase = Phase.LIVE
    group_uid: str = ""
    template: str = ""  # the digest of what it was rendered from


class Trial(Frozen, frozen=True):
    """A new or rolling instance is up, and has yet to show that it stays so."""

    until: float  # cluster time
    runs: tuple[tuple[int, int], ...]  # each member's order and its restarts, which tell of a gap that no manager saw


class GroupRecord(Frozen, frozen=True):
    uid: str
    count: int  # how many instances it should have now
    instances_revision: int = 0  # the group's, when the count last followed the config
    cooldown_until: float = 0.0  # cluster time
    rolled_back: str = ""  # why the last scale-out was, until the count is next set
    rolled_back_under: int = 0  # the config's revision at that time
    obstacle: str = ""  # why it cannot settle without an operator
    halted: str = ""  # the template whose roll has halted
    settled: bool = False  # it has `count` instances, and none is coming, going or rolling
    trials: dict[str, Trial] = {}  # by the instance's uid
