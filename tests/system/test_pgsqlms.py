"""Debian's `pgsqlms` agent and real PostgreSQL on three hosts, without Pacemaker. The tests run in order."""

import pytest

from tests.system.cluster import lab_cluster, record_of
from tests.system.image import unpack
from tests.system.nspawn import wait_for

ADDRESS = "192.0.2.10"
CONFIG = f"""
[resources.db]
type = "ocf"
agent = "heartbeat:pgsqlms"
replicas = "all"
primary = true
params.bindir = "/usr/lib/postgresql/15/bin"
params.pgdata = "/etc/postgresql/15/main"
params.datadir = "/var/lib/postgresql/15/main"

[resources.db-address]
type = "ip"
address = "{ADDRESS}/24"
beside = ["db/primary"]
"""
PREFERENCE = """
[rules.favourite]
type = "node-affinity"
resources = ["db/primary"]
nodes = {{ {} = 2, {} = 1 }}
strict = false
"""
ETC, DATA = "/etc/postgresql/15/main", "/var/lib/postgresql/15/main"
PRIMARY = ("db/primary", "db-address")


def set_up_postgres(cluster, host):
    others = ",".join(each.address for each in cluster.nodes if each is not host)
    host.write(
        f"{ETC}/conf.d/replication.conf",
        f"""
        listen_addresses = '*'
        primary_conninfo = 'host={others} target_session_attrs=primary application_name={host}'
        wal_receiver_timeout = 10s
        wal_keep_size = 128MB
        """,
    )
    host.run(f"""
        echo 'host all,replication postgres 192.0.2.0/24 trust' >> {ETC}/pg_hba.conf
        echo manual > {ETC}/start.conf
        tar -C /shared/paf -c usr | tar -C / -x --keep-directory-symlink
    """)


def clone(host, source):
    """The agent must never find half a copy."""
    host.run(f"""
        runuser -u postgres -- pg_basebackup -c fast -h {source} -D {DATA}.new
        mv {DATA} $(mktemp -u {DATA}.old.XXXX) && mv {DATA}.new {DATA}
    """)


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"]) as made:
        unpack("resource-agents-paf", made.lab.shared / "paf")
        first, *others = made.nodes
        for host in made.nodes:
            set_up_postgres(made, host)
        first.run("pg_ctlcluster 15 main start")
        sql(first, "CREATE TABLE rows (number serial)")
        for host in others:
            clone(host, first.address)
        first.run("pg_ctlcluster 15 main stop")
        made.found(made.nodes)
        made.apply(CONFIG)
        yield made


def sql(host, query, at="/run/postgresql", **options):
    return host.out(["runuser", "-u", "postgres", "--", "psql", "-XAtqh", at, "-c", query], **options)


def count(host, **options):
    return sql(host, "SELECT count(*) FROM rows", **options)


def insert(cluster, rows):
    """Through the address, as a client would. Returns how many there are now."""
    client = next(host for host in cluster.nodes if host.powered)
    sql(client, f"INSERT INTO rows SELECT FROM generate_series(1, {rows})", at=ADDRESS)
    return count(client, at=ADDRESS)


def standbys(cluster, primary):
    return [host for host in cluster.nodes if host.powered and host is not primary]


def wait_healthy(cluster, **where):
    """Returns the one primary, once the other hosts stream from it and the agent has scored them."""
    primary = cluster.wait_started(*PRIMARY, **where)
    others = standbys(cluster, primary)
    streaming = "SELECT application_name FROM pg_stat_replication WHERE state = 'streaming' ORDER BY 1"
    wait_for(lambda: sql(primary, streaming).split() == [host.name for host in others], "the standbys to stream")
    for host in others:
        cluster.wait_started(f"db@{host}", on=host)
        wait_for(lambda host=host: score(cluster, host) > 1, f"{host}'s score")
        assert sql(host, "SELECT pg_is_in_recovery()") == "t"
        assert ADDRESS not in host.out("ip address")
    assert sql(primary, "SELECT pg_is_in_recovery()", at=ADDRESS) == "f"
    assert not cluster.resets()
    return primary


def score(cluster, host):
    return int(cluster.status()["nodes"][host.name]["attributes"].get("master-db", {}).get("value", 0))


def wait_seasoned(primary):
    """A standby that has only just started yields in a failover, whatever its score."""

    def seasoned():
        arrivals = record_of(primary, "db/primary").election.arrivals
        return [each.until for each in arrivals.values()] == [None] * 3

    wait_for(seasoned, "the standbys to have run beside the primary for long enough")


def wait_for_rows(hosts, rows):
    wait_for(lambda: all(count(host, check=False) == rows for host in hosts), f"{rows} rows on {hosts}")


def started_at(host):
    return sql(host, "SELECT pg_postmaster_start_time()", check=False)


