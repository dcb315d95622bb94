"""Debian's `ping` agent steers an address. The hosts reach their router on eth1, and the address is on eth0."""

from hacore.cluster.attributes import labels_of
from hacore.records.resources import ResourceState
from tests.lab.lab import DEFAULT
from tests.lab.network import ServiceNetwork

VIP = "192.0.2.100"
CONFIG = f"""
[resources.uplink]
type = "ocf"
agent = "pacemaker:ping"
replicas = "all"
params = {{ host_list = "198.51.100.254", attempts = "1", timeout = "1", dampen = "1s" }}
check = {{ interval = "1s" }}

[resources.vip]
type = "ip"
address = "{VIP}/24"

[rules.online]
type = "node-affinity"
resources = ["vip"]
selector = "pingd>0"
strict = true
"""


def test_an_address_leaves_a_host_that_has_lost_its_uplink_and_can_come_back(lab):
    lab, router = lab(hosts=2, members=1, timings=DEFAULT), ServiceNetwork()

    def prepare(host):
        router.plug(host)
        host.run("mount", "-o", "remount,bind,noexec", "/run", check=True)

    def holder(among):
        def found(state):
            status = state.resources["vip"].status if "vip" in state.resources else None
            return status and status.state is ResourceState.STARTED and lab[status.node] in among and lab[status.node]

        host = lab.until(found, f"the address to be on one of {among}")
        assert [each for each in lab.hosts if f" {VIP}/" in each.run("ip", "address").stdout] == [host]
        return host

    lab.start(CONFIG, before_daemons=prepare)
    lab.until(lambda state: all(labels_of(state, each.name) == {"pingd": "1"} for each in lab.hosts), "the uplinks")
    first = holder(lab.hosts)
    router.carrier([first], on=False)
    second = holder(lab.others(first))
    assert lab.status()["nodes"][first.name]["attributes"]["pingd"] == {
        "value": "0",
        "set_by": f"uplink on {first.name}",
        "until_reboot": True,
        "overridden": False,
    }

    router.carrier([first], on=True)
    router.carrier([second], on=False)
    holder([first])
    assert not any("tool" in line for host in lab.hosts for line in host.log().splitlines())
