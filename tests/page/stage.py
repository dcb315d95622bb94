"""A real hacrm-api on a store that holds whatever records a test likes. No daemon is there to change them."""

import asyncio
import signal
import threading
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hacore.records import keys
from hacore.store.base import MAX_OPERATIONS, Delete, Put, StoreError
from hacore.store.sqlite import SqliteStore
from hactl.demo.api import serving_the_page
from tests.unit.hactl.api.served import Api

BEAT = 0.2


@contextmanager
def event_loop():
    """Playwright has this thread's loop. Gives a function that starts a coroutine on another."""
    loop, over = asyncio.new_event_loop(), asyncio.Event()

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(over.wait())

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield lambda work: asyncio.run_coroutine_threadsafe(work, loop)
    finally:
        loop.call_soon_threadsafe(over.set)
        thread.join()


@contextmanager
def demo_page(cluster):
    """Gives the address and the token of the service that `hactl demo --keep` runs."""
    stack = AsyncExitStack()
    with event_loop() as start:
        address = start(stack.enter_async_context(serving_the_page(cluster))).result()
        try:
            yield address.split("/#token=")
        finally:
            start(stack.aclose()).result()


class Stage:
    def __init__(self, folder, start):
        self.folder = folder
        self.manager_lives = True
        self._start = start
        self._store = SqliteStore(str(folder / "store.db"), "demo")
        self._records = {}

    def show(self, records):
        """Makes these the cluster's records, by their keys."""
        writes = [Delete(key) for key in self._records.keys() - records.keys()]
        # A config's head must come after its blobs.
        writes += [Put(key, records[key]) for key in sorted(records) if records[key] != self._records.get(key)]
        self._records = records
        for at in range(0, len(writes), MAX_OPERATIONS):
            self._start(self._store.commit([], writes[at : at + MAX_OPERATIONS], 60)).result()

    @contextmanager
    def api_paused(self):
        self.api.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.api.process.send_signal(signal.SIGCONT)

    def lose_the_store(self):
        self.manager_lives = False
        (self.folder / "store.db").unlink()
        (self.folder / "store.db").mkdir()

    async def beat(self, over):
        while not over.is_set():
            if self.manager_lives and (leader := self._records.get(keys.LEADER)):
                with suppress(StoreError):  # The store may have been lost meanwhile.
                    await self._store.commit([], [Put(keys.LEADER, leader)], 60)
            await asyncio.sleep(BEAT)
        await self._store.close()


@contextmanager
def staged(records):
    """Gives the stage, with its `api` and an operator's `token`."""
    with ExitStack() as stack:
        start, over = stack.enter_context(event_loop()), threading.Event()
        stage = Stage(Path(stack.enter_context(TemporaryDirectory())), start)
        stage.show(records)
        stack.callback(start(stage.beat(over)).result)
        stack.callback(over.set)
        stage.api = stack.enter_context(Api(stage))
        stage.token = stage.api.token("ana", "operator")
        yield stage
