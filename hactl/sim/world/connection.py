"""The store seam: one process's connection, with the delays, losses and late commits of a real etcd."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, NamedTuple, TypeVar

from hacore.store.base import Batch, Guard, StoreError, StoreSnapshot, Write
from hactl.sim.engine.process import SimProcess
from hactl.sim.scenario.model import Noise
from hactl.sim.world.etcd import Etcd, Reach, StoreHealth
from hactl.sim.world.troubles import Trouble, Troubles

T = TypeVar("T")

LATENCY = 0.001  # A message takes at least this long, each way.
ROUGH = 0.25  # An answer that is slower than this counts as a trouble.


class Odds(NamedTuple):
    """The chances of a fault, for each request or each batch of a watch."""

    slow: float
    slowest: float
    mishap: float  # The request or its answer is lost, or it commits after its caller has given up.
    latest: float
    prompt: bool  # A mishap shows at once, as a broken connection, and not as a timeout.
    broken_watch: float


ODDS = {
    Noise.MILD: Odds(slow=0.01, slowest=0.05, mishap=0.002, latest=0.1, prompt=True, broken_watch=0.0002),
    Noise.HARSH: Odds(slow=0.03, slowest=1.5, mishap=0.02, latest=25.0, prompt=False, broken_watch=0.004),
}
FLAWLESS = Odds(slow=0, slowest=0, mishap=0, latest=0, prompt=True, broken_watch=0)


class Connection:
    """One process's connection to the store. A commit that it reports as failed may still take effect."""

    def __init__(self, etcd: Etcd, troubles: Troubles, host: str, process: SimProcess, *, spared: bool = False) -> None:
        """Mild noise skips a connection that is `spared`, so that a command's exit status never depends on luck."""
        self._etcd = etcd
        self._troubles = troubles
        self._host = host
        self._process = process
        self._spared = spared
        self._after = etcd.scheduler.after

    @property
    def odds(self) -> Odds:
        noise = self._etcd.noise
        return FLAWLESS if self._spared and noise is Noise.MILD else ODDS[noise]

    async def read(self, prefix: str, timeout: float = 5.0) -> StoreSnapshot:
        return await self._send(partial(self._etcd.core.read, prefix), timeout, None)

    async def commit(self, guards: Sequence[Guard], writes: Sequence[Write], timeout: float = 5.0) -> int | None:
        commit = partial(self._etcd.core.commit, tuple(guards), tuple(writes))
        return await self._send(commit, timeout, partial(self._commit_unseen, commit, self._etcd.healings))

    async def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch, None]:
        watch = SimWatch(self._etcd, self, self._host, prefix, self._process)
        try:
            await self._send(partial(watch.open, after), 5.0, None)
            while True:
                while watch.arrived:
                    yield watch.arrived.popleft()
                await watch.wait()
        finally:
            watch.close()

    async def tend(self) -> list[str]:
        await self._send(lambda: None, 5.0, None)
        return []  # The core limits its own history.

    async def close(self) -> None:
        pass

    def _send(self, operation: Callable[[], T], timeout: float, late: Callable[[], None] | None) -> asyncio.Future[T]:
        self._process.check_alive()
        answer: asyncio.Future[T] = self._process.create_future()
        odds, random = self.odds, self._etcd.random
        give_up = self._etcd.scheduler.now + timeout
        if random.random() < odds.mishap:
            self._mishap(answer, timeout, late)
        else:
            delay = self._delay(odds)
            if delay > timeout:
                self._fail(answer, timeout)
            self._after(delay, self._arrive, operation, answer, give_up, late)
        return answer

    def _delay(self, odds: Odds) -> float:
        if odds is FLAWLESS:
            return LATENCY
        luck = self._etcd.random.random()
        if luck >= odds.slow:
            return LATENCY * (1 + luck)
        delay = LATENCY + odds.slowest * luck / odds.slow
        if delay > ROUGH:
            self._troubles.note(self._host, Trouble.CUT_OFF)
        return delay

    def _mishap(self, answer: asyncio.Future[Any], timeout: float, late: Callable[[], None] | None) -> None:
        odds, random = self.odds, self._etcd.random
        if odds.prompt:
            self._after(2 * LATENCY, _refuse, answer, "the connection was reset")
        else:
            self._fail(answer, timeout)
        if late and self._etcd.reach(self._host) is not Reach.NONE and random.random() < 0.7:
            self._after(random.choice((LATENCY, random.uniform(0, odds.latest))), late)

    def _arrive(
        self, operation: Callable[[], T], answer: asyncio.Future[T], give_up: float, late: Callable[[], None] | None
    ) -> None:
        etcd = self._etcd
        reach, left = etcd.reach(self._host), give_up - etcd.scheduler.now
        if reach is not Reach.FULL:
            self._go_unanswered(reach, answer, left, late)
            return
        delay = self._delay(self.odds)
        try:
            result = operation()
        except Exception as error:
            self._troubles.note(self._host, Trouble.STORE_AWAY)
            self._after(delay, _throw, answer, error)
            return
        if delay > left:
            self._fail(answer, left)
        else:
            self._after(delay, settle, answer, result)

    def _go_unanswered(
        self, reach: Reach, answer: asyncio.Future[Any], left: float, late: Callable[[], None] | None
    ) -> None:
        etcd = self._etcd
        if etcd.refuses(self._host):
            self._troubles.note(self._host, Trouble.STORE_AWAY)
            self._after(LATENCY, _refuse, answer, "the connection was refused")
            return
        self._fail(answer, left)
        etcd.note_hanging(self._host, partial(_refuse, answer, "the connection was reset"))
        if late and reach is Reach.DEAF:
            late()
        elif late and etcd.noise is Noise.HARSH and etcd.random.random() < 0.2:
            etcd.strand(self._host, late)

    def _fail(self, answer: asyncio.Future[Any], delay: float) -> None:
        self._troubles.note(self._host, Trouble.CUT_OFF if self._etcd.quorate else Trouble.STORE_AWAY)
        self._after(max(delay, 0), _refuse, answer, "no member answered in time")

    def _commit_unseen(self, commit: Callable[[], object], healings: int) -> None:
        if self._etcd.quorate and healings == self._etcd.healings:
            with suppress(StoreError, ValueError):
                commit()


