"""A planned move of the role loses nothing, and a replica that lags costs no outage."""

import pytest

from tests.unit.hacrm.decide.replicas.service import SERVICE, node_of, running, shown
from tests.unit.halrm.executor.recording import ask, edit


def test_a_move_to_a_replica_that_lags_stops_nothing():
    with running() as cluster:
        cluster.do("lag kv@beta on", wait=2)
        before = cluster.upsets()
        assert "has not caught up with alpha within 5s" in cluster.hactl("move kv/primary beta", status=1, wait=10)
        assert cluster.upsets() == before
        cluster.do("lag kv@beta off", wait=1)
        cluster.hactl("move kv/primary beta")
        assert (node_of(cluster, "kv/primary"), node_of(cluster, "vip"), cluster.world.data.lost) == ("beta", "beta", 0)


def test_a_primary_that_has_lost_its_data_unnoticed_hands_over_to_no_replica_that_lags():
    with running() as cluster:
        cluster.do("lag kv@beta on", wait=30)
        cluster.do("lag kv@gamma on", wait=1)
        cluster.world.data.of("kv", "alpha").writes = cluster.world.data.of("kv", "beta").writes
        cluster.do("lag kv@beta off", wait=1)
        assert "has not caught up with gamma" in cluster.hactl("move kv/primary beta", status=1, wait=10)


@pytest.mark.parametrize("command", ["move kv/primary beta", "node maintenance alpha on"])
@pytest.mark.parametrize("fault", ["lag kv@{} on", "garble kv@{} on", "crash kv@{}", "garble kv@alpha on"])
def test_a_move_that_goes_wrong_after_the_demotion_loses_nothing(command, fault):
    sim = '[sim.faults.vip]\nstop_time = "2s"\n[sim.faults.kv]\nstart_time = "20s"'
    with running(sim=sim) as cluster:
        ask(cluster, command, wait=1.5)
        assert cluster.state().resources["kv/primary"].election.handover.cleared
        cluster.do(fault.format("beta"), fault.format("gamma"), wait=40)
        assert node_of(cluster, "vip") == node_of(cluster, "kv/primary") is not None
        assert cluster.world.data.lost == 0
        assert "crash" in fault or node_of(cluster, "kv/primary") == "alpha"


def test_a_primary_that_loses_its_data_once_the_move_is_cleared_yields_to_the_furthest_replica():
    with running(sim='[sim.faults.vip]\nstop_time = "4s"') as cluster:
        ask(cluster, "move kv/primary beta", wait=1)
        assert cluster.state().resources["kv/primary"].election.handover.cleared
        cluster.do("lag kv@beta on", wait=2)
        cluster.do("lag kv@gamma on", wait=0.1)
        cluster.world.data.of("kv", "alpha").writes = cluster.world.data.of("kv", "beta").writes
        cluster.do("lag kv@beta off", wait=20)
        assert node_of(cluster, "kv/primary") == "gamma"


@pytest.mark.parametrize("fault", ["garble kv@gamma on", "power gamma off"])
def test_a_follower_that_gives_no_position_holds_up_no_move(fault):
    with running() as cluster:
        cluster.do(fault, wait=0.1)
        cluster.hactl("move kv/primary beta")
        assert (node_of(cluster, "kv/primary"), cluster.world.data.lost) == ("beta", 0)


def test_a_drain_passes_over_a_replica_that_lags():
    for slow, other in (("beta", "gamma"), ("gamma", "beta")):
        with running() as cluster:
            cluster.do(f"lag kv@{slow} on", wait=2)
            cluster.hactl("node maintenance alpha on", wait=15)
            assert (node_of(cluster, "kv/primary"), node_of(cluster, "kv@alpha")) == (other, None)
            assert shown(cluster, "kv@alpha") == "stopped: alpha is in maintenance"


@pytest.mark.parametrize("command", ["stop kv@alpha", "restart kv@alpha", "restart kv"])
def test_the_primarys_replica_hands_over_before_an_operator_stops_it(command):
    with running(sim='[sim.faults.kv]\nstart_time = "20s"') as cluster:
        cluster.hactl(f"{command} --timeout 5m", wait=90)
        assert node_of(cluster, "vip") == node_of(cluster, "kv/primary") in ("beta", "gamma")
        assert cluster.world.data.lost == 0


def test_no_replica_that_lags_takes_over_from_one_that_an_operator_has_stopped():
    with running() as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=2)
        cluster.hactl("stop kv@alpha", wait=60)
        assert "lacks data that the last primary had" in shown(cluster, "kv/primary")
        cluster.hactl("start kv@alpha")
        assert (node_of(cluster, "vip"), cluster.world.data.lost) == ("alpha", 0)


