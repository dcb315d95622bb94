"""The agent hacrm:lsb, with the init script of Debian's nginx."""

from tests.system.cluster import lab_cluster

WEB = '[resources.web]\ntype = "ocf"\nagent = "hacrm:lsb"\nparams = { script = "nginx" }\n'


def test_what_the_script_has_started_is_adopted_and_can_move():
    with lab_cluster(["node1", "node2", "node3"]) as cluster:
        first, old, new = cluster.nodes
        cluster.found(cluster.nodes)
        old.run(["/etc/init.d/nginx", "start"])
        pid = old.out(["cat", "/run/nginx.pid"])
        first.write("/etc/hacrm/cluster.toml", WEB)
        first.run(["hactl", "apply"])
        assert cluster.wait_started("web") is old and old.out(["cat", "/run/nginx.pid"]) == pid

        first.run(["hactl", "move", "web", new.name])
        runs = [host.run(["pgrep", "-x", "nginx"], check=False).returncode == 0 for host in cluster.nodes]
        assert runs == [False, False, True]
