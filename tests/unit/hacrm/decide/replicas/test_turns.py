"""When a healthy replica stops."""

from contextlib import contextmanager
from itertools import accumulate, pairwise

import pytest

from hactl.sim.scenario.model import ScenarioStep
from tests.unit.hacrm.decide.replicas.service import FRONT, SERVICE, events, node_of, running, shown
from tests.unit.halrm.executor.recording import ask, edit
from tests.unit.simulated import DB, HOSTS, Cluster

SLOW = '[sim.faults.{}]\nstart_time = "3s"'


def fewest_up(cluster, name, seconds):
    counts = []
    for _ in range(seconds * 2):
        cluster.do(wait=0.5)
        states = (cluster.status().resources[f"{name}@{host}"].state for host in HOSTS)
        counts.append(sum(state == "started" for state in states))
    return min(counts), counts[-1]


def test_a_restart_takes_one_replica_at_a_time():
    with running(FRONT, SLOW.format("proxy")) as cluster:
        ask(cluster, "restart proxy", wait=0)
        assert fewest_up(cluster, "proxy", 15) == (2, 3)
        assert all(f"proxy@{host} starts on {host}" in events(cluster) for host in HOSTS)


def test_an_edit_takes_one_replica_at_a_time_and_the_primary_last():
    with running(sim=SLOW.format("kv")) as cluster:
        edit(cluster, SERVICE.replace("kv.service", "kv2.service"), wait=0)
        assert fewest_up(cluster, "kv", 20) == (2, 3)
        stops = [each.split()[0] for each in events(cluster) if " stops " in each]
        assert stops[2:] == ["vip", "kv/primary", "kv@alpha"]
        assert node_of(cluster, "vip") is not None and cluster.world.data.lost == 0


def test_an_edit_that_does_not_work_stops_only_one_replica():
    with running(FRONT, "[sim.faults.proxy]\nstart_failures = 1000") as cluster:
        edit(cluster, FRONT.replace("haproxy.service", "broken.service"), wait=300)
        assert sum(name.startswith("proxy@") for name in cluster.running()) == 2
        assert "since proxy@gamma fails under the new one" in shown(cluster, "proxy@beta")
        assert node_of(cluster, "vip") is not None
        edit(cluster, FRONT, wait=30)
        assert shown(cluster, "proxy@beta") == "started: "


def test_maintenance_stops_a_replica_after_its_follower_which_then_returns():
    with running(FRONT, SLOW.format("proxy")) as cluster:
        cluster.hactl("node maintenance alpha on")
        assert [each for each in events(cluster) if " stops " in each] == [
            "vip stops on alpha",
            "proxy@alpha stops on alpha",
        ]
        cluster.hactl("node maintenance alpha off", wait=10)
        assert node_of(cluster, "vip") == "alpha"


def test_a_follower_with_nowhere_to_go_keeps_its_replica_up_in_maintenance():
    with running(FRONT) as cluster:
        cluster.hactl("stop proxy@beta proxy@gamma")
        ask(cluster, "node maintenance alpha on --force", wait=30)
        assert shown(cluster, "proxy@alpha") == "started: alpha is in maintenance; it stops once vip has left"
        cluster.hactl("start proxy")
        assert (node_of(cluster, "proxy@alpha"), node_of(cluster, "vip") in HOSTS[1:]) == (None, True)


def test_what_requires_replicas_needs_any_one_of_them():
    with running(f'{FRONT}{DB}requires = ["proxy"]\n') as cluster:
        where = node_of(cluster, "db")
        cluster.hactl("stop proxy@alpha proxy@beta")
        assert events(cluster).count(f"db starts on {where}") == 1 and node_of(cluster, "db") == where
        cluster.hactl("stop proxy")
        assert events(cluster).index(f"db stops on {where}") < events(cluster).index("proxy@gamma stops on gamma")
        cluster.hactl("start proxy@beta")
        assert node_of(cluster, "db") is not None


def test_a_role_that_leaves_the_config_is_demoted_before_its_replica_stops():
    with running(sim='[sim.faults."kv/primary"]\nstop_time = "2s"') as cluster:
        cluster.operator.edit(ScenarioStep(wait=0, unset=("vip", "kv")))
        cluster.do()
        assert events(cluster).index("kv/primary stops on alpha") < events(cluster).index("kv@alpha stops on alpha")


STACK = (
    f'{SERVICE}[resources.fs]\ntype = "systemd"\nunit = "fs.service"\nreplicas = "all"\n'
    '[rules.layers]\ntype = "stack"\nresources = ["fs", "kv"]\n'
)


@contextmanager
def stacked(sim=""):
    where = {f"{name}@{host}": host for name in ("fs", "kv") for host in HOSTS} | {"kv/primary": "alpha"}
    table = ", ".join(f'"{each}" = "{host}"' for each, host in where.items())
    with Cluster(STACK, f"running = {{ {table} }}\n{sim}") as cluster:
        cluster.boot()
        yield cluster


def most_down_at_once(upsets, name):
    steps = (1 if each.kind == "stop" else -1 for each in upsets if each.resource.startswith(f"{name}@"))
    return max(accumulate(steps))


def test_a_stop_of_what_is_under_the_primary_loses_nothing():
    with stacked() as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=2)
        cluster.hactl("stop fs@alpha", wait=30)
        assert "lacks data that the last primary had" in shown(cluster, "kv/primary")
        cluster.hactl("start fs@alpha")
        assert (node_of(cluster, "vip"), cluster.world.data.lost) == ("alpha", 0)


def test_a_restart_of_a_lower_layer_takes_one_stack_down_at_a_time():
    with stacked('[sim.faults.kv]\nstart_time = "10s"') as cluster:
        before = len(cluster.upsets())
        cluster.hactl("restart fs", wait=60)
        upsets = cluster.upsets()[before:]
        assert most_down_at_once(upsets, "kv") == 1
        assert [each.kind for each in upsets if each.resource == "kv/primary"] == ["stop", "start"]
        assert cluster.world.data.lost == 0


def test_a_restart_goes_on_only_once_the_last_replica_follows_again():
    with running(sim='[sim.faults.kv]\nfollow_time = "20s"') as cluster:
        cluster.do(wait=30)
        before = len(cluster.upsets())
        cluster.hactl("restart kv", wait=90)
        stops = [each.time for each in cluster.upsets()[before:] if each.kind == "stop" and "@" in each.resource]
        assert [later - earlier >= 20 for earlier, later in pairwise(stops)] == [True, True]
        assert node_of(cluster, "kv/primary") in ("beta", "gamma")


def test_a_restart_does_not_wait_for_a_replica_that_cannot_follow():
    with running(sim='[sim.faults."kv@beta"]\nfollow_failures = 1000') as cluster:
        cluster.hactl("restart kv", wait=30)
        assert node_of(cluster, "kv/primary") == "gamma"


@pytest.mark.parametrize("home", HOSTS)
def test_an_address_moves_once_in_a_restart_of_its_replicas(home):
    with running(FRONT, '[sim.faults.proxy]\nstart_time = "5s"') as cluster:
        cluster.hactl(f"move vip {home}")
        before = len(cluster.upsets())
        cluster.hactl("restart proxy", wait=30)
        assert [each.kind for each in cluster.upsets()[before:] if each.resource == "vip"] == ["stop", "start"]
