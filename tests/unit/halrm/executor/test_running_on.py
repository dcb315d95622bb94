"""What is not exclusive needs no promise, and outlives the lock, the epoch and the daemon."""

import pytest

from hacore.records import keys
from hacore.store.base import Delete
from tests.unit.halrm.executor.recording import edit, pinned, process, record_rounds, starts
from tests.unit.simulated import DB, HOSTS, Cluster

PROXY = process("proxy", 'replicas = "all"')
CACHE = process("cache", "exclusive = false")
EVERYWHERE = {f"proxy@{host}": [host] for host in ("alpha", "beta", "gamma")}


def since(cluster):
    """Returns a function that lists what has happened since this call."""
    seen = len(cluster.upsets())
    return lambda: [(each.kind, each.resource, each.node) for each in cluster.upsets()[seen:]]


def has_deadline(cluster, host):
    return cluster.world.hosts[host].watchdog_files.armed


def order_of(cluster, name, host):
    return cluster.state().orders[name][host]


@pytest.mark.parametrize(
    "faults",
    [
        ["network alpha off"],
        ["store off"],
        ["pause alpha halrm"],
        ["network alpha off", "kill alpha halrm"],
        ["network alpha off", "restart alpha halrm"],
        ["store snapshot", "store restore"],
        ["store wipe"],
        ["delete alpha charges"],
    ],
    ids=" then ".join,
)
def test_a_replica_runs_on_and_is_adopted_again(faults):
    with Cluster(PROXY) as cluster:
        cluster.boot()
        happened = since(cluster)
        assert not has_deadline(cluster, "alpha")
        for fault in faults:
            cluster.do(fault, wait=30)
        cluster.do("heal", wait=60)
        assert happened() == []
        assert cluster.status().resources["proxy@alpha"].state == "started"
        assert order_of(cluster, "proxy@alpha", "alpha").unprotected
        assert not cluster.state().reports["proxy@alpha"]["alpha"].covered


@pytest.mark.parametrize("then", [[], ["kill alpha halrm"]])
def test_it_is_restarted_in_place_without_an_epoch(then):
    with Cluster(PROXY) as cluster:
        cluster.boot()
        cluster.do("network alpha off", wait=30)
        cluster.do(*then)
        happened = since(cluster)
        cluster.do("crash proxy@alpha", wait=2)
        cluster.do("network alpha on", wait=30)
        assert happened() == [("stop", "proxy@alpha", "alpha"), ("start", "proxy@alpha", "alpha")]


def test_a_node_without_a_watchdog_takes_it_restarts_it_and_keeps_it_when_cut_off():
    with Cluster(CACHE + 'state = "stopped"\n' + pinned("cache")) as cluster:
        cluster.boot()
        cluster.do("stop alpha watchdog", wait=15)
        cluster.hactl("start cache")
        cluster.do("crash cache", wait=2)
        assert cluster.running() == {"cache": ["alpha"]}
        happened = since(cluster)
        cluster.do("network alpha off", wait=30)
        assert not cluster.state().orders.get("cache")
        cluster.do("network alpha on", wait=20)
        assert happened() == [] and cluster.status().resources["cache"].state == "started"


def test_a_copy_whose_order_is_withdrawn_within_the_epoch_is_reported_as_found():
    with Cluster(CACHE + pinned("cache")) as cluster:
        cluster.boot()
        happened, commits = since(cluster), record_rounds(cluster, "alpha")
        cluster.do(*(f"pause {host} hacrm" for host in HOSTS), wait=1)
        cluster.core.commit([], [Delete(f"{keys.ORDERS}alpha/cache")])
        cluster.do(wait=2)
        found = commits[-1][1]["cache"]
        assert (found.from_probe, found.status, happened()) == (True, "running", [])
        cluster.do(*(f"resume {host} hacrm" for host in HOSTS), wait=20)
        assert happened() == [] and order_of(cluster, "cache", "alpha").action == "adopt"


@pytest.mark.parametrize("change", ["removed", "edited"])
def test_a_copy_that_the_config_has_dropped_meanwhile_is_stopped(change):
    unit = '[resources.cache]\ntype = "systemd"\nunit = "old.service"\nexclusive = false\n'
    with Cluster(unit, 'running = { cache = "alpha" }') as cluster:
        cluster.boot()
        cluster.do("network alpha off", wait=30)
        if change == "removed":
            edit(cluster, "", unset=["resources.cache"])
        else:
            edit(cluster, '[resources.cache]\nunit = "new.service"')
        cluster.do("network alpha on", wait=30)
        assert not any(each.resource.run.unit == "old.service" for each in cluster.world.copies.on("alpha"))


def test_evacuation_takes_along_what_needs_the_exclusive_in_order_and_nothing_else():
    config = DB + PROXY + process("app", 'exclusive = false\nrequires = ["db"]')
    config += process("side", 'exclusive = false\nbeside = ["app"]')
    config += process("later", 'exclusive = false\nafter = ["db"]') + pinned("db", "app", "side", "later")
    with Cluster(config) as cluster:
        cluster.boot()
        happened = since(cluster)
        cluster.do("network alpha off", wait=30)
        assert happened() == [("stop", name, "alpha") for name in ("side", "app", "db")]


