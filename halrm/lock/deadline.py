"""Keeps the watchdog's deadline in step with the held lock, for as long as the node owns anything exclusive."""

import asyncio
from math import inf

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local.held_lock import HeldLock
from hacore.records.events import Level
from hacore.waiting import Signal
from halrm.run_dir.journal import Journal
from halrm.seams import Acknowledgement, DeadlineStands, Watchdog, WatchdogError

ANSWER_TIME = 1.0
RETRY = 0.2
RECHECK = 5.0
REPEAT = 1.0  # A watchdog daemon that has lost its files must hear the deadline again before the device fires.
PATIENCE = 3.0  # A failure is logged only after this long, since the watchdog daemon may be restarting.
UNACCOUNTED = (
    "an earlier halrm has set the watchdog's deadline, and its journal in run_dir is lost, so unknown resources may "
    "run here; this node starts nothing, and the watchdog will reset this host"
)


class NoWatchdog:
    """Stands in on a host that is one of two, which makes no promise and so needs no deadline."""

    async def set_deadline(self, deadline: float | None) -> Acknowledgement:
        if deadline is not None:
            raise WatchdogError("[two_hosts] was added to node.toml while this node had made a promise")
        return await self.expect_released()

    async def expect_released(self) -> Acknowledgement:
        return Acknowledgement(0.0, "")


class WatchdogDeadline:
    """Sends the watchdog the deadline that is due, and remembers what the watchdog has acknowledged.

    A deadline is due while the journal holds an exclusive resource and the lock makes a promise. One that an earlier
    daemon set is neither released nor moved unless the journal accounts for it.
    """

    def __init__(self, host: Host, watchdog: Watchdog, journal: Journal) -> None:
        self._watchdog = watchdog
        self._journal = journal
        self._turn = asyncio.Lock()
        self._signal = Signal()
        self._problem_log = LogOnce(host, "watchdog", PATIENCE)
        self._sure = False  # The watchdog has acknowledged `_given`, and no call has been made or lost since.
        self._given: float | None = None
        self._may_be_set = True
        self._grace = 0.0  # This is the stop grace that `_given` includes.
        self.unaccounted = False  # A deadline stands that covers more than the journal names.
        self.held_lock: HeldLock | None = None
        self.answer: Acknowledgement | None = None  # This is the watchdog's last answer.

    @property
    def problem(self) -> str:
        return self._problem_log.text

    @property
    def owns(self) -> bool:
        """Tells whether the node owns any exclusive resource. An entry that cannot be read counts as one."""
        return bool(self._journal.exclusive or self._journal.unreadable)

    @property
    def until(self) -> float:
        """Returns when everything must begin to stop to avoid a reset, if the watchdog takes no later deadline."""
        return inf if self._given is None or self._deadline is None else self._given - self._grace

    @property
    def _deadline(self) -> float | None:
        return self.held_lock.deadline if self.owns and self.held_lock is not None else None

    def follow(self, held_lock: HeldLock | None) -> None:
        self.held_lock = held_lock
        self.nudge()

    def nudge(self) -> None:
        if self._deadline != self._given:
            self._signal.notify()

    async def run(self) -> None:
        while True:
            if not await self.send():
                await asyncio.sleep(RETRY)
            elif self._deadline == self._given:
                await self._signal.wait(RECHECK if self._given is None else REPEAT)

    async def settle(self) -> bool:
        """Returns True if the watchdog now holds the deadline that is due, with a timeout that the promise allows."""
        async with self._turn:
            if not (self._sure and self._deadline == self._given) and not await self._send():
                return False
        allowed = None if self.held_lock is None else self.held_lock.watchdog
        return self.answer is not None and (allowed is None or self.answer.timeout <= allowed)

    @property
    def released(self) -> bool:
        return not self._may_be_set

    async def send(self) -> bool:
        async with self._turn:
            return await self._send()

    async def _send(self) -> bool:
        if self.owns and self.held_lock is None:
            return True  # The deadline that an earlier daemon gave must stand.
        deadline, grace = self._deadline, self.held_lock.stop_grace if self.held_lock else 0.0
        self._sure, self._may_be_set = False, self._may_be_set or deadline is not None
        if deadline is None:
            self._given = None  # A release that goes unanswered may still have happened.
        try:
            async with asyncio.timeout(ANSWER_TIME):
                self.answer = await self._set(deadline)
        except DeadlineStands:
            self.unaccounted = True
            self._problem_log.note(UNACCOUNTED, Level.ERROR)
            return False
        except (WatchdogError, TimeoutError) as error:
            self._problem_log.note(
                f"no working watchdog: {str(error) or 'halrm-watchdog does not answer'}", Level.ERROR
            )
            return False
        self._sure, self._given, self._grace = True, deadline, grace
        self._may_be_set = deadline is not None
        self._problem_log.clear("the watchdog works")
        return True

    async def _set(self, deadline: float | None) -> Acknowledgement:
        """Calls the watchdog. A deadline that the journal cannot account for is neither released nor moved."""
        if self._journal.holder.unchecked:
            answer = await self._watchdog.expect_released()
            self.unaccounted = False
            self._journal.note_checked()
            if deadline is None:
                return answer
        return await self._watchdog.set_deadline(deadline)
