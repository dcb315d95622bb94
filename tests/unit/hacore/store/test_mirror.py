import asyncio

from hacore.store.base import Put, StoreSnapshot
from hacore.store.memory import MemoryStore
from hacore.store.mirror import Mirror


async def test_nobody_waits_for_a_revision_that_a_restore_has_taken_away():
    store = MemoryStore()
    for _ in range(9):
        await store.commit([], [Put("key", b"")])
    mirror = Mirror(store, "", lambda _: None)
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        following = tasks.create_task(mirror.run())
        await mirror.reach(10)
        waiting = tasks.create_task(mirror.reach(11))
        await asyncio.sleep(0)
        store.core.restore(StoreSnapshot(1, {}))
        await store.commit([], [Put("key", b"")])
        await waiting
        following.cancel()
    assert mirror.revision == 2
