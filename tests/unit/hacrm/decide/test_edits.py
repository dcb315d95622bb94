"""The node that runs the old copy cannot probe the new definition until that copy has stopped."""

from hacore.config.model import Resource, SystemdUnit
from hactl.sim.scenario.model import ScenarioStep
from hactl.sim.world.copies import RunningCopy
from tests.unit.simulated import VIP, Cluster

PINNED = """
[resources.db]
type = "systemd"
unit = "old.service"

[rules.pin]
type = "node-affinity"
resources = ["db"]
nodes = ["alpha"]
strict = true
"""
EDIT = {"resources": {"db": {"unit": "new.service"}}, "rules": {"pin": {"nodes": ["alpha", "beta"], "strict": True}}}
MOVE = {**EDIT, "rules": {"pin": {"nodes": ["beta"]}}}


def edit_with_the_new_unit_running_on_alpha(cluster, change):
    cluster.boot()
    cluster.world.copies.place(RunningCopy(Resource("by-hand", SystemdUnit("new.service")), "alpha"))
    cluster.operator.edit(ScenarioStep(wait=0, set=change))


def test_the_old_copys_node_looks_for_the_new_definition_before_it_starts_anywhere():
    """The invariant would catch a start on beta beside the copy that nobody has seen."""
    with Cluster(PINNED) as cluster:
        edit_with_the_new_unit_running_on_alpha(cluster, MOVE)
        cluster.do(wait=10)
        assert cluster.running() == {"db": ["beta"]}
        assert [(event.kind, event.node) for event in cluster.upsets()][1:] == [
            ("stop", "alpha"),
            ("stop", "alpha"),
            ("start", "beta"),
        ]


def test_a_copy_that_it_finds_is_unprotected():
    with Cluster(PINNED) as cluster:
        edit_with_the_new_unit_running_on_alpha(cluster, EDIT)
        orders = []
        for _ in range(3000):
            cluster.do(wait=0.001)
            order = cluster.state().orders.get("db", {}).get("alpha")
            orders += [(order.action, order.unprotected)] if order else []
        assert list(dict.fromkeys(orders)) == [
            ("start", False),
            ("stop", False),
            ("watch", False),
            ("adopt", True),
            ("adopt", False),
        ]


def test_a_swap_that_waits_names_the_silent_node():
    web = '[resources.web]\ntype = "systemd"\nunit = "new.service"\n'
    with Cluster(PINNED + web + VIP, 'running = { db = "alpha", web = "beta", vip = "gamma" }') as cluster:
        cluster.boot()
        cluster.hactl("disarm")
        cluster.do("power gamma off")
        cluster.hactl("arm", wait=15)
        swap = {"db": {"unit": "new.service"}, "web": {"unit": "old.service"}}
        cluster.operator.edit(ScenarioStep(wait=0, set={"resources": swap}))
        cluster.do()
        assert "hactl node confirm-off gamma" in cluster.status().resources["db"].reason
