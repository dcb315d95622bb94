"""Configs that `check` refuses, in a store where an older version has committed them; and the largest that it takes."""

from contextlib import ExitStack, closing

import pytest

from hacore.cluster.status import status_of
from hacore.config import reader
from hacore.records import keys
from hacore.store.base import Put
from hacrm.decide import commits
from hacrm.fencing.seams import Power, Unsuitable
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.world.fencer import SimFencer
from hactl.sim.world.world import World
from tests.unit.hacore.config.configs import process, rule
from tests.unit.hactl.commands.keyboard import Keyboard

HUGE = "x" * 1_100_000
SIM = '[sim]\nhosts = ["a", "b", "c"]\nrunning = { web = "c" }\n'


@pytest.fixture
def boot(monkeypatch):
    """Boots a cluster that also runs `web`, on c."""
    for check in ("check_sizes", "check_fences"):
        monkeypatch.setattr(reader, check, lambda *_: None)
    with ExitStack() as stack:

        def boot(config):
            scenario = parse_scenario("limits.toml", config + process("web") + SIM)
            keyboard = Keyboard(stack.enter_context(closing(World(scenario, seed=0))))
            keyboard.world.boot()
            keyboard.wait(20)
            return keyboard

        yield boot


def status(cluster):
    return status_of(cluster.world.observer.state())


def is_at_rest(cluster):
    before = cluster.world.etcd.core.entries[keys.MANAGER_STATE]
    cluster.wait(5)
    return cluster.world.etcd.core.entries[keys.MANAGER_STATE] == before


def recovers_web(cluster):
    cluster.do("power c off", wait=25)
    return cluster.running["web"] in ("a", "b")


def test_a_resource_that_is_too_large_is_in_error_and_holds_up_nothing(boot):
    cluster = boot(process("big", f'env.A = "{HUGE}"') + process("needy", 'requires = ["big"]'))
    big, needy = (status(cluster).resources[name] for name in ("big", "needy"))
    assert big.state == "error" and "too large for the store" in big.reason and "requires big" in needy.reason
    assert is_at_rest(cluster) and recovers_web(cluster)
    assert cluster.text("start big")[0] == 1
    assert cluster.text("disarm")[0] == cluster.text("arm")[0] == 0
    cluster.edit(process("big") + process("needy", 'requires = ["big"]') + process("web"))
    assert cluster.text("apply --force")[0] == 0
    cluster.wait(5)
    assert set(cluster.running) == {"big", "needy", "web"}


def test_one_that_grows_too_large_while_it_runs_stays_and_can_be_stopped(boot):
    cluster = boot(process("big"))
    where = cluster.running["big"]
    cluster.edit(process("big", f'check.command = ["{HUGE}"]') + process("web"))
    cluster.text("apply --force")
    cluster.wait(5)
    assert is_at_rest(cluster) and cluster.running["big"] == where
    assert any("big cannot be started or recovered" in each for each in status(cluster).warnings)
    assert cluster.text("stop big")[0] == 0
    assert set(cluster.running) == {"web"}


def test_an_instance_that_is_too_large_halts_only_its_group(boot):
    members = "".join(f'members.m{n} = {{ type = "process", command = ["{n}{HUGE[:110_000]}"] }}\n' for n in range(10))
    cluster = boot(f"[groups.g]\n{members}")
    assert "too large for the store" in status(cluster).groups["g"].problem
    assert is_at_rest(cluster) and recovers_web(cluster)


def test_the_largest_guest_migrates_and_is_recovered(boot):
    xml = f"<domain><name>g</name><description>{HUGE[:890_000]}</description></domain>"
    cluster = boot(f'[resources.g]\ntype = "vm"\ndomain = "g"\nxml = "{xml}"\n')
    assert cluster.text("move g c")[0] == 0
    assert recovers_web(cluster) and cluster.running["g"] in ("a", "b")


def test_a_commit_that_is_refused_unforeseen_is_shown_until_one_succeeds(boot, monkeypatch):
    cluster = boot("")
    with monkeypatch.context() as patch:
        patch.setattr(commits, "_packed", lambda parts: [commits._Step([Put("huge", HUGE.encode())])])
        cluster.text("stop web --no-wait --timeout 2s")
        cluster.wait(2)
        assert any("cannot commit" in each and "the limit is" in each for each in status(cluster).warnings)
        assert is_at_rest(cluster)
    cluster.wait(5)
    assert not any("cannot commit" in each for each in status(cluster).warnings)


def test_a_fence_agent_that_is_set_to_cut_the_network_is_not_used(boot):
    fence = 'fence = { agent = "fence_azure_arm", params.network_fencing = true }'
    cluster = boot(f'cluster.managers = "!worker"\nnodes.c = {{ labels.worker = "y", {fence} }}\n')
    cluster.do("pause c halrm", wait=11)
    assert cluster.running == {"web": "c"}
    assert "network_fencing" in status(cluster).nodes["c"].fence_problem


def test_commands_about_8000_long_names(boot):
    name, member = "g" * 128, "m" * 120
    template = '{ type = "process", command = ["{{index}}", "%d"], state = "stopped" }'
    members = "".join(f"members.{member}{n} = {template % n}\n" for n in range(8))
    cluster = boot(f"[groups.{name}]\ninstances = 1000\n{members}" + process("top") + rule("s", "stack", [name, "top"]))
    assert "too large for the store" in status(cluster).resources["top"].reason
    assert cluster.text(f"clear {name} --no-wait")[0] == 0
    assert cluster.text("cluster stop --no-wait")[0] == 0
    cluster.wait(3)
    assert not cluster.running


@pytest.mark.parametrize("known", ["by name", "by a test", "at the last moment"])
def test_a_fence_agent_that_only_cuts_off_storage_frees_nothing(boot, monkeypatch, known):
    switched = []

    async def switch(self, node, device, power):
        switched.append(power)
        if known != "by name":
            raise Unsuitable("fence_new only cuts off storage")

    async def ask(self, node, device):
        if known == "by a test":
            raise Unsuitable("fence_new only cuts off storage")
        return Power.OFF

    monkeypatch.setattr(SimFencer, "switch", switch)
    monkeypatch.setattr(SimFencer, "status", ask)
    agent = "fence_scsi" if known == "by name" else "fence_new"
    cluster = boot(f'cluster.managers = "!worker"\nnodes.c = {{ labels.worker = "y", fence.agent = "{agent}" }}\n')
    cluster.do("pause c halrm", wait=11)
    assert cluster.running == {"web": "c"}
    assert "waits for the promise of c" in status(cluster).nodes["c"].fence_problem
    cluster.wait(10)
    assert cluster.running["web"] in ("a", "b")
    assert switched == ([Power.OFF] if known == "at the last moment" else [])
