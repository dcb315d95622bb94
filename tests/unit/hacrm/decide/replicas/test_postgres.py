"""What a scenario cannot say about PostgreSQL's role."""

from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from hacore.records import keys
from hacore.records.replication import Quorum
from hacore.records.resources import Election
from hacore.store.base import Put
from hacrm.decide.resource.transitions.election import node_removed
from hacrm.monitoring.metrics import of_cluster
from hactl.sim.judge.postgres.commits import CommitWatch
from tests.unit.hacrm.decide.replicas.service import node_of, shown
from tests.unit.simulated import Cluster

HOSTS = ("alpha", "beta", "gamma", "delta", "omega")
RUNNING = 'running = { "db@alpha" = "alpha", "db@beta" = "beta", "db@gamma" = "gamma", "db/primary" = "alpha" }'


@contextmanager
def three_replicas():
    with Cluster('[resources.db]\ntype = "postgres"\ncluster = "15/main"\nreplicas = 3\n', RUNNING, HOSTS) as cluster:
        cluster.boot()
        cluster.do(wait=10)
        assert cluster.status().replicated["db"].primary.could_take_over == ["beta", "gamma"]
        yield cluster


def test_a_host_that_has_taken_the_primarys_name_cannot_vouch_for_its_commits():
    """It may have been rebuilt from a backup, which has the right lineage and term."""
    with three_replicas() as cluster:
        cluster.do("power alpha off", "power beta off", wait=40)
        state = cluster.state()
        record = state.resources["db/primary"]
        removed = replace(record, election=node_removed(record.election, "alpha"))
        cluster.core.commit([], [Put(keys.RESOURCES + "db/primary", state.format.encode(removed))])
        cluster.do("power alpha on", wait=40)
        assert node_of(cluster, "db/primary") is None and "db@beta is on a node that is silent" in shown(
            cluster, "db/primary"
        )
        cluster.do("power beta on", wait=40)
        assert node_of(cluster, "db/primary") in ("beta", "gamma")


def test_the_removal_of_a_member_asks_for_a_new_proof():
    quorum = Quorum(members=("beta", "gamma"), listed=("beta", "gamma"), serial=7, near=("beta", "gamma"))
    assert node_removed(Election("alpha", quorum=quorum), "beta").quorum == Quorum(
        listed=quorum.listed, near=("gamma",)
    )
    assert node_removed(Election("alpha", quorum=quorum), "delta").quorum == quorum


def test_a_reinit_that_cannot_happen_now_is_refused_and_not_kept_for_later():
    with three_replicas() as cluster:
        for name in ("db@delta", "db@alpha", "db"):
            cluster.hactl(f"reinit {name}", status=1)
            assert cluster.state().resources["db/primary"].election.quorum.reinit == {}


def test_while_the_cluster_is_disarmed_the_record_stays_as_the_list_does():
    with three_replicas() as cluster:
        cluster.hactl("disarm")
        cluster.do("lag db@beta on", "lag db@gamma on", wait=20)
        assert cluster.status().replicated["db"].primary.synchronous == ["beta", "gamma"]
        cluster.hactl("arm")
        cluster.do(wait=20)
        assert cluster.status().replicated["db"].primary.synchronous == []


def test_status_and_the_metrics_show_a_standby_that_lags():
    with three_replicas() as cluster:
        cluster.do("lag db@beta on", wait=30)
        assert "gamma is a synchronous standby; gamma could take over" in " ".join(cluster.hactl("status").split())
        status = cluster.status()
        families = text_string_to_metric_families(of_cluster(status).decode())
        page = {(each.name, each.labels.get("node")): each.value for family in families for each in family.samples}
        assert page["hacrm_standby_lag_bytes", "beta"] == status.replicated["db"].primary.lags["beta"] > 0
        assert (page["hacrm_standby_usable", "beta"], page["hacrm_standby_usable", "gamma"]) == (0, 1)


@pytest.mark.parametrize("stopped", ["db", "db/primary db@beta db@gamma"])
def test_commits_go_on_while_a_dependent_holds_up_the_primarys_stop(stopped):
    config = '[resources.db]\ntype = "postgres"\ncluster = "15/main"\n'
    config += '[resources.app]\ntype = "systemd"\nunit = "app.service"\nrequires = ["db/primary"]\n'
    with Cluster(config, RUNNING + "\nfaults.app = { stop_fails = true }", HOSTS[:3]) as cluster:
        CommitWatch(cluster.world)
        cluster.boot()
        cluster.hactl(f"stop {stopped}", status=1, wait=20)
        assert cluster.running().keys() == {"app", "db@alpha", "db/primary"}
        primacy = cluster.world.data.postgres.databases["db"].on("alpha").primacy
        assert primacy.acknowledged_at > cluster.world.scheduler.now - 1

        # Those commits are on the primary alone, so no standby may replace it.
        cluster.do("power alpha off", wait=25)
        cluster.hactl("start db --no-wait", wait=20)
        assert cluster.running().keys() == {"app", "db@beta", "db@gamma"}
        cluster.do("power alpha on", wait=20)
        assert node_of(cluster, "db/primary") == "alpha"
