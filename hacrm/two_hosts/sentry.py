"""Fences the other host when it falls silent. That needs no store."""

import asyncio
from collections.abc import Callable

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local.journal_files import read_held_lock
from hacore.local.two_hosts import has_pulse
from hacore.records.events import Event, Level
from hacore.waiting import first
from hacrm.fencing.policy import TEST_INTERVAL
from hacrm.fencing.switch import PowerSwitch
from hacrm.two_hosts import wording
from hacrm.two_hosts.contact import Contact
from hacrm.two_hosts.position import Position
from hacrm.two_hosts.tender import Tender

RETRY = 1.0
RETEST = 30.0  # A device that has failed is tested again this soon.
NO_HALRM = "halrm is not at work on this host, which could take nothing over; start it, or make room in run_dir"
UNTESTED = "it has not answered yet"


class Sentry:
    """Switches the other host off after its silence, if this host is armed, and tests its devices meanwhile.

    A fault of the whole network cuts both hosts off from the devices too. When it ends, both would fence at once. So
    the race begins anew whenever a device has only just answered, which gives the hosts time to hear each other.
    """

    def __init__(
        self, host: Host, other: str, position: Position, contact: Contact, tender: Tender, switch: PowerSwitch
    ) -> None:
        self._host = host
        self._other = other
        self._position = position
        self._contact = contact
        self._tender = tender
        self._switch = switch
        self._failures = LogOnce(host, "fencing")
        self._switched = False  # A device may have been told to switch off.
        self.device_problem = UNTESTED  # This is the outcome of the last test.
        self.problem = ""  # This says why the present silence has not led to a fence.

    async def run(self, watch_power: Callable[[], Callable[[], None]], power_on: Callable[[], None]) -> None:
        while True:
            await self._until(self._is_called_for)
            self._switched = False
            # A fence that succeeds ends the call for it too, so it comes first.
            fenced = await first(self._fence(watch_power), self._until(lambda: not self._is_called_for()))
            self.problem = ""
            self._failures.clear()
            if self._switched and not fenced:
                power_on()  # One of two power supplies may have been left off.

    def _is_called_for(self) -> bool:
        silent = self._contact.silence >= self._position.race.lock_timeout / 3
        return silent and self._position.standing.armed and not self.disarmed

    @property
    def disarmed(self) -> bool:
        """The cluster may have been disarmed while no manager ran here, so halrm's lock is asked too."""
        return self._position.race.disarmed or ((held := read_held_lock(self._host)) is not None and not held.armed)

    def _why_not(self) -> str:
        """A host that could not take over must not switch off the one that may still serve."""
        self._position.write(self._position.record)  # This tries the disk.
        return self._tender.problem or ("" if has_pulse(self._host) else NO_HALRM)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._position.changed.wait(self._position.race.lock_timeout / 20)

    async def _fence(self, watch_power: Callable[[], Callable[[], None]]) -> bool:
        while True:
            race = self._position.race
            problem = self._why_not() or await self._switch.reach(self._other, race.devices)
            if not problem:
                await self._wait_for_turn(max(race.lock_timeout, self._contact.silence + race.lock_timeout / 3))
                problem = self._why_not()  # The wait may have been long.
            if not problem:
                text = f"{self._other} has been silent for {self._contact.silence:.1f}s, and is being powered off"
                if not self.problem:
                    self._host.log(Event("fencing", text, node=self._other, level=Level.WARNING))
                self._switched, note_off = True, watch_power()
                attempt = await self._switch.power_off(self._other, race.devices)
                if attempt.off:
                    note_off()
                    if not self._position.standing.armed:
                        return True
                problem = attempt.problem or self._tender.problem
            self.problem = problem
            if self._contact.silence >= race.lock_timeout:
                self._failures.note(wording.cannot_fence(self._other, problem), Level.ERROR)
            await asyncio.sleep(RETRY)

    async def _wait_for_turn(self, silence: float) -> None:
        while (left := silence + self._position.race.wait - self._contact.silence) > 0 or not self._is_called_for():
            await asyncio.sleep(max(left, 0.01))

    async def test_devices(self) -> None:
        """A device is tested when it is new or edited, and then at intervals, but not while a fence may need it."""
        position = self._position
        while True:
            await self._until(lambda: bool(position.race.devices) and not self._is_called_for())
            devices = position.race.devices
            self.device_problem = await self._switch.test(self._other, devices)
            interval = RETEST if self.device_problem else TEST_INTERVAL
            if await position.changed.until(lambda: position.race.devices != devices, interval):  # noqa: B023
                self.device_problem = UNTESTED
