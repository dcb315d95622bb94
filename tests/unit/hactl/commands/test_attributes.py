"""Attributes in a simulated cluster: the commands, and what the daemons make of them."""

import json

import pytest
from msgspec.structs import replace

from hacore.cluster.attributes import labels_of, owner_of
from hacore.config.reader import parse
from hacore.records import keys
from hacore.records.attributes import Attribute, Attributes, Scope, Table
from hacore.store.base import Put
from hacrm.decide.planning import planner
from tests.unit.simulated import DB, Cluster

RULE = '[rules.online]\ntype = "node-affinity"\nresources = ["db"]\nselector = "uplink>0"\nstrict = true\n'
REPLICAS = '[resources.kv]\ntype = "ocf"\nagent = "heartbeat:Stateful"\nreplicas = "all"\n'


def agent_sets(cluster, node, values, scope=Scope.BOOT):
    state, table = cluster.state(), Table(scope, node)
    record = Attributes({key: Attribute(each, "kv", node) for key, each in values.items()}, owner_of(state, table))
    cluster.core.commit([], [Put(table.key, state.format.encode(record))])
    cluster.do(wait=5)


def where(cluster, name="db"):
    return cluster.status().resources[name].node


def test_a_selector_follows_attributes_and_the_cluster_says_why_without_their_values():
    with Cluster(DB + RULE) as cluster:
        cluster.boot()
        assert where(cluster) is None
        cluster.hactl("node set beta uplink=4711 other=x")
        assert where(cluster) == "beta"
        agent_sets(cluster, "gamma", {"uplink": "4711"})
        cluster.hactl("node set beta uplink=0")
        assert where(cluster) == "gamma"
        shown = json.loads(cluster.hactl("status --json"))["nodes"]["gamma"]["attributes"]
        assert shown == {
            "uplink": {"value": "4711", "set_by": "kv on gamma", "until_reboot": True, "overridden": False}
        }
        assert "kv on gamma" in cluster.hactl("status")
        explained = cluster.hactl("explain db")
        assert "kv on gamma" in explained and "hactl on " in explained and "other " not in explained
        assert "uplink" in cluster.hactl("snapshot").partition("[nodes.gamma")[2]
        cluster.hactl("node unset gamma uplink")
        assert where(cluster) == "gamma"  # No node is better, so it is not stopped.
        events = cluster.hactl("events")
        assert "attribute uplink of gamma has a new value, set by kv on gamma" in events
        assert "4711" not in events and "attribute other" not in events


def test_a_topology_follows_attributes():
    web = DB.replace("db", "web")
    apart = '[rules.apart]\ntype = "resource-affinity"\nresources = ["db", "web"]\naffinity = "negative"\n'
    with Cluster(f'{DB}{web}{apart}topology = "rack"\n') as cluster:
        cluster.boot()
        for line in ("alpha rack=1", "beta rack=1", "gamma rack=2"):
            cluster.hactl(f"node set {line}")
        assert {where(cluster), where(cluster, "web")} in ({"alpha", "gamma"}, {"beta", "gamma"})


def test_a_node_runs_its_node_check_once_an_attribute_admits_the_resource():
    with Cluster(DB + 'node_check = { command = ["ready"] }\n' + RULE) as cluster:
        cluster.boot()
        assert "db" in cluster.state().probe_rounds["beta"].wavering
        cluster.hactl("node set beta uplink=1 --until-reboot", wait=20)
        assert where(cluster) == "beta" and not cluster.state().probe_rounds["beta"].wavering


def test_what_no_rule_reads_costs_no_solver_run_and_the_same_value_no_commit(monkeypatch):
    with Cluster(DB + RULE) as cluster:
        cluster.boot()
        cluster.hactl("node set beta uplink=1")
        before = cluster.state().revisions
        monkeypatch.setattr(planner.Ledger, "solve", lambda *_: pytest.fail("the solver ran"))
        for load in range(3):
            agent_sets(cluster, "beta", {"load": str(load)})
        assert json.loads(cluster.hactl("node set beta uplink=1 --json"))["result"] == "unchanged"
        after = cluster.state().revisions
        assert all(before[key] == after[key] for key in (keys.NODE_ATTRIBUTES + "beta", keys.MANAGER_STATE))


def test_until_reboot_outlasts_the_daemon_and_not_the_host():
    with Cluster() as cluster:
        cluster.boot()
        cluster.hactl("node set beta passing=1 --until-reboot")
        cluster.hactl("node set beta lasting=1")
        for line in ("kill beta halrm", "restart beta halrm", "stop beta halrm", "start beta halrm"):
            cluster.do(line)
            assert labels_of(cluster.state(), "beta") == {"lasting": "1", "passing": "1"}
        cluster.do("power beta off", wait=30)
        assert labels_of(cluster.state(), "beta") == {"lasting": "1"}
        assert "beta is down" in cluster.hactl("node set beta passing=1 --until-reboot", status=1)
        cluster.do("power beta on", wait=30)
        assert labels_of(cluster.state(), "beta") == {"lasting": "1"}


