"""What runs beside a resource follows it, and never holds it back."""

from tests.unit.hacrm.decide.replicas.service import SERVICE, node_of, running, shown
from tests.unit.halrm.executor.recording import edit
from tests.unit.simulated import DB, VIP, Cluster

ONLY = '[rules.only]\ntype = "node-affinity"\nresources = ["{}"]\nnodes = {{ {} }}\nstrict = true\n'


def test_an_operator_may_move_an_anchor_to_where_its_follower_cannot_run():
    with Cluster(f'{DB}{VIP}beside = ["db"]\n' + ONLY.format("vip", "alpha = 0")) as cluster:
        cluster.boot()
        assert "may be able to follow" in cluster.hactl("move db gamma", wait=120)
        assert (node_of(cluster, "db"), node_of(cluster, "vip")) == ("gamma", None)
        cluster.do("power gamma off", wait=30)
        assert (node_of(cluster, "db"), node_of(cluster, "vip")) == ("alpha", "alpha")


def test_an_anchor_that_an_operator_has_moved_still_leaves_a_node_that_fails_its_follower():
    with running() as cluster:
        cluster.hactl("move kv/primary beta")
        cluster.do("carrier beta off", wait=20)
        assert node_of(cluster, "vip") in ("alpha", "gamma")


def test_a_replica_that_is_kept_up_is_not_said_to_be_down():
    with running() as cluster:
        cluster.do("lag kv@beta on", "lag kv@gamma on", wait=2)
        edit(cluster, SERVICE + ONLY.format("kv", "beta = 0, gamma = 0"), wait=40)
        assert "it runs beside kv, which is not to run there" in shown(cluster, "kv/primary")