@pytest.mark.parametrize("fault", ["stop_fails = true", 'stop_time = "100s"'])
@pytest.mark.parametrize("kind", ['type = "ocf"\nagent = "heartbeat:Dummy"', 'type = "process"\ncommand = ["app"]'])
def test_its_failed_stop_costs_no_reset_and_holds_no_lock(kind, fault):
    config = f'{DB}[resources.app]\n{kind}\nexclusive = false\nrequires = ["db"]\n' + pinned("db", "app")
    with Cluster(config, f"faults.app.{fault}") as cluster:
        cluster.boot()
        epoch = cluster.state().locks["alpha"].epoch
        cluster.do("network alpha off", wait=20)
        assert "db" not in cluster.running() and not has_deadline(cluster, "alpha")
        cluster.do("network alpha on", wait=10)
        assert cluster.state().locks["alpha"].epoch != epoch
        assert "reset" not in [each.kind for each in cluster.upsets()]


@pytest.mark.parametrize("before", [[], ["network alpha off"], ["store off"], ["hactl disarm"]], ids=str)
def test_it_stops_when_halrm_leaves(before):
    with Cluster(PROXY) as cluster:
        cluster.boot()
        cluster.do(*before, wait=30)
        cluster.do("stop alpha halrm", wait=30)
        assert sorted(cluster.running()) == ["proxy@beta", "proxy@gamma"]


def test_a_leaving_node_releases_its_lock_though_it_cannot_stop_a_replica():
    with Cluster(
        PROXY + DB, 'running = { db = "alpha" }\nfaults.proxy = { stop_fails = true, on = "alpha" }'
    ) as cluster:
        cluster.boot()
        cluster.do("stop alpha halrm", wait=30)
        assert cluster.state().locks["alpha"].ended == "released" and cluster.running()["db"] != ["alpha"]
        assert "reset" not in [each.kind for each in cluster.upsets()]
        assert "proxy@alpha may still run" in cluster.log("alpha halrm")


def test_a_removed_host_stops_it():
    with Cluster(PROXY) as cluster:
        cluster.boot()
        cluster.do("network alpha off", wait=30)
        cluster.hactl("node remove alpha --force", wait=20)
        cluster.do("network alpha on", wait=30)
        assert "proxy@alpha" not in cluster.running()


@pytest.mark.parametrize("part", ["charges", "journal", "run_dir"])
def test_a_journal_that_is_lost_for_good_costs_no_reset(part):
    with Cluster(PROXY) as cluster:
        cluster.boot()
        happened = since(cluster)
        cluster.do(f"delete alpha {part}", "kill alpha halrm", wait=60)
        assert happened() == [] and cluster.status().resources["proxy@alpha"].state == "started"


def test_a_frozen_cluster_restarts_nothing():
    with Cluster(PROXY) as cluster:
        cluster.boot()
        cluster.hactl("disarm", wait=10)
        cluster.do("crash proxy@alpha")
        assert "proxy@alpha" not in cluster.running()
        cluster.hactl("arm", wait=20)
        assert cluster.running() == EVERYWHERE


def test_the_deadline_comes_and_goes_with_exclusive_and_is_set_before_the_copy_counts_as_covered():
    with Cluster(CACHE, 'running = { cache = "alpha" }') as cluster:
        cluster.boot()
        happened = since(cluster)
        cluster.do("pause alpha watchdog", wait=0)
        edit(cluster, "[resources.cache]\nexclusive = true", wait=1)
        assert order_of(cluster, "cache", "alpha").unprotected
        cluster.do("resume alpha watchdog", wait=10)
        assert has_deadline(cluster, "alpha") and not order_of(cluster, "cache", "alpha").unprotected
        edit(cluster, "[resources.cache]\nexclusive = false")
        assert not has_deadline(cluster, "alpha") and order_of(cluster, "cache", "alpha").unprotected
        assert happened() == []


def test_an_exclusive_replica_stops_with_the_lock():
    with Cluster(process("proxy", 'replicas = "all"\nexclusive = true')) as cluster:
        cluster.boot()
        assert has_deadline(cluster, "alpha")
        cluster.do("network alpha off", wait=30)
        assert sorted(cluster.running()) == ["proxy@beta", "proxy@gamma"]


def test_an_anchor_is_restarted_in_a_store_outage():
    with Cluster(PROXY + DB + 'beside = ["proxy"]\n' + pinned("db")) as cluster:
        cluster.boot()
        happened = since(cluster)
        cluster.do("store off")
        cluster.do("crash proxy@alpha", wait=2)
        assert happened() == [("stop", "proxy@alpha", "alpha"), ("start", "proxy@alpha", "alpha")]


@pytest.mark.parametrize("kind", ['type = "systemd"\nunit = "kv.service"', 'type = "process"\ncommand = ["kv"]'])
def test_gaining_and_losing_replicas_never_runs_a_plain_copy_beside_another(kind):
    with Cluster(f"[resources.kv]\n{kind}\n", 'running = { kv = "alpha" }') as cluster:
        cluster.boot()
        edit(cluster, '[resources.kv]\nreplicas = "all"', wait=20)
        assert sorted(cluster.running()) == ["kv@alpha", "kv@beta", "kv@gamma"]
        edit(cluster, "", wait=20, unset=["resources.kv.replicas"])
        assert list(cluster.running()) == ["kv"] and len(starts(cluster)) <= 4
