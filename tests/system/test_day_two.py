"""Who asked, and why a resource runs here, under real systemd, su, sudo and journald."""

import json

from tests.system.cluster import lab_cluster
from tests.system.image import add_packages
from tests.system.nspawn import wait_for

WEB = '[resources.web]\ntype = "process"\ncommand = ["sleep", "3000"]\n'
COMPLETE = "env _HACTL_COMPLETE=bash_complete COMP_WORDS='hactl stop w' COMP_CWORD=2 hactl"


def test_the_records_name_the_user_behind_su_sudo_and_a_reload():
    with lab_cluster(["node1", "node2", "node3"]) as cluster:
        first = cluster.nodes[0]
        assert "has not joined a cluster" in first.run(["hactl", "status"], check=False).stderr
        cluster.found(cluster.nodes)
        first.run(["useradd", "alice"])
        first.write(
            "/etc/pam.d/su", "".join(f"{kind} required pam_permit.so\n" for kind in ("auth", "account", "session"))
        )

        def as_alice(command):
            return first.run(["setpriv", "--reuid=alice", "--regid=alice", "--clear-groups", "sh", "-c", command])

        first.write("/etc/hacrm/cluster.toml", WEB)
        as_alice("su - -c 'systemctl reload halrm'; exit $?")
        revision = json.loads(first.out(["hactl", "config", "history", "--json"]))["revisions"][-1]
        assert revision["user"] == "alice (systemctl reload)"

        old = cluster.wait_started("web")
        new = next(host for host in cluster.nodes if host is not old)
        as_alice(f"su - -c 'hactl move web {new.name}'; exit $?")
        events = first.out(["hactl", "events"])
        assert "(asked by alice on node1)" in events and "(asked by alice (systemctl reload) on node1)" in events
        for host in (old, new):
            wait_for(lambda host=host: "asked by alice" in host.journal("HA_RESOURCE=web"), f"the reason on {host}")
            print(host.journal("HA_RESOURCE=web"))

        add_packages([first], "sudo")
        first.write("/etc/sudoers.d/alice", "alice ALL=(ALL) NOPASSWD: ALL\n")
        first.write("/etc/hacrm/cluster.toml", WEB + "priority = 1\n")
        as_alice("sudo hactl apply && sudo hactl restart web")
        revision = json.loads(first.out(["hactl", "config", "history", "--json"]))["revisions"][-1]
        assert revision["user"] == "alice"
        assert first.out(["hactl", "events"]).count("alice on node1") > events.count("alice on node1")

        wait_for(lambda: first.out(COMPLETE).split() == ["plain,web"], "root to be offered the name")
        refused = as_alice(COMPLETE)
        assert (refused.stdout.strip(), refused.stderr) == ("", "")
