"""Elects one manager through a lock in the store.

A standby takes the lock after half a `lock_timeout` of silence. Time for which the store was away does not count.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.locks import Leader
from hacore.store.base import AtRevision, Delete, Guard, HasValue, Put, StoreError
from hacrm.store_view import StoreView

BEATS = 10
BLIND_BEATS = 2
RETRY = 0.1


class Election:
    """Wins the manager's lock, and renews it.

    `elected` is only what this manager believes, and may be out of date. Safety rests on `guard`: a commit that carries
    it fails once another manager has taken the lock.
    """

    def __init__(self, host: Host, view: StoreView, may_stand: Callable[[], bool]) -> None:
        self._host = host
        self._view = view
        self._may_stand = may_stand
        self._token = _boot_token(host)
        self._value = b""
        self.elected = False
        self.deposed: str | None = None  # This manager took the lock from that one, which had gone silent.

    @property
    def guard(self) -> Guard:
        """The store accepts this guard only while this manager holds the lock that it last won."""
        return HasValue(keys.LEADER, self._value)

    @property
    def eligible(self) -> bool:
        return self._view.may_manage(self._host.config.name)

    async def win(self) -> int:
        """Waits until this manager is elected, and returns the revision at which that happened."""
        host, view = self._host, self._view
        while True:
            await view.changed.until(lambda: view.ready and self.eligible and self._may_stand())
            lock_timeout = view.config.cluster.lock_timeout
            ours = view.leader is not None and (view.leader.node, view.leader.boot) == (host.config.name, self._token)
            if not ours and view.revision(keys.LEADER) and not await self._leader_is_silent(lock_timeout):
                continue
            deposed = None if ours or view.leader is None else view.leader.node
            value = host.format.encode(Leader(host.config.name, host.machine.new_id(), self._token))
            guard = AtRevision(keys.LEADER, view.revision(keys.LEADER))
            with suppress(StoreError):
                if revision := await host.store.commit(
                    [guard], [Put(keys.LEADER, value)], _store_timeout(lock_timeout, 0)
                ):
                    self._value, self.elected, self.deposed = value, True, deposed
                    return revision
            await view.changed.wait(RETRY if view.mirror.error is None else lock_timeout / BEATS)

    async def _leader_is_silent(self, lock_timeout: float) -> bool:
        """Returns True at once if the lock may be taken now. Otherwise it waits until that is worth asking again."""
        host, view, silence = self._host, self._view, self._view.leader_silence
        now = host.clock.now()
        if (until_late := view.leader_seen + lock_timeout / 5 - now) > 0:
            await view.changed.wait(until_late + 1e-6)
            return False
        if now - silence.last_commit > lock_timeout / 8:
            # Nobody else is committing, so only a trial tells a dead manager from a store that is away.
            guard = AtRevision(keys.LEADER, view.revision(keys.LEADER))
            trial = Put(keys.CANARIES + host.config.name, b"")
            with suppress(StoreError):
                if await host.store.commit([guard], [trial], _store_timeout(lock_timeout, BLIND_BEATS)):
                    silence.see_commit(host.clock.now(), lock_timeout)
                    return False
            await view.changed.wait(lock_timeout / BEATS)
            return False
        if (left := lock_timeout / 2 - silence.length(now, lock_timeout)) > 0:
            await view.changed.wait(min(left, silence.last_commit + lock_timeout / 8 - now) + 1e-6)
        return left <= 0

    async def keep(self) -> str:
        """Sends heartbeats for as long as this manager is elected, and then returns why it no longer is."""
        why = await self._beat()
        self.elected = False
        return why

    async def _beat(self) -> str:
        host, failures = self._host, 0
        while self.eligible:
            lock_timeout, began = self._view.config.cluster.lock_timeout, host.clock.now()
            try:
                # Unanswered heartbeats may still commit, and would keep a manager elected that hears nothing.
                # So after a few of them, a read must succeed before the next is sent.
                if failures >= BLIND_BEATS:
                    await host.store.read(keys.LEADER, _store_timeout(lock_timeout, failures))
                if (
                    await host.store.commit(
                        [self.guard], [Put(keys.LEADER, self._value)], _store_timeout(lock_timeout, failures)
                    )
                    is None
                ):
                    return "another manager has taken over"
                failures = 0
            except StoreError:
                failures += 1
            await asyncio.sleep(began + min(lock_timeout / BEATS, 2.0) / (4 if failures else 1) - host.clock.now())
        await self.resign()
        return "`cluster.managers` does not select this node"

    async def resign(self) -> None:
        self.elected = False
        with suppress(StoreError):
            await self._host.store.commit([self.guard], [Delete(keys.LEADER)], 1.0)


def _store_timeout(lock_timeout: float, failures: int) -> float:
    return min(lock_timeout / (8 if failures < 2 else 4), 5.0)


def _boot_token(host: Host) -> str:
    """Returns a token that lasts until the host reboots.

    A restarted manager recognises its predecessor's lock by the token, and need not wait for that lock to go silent.
    """
    path, token = f"{host.config.run_dir}/hacrm.token", host.machine.new_id()
    with suppress(OSError):
        if earlier := host.files.read(path, 64):
            return earlier.decode(errors="replace")
        host.files.write(path, token.encode())
    return token