def kill_postgres(host):
    """Returns once a new one answers."""
    before = started_at(host)
    host.run(f"main=$(head -1 {DATA}/postmaster.pid); kill -KILL $main $(pgrep -P $main)")
    wait_for(lambda: started_at(host) not in ("", before), f"PostgreSQL to run again on {host}")


def test_the_copy_that_was_the_primary_is_promoted_first(cluster):
    assert wait_healthy(cluster) is cluster.nodes[0]
    assert insert(cluster, 1000) == "1000"
    wait_for_rows(cluster.nodes, "1000")


def test_a_switchover_keeps_every_row_and_the_old_primary_follows(cluster):
    target = standbys(cluster, wait_healthy(cluster))[-1]
    rows = insert(cluster, 1000)
    cluster.hactl("move", "db/primary", target.name, "--timeout=2m")
    assert count(wait_healthy(cluster, on=target), at=ADDRESS) == rows
    assert "received the shutdown checkpoint" in target.journal()
    wait_for_rows(cluster.nodes, insert(cluster, 1000))


def test_a_crashed_primary_is_recovered_with_the_rows_that_only_it_has(cluster):
    old = wait_healthy(cluster)
    old.run(["kill", "-STOP", *sql(old, "SELECT pid FROM pg_stat_replication").split()])
    rows = insert(cluster, 1000)
    assert all(count(host) != rows for host in standbys(cluster, old))
    kill_postgres(old)
    assert count(wait_healthy(cluster, on=old), at=ADDRESS) == rows
    wait_for_rows(cluster.nodes, insert(cluster, 1000))


def test_a_crashed_standby_is_recovered_and_the_primary_runs_on(cluster):
    primary = wait_healthy(cluster)
    since = started_at(primary)
    kill_postgres(standbys(cluster, primary)[0])
    wait_healthy(cluster, on=primary)
    wait_for_rows(cluster.nodes, insert(cluster, 1000))
    assert started_at(primary) == since


def test_the_furthest_standby_replaces_a_dead_host_though_a_lagging_one_is_preferred(cluster):
    old = wait_healthy(cluster)
    lagging, furthest = standbys(cluster, old)
    cluster.apply(CONFIG + PREFERENCE.format(old, lagging))
    wait_seasoned(old)
    receiver = sql(lagging, "SELECT pid FROM pg_stat_wal_receiver")
    lagging.run(["kill", "-STOP", receiver])
    rows = insert(cluster, 1000)
    wait_for_rows([furthest], rows)
    assert int(count(lagging)) == int(rows) - 1000
    # This version of the agent gives the standby that lags the higher score, so only its veto can save the rows.
    wait_for(lambda: score(cluster, lagging) > score(cluster, furthest), "the scores to favour the lagging standby")

    old.power_off()
    assert cluster.wait_started(*PRIMARY, away_from=old) is furthest
    assert count(furthest, at=ADDRESS) == rows
    assert f"{furthest} is the best candidate" in lagging.journal()
    assert f"db/primary is placed on {lagging}: rule" not in "".join(host.journal() for host in cluster.nodes)
    cluster.apply(CONFIG)
    lagging.run(["kill", "-CONT", receiver], check=False)
    wait_healthy(cluster, on=furthest)
    wait_for_rows([lagging, furthest], insert(cluster, 1000))


def test_the_dead_host_is_not_started_again_until_it_is_cloned(cluster):
    primary = wait_healthy(cluster)
    old = next(host for host in cluster.nodes if not host.powered)
    since = started_at(primary)
    old.power_on()

    def refused():
        role = cluster.status()["resources"]["db/primary"]
        return role["state"] == "error" and "has probably crashed" in role["reason"]

    wait_for(refused, "the agent to refuse the stop")
    # The agent's `pg_ctl status` runs `postgres` for a moment, so only a server's own workers count.
    assert primary.ok(["pgrep", "-f", "^postgres: "])
    assert not old.ok(["pgrep", "-f", "^postgres: "])
    rows = insert(cluster, 1000)
    clone(old, primary.address)
    wait_healthy(cluster, on=primary)
    wait_for_rows(cluster.nodes, rows)
    assert started_at(primary) == since


def test_a_standby_comes_back_from_a_power_cut_by_itself(cluster):
    primary = wait_healthy(cluster)
    standby = standbys(cluster, primary)[0]
    standby.power_off()
    rows = insert(cluster, 1000)
    standby.power_on()
    wait_for_rows([standby], rows)
    wait_healthy(cluster, on=primary)


def test_the_primary_is_recovered_after_a_power_cut_of_every_host(cluster):
    primary = wait_healthy(cluster)
    rows = insert(cluster, 1000)
    for host in cluster.nodes:
        host.power_off()
    for host in cluster.nodes:
        host.power_on(wait=False)
    for host in cluster.nodes:
        host.wait_booted()
    wait_for(lambda: count(primary, at=ADDRESS, check=False) == rows, "the rows to be served again")
    wait_healthy(cluster, on=primary)