def settle(answer: asyncio.Future[T], result: T) -> None:
    if not answer.done():
        answer.set_result(result)


def _throw(answer: asyncio.Future[Any], error: Exception) -> None:
    if not answer.done():
        answer.set_exception(error)


def _refuse(answer: asyncio.Future[Any], why: str) -> None:
    _throw(answer, StoreError(why))


class SimWatch:
    """One watch of a prefix. Batches arrive in the order of their commits, until the watch breaks."""

    def __init__(self, etcd: Etcd, connection: Connection, host: str, prefix: str, process: SimProcess) -> None:
        self.host = host
        self.prefix = prefix
        self.arrived: deque[Batch] = deque()
        self._etcd = etcd
        self._connection = connection
        self._process = process
        # A watch has its own generator, since the garbage collector decides when an abandoned one is closed.
        self._random = Random(etcd.random.getrandbits(32))
        self._on_the_way: deque[Batch] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._opened = self._closed = self._broken = False

    def open(self, after: int) -> None:
        if not self._closed:
            self.arrived.extend(self._etcd.core.since(self.prefix, after))
            self._opened = True
            self._etcd.add(self)

    def close(self) -> None:
        self._closed = True
        if self._opened:
            self._etcd.discard(self)

    def wait(self) -> asyncio.Future[None]:
        self._process.check_alive()
        if self._broken:
            raise StoreError("the watch lost its connection")
        self._waiter = self._process.create_future()
        return self._waiter

    def offer(self, batch: Batch) -> None:
        self._on_the_way.append(batch)
        if len(self._on_the_way) > 1:  # This batch travels with the one before.
            return
        odds, luck = self._connection.odds, self._random.random()
        if luck < odds.broken_watch:
            self.close()
            self._etcd.scheduler.after(LATENCY, self._break)
        else:
            lag = odds.slowest * luck / odds.slow if luck < odds.slow else LATENCY * luck
            self._etcd.scheduler.after(LATENCY + lag, self._deliver)

    def sever(self) -> None:
        """A partition is silent: it takes a while to be noticed."""
        self.close()
        noticed = LATENCY if self._etcd.health is StoreHealth.OFF else self._random.uniform(1, 4)
        self._etcd.scheduler.after(noticed, self._break)

    def _deliver(self) -> None:
        if not self._closed:
            self.arrived.extend(self._on_the_way)
            self._on_the_way.clear()
            self._rouse()

    def _break(self) -> None:
        self._broken = True
        self._rouse()

    def _rouse(self) -> None:
        if self._waiter is not None:
            settle(self._waiter, None)
