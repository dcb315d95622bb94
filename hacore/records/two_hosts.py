"""What two hosts with no witness tell each other. It is sent over UDP, and never stored."""

from enum import StrEnum

from hacore.frozen import Frozen


class Stage(StrEnum):
    """How a host's etcd member stands to the other host's."""

    JOINING = "joining"  # Its data is missing or may be out of date, so it needs the other's.
    PAIRED = "paired"  # Every commit needs both members, so each has all of them.
    ALONE = "alone"  # It has the data, and may commit without the other.


class Statement(Frozen, frozen=True):
    """A host's answer when the other asks how it stands."""

    name: str
    boot: str
    session: str  # This lasts for one boot, or until the host leaves.
    stage: Stage
    rank: int  # This grows whenever a member goes alone. It is 0 without data.
    pairing: int  # This is the id of the learner that is invited or joining, or was when the two last paired.
    # While it is alone, this session of the other's is invited. While it is paired, it promises not to go alone unless
    # that session has left, has lost its data, or is off.
    addressee: str = ""
    serving: bool = False  # It is alone, and has run its member in this boot.
    leaving: bool = False
    following: bool = False  # Its member no longer runs on any data from before this pairing.
