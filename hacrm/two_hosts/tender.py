"""Brings this host's etcd member into line with its record, and takes the other host in while it is alone."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local.two_hosts import Takeover
from hacore.records import keys
from hacore.records.codec import Damaged
from hacore.records.events import Level
from hacore.records.locks import Ending
from hacore.records.two_hosts import Stage, Statement
from hacore.store.base import Delete, StoreError
from hacore.waiting import first
from hacrm.two_hosts import rules, verdicts, wording
from hacrm.two_hosts.contact import Contact
from hacrm.two_hosts.position import Position
from hacrm.two_hosts.seams import Member, MemberError, OtherMember

TICK = 0.2
CHECK_EVERY = 5.0
CATCH_UP = 20.0  # A learner that has not caught up in this time is invited afresh, and then gets twice as long.
MUTE = 5.0  # A member that is to be alone, and does not answer for this long, is forced again.
RESTARTS = 2
TRIAL = 2.0
TRIALS = 3


class Tender:
    """Does the slow work with the member. It is begun again whenever the record calls for something else."""

    def __init__(self, host: Host, other: str, position: Position, contact: Contact, member: Member) -> None:
        self._host = host
        self._other = other
        self._position = position
        self._contact = contact
        self._member = member
        self._failures = LogOnce(host, "two-hosts", patience=2.0)
        self._restarted_at = self._invited_at = self._checked = self._listed_at = -inf
        self._leftovers = LogOnce(host, "two-hosts")
        self._restarts = 0  # So many checks in a row have found the member dead.
        self._catch_up = CATCH_UP
        self._present_task: object = None
        self._is_alone = False  # The takeover that is under way has got this far.
        self.third_member = False

    @property
    def problem(self) -> str:
        """Says why this host could not go alone."""
        third = "etcd has a third member, so run `hactl prepare-third` on both hosts" * self.third_member
        return third or self._position.problem or self._failures.text

    @property
    def is_broken(self) -> bool:
        return bool(self._failures.text)

    async def run(self, power_on: Callable[[], None]) -> None:
        position = self._position
        while True:
            self._present_task = self._task()
            await first(position.changed.until(lambda: self._task() != self._present_task), self._work(power_on))

    def _task(self) -> object:
        record = self._position.record
        return record.stage, record.data, record.takeover, self._may_run()

    def _may_run(self) -> bool:
        return rules.may_run_member(self._position.standing, self._contact.last)

    def _become(self, standing: rules.Standing) -> None:
        """Work that the record no longer calls for may take one more step before it is cancelled."""
        if self._task() == self._present_task:
            self._position.become(standing)

    async def _work(self, power_on: Callable[[], None]) -> None:
        record, self._checked, self._catch_up = self._position.record, -inf, CATCH_UP
        self._is_alone, self._restarts, self._listed_at = False, 0, self._host.clock.now()
        if record.takeover is not None and record.takeover.ending is Ending.FENCED and self._position.session.serving:
            power_on()
        while True:
            try:
                pause = await self._step()
                self._failures.clear("this host's etcd member works again")
            except (MemberError, StoreError, Damaged) as error:
                self._failures.note(wording.broken(self._host, str(error), self._position.record), Level.ERROR)
                pause = 5 * TICK
            await asyncio.sleep(pause)

    async def _step(self) -> float:
        """Returns the time until the next step."""
        position, member = self._position, self._member
        record = position.record
        founding = record.takeover is not None and record.takeover.founding
        if record.stage is not Stage.JOINING and not founding and not await member.has_data(record.data):
            raise MemberError(wording.no_data(self._host, record.data))
        if not self._may_run():
            if record.stage is Stage.JOINING and not record.data:
                await member.stop()
        elif record.takeover is not None:
            await self._take_over(record.data, record.takeover)
        else:
            await self._keep_running()
            if record.stage is Stage.ALONE:
                await self._take_in()
                return TICK
        return CHECK_EVERY if record.takeover is None else TICK

    async def _keep_running(self) -> None:
        record, member = self._position.record, self._member
        if self._host.clock.now() - self._checked < CHECK_EVERY - TICK:
            return
        if await member.start(record.data):
            self._restarts, self._restarted_at = self._restarts + 1, self._host.clock.now()
        elif self._host.clock.now() - self._restarted_at >= CHECK_EVERY - TICK:
            self._restarts = 0
        if self._restarts > RESTARTS and record.stage is not Stage.JOINING:
            raise MemberError("it ends again and again; see: journalctl -u hacrm-etcd")
        self._position.note(replace(self._position.session, started=record.data))
        if self._checked == -inf:
            try:
                await member.discard({record.data, record.fallback})
            except MemberError as error:
                self._leftovers.note(f"old data of this host's etcd member stays on the disk: {error}")
        if record.stage is Stage.PAIRED:
            with suppress(MemberError):  # It does not answer until it has met the other.
                self.third_member = _has_third(await member.others())
            await member.check(record.data)
        self._checked = self._host.clock.now()

    async def _take_over(self, data: str, takeover: Takeover) -> None:
        if self._is_alone:  # Only the store has failed, and another restart would not help it.
            await self._member.start(data)
        else:
            await (self._member.found(data) if takeover.founding else self._member.go_alone(data))
            self._is_alone = True
        await verdicts.record_takeover(self._host, self._other, takeover)
        self._become(rules.taken_over(self._position.standing))

    async def _take_in(self) -> None:
        """Takes one step towards pairing: an invitation, a promotion, or a commit that needs both."""
        position, member = self._position, self._member
        try:
            listed, self._listed_at = await member.others(), self._host.clock.now()
        except MemberError:
            # A member that starts beside a voter which has gone answers nothing.
            if self._host.clock.now() > self._listed_at + MUTE and not self.third_member:
                self._become(rules.abandoned(position.standing))
            raise
        self.third_member = _has_third(listed)
        if self.third_member:
            return
        if voter := next((each for each in listed if not each.learner), None):
            await self._pair_with(voter)
        elif (other := self._applicant()) is None:
            return
        elif listed and self._is_invited(listed[0], other):
            if other.pairing == listed[0].id and other.following and await member.promote(listed[0].id):
                await self._pair_with(listed[0])
            elif self._host.clock.now() > self._invited_at + self._catch_up:
                self._catch_up *= 2
                self._become(rules.inviting(position.standing, 0, ""))
        else:
            for each in listed:
                await member.remove(each.id)
            learner, self._invited_at = await member.add_learner(), self._host.clock.now()
            self._become(rules.inviting(position.standing, learner, other.session))

    def _applicant(self) -> Statement | None:
        """Returns the other host's statement, if it is there and wants to join."""
        other, fresh = self._contact.last, self._contact.unanswered < self._position.race.lock_timeout / 2
        if other is None or not fresh or other.stage is not Stage.JOINING or other.leaving or self._position.leaving:
            return None
        return other

    def _is_invited(self, listed: OtherMember, other: Statement) -> bool:
        return (self._position.record.pairing, self._position.session.addressee) == (listed.id, other.session)

    async def _pair_with(self, voter: OtherMember) -> None:
        position = self._position
        for _ in range(TRIALS):
            if self._joiner(voter) is None:
                break
            with suppress(StoreError):
                await self._host.store.commit([], [Delete(keys.CANARIES + self._host.config.name)], TRIAL)
                if (other := self._joiner(voter)) is not None:
                    self._become(rules.paired(position.standing, other))
                    return
            await asyncio.sleep(TICK)
        self._become(rules.abandoned(position.standing))

    def _joiner(self, voter: OtherMember) -> Statement | None:
        other = self._applicant()
        return other if other is not None and other.pairing == voter.id and self._is_invited(voter, other) else None


def _has_third(listed: list[OtherMember]) -> bool:
    """A learner at another address is left from before the other host was replaced, and goes at the next invitation."""
    return any(each.foreign and not each.learner for each in listed)
