import asyncio

import pytest
from msgspec.structs import replace

from hacore.config.model import FenceAction
from hacrm.fencing import switch as module
from hacrm.fencing.switch import Attempt, PowerSwitch
from tests.unit.hacrm.fencing.devices import FakeFencer, devices


@pytest.fixture
def fencer():
    return FakeFencer()


@pytest.fixture
def switch(fencer):
    return PowerSwitch(fencer)


async def test_no_status_is_asked_until_the_whole_level_is_off(switch, fencer):
    fitted = devices("a slow", "b")
    assert await switch.power_off("n", fitted) == Attempt(True, "", tuple(fitted[:2]))
    assert fencer.calls == ["off a", "off slow", "status a", "status slow"]


@pytest.mark.parametrize(
    ("second", "why"),
    [("broken", "wrong password"), ("stuck", "the power is still on after `off`"), ("dead", "`off` took too long")],
)
async def test_half_a_level_is_not_off_and_stays_as_it_is_for_the_next(switch, fencer, monkeypatch, second, why):
    monkeypatch.setattr(module, "CALL_LIMIT", 0.01)
    fitted, problem = devices(f"a {second}", "b"), f"nodes.n.fence[1] (level 1): {why}"
    assert await switch.power_off("n", fitted, 1) == Attempt(False, problem, tuple(fitted[:2]))
    assert await switch.power_off("n", fitted[::-1]) == Attempt(True, problem, (fitted[1], fitted[0], fitted[2]))
    assert fencer.off == {"a", "b"}
    assert switch.problem("n", fitted) == problem


async def test_no_device_is_never_off(switch):
    assert await switch.power_off("n", []) == Attempt(False, "n has no fence device", ())
    assert await switch.power_off("n", devices("a"), 2) == Attempt(False, "n has no fence device of level 2", ())
    assert await switch.reach("n", []) == "n has no fence device"


@pytest.mark.parametrize("unsuitable", ["fence_scsi", "storage"])
async def test_an_unsuitable_device_spoils_its_level(switch, fencer, unsuitable):
    fitted = devices(f"a {unsuitable}", "b")
    assert "No device of level 1 is used" in await switch.test("n", fitted)
    assert switch.usable("n", fitted) == (fitted[2],)
    assert (await switch.power_off("n", fitted)).off and fencer.off == {"b"}
    assert await switch.reach("n", fitted[:2])


async def test_a_refused_device_is_used_again_once_it_is_edited(switch):
    (device,) = devices("storage")
    await switch.test("n", [device])
    edited = replace(device, params={"ip": "other"})
    assert switch.usable("n", [device]) == () and switch.usable("n", [edited]) == (edited,)


async def test_a_dead_device_does_not_hold_up_switching_on_and_a_cancel_ends_its_call(switch, fencer):
    dead, a, b = devices("dead a b")
    task = asyncio.create_task(switch.power_on("n", [dead, a, a, replace(b, action=FenceAction.OFF)]))
    await asyncio.sleep(0.01)
    assert fencer.calls == ["on a"] and fencer.hanging == 1
    task.cancel()
    await asyncio.wait([task])
    assert fencer.hanging == 0


async def test_one_whole_level_is_enough_to_reach_a_host(switch, fencer):
    async with asyncio.timeout(5):
        assert await switch.reach("n", devices("a dead", "broken", "b slow")) == ""
    assert "status slow" in fencer.calls and fencer.hanging == 0
    assert await switch.reach("n", devices("a broken", "b broken")) == (
        "nodes.n.fence[1] (level 1): wrong password; nodes.n.fence[3] (level 2): wrong password"
    )
