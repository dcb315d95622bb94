"""Checks that a host which was reset or fenced had given cause."""

import math

from hacore.records import keys
from hacore.store.base import Batch
from hactl.sim.history import Fault
from hactl.sim.world.troubles import Trouble
from hactl.sim.world.world import World

MEMORY = 70.0  # This is longer than any promise in a random history, even with a hand-over and a dead device.
WATCHDOG_SLACK = 1.0  # This is half of the watchdog's timeout.
WATCHDOG_MEMORY = 20.0


class ResetAudit:
    """Fails the run if a host is reset or fenced without a recent trouble that explains it."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._troubles = world.troubles
        self._receiving: set[str] = set()  # These are the keys of the `receive` orders that exist.
        self._exclusive: set[str] = set()  # These are the keys of the orders for what is exclusive.
        self._held: dict[str, float] = {}  # Each host last lost such an order at this time.
        self._shortest_lock = world.scenario.config.cluster.lock_timeout
        world.on_reset = self._reset
        world.on_fence = self._fenced
        world.etcd.core.listeners.append(self._on_commit)

    def note_config(self) -> None:
        self._shortest_lock = min(self._shortest_lock, self._world.observer.state().config.cluster.lock_timeout)

    def _reset(self, host: str) -> None:
        unsure = host in self._world.monitors_off or any(
            key.startswith(f"{keys.ORDERS}{host}/") for key in self._receiving
        )
        unstoppable = unsure or self._seen(host, Trouble.UNSTOPPABLE)
        lost_store = self._seen(host, Trouble.CUT_OFF, Trouble.STORE_AWAY)
        down = self._seen(host, Trouble.HALRM_HUNG, Trouble.WATCHDOG_HUNG)
        if not self._world.hosts[host].watchdog_files.armed:
            text = f"{host} was reset without cause: its watchdog had no deadline."
            self._world.history.fail(Fault.NEEDLESS_RESET, text, host)
        elif self._runs_only_what_is_harmless(host):
            self._fail_as_harmless(host, "reset")
        elif not (
            self._hung(host)
            or self._seen(host, Trouble.CONDEMNED)
            or (down and (lost_store or self._seen(host, Trouble.FILES_DELETED)))
            or (unstoppable and (lost_store or self._seen(host, Trouble.LEAVING, Trouble.HALRM_HUNG)))
        ):
            self._fail(host, "reset")

    def _fenced(self, host: str) -> None:
        if self._world.scenario.two_hosts and self._has_been_silent(host):
            return  # The other needs it off, whatever it runs.
        if self._runs_only_what_is_harmless(host) and not self._seen(host, Trouble.DOWN):
            self._fail_as_harmless(host, "switched off")
        elif not (
            self._hung(host)
            or self._seen(host, Trouble.CONDEMNED, Trouble.CUT_OFF, Trouble.DOWN)
            or (self._seen(host, Trouble.STORE_AWAY, Trouble.FILES_DELETED) and self._seen(host, Trouble.HALRM_HUNG))
            or (self._seen(host, Trouble.UNSTOPPABLE) and self._seen(host, Trouble.STORE_AWAY, Trouble.LEAVING))
        ):
            self._fail(host, "switched off")

    def _has_been_silent(self, host: str) -> bool:
        no_store = any(self._seen(each, Trouble.STORE_AWAY, Trouble.CUT_OFF) for each in self._world.hosts)
        parted = self._troubles.lasted(host, Trouble.PARTED, MEMORY) >= self._shortest_lock / 3
        mute = no_store and self._seen(host, Trouble.HACRM_HUNG)
        return parted or mute or (self._seen(host, Trouble.FILES_DELETED) and self._seen(host, Trouble.HALRM_HUNG))

    def _runs_only_what_is_harmless(self, host: str) -> bool:
        copies = self._world.copies.on(host)
        return (
            bool(copies)
            and all(copy.harmless for copy in copies)
            and not self._seen(host, Trouble.CONDEMNED)
            and not any(key.startswith(f"{keys.ORDERS}{host}/") for key in self._exclusive)
            and self._held.get(host, -math.inf) < self._world.scheduler.now - MEMORY
        )

    def _fail_as_harmless(self, host: str, what: str) -> None:
        text = f"{host} was {what} without cause: nothing that it runs is exclusive."
        self._world.history.fail(Fault.NEEDLESS_RESET, text, host)

    def _hung(self, host: str) -> bool:
        lasted = self._troubles.lasted
        return (
            lasted(host, Trouble.HALRM_HUNG, MEMORY) >= self._shortest_lock / 2
            or lasted(host, Trouble.WATCHDOG_HUNG, WATCHDOG_MEMORY) >= WATCHDOG_SLACK
        )

    def _seen(self, host: str, *troubles: Trouble) -> bool:
        return any(self._troubles.seen(host, trouble, MEMORY) for trouble in troubles)

    def _fail(self, host: str, what: str) -> None:
        text = f"{host} was {what} without cause: its daemons were at work, and nothing kept it from stopping cleanly."
        self._world.history.fail(Fault.NEEDLESS_RESET, text, host)

    def _on_commit(self, batch: Batch) -> None:
        """The target of a migration cannot confirm a stop by itself."""
        for key, entry in batch.changes:
            if key.startswith(keys.ORDERS):
                if entry and b'"exclusive":false' not in entry.value:
                    self._exclusive.add(key)
                elif key in self._exclusive:
                    self._exclusive.remove(key)
                    self._held[key.removeprefix(keys.ORDERS).partition("/")[0]] = self._world.scheduler.now
                if entry and b'"action":"receive"' in entry.value:
                    self._receiving.add(key)
                elif key in self._receiving:
                    self._receiving.remove(key)
                    self._troubles.note(key.removeprefix(keys.ORDERS).partition("/")[0], Trouble.UNSTOPPABLE)
