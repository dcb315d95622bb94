"""What an operator is told about tombstones, clones and hosts that are refused."""

from msgspec.structs import replace

from hactl.sim.scenario.model import ScenarioStep
from tests.unit.simulated import DB, VIP, Cluster


def test_tombstones_are_listed_apart_with_what_they_wait_for_and_leave_no_trace():
    sim = 'running = { db = "gamma", vip = "gamma" }\nfaults.vip.stop_fails = true'
    with Cluster(DB + VIP, sim) as cluster:
        cluster.boot()
        cluster.operator.edit(ScenarioStep(unset=("resources.vip",)))
        cluster.do()
        cluster.hactl("forget vip")
        status = cluster.status()
        assert list(status.resources) == ["db"]
        assert [(each.kind, each.name, each.holds) for each in status.tombstones] == [("resource", "vip", ["gamma"])]
        assert "stop it on gamma by hand" in status.tombstones[0].waits_for
        assert "--force" in cluster.hactl("node remove gamma", status=1)
        cluster.hactl("node maintenance gamma off")

        cluster.hactl("disarm")
        cluster.do("power gamma off")
        assert "hactl node confirm-off gamma" in cluster.hactl("node remove gamma --force")
        status = cluster.status()
        assert list(status.nodes) == ["alpha", "beta"]
        assert [(each.name, each.holds) for each in status.tombstones] == [("gamma", ["db", "vip"]), ("vip", ["gamma"])]
        assert "TOMBSTONE" in cluster.hactl("status")

        cluster.hactl("node confirm-off gamma")
        cluster.hactl("arm", wait=15)
        assert cluster.status().tombstones == []
        assert [key for key in cluster.core.entries if "gamma" in key or "vip" in key] == []


def test_a_clone_is_reported_on_both_sides_until_it_is_gone():
    with Cluster() as cluster:
        cluster.boot()
        cluster.do("clone gamma on", wait=15)
        assert "52:54:01:00:00:03" in cluster.status().nodes["gamma"].clone
        assert "a clone of gamma is running" in cluster.hactl("status")
        assert "a clone of this host is running" in cluster.log("gamma halrm")
        assert "this host is a clone" in cluster.log("gamma-clone halrm")
        cluster.do("clone gamma off", wait=35)
        assert cluster.status().nodes["gamma"].clone == ""


def test_a_second_host_with_a_live_nodes_name_gets_the_command_and_runs_no_manager():
    with Cluster() as cluster:
        cluster.boot()
        cluster.do("clone gamma on", wait=0)
        cluster.files("gamma-clone").clear()
        cluster.do(wait=15)
        assert "run `hactl node remove gamma --force`" in cluster.log("gamma-clone halrm")
        assert "another host is at work as gamma" in cluster.log("gamma-clone hacrm")
        assert "takes no part" not in cluster.log("gamma hacrm")


def test_a_removal_that_would_leave_no_manager_is_refused():
    with Cluster() as cluster:
        cluster.boot()
        cluster.do("stop alpha hacrm", "stop beta hacrm")
        assert "no other host runs a manager" in cluster.hactl("node remove gamma", status=1)


def test_a_host_of_another_cluster_is_refused_naming_both_until_it_joins():
    with Cluster() as other:
        other.world.random.seed(1)
        other.boot()
        theirs, state_dir = other.state().identity.uid, dict(other.world.hosts["gamma"].disk.durable)
    with Cluster(sim='off = ["gamma"]') as cluster:
        cluster.boot()
        cluster.files("gamma").update(state_dir)
        cluster.do("stop alpha hacrm", "stop beta hacrm")
        cluster.do("power gamma on")
        assert f"uid {theirs}, and the store holds another, {cluster.state().identity.uid}" in cluster.log(
            "gamma halrm"
        )
        assert "gamma" not in cluster.status().nodes
        assert f"takes no part: this host is enrolled in the cluster with uid {theirs}" in cluster.log("gamma hacrm")
        assert "is the manager" not in cluster.log("gamma hacrm") and "gamma" not in cluster.state().candidates
        cluster.do("join gamma")
        assert cluster.status().cluster.manager == "gamma"
        assert cluster.status().nodes["gamma"].state == "online"


def test_a_host_with_a_live_nodes_mac_address_runs_no_manager_until_that_node_is_dead():
    with Cluster(sim='off = ["delta"]', hosts=("alpha", "beta", "gamma", "delta", "epsilon")) as cluster:
        hosts = cluster.world.hosts
        hosts["delta"].facts = replace(hosts["delta"].facts, mac=hosts["gamma"].facts.mac)
        cluster.boot()
        cluster.do("power delta on")
        cluster.do(*(f"stop {name} hacrm" for name in hosts if name != "delta"))
        assert "belongs to gamma, which is alive" in cluster.log("delta hacrm")
        assert (cluster.state().leader, cluster.state().candidates) == (None, {})
        cluster.do("power gamma off", wait=20)
        cluster.hactl("node remove gamma --force", wait=30)
        assert (cluster.status().cluster.manager, cluster.status().nodes["delta"].state) == ("delta", "online")