def test_managers_follow_lasting_attributes_and_the_last_cannot_be_taken_away():
    with Cluster(f'[cluster]\nmanagers = "boss"\n{DB}') as cluster:
        cluster.boot()
        assert "does not see boss" in cluster.hactl("node set beta boss=1 --until-reboot")
        assert cluster.state().leader is None
        cluster.hactl("node set gamma boss=1", wait=20)
        assert cluster.state().leader.node == "gamma" and where(cluster)
        assert "would select no host" in cluster.hactl("node unset gamma boss", status=1)
        cluster.hactl("node set alpha boss=1")
        cluster.hactl("node unset gamma boss")
        assert cluster.state().leader.node == "alpha"


def test_a_ban_stops_one_replica_until_it_is_unset():
    with Cluster(REPLICAS) as cluster:
        cluster.boot()
        agent_sets(cluster, "beta", {"banned-kv": "true"}, Scope.NODE)
        shown = cluster.status().resources
        assert [shown[f"kv@{node}"].state for node in ("alpha", "beta", "gamma")] == ["started", "stopped", "started"]
        assert "banned-kv" in shown["kv@beta"].reason and "banned-kv" in cluster.hactl("rules")
        cluster.hactl("node unset beta banned-kv")
        assert cluster.status().resources["kv@beta"].state == "started"


def test_a_removed_node_leaves_no_attributes():
    with Cluster() as cluster:
        cluster.boot()
        cluster.hactl("node set gamma a=1")
        cluster.hactl("node set gamma b=1 --until-reboot")
        cluster.hactl("node remove gamma", wait=40)
        assert not cluster.core.read(keys.ATTRIBUTES).entries


def test_a_restore_brings_back_the_operators_attributes_and_no_old_score():
    with Cluster() as cluster:
        cluster.boot()
        agent_sets(cluster, "beta", {"master-kv": "1001"}, Scope.NODE)
        cluster.hactl("node set beta rack=1")
        cluster.hactl("backup /root/saved")
        agent_sets(cluster, "beta", {"master-kv": "-1"}, Scope.NODE)
        cluster.hactl("node set gamma rack=2")
        cluster.hactl("restore /root/saved --force", wait=40)
        state = cluster.state()
        assert (labels_of(state, "beta"), labels_of(state, "gamma")) == ({"master-kv": "-1", "rack": "1"}, {})


def test_bad_input_is_refused_and_a_value_that_does_not_count_gets_a_warning():
    with Cluster(DB + '[nodes.beta]\nlabels = { rack = "1" }\n') as cluster:
        cluster.boot()
        for line in ("set beta rack", "set beta =1", f"set beta k={'x' * 5000}", "unset beta k=1"):
            cluster.hactl(f"node {line}", status=2, wait=1)
        assert "beta" in cluster.hactl("node set betta k=1", status=1)
        assert "that wins" in cluster.hactl("node set beta rack=2")
        assert labels_of(cluster.state(), "beta") == {"rack": "1"}
        assert "the config's label wins" in cluster.hactl("status")
        assert "keeps the label rack" in cluster.hactl("node unset beta rack")
        old = replace(cluster.state().enrolments["gamma"], vocabulary=3)
        cluster.core.commit([], [Put(keys.ENROLMENTS + "gamma", cluster.state().format.encode(old))])
        assert "Upgrade hacrm" in cluster.hactl("node set beta k=1", status=1)


def test_a_selector_gets_no_warning_if_an_attribute_matches_or_an_agent_may_set_it():
    def warnings(text, **attributes):
        return parse({"cluster.toml": text}, nodes=["alpha"], attributes=attributes).warnings

    assert warnings(DB + RULE)
    assert not warnings(DB + RULE, alpha={"uplink": "1"})
    assert not warnings(DB + RULE + REPLICAS)


def test_replicas_run_on_when_the_attributes_that_their_rule_reads_are_lost():
    with Cluster(REPLICAS + RULE.replace("db", "kv")) as cluster:
        cluster.boot()
        for node in ("alpha", "beta"):
            cluster.hactl(f"node set {node} uplink=1", wait=5)
        cluster.do("store wipe", wait=60)
        assert sorted(cluster.running()) == ["kv@alpha", "kv@beta"]
        cluster.hactl("node set beta uplink=1", wait=5)
        assert sorted(cluster.running()) == ["kv@beta"]


def test_the_cluster_says_why_an_attribute_comes_and_goes_with_its_node():
    with Cluster(DB + RULE) as cluster:
        cluster.boot()
        agent_sets(cluster, "gamma", {"uplink": "1"})
        cluster.do("network gamma off", wait=40)
        assert "uplink of gamma is gone: it lasts until reboot, and gamma is down or has" in cluster.hactl("events")
