"""Debian's HAProxy and Redis, under their own units, as replicas. The tests share one cluster and run in order."""

import pytest

from tests.system import haproxy
from tests.system.cluster import active, lab_cluster, main_pid
from tests.system.image import add_packages
from tests.system.nspawn import CHECKOUT, wait_for

ROLE = "kv/primary"
PLAIN = '[resources.kv]\ntype = "systemd"\nunit = "redis-server.service"\n'
REPLICATED = f"""{PLAIN}replicas = "all"
check = {{ command = ["redis-cli", "-e", "ping"] }}
[resources.kv.primary]
promote = ["redis-role", "promote"]
demote = ["redis-role", "demote"]
is_primary = ["redis-role", "is-primary"]
position = ["redis-role", "position"]
follow = ["redis-role", "follow"]
"""


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"]) as made:
        haproxy.install(made.nodes)
        add_packages(made.nodes, "redis-server")
        for host in made.nodes:
            host.write("/usr/local/bin/redis-role", (CHECKOUT / "etc/examples/redis-role").read_text(), 0o755)
            host.run("printf 'bind *\\nprotected-mode no\\nrepl-diskless-sync-delay 0\\n' >> /etc/redis/redis.conf")
            host.run("systemctl disable --now redis-server")
        made.found(made.nodes)
        yield made


def wait_replicas(cluster, name):
    for host in cluster.nodes:
        cluster.wait_started(f"{name}@{host.name}", on=host)


def wait_answer(cluster, host):
    def answer():
        return cluster.lab.out(["curl", "--silent", "--max-time", "1", f"http://{haproxy.VIP}/"], check=False)

    wait_for(lambda: answer() == host.name, f"an answer from {host}")


def test_haproxy_is_adopted_and_the_address_leaves_a_host_where_it_is_stopped_for_good(cluster):
    pids = [main_pid(host, "haproxy") for host in cluster.nodes]
    cluster.apply(haproxy.CONFIG)
    wait_replicas(cluster, "proxy")
    holder = cluster.wait_started("vip")
    wait_answer(cluster, holder)
    assert [main_pid(host, "haproxy") for host in cluster.nodes] == pids

    haproxy.break_config(holder)
    holder.run("systemctl stop haproxy")
    wait_answer(cluster, cluster.wait_started("vip", away_from=holder))
    haproxy.mend_config(holder)
    cluster.hactl("clear", "proxy")
    wait_replicas(cluster, "proxy")


def test_haproxy_runs_on_where_the_address_is_given_up(cluster):
    holder = cluster.wait_started("vip")
    pid = main_pid(holder, "haproxy")
    cluster.nodes.sort(key=lambda host: host is holder)  # Commands run on the first.
    holder.cable(False)
    wait_answer(cluster, cluster.wait_started("vip", away_from=holder))
    holder.run("systemctl restart halrm")
    holder.cable(True)
    wait_replicas(cluster, "proxy")
    assert (main_pid(holder, "haproxy"), cluster.resets()) == (pid, [])


def wait_followed(cluster):
    """Returns the primary, once a write has reached both others. The example gives a replica no position before."""

    def followed():
        role = cluster.status()["replicated"]["kv"]["primary"]
        if len(role["following"]) < 2 or role["node"] is None:
            return None
        primary = cluster.lab[role["node"]]
        return primary.out("redis-cli", input="incr writes\nwait 2 1000\n", check=False).endswith("\n2") and primary

    primary = wait_for(followed, "a primary that both others follow")
    assert [host.out("redis-cli get key") for host in cluster.nodes] == ["kept"] * 3
    return primary


def test_a_redis_that_gains_replicas_is_adopted_as_their_primary(cluster):
    cluster.apply(haproxy.CONFIG + PLAIN)
    first = cluster.wait_started("kv")
    first.run("redis-cli -e set key kept")
    pid = main_pid(first, "redis-server")
    cluster.apply(haproxy.CONFIG + REPLICATED)
    cluster.wait_started(ROLE, on=first)
    assert wait_followed(cluster) is first
    assert main_pid(first, "redis-server") == pid
    for host in cluster.nodes:  # As the manual asks, it starts unpromoted from now on.
        host.run("echo 'replicaof 127.0.0.1 1' >> /etc/redis/redis.conf")


def crash(host):
    """It would come back at once, and empty, as Debian's unit has Restart=always."""
    host.run(f"rm -f /var/lib/redis/dump.rdb; kill -KILL {main_pid(host, 'redis-server')}")


def test_systemd_does_not_bring_back_a_crashed_primary(cluster):
    old = cluster.wait_started(ROLE)
    old.run("systemctl kill --kill-whom=main --signal=STOP halrm")
    crash(old)
    wait_for(lambda: old.out("systemctl is-active redis-server", check=False) == "failed", "systemd to give up")
    old.run("systemctl kill --kill-whom=main --signal=CONT halrm")
    assert wait_followed(cluster) is not old
    assert old.out("systemctl show --value --property=NRestarts redis-server") == "0"


def test_a_restart_that_halrm_did_not_see_ends_the_role(cluster):
    old = cluster.wait_started(ROLE)
    old.run("""
        systemctl kill --kill-whom=main --signal=STOP halrm
        systemctl restart redis-server
        systemctl kill --kill-whom=main --signal=KILL halrm
    """)
    wait_for(lambda: "something other than halrm has restarted it" in old.journal("--unit=halrm"), "halrm to notice")
    wait_replicas(cluster, "kv")
    wait_followed(cluster)


def test_a_stop_gives_the_unit_its_own_setting_back(cluster):
    cluster.hactl("stop", "kv")
    for host in cluster.nodes:
        assert not active(host, "redis-server")
        assert host.out("systemctl daemon-reload; systemctl show --value --property=Restart redis-server") == "always"
    assert cluster.resets() == []
