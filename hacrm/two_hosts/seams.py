"""Defines the interface to this host's etcd member, which the simulator replaces."""

from typing import Protocol

from hacore.frozen import Frozen


class MemberError(Exception):
    """The member could not be asked or changed. The text is for the operator. A change may still take effect."""


class OtherMember(Frozen, frozen=True):
    """An entry of etcd's list of members that is not this host's."""

    id: int
    learner: bool  # A learner gets the data, and has no vote.
    foreign: bool = False  # It is not at the other host's address.


class Member(Protocol):
    """This host's etcd member. It may have several sets of data, each under a name, and runs on one at a time.

    Every method may raise MemberError, may be cancelled at any point, and may be repeated. None waits for ever. The
    member runs on while the manager restarts, and does not start by itself after a boot.
    """

    async def has_data(self, data: str) -> bool: ...

    async def check(self, data: str) -> None:
        """Raises MemberError unless `go_alone` could use that data. It disturbs nothing, and is cheap to repeat."""

    async def start(self, data: str) -> bool:
        """Runs the member on that data, unless it does already. Without data, it joins as the learner that is listed.

        It does not wait for the member to answer, and never founds a cluster. It returns whether it had to start it.
        """

    async def found(self, data: str) -> None:
        """Founds a cluster with only this member, or acts as `go_alone` if the data exists. Returns once it leads."""

    async def go_alone(self, data: str) -> None:
        """Makes the member the only one, keeping every entry of its log, committed or not. Returns once it leads.

        It refuses, and disturbs nothing, if by its own log the member is a learner or was removed.
        """

    async def stop(self) -> None: ...

    async def discard(self, keep: set[str]) -> None:
        """Deletes every set of data but these and the newest other one. A member on one that is deleted is stopped."""

    async def others(self) -> list[OtherMember]:
        """Asks this host's member. It needs no majority now, but must be a voter that has had one since its start."""

    async def add_learner(self) -> int:
        """Lists the other host as a learner, and returns its new id. After `go_alone`, the member restarts first."""

    async def remove(self, member: int) -> None: ...

    async def promote(self, member: int) -> bool:
        """Gives the learner a vote. Returns False if it has not caught up yet.

        Only once this has returned True is every acknowledged commit in the other host's log. The vote comes earlier.
        """
