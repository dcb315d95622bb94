"""What does no harm twice is replaced after `lock_timeout`, and no host is switched off for it."""

import pytest

from tests.unit.halrm.executor.recording import edit
from tests.unit.simulated import DB, Cluster

CACHE = DB + "exclusive = false\n"
EXCLUSIVE = DB + "exclusive = true\n"
FENCED = "".join(
    f'[nodes.{host}]\nfence = {{ agent = "fence_ipmilan", params = {{ ip = "192.0.2.{number}" }} }}\n'
    for number, host in enumerate(("alpha", "beta", "gamma"), 1)
)
ON_ALPHA = 'running = { db = "alpha" }'


def resets(cluster):
    return [each for each in cluster.world.history.lines if "reset" in each.text or "power" in each.text]


@pytest.mark.parametrize("nodes", ["", FENCED])
def test_it_is_replaced_after_lock_timeout_and_the_extra_copy_stops_later(nodes):
    with Cluster(CACHE + nodes, ON_ALPHA) as cluster:
        cluster.boot()
        cluster.do("network alpha off", wait=6)
        assert list(cluster.running()["db"]) == ["alpha"]
        cluster.do(wait=4)
        assert len(cluster.running()["db"]) == 2
        cluster.do(wait=60)
        (other,) = set(cluster.running()["db"]) - {"alpha"}
        cluster.do("network alpha on", wait=20)
        assert list(cluster.running()["db"]) == [other]
        assert resets(cluster) == []


def test_a_change_of_exclusive_restarts_nothing_and_takes_effect():
    with Cluster(CACHE, ON_ALPHA) as cluster:
        cluster.boot()
        before = cluster.upsets()
        for config, unprotected in ((EXCLUSIVE, False), (CACHE, True), (EXCLUSIVE, False)):
            edit(cluster, config)
            assert cluster.state().orders["db"]["alpha"].unprotected is unprotected
        assert cluster.upsets() == before
        cluster.do("network alpha off", wait=30)
        assert len(cluster.running()["db"]) == 1


def test_a_copy_that_never_learnt_that_it_is_exclusive_is_not_freed_by_time():
    with Cluster(CACHE, ON_ALPHA) as cluster:
        cluster.boot()
        cluster.do("pause alpha halrm", wait=0.1)
        edit(cluster, EXCLUSIVE, wait=60)
        assert list(cluster.running()["db"]) == ["alpha"]
        assert "no promise covers it" in cluster.status().resources["db"].reason