def test_maintenance_is_refused_while_no_replica_follows():
    with running() as cluster:
        cluster.hactl("stop kv@beta kv@gamma")
        refusal = cluster.hactl("node maintenance alpha on", status=1)
        assert "(kv/primary: " in refusal and "vip: it runs beside kv/primary" in refusal


@pytest.mark.parametrize("start_time", ["0.1s", "20s"])
@pytest.mark.parametrize("others", ["lagging", "stopped"])
def test_a_primary_that_is_kept_in_maintenance_is_restarted_there(others, start_time):
    with running(sim=f'[sim.faults.kv]\nstart_time = "{start_time}"') as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=5)
        if others == "stopped":
            cluster.hactl("stop kv@beta kv@gamma")
        ask(cluster, "node maintenance alpha on --force", wait=30)
        cluster.do("crash kv@alpha", wait=60)
        assert (node_of(cluster, "kv/primary"), node_of(cluster, "vip")) == ("alpha", "alpha")
        cluster.do("lag kv@beta off")
        cluster.hactl("start kv@beta", wait=330)
        assert (node_of(cluster, "vip"), node_of(cluster, "kv@alpha"), cluster.world.data.lost) == ("beta", None, 0)


def test_a_primary_that_is_kept_in_maintenance_and_comes_back_empty_loses():
    with running() as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=5)
        ask(cluster, "node maintenance alpha on --force", wait=30)
        cluster.do("crash kv@alpha", "empty kv@alpha", wait=30)
        assert node_of(cluster, "vip") in ("beta", "gamma")
        assert node_of(cluster, "kv@alpha") is None


@pytest.mark.parametrize("policy", ["migrate", "failover"])
def test_a_shutdown_hands_the_role_over(policy):
    with running(f'[cluster]\nshutdown_policy = "{policy}"\n{SERVICE}') as cluster:
        cluster.do("shutdown alpha")
        assert node_of(cluster, "vip") == node_of(cluster, "kv/primary") in ("beta", "gamma")
        assert cluster.world.data.lost == 0


def test_a_shutdown_that_no_replica_keeps_up_with_loses_nothing():
    with running() as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=2)
        cluster.do("shutdown alpha", wait=120)
        assert node_of(cluster, "kv@alpha") is None
        assert "lacks data that the last primary had when it was demoted" in shown(cluster, "kv/primary")
        cluster.do("power alpha on", wait=60)
        assert (node_of(cluster, "kv/primary"), cluster.world.data.lost) == ("alpha", 0)


def test_a_preferred_replica_that_lags_is_tried_ever_less_often():
    rule = '[rules.home]\ntype = "node-affinity"\nresources = ["kv/primary"]\nnodes = { beta = 1 }\nstrict = false\n'
    with running() as cluster:
        cluster.do("lag kv@beta on", wait=2)
        before = cluster.upsets()
        edit(cluster, SERVICE + rule, wait=600)
        assert cluster.upsets() == before
        assert 3 <= sum("does not move to beta" in line.text for line in cluster.world.history.lines) <= 8
        cluster.do("lag kv@beta off", wait=310)
        assert node_of(cluster, "kv/primary") == "beta"


FREEZE = f'[cluster]\nshutdown_policy = "freeze"\n{SERVICE}'


def test_a_move_takes_a_frozen_role_and_its_address_off_a_host_that_has_shut_down():
    with running(FREEZE) as cluster:
        cluster.do("shutdown alpha", wait=30)
        assert "`hactl move` ends that" in shown(cluster, "kv/primary")
        cluster.hactl("move kv/primary gamma")
        assert (node_of(cluster, "kv/primary"), node_of(cluster, "vip"), cluster.world.data.lost) == (
            "gamma",
            "gamma",
            0,
        )


def test_a_frozen_role_does_not_move_to_a_replica_that_lags():
    with running(FREEZE) as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=2)
        cluster.do("shutdown alpha", wait=30)
        cluster.hactl("move kv/primary gamma", status=1)
        assert "lacks data that the last primary had" in shown(cluster, "kv/primary")
        cluster.do("power alpha on", wait=30)
        assert (node_of(cluster, "vip"), cluster.world.data.lost) == ("alpha", 0)


@pytest.mark.parametrize("lag", ["on", "off"])
def test_a_role_that_was_stopped_starts_only_at_its_final_position(lag):
    with running() as cluster:
        cluster.do(f"lag kv@beta {lag}", f"lag kv@gamma {lag}", wait=2)
        cluster.hactl("stop kv/primary", wait=10)
        cluster.hactl("node maintenance alpha on")
        cluster.hactl("start kv/primary", status=int(lag == "on"))
        assert (node_of(cluster, "kv/primary") is None, cluster.world.data.lost) == (lag == "on", 0)
