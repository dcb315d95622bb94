"""The manager's lock. A standby takes it after half a `lock_timeout` of silence."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.locks import Leader
from hacore.store.base import AtRevision, Delete, Guard, HasValue, Put, StoreError
from hacrm.decide.cluster.directive import may_manage
from hacrm.store_view import StoreView

BEATS = 10
BLIND_BEATS = 2
RETRY = 0.1


class Election:
    def __init__(self, host: Host, view: StoreView, may_stand: Callable[[], bool]) -> None:
        self._host = host
        self._view = view
        self._may_stand = may_stand
        self._token = _boot_token(host)
        self._value = b""
        self.elected = False

    @property
    def guard(self) -> Guard:
        """It holds for as long as this manager's epoch does."""
        return HasValue(keys.LEADER, self._value)

    @property
    def eligible(self) -> bool:
        return may_manage(self._view.config, self._host.config.name)

    async def win(self) -> int:
        """Returns the revision at which it was elected."""
        host, view = self._host, self._view
        while True:
            await view.changed.until(lambda: view.ready and self.eligible and self._may_stand())
            lock_timeout = view.config.cluster.lock_timeout
            ours = view.leader is not None and (view.leader.node, view.leader.boot) == (host.config.name, self._token)
            wait = (
                0 if ours or not view.revision(keys.LEADER) else view.leader_seen + lock_timeout / 2 - host.clock.now()
            )
            if wait > 0:
                await view.changed.wait(wait + 1e-6)
                continue
            value = host.format.encode(Leader(host.config.name, host.machine.new_id(), self._token))
            guard = AtRevision(keys.LEADER, view.revision(keys.LEADER))
            with suppress(StoreError):
                if revision := await host.store.commit(
                    [guard], [Put(keys.LEADER, value)], _store_timeout(lock_timeout, 0)
                ):
                    self._value, self.elected = value, True
                    return revision
            await view.changed.wait(RETRY if view.mirror.error is None else lock_timeout / BEATS)

    async def keep(self) -> str:
        """Returns why it is no longer elected."""
        why = await self._beat()
        self.elected = False
        return why

    async def _beat(self) -> str:
        host, failures = self._host, 0
        while self.eligible:
            lock_timeout, began = self._view.config.cluster.lock_timeout, host.clock.now()
            try:
                if failures >= BLIND_BEATS:  # they may all be landing, and keep a manager that hears nothing in office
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
    """By it, a restarted manager knows its predecessor's lock, and need not wait for that to go silent."""
    path, token = f"{host.config.run_dir}/hacrm.token", host.machine.new_id()
    with suppress(OSError):
        if earlier := host.files.read(path, 64):
            return earlier.decode(errors="replace")
        host.files.write(path, token.encode())
    return token
