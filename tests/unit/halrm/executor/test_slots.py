import asyncio
import time
from types import SimpleNamespace

from halrm.executor.slots import Kind, Slots

CLOCK = SimpleNamespace(now=time.monotonic)


async def turns():
    for _ in range(10):
        await asyncio.sleep(0)


def act(slots, began, name, priority=0, kind=Kind.START):
    async def hold():
        async with slots.take(kind, name, priority):
            began.append(name)
            await asyncio.Future()

    return asyncio.create_task(hold())


async def test_a_free_slot_goes_to_the_highest_priority_that_still_waits():
    slots, began = Slots(1, CLOCK), []
    tasks = {
        name: act(slots, began, name, priority) for name, priority in {"a": 0, "b": 0, "c": 9, "d": 5, "e": 0}.items()
    }
    for name in "cadbe":
        await turns()
        tasks[name].cancel()
    assert began == ["a", "d", "b", "e"]


async def test_a_slot_is_not_lost_with_one_that_is_cancelled_as_it_gets_it():
    slots, began = Slots(1, CLOCK), []
    async with slots.take(Kind.START, "a", 0):
        second, third = act(slots, began, "b"), act(slots, began, "c")
        await turns()
    second.cancel()
    await turns()
    third.cancel()
    assert began == ["c"]


async def test_only_the_last_slots_are_kept_for_a_higher_priority_and_not_for_ever():
    slots, began = Slots(2, CLOCK), []
    with slots.expecting("slow-to-probe", 5):
        tasks = [act(slots, began, name) for name in "ab"]
        await turns()
        assert began == ["a"]
        async with asyncio.timeout(60):
            while began != ["a", "b"]:
                await asyncio.sleep(0.05)
    for task in tasks:
        task.cancel()


async def test_nothing_begins_once_it_is_closed():
    slots, began = Slots(1, CLOCK), []
    await slots.close(60)
    tasks = [act(slots, began, kind.name, kind=kind) for kind in Kind]
    await turns()
    for task in tasks:
        task.cancel()
    assert began == []
