"""docs/recovery.md, word for word: a restore into an empty etcd, and then the loss of the majority."""

import re

from tests.system.cluster import lab_cluster
from tests.system.manual import follow, steps_in
from tests.system.nspawn import CHECKOUT, wait_for

PAGE = "docs/recovery.md"
WEB = '[resources.web]\ntype = "systemd"\nunit = "nginx.service"\n'


def test_a_backup_is_restored_and_one_host_of_three_goes_on_alone():
    with lab_cluster(["node1", "node2", "node3"]) as cluster:
        first, *others = cluster.nodes
        cluster.found(cluster.nodes)
        cluster.apply(WEB)
        follow(cluster.lab, steps_in(PAGE, "## Backup and restore"))
        cluster.wait_started("web")
        wait_for(lambda: "3 of etcd's 3 members" in first.run("hactl doctor", check=False).stdout, "all members")

        first.run("hactl move web node3")
        for host in others:
            host.power_off()
        assert "cannot be reached" in first.run("hactl status", check=False).stderr
        first.run(re.search(r"(?s)## A lost majority.*?```sh\n(.*?)```", (CHECKOUT / PAGE).read_text())[1])
        # etcd hangs at that restart only now and then.
        assert first.out("systemctl show --value --property=TimeoutStopUSec hacrm-etcd") == "10s"
        cluster.wait_started("web", on=first)
        assert cluster.resets() == []
