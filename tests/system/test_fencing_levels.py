"""`hactl node fence --level`, with real daemons and agents that are programs."""

from tests.system.cluster import lab_cluster
from tests.system.nspawn import wait_for

# It only notes what it is asked. That is safe here, since the node runs nothing.
AGENT = """#!/bin/sh
eval "$(grep -E '^(action|outlet)=')"
case $action in
off | on) echo "$outlet $action" >> /shared/switched ;;
status) grep "^$outlet " /shared/switched | tail -1 | grep -q off && exit 2 ;;
esac
exit 0
"""
DEVICE = '[[nodes.node3.fence]]\nagent = "/shared/agent"\nparams = {{ outlet = "{}" }}\nlevel = {}\n'


def test_one_level_is_tried_and_all_its_devices_are_off_before_any_is_on():
    with lab_cluster(["node1", "node2", "node3"]) as cluster:
        first, switched = cluster.nodes[0], cluster.lab.shared / "switched"
        cluster.found(cluster.nodes)
        switched.touch()
        (cluster.lab.shared / "agent").write_text(AGENT)
        (cluster.lab.shared / "agent").chmod(0o755)
        devices = (("bmc", 1), ("left", 2), ("right", 2))
        first.write("/etc/hacrm/cluster.toml", "".join(DEVICE.format(*each) for each in devices))
        first.run(["hactl", "apply"])
        first.run(["hactl", "node", "fence", "node3", "--level", "2"])
        wait_for(lambda: switched.read_text().count(" on") == 2, "both strips to be switched on")
        lines = switched.read_text().splitlines()
        assert (sorted(lines[:2]), sorted(lines[2:])) == (["left off", "right off"], ["left on", "right on"])
