"""The database of docs/recipes.md, on three hosts with the Debian package and real systemd. The tests run in order."""

import pytest

from tests.system.cluster import lab_cluster
from tests.system.manual import follow, hand_out_package, start_postgres, steps_in
from tests.system.nspawn import wait_for

PSQL = "PGPASSWORD=change-me PGCONNECT_TIMEOUT=2 psql -XAtq -h 192.0.2.20 -U app"
# It prints each row's number once that is acknowledged.
WRITER = f"""
for ((n = 1; ; n++)); do
    timeout 5 env {PSQL} -c "INSERT INTO notes VALUES ($n)" 2>/dev/null && echo $n >> {{}}
    sleep 0.1
done
"""
ROLE = ("db/primary", "db-address")


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"], checkout=False) as made:
        hand_out_package(made.lab)
        start_postgres(made.nodes)
        local(made.nodes[0], "CREATE TABLE earlier AS SELECT 'kept'")
        follow(made.lab, steps_in("README.md", "## A first cluster")[:3])
        follow(made.lab, steps_in("docs/recipes.md", "## A database")[:-1])  # The last step is a move.
        yield made


def local(host, query, database="postgres"):
    return host.out(["runuser", "-u", "postgres", "--", "psql", "-XAtq", "-c", query, database])


def role(cluster):
    return cluster.status()["replicated"]["db"]["primary"]


def wait_healthy(cluster):
    wait_for(lambda: len(role(cluster)["could_take_over"]) == 2, "two synchronous standbys")
    return cluster.wait_started(*ROLE)


def test_the_walk_through_keeps_the_data_and_replicates_it(cluster):
    assert wait_healthy(cluster) is cluster.nodes[0]
    for host in cluster.nodes:
        assert local(host, "SELECT * FROM earlier") == "kept"
        assert not host.journal("--priority=err", "--unit=halrm", "--unit=hacrm")
        assert not host.ok("runuser -u postgres -- cat /etc/hacrm/peers.key /etc/hacrm/tls/node.key")
    assert not cluster.nodes[0].ok("grep -l libpq /proc/$(systemctl show -P MainPID halrm)/maps")


def test_a_restart_of_halrm_leaves_the_servers_alone(cluster):
    primary = wait_healthy(cluster)
    since = local(primary, "SELECT pg_postmaster_start_time()")
    primary.run("systemctl restart halrm")
    cluster.hactl("stop", "db@node3")
    cluster.hactl("start", "db@node3")
    assert wait_healthy(cluster) is primary and local(primary, "SELECT pg_postmaster_start_time()") == since


def test_a_rolling_reboot_costs_one_move_for_each_host_that_had_the_role_and_loses_nothing(cluster):
    acknowledged = cluster.lab.shared / "acknowledged"
    acknowledged.touch()
    writer = cluster.lab.spawn(WRITER.format(acknowledged))
    before, moves = len(role(cluster)["promotions"]), 0
    for host in list(cluster.nodes):
        moves += wait_healthy(cluster) is host
        rows = len(acknowledged.read_text().split())
        wait_for(lambda rows=rows: len(acknowledged.read_text().split()) > rows, "another row")
        cluster.nodes.sort(key=lambda each, host=host: each is host)  # Commands run on the first.
        host.reboot()
        cluster.wait_started(f"db@{host}", on=host)
    primary, numbers = wait_healthy(cluster), set(acknowledged.read_text().split())
    writer.kill()
    writer.wait()
    assert numbers <= set(local(primary, "SELECT note FROM notes", "app").split())
    assert (len(role(cluster)["promotions"]) - before, cluster.resets()) == (moves, [])
    assert not any("failed" in host.journal("--priority=warning", "--unit=hacrm") for host in cluster.nodes)
