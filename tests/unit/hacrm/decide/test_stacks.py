import asyncio

from hactl.sim.world.agent import SimAgent
from tests.unit.simulated import Cluster

STACK = """
[cluster]
shutdown_policy = "freeze"

[resources.slow]
type = "ip"
address = "192.0.2.10/24"
state = "stopped"

[groups.back]
instances = 8
max = 8
members.app = { type = "process", command = ["serve"] }

[groups.front]
instances = 8
max = 8
members.app = { type = "process", command = ["serve"] }

[rules.site]
type = "stack"
resources = ["back", "front"]
"""


def test_a_layer_starts_when_the_one_below_thaws_although_no_key_of_that_has_changed(monkeypatch):
    """One slow probe makes the node open some time after it has reported on the frozen layer."""
    real = SimAgent.probe_many

    async def probe_many(self, resources):
        await asyncio.sleep("slow" in resources)
        return await real(self, resources)

    monkeypatch.setattr(SimAgent, "probe_many", probe_many)
    front = " ".join(f"front/{index}/app" for index in range(8))
    with Cluster(STACK) as cluster:
        cluster.boot()
        cluster.hactl(f"stop {front}")
        [host] = cluster.running()["back/0/app"]
        cluster.do(f"shutdown {host}", wait=20)
        cluster.hactl(f"start {front} --no-wait")
        cluster.do(f"restart {cluster.state().leader.node} hacrm", wait=20)
        cluster.do(f"power {host} on", wait=30)
        assert len(cluster.running()) == 16
