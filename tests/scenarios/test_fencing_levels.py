"""Fencing levels on a simulated cluster: what is switched, in which order, and what the operator is told."""

import pytest

from hactl.sim.world.wiring import Wiring
from tests.unit.simulated import DB, Cluster, Versions

LEVELS = """
cluster.managers = "!worker"
nodes.gamma.labels.worker = "y"
nodes.gamma.fence = [
    { agent = "fence_apc", params.ip = "a" },
    { agent = "fence_apc", params.ip = "b" },
    { agent = "fence_ipmilan", level = 2 },
]
"""


@pytest.fixture
def switched(monkeypatch):
    """Every switch that took effect, such as "off 0"."""
    calls, switch = [], Wiring.switch

    def noting(self, node, host, device, power):
        calls.append(f"{power} {device.place}")
        switch(self, node, host, device, power)

    monkeypatch.setattr(Wiring, "switch", noting)
    return calls


@pytest.fixture
def cluster():
    with Cluster(LEVELS + DB, 'running = { db = "gamma" }\nboot_time = "2s"') as cluster:
        cluster.boot()
        yield cluster


def manager(cluster):
    return cluster.status().cluster.manager


def test_a_request_goes_on_to_level_2_and_only_then_is_half_a_level_switched_on(cluster, switched):
    cluster.do("fence-device gamma off device=1", wait=0)
    cluster.hactl("node fence gamma", wait=25)
    assert switched == ["off 0", "off 2", "on 0", "on 2"]
    assert "nodes.gamma.fence[1] (level 1): the device does not answer" in cluster.status().nodes["gamma"].fence_problem


def test_a_level_is_tried_alone_and_does_not_hide_the_fault_of_another(cluster, switched):
    assert "use `--level 1` or `--level 2`" in cluster.hactl("node fence gamma --level 3", 1)
    cluster.do("fence-device gamma refuse device=1", wait=0)
    assert "fence[1] (level 1): the device refuses" in cluster.hactl("node fence gamma --level 1", 1, wait=15)
    assert set(switched) == {"off 0", "on 0"} and switched[-1] == "on 0"
    switched.clear()
    cluster.hactl("node fence gamma --level 2")
    assert switched == ["off 2", "on 2"]
    assert any("fence[1]" in each and "confirm-off gamma" in each for each in cluster.status().warnings)


def test_when_every_level_fails_nothing_is_freed_and_the_way_out_is_named(cluster):
    cluster.hactl("disarm")
    cluster.do("network gamma off", "fence-device gamma refuse", "fence-device gamma on device=0")
    cluster.hactl("arm --no-wait")
    said = " ".join(cluster.hactl("node fence gamma", 1, wait=15).split())
    assert all(each in said for each in ("fence[1]", "fence[2]", "cannot start", "`hactl node confirm-off gamma`"))
    assert cluster.state().locks["gamma"].ended is None
    cluster.do("power gamma off", wait=0)
    cluster.hactl("node confirm-off gamma", wait=15)
    assert cluster.running()["db"] != "gamma"


def test_a_deposed_manager_tries_no_further_level(cluster, switched):
    cluster.do("fence-device gamma off device=1", wait=0)
    cluster.hactl("node fence gamma --no-wait", wait=1)
    cluster.do(f"pause {(deposed := manager(cluster))} hacrm", "fence-device gamma on", wait=30)
    assert "off 1" in switched and cluster.world.hosts["gamma"].up
    cluster.do(*(f"link {deposed} {other} off" for other in cluster.world.hosts if other != deposed), wait=0)
    cluster.do(f"resume {deposed} hacrm", wait=10)
    assert "off 2" not in switched


def test_the_next_manager_switches_on_a_strip_that_was_left_off(cluster, switched):
    cluster.do("fence-device gamma off device=1", "pause gamma halrm", wait=20)
    assert switched == ["off 0"] and cluster.state().locks["gamma"].ended
    cluster.do(f"kill {manager(cluster)} hacrm", wait=60)
    assert switched == ["off 0", "on 0", "on 2"]


def test_a_level_is_refused_while_an_older_manager_could_ignore_it(monkeypatch, switched):
    with Cluster('nodes.gamma.fence.agent = "fence_ipmilan"\n' + DB) as cluster:
        Versions(cluster, monkeypatch).upgraded = {"alpha", "gamma"}
        cluster.boot()
        assert "beta would ignore --level" in cluster.hactl("node fence gamma --level 2", 1)
        assert not switched
