"""Keeps the store working on two hosts. docs/two-hosts.md tells the whole story."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local import two_hosts
from hacore.records import keys
from hacore.records.events import Event, Level
from hacore.records.locks import GrantRequest, Leaving
from hacore.records.two_hosts import Stage
from hacore.store.mirror import Changes
from hacore.waiting import Signal, first
from hacrm.fencing.seams import Fencer
from hacrm.fencing.switch import PowerSwitch
from hacrm.store_view import StoreView
from hacrm.two_hosts import rules, verdicts, wording
from hacrm.two_hosts.contact import Contact
from hacrm.two_hosts.position import Position
from hacrm.two_hosts.race import race_of
from hacrm.two_hosts.seams import Member
from hacrm.two_hosts.sentry import NO_HALRM, Sentry
from hacrm.two_hosts.tender import Tender

QUESTIONS = 10  # This many are asked in one lock_timeout.
HASTE = 0.1  # While the two are pairing, one is asked this often.
FAREWELL = 10.0  # This is within the unit's time for a stop.
SETTLE = 0.05  # Orders that change within this time are weighed together.


class Keeper:
    """Runs in the manager of each of two hosts, whether that is elected or not.

    It listens to the other host, and lets `rules` say what follows. The `Tender` carries that out, and the `Sentry`
    fences.
    """

    def __init__(
        self, host: Host, view: StoreView, fencer: Fencer, member: Member, is_removed: Callable[[], bool]
    ) -> None:
        assert host.config.two_hosts is not None
        self._host = host
        self._view = view
        self._is_removed = is_removed
        self._stopping = False
        self._other = other = host.config.two_hosts.other
        self._switch = PowerSwitch(fencer)
        self._position = position = Position(host, other)
        self._contact = contact = Contact(host, view, host.config.two_hosts.address, other)
        self._tender = Tender(host, other, position, contact, member)
        self._sentry = Sentry(host, other, position, contact, self._tender, self._switch)
        self._waiting = LogOnce(host, "two-hosts")
        self._race_changed = asyncio.Event()
        self._power_on_due = asyncio.Event()
        self._asked = Signal()
        self.no_failover = ""  # This says why the loss of one host would not be recovered.
        view.listeners.append(self._on_change)

    @property
    def may_decide(self) -> bool:
        """No manager works on data that may be out of date until the new generation has begun."""
        takeover = self._position.record.takeover
        return takeover is None or not takeover.generation

    @property
    def is_paired(self) -> bool:
        return self._position.standing.armed

    @property
    def halrm_heard(self) -> float:
        return self._contact.halrm_heard

    def why_not_fence(self, *, try_disk: bool) -> str:
        if self._position.statement.serving:
            return ""
        if two_hosts.is_halrm_stopped(self._host):
            return NO_HALRM
        if try_disk:
            self._position.write(self._position.record)
        why = self._tender.problem if self.is_paired else "the two hosts are not paired yet"
        return why and f"{self._host.config.name} could not hold the store alone: {why}"

    def has_met(self, boot: str) -> bool:
        return bool(boot) and boot == self._position.session.met

    async def run(self) -> None:
        assert self._host.peers is not None
        if why := self._position.unreadable:
            self.no_failover = f"on {self._host.config.name}, {why}"
            self._position.note(replace(self._position.session, obstacle=why))
            self._waiting.note(why, Level.ERROR)
            await asyncio.Event().wait()
        await first(
            self._host.peers.serve(self._hear_halrm, lambda: self._position.statement),
            self._listen(),
            self._tender.run(self._power_on_due.set),
            self._sentry.run(self.watch_power, self._power_on_due.set),
            self._sentry.test_devices(),
            self._power_on(),
            self._follow_race(),
            self._look_after(),
        )

    def watch_power(self) -> Callable[[], None]:
        addressee = self._position.session.addressee
        return lambda: self._become(rules.switched_off(self._position.standing, addressee, self._host.machine.new_id))

    async def leave(self) -> None:
        """Lets the other host go on alone, if this one is going down or has no resources to look after any more."""
        position, contact, self._stopping = self._position, self._contact, True
        self._report()
        own = self._view.detector.heartbeats.get(self._host.config.name)
        idle = self._view.mirror.loaded and (own is None or own.lock.ended is not None)
        if not idle and await self._host.machine.leaving() is Leaving.STOP:
            return
        if (
            position.record.stage is Stage.ALONE
            or position.unreadable
            or contact.unanswered > position.race.lock_timeout / 2
        ):
            return
        with suppress(OSError):
            position.leave()
            await self._asked.until(self._is_let_go, FAREWELL)

    def _is_let_go(self) -> bool:
        other = self._contact.last
        gone = self._contact.unanswered > self._position.race.lock_timeout / 2
        return gone or other is None or other.leaving or other.stage is not Stage.PAIRED

    def _hear_halrm(self, request: GrantRequest) -> bool:
        if request.node == self._other:
            self._contact.halrm_heard = self._host.clock.now()
        return False  # A node that makes no promise needs no more time.

    async def _listen(self) -> None:
        host, position, contact = self._host, self._position, self._contact
        while True:
            began, lock_timeout = host.clock.now(), position.race.lock_timeout
            if (other := await contact.ask(lock_timeout / 4)) is not None:
                self._become(rules.heard(position.standing, position.statement, other, host.machine.new_id))
            elif position.record.stage is not Stage.ALONE:
                self._take_voucher()  # No answer is on its way now that could undo it.
            elif contact.unanswered >= lock_timeout:
                self._become(rules.serving(position.standing))
            self._asked.notify()
            position.changed.notify()
            pairing = other is not None and not position.standing.armed and not self._tender.third_member
            await asyncio.sleep(began + min(lock_timeout / QUESTIONS, HASTE if pairing else 2.0) - host.clock.now())

    def _become(self, standing: rules.Standing) -> None:
        before = self._position.record
        if self._tender.third_member and standing.record.stage is not before.stage:
            return  # The other host and the third member may commit without this one.
        if self._tender.is_broken and (before.stage, standing.record.stage) == (Stage.PAIRED, Stage.ALONE):
            return  # The other host would give up its copy for one that does not work.
        self._position.become(standing)

    async def _power_on(self) -> None:
        while True:
            await self._power_on_due.wait()
            self._power_on_due.clear()
            if problem := await self._switch.power_on(self._other, self._position.race.devices):
                text = f"{self._other} may still be off, so switch it on yourself: {problem}"
                self._host.log(Event("fencing", text, node=self._other, level=Level.ERROR))

    def _on_change(self, changes: Changes) -> None:
        if not changes or any(key.startswith((keys.ORDERS, keys.DIRECTIVE)) for key, _ in changes):
            self._race_changed.set()

    async def _follow_race(self) -> None:
        view, position = self._view, self._position
        while True:
            await self._race_changed.wait()
            await view.changed.until(lambda: view.ready)
            self._race_changed.clear()
            race = race_of(self._host.config.name, self._other, view.config, view.mirror.entries)
            position.note(replace(position.session, race=race))
            await asyncio.sleep(SETTLE)

    async def _look_after(self) -> None:
        """Ends the epoch of an earlier boot, and says how things stand."""
        position, told = self._position, self._position.record
        while True:
            self._follow_removal()
            if position.problem:
                position.write(position.record)
            if position.record != told:
                told = position.record
                self._view.changed.notify()
            self._report()
            if self._view.ready:
                await verdicts.end_earlier_boot(self._host, self._view)
            if position.record == told:
                await position.changed.wait(min(position.race.lock_timeout / QUESTIONS, 1.0))

    def _follow_removal(self) -> None:
        """A host that was removed from the cluster leaves the store to the other, until it joins again."""
        position = self._position
        if not self._stopping and self._is_removed() != position.leaving:
            with suppress(OSError):
                position.come_back() if position.leaving else position.leave()

    def _take_voucher(self) -> None:
        host, position, contact = self._host, self._position, self._contact
        voucher = two_hosts.load_voucher(host)
        if voucher is None or voucher.session != position.session.id or host.clock.now() > voucher.until:
            return
        if (
            not position.leaving
            and contact.unheard_since < voucher.given
            and contact.silence >= position.race.lock_timeout / 2
        ):
            self._become(rules.vouched_for(position.standing, host.machine.new_id))

    def _report(self) -> None:
        position = self._position
        obstacle = self._obstacle()
        if (
            obstacle
            and not (position.standing.armed or self._stopping)
            and self._contact.unanswered >= position.race.lock_timeout
        ):
            self._waiting.note(obstacle)
        else:
            self._waiting.clear()
        position.note(replace(position.session, obstacle=obstacle))
        position.keep_session()
        if (no_failover := self._why_no_failover()) != self.no_failover:
            self.no_failover = no_failover
            self._view.changed.notify()

    def _obstacle(self) -> str:
        position, contact = self._position, self._contact
        if self._stopping:
            return two_hosts.NO_MANAGER
        if contact.stranger:
            return f"{contact.stranger} answers at two_hosts.address, not {self._other}; correct node.toml"
        unmet = contact.last is None and not position.standing.armed
        if not position.statement.serving and (unmet or contact.silence >= position.race.lock_timeout / 2):
            return wording.awaiting(
                self._other, position.standing, self._sentry.problem, disarmed=self._sentry.disarmed
            )
        copying = f"this host has yet to copy the store from {self._other}. If that lasts, see `hactl status` there"
        return self._tender.problem or (copying if position.record.stage is Stage.JOINING else "")

    def _why_no_failover(self) -> str:
        position, own, other = self._position, self._host.config.name, self._other
        if problem := self._tender.problem:
            return f"on {own}, {problem}"
        if position.record.stage is Stage.ALONE:
            return f"only {own} holds the store, until {other} is back and runs hacrm"
        if not position.race.devices:
            return f"{other} has no fence device; set `fence` under [nodes.{other}] in cluster.toml"
        if problem := self._sentry.device_problem:
            return f"{own} cannot use the fence device of {other}: {problem}"
        if not self._view.may_manage(own):
            return f"`cluster.managers` does not select {own}; remove that key"
        if not position.standing.armed or self._contact.unanswered >= position.race.lock_timeout:
            return f"{own} does not hear hacrm on {other}; check that it runs, and that no firewall blocks [peers]"
        return ""
