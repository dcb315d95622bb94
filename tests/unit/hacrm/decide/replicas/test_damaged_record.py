"""The role's record is damaged, so nobody knows which replicas have the data."""

import pytest

from hacore.records import keys
from hacore.store.base import Put
from tests.unit.hacrm.decide.replicas.service import SERVICE, node_of, running, shown


def damage(cluster):
    cluster.core.commit([], [Put(keys.RESOURCES + "kv/primary", b"junk")])
    cluster.do(wait=20)


def test_damage_changes_nothing_while_the_role_runs():
    with running() as cluster:
        before, election = cluster.upsets(), cluster.state().resources["kv/primary"].election
        damage(cluster)
        assert (cluster.upsets(), cluster.state().resources["kv/primary"].election) == (before, election)
        cluster.do("power alpha off", wait=30)
        assert node_of(cluster, "vip") in ("beta", "gamma")


@pytest.mark.parametrize("primary", ["alpha", "beta"])
def test_after_damage_a_free_role_waits_for_every_replica(primary):
    with running() as cluster:
        cluster.hactl("stop kv@beta kv@gamma")
        cluster.do("power alpha off", wait=30)
        cluster.hactl("start kv@beta kv@gamma")
        damage(cluster)
        assert node_of(cluster, "kv/primary") is None
        assert "its record was damaged" in (reason := shown(cluster, "kv/primary"))
        assert "kv@alpha is on a node that is silent" in reason and "--accept-loss" in reason
        if primary == "alpha":
            cluster.do("power alpha on", wait=60)
        else:
            cluster.hactl("promote kv beta", status=1)
            cluster.hactl("promote kv beta --accept-loss")
        assert node_of(cluster, "vip") == primary
        assert not cluster.state().resources["kv/primary"].election.damaged


def test_after_damage_nobody_waits_for_a_replica_that_a_rule_bars():
    rule = '[rules.two]\ntype = "node-affinity"\nresources = ["kv"]\nnodes = ["alpha", "beta"]\nstrict = true\n'
    with running(SERVICE + rule, replicas=("alpha", "beta")) as cluster:
        cluster.do("garble kv@alpha on", "garble kv@beta on", "crash kv@alpha")
        assert node_of(cluster, "kv/primary") is None
        damage(cluster)
        cluster.do("garble kv@alpha off")
        assert node_of(cluster, "vip") == "alpha"


@pytest.mark.parametrize("lag", ["off", "on"])
def test_after_damage_maintenance_stops_no_replica_that_the_role_waits_for(lag):
    with running(sim='[sim.faults."kv/primary"]\nstop_time = "4s"') as cluster:
        cluster.hactl("node maintenance alpha on --no-wait", wait=1)
        cluster.do(f"lag kv@beta {lag}", f"lag kv@gamma {lag}", wait=1)
        damage(cluster)
        assert node_of(cluster, "vip") is not None and cluster.world.data.lost == 0
        cluster.do("lag kv@beta off", wait=330)
        assert node_of(cluster, "vip") in ("beta", "gamma") and node_of(cluster, "kv@alpha") is None
