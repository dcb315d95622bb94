"""The database of docs/recipes.md, on three hosts with the Debian package and real systemd. The tests run in order."""

import pytest

from tests.system.postgres import local, recipes_database, role, wait_for_standbys, writing


@pytest.fixture(scope="module")
def cluster():
    with recipes_database() as made:
        yield made


def wait_healthy(cluster):
    return wait_for_standbys(cluster, "db-address")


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
    before, moves = len(role(cluster)["promotions"]), 0
    with writing(cluster.lab) as writer:
        for host in list(cluster.nodes):
            moves += wait_healthy(cluster) is host
            writer.wait_for_a_row()
            cluster.nodes.sort(key=lambda each, host=host: each is host)  # Commands run on the first.
            host.reboot()
            cluster.wait_started(f"db@{host}", on=host)
        primary = wait_healthy(cluster)
    assert writer.acknowledged() <= set(local(primary, "SELECT note FROM notes", "app").split())
    assert (len(role(cluster)["promotions"]) - before, cluster.resets()) == (moves, [])
    assert not any("failed" in host.journal("--priority=warning", "--unit=hacrm") for host in cluster.nodes)
