"""What hacrm finds on hosts that have PostgreSQL already. It touches no data that it was not told to."""

import shutil
import subprocess

from tests.lab.host import wait_until
from tests.lab.postgres import AS_POSTGRES, BIN, VERSION, Postgres, Writer, config
from tests.system.test_postgres import TIMINGS, assert_nothing_lost, role, set_aside, started, until_reason


def start_by_hand(host, check=True):
    host.run("pg_ctlcluster", "--skip-systemctl-redirect", VERSION, "main", "start", check=check)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_among_primaries_from_one_image_the_operator_chooses_and_that_one_runs_on(lab):
    lab = lab(timings=TIMINGS, peers=True)
    db = Postgres(lab, data_on=lab.hosts, settings="listen_addresses = '*'\n")
    first, chosen, third = lab.hosts

    def prepare(host):
        db.prepare(host)
        if host is first:
            subprocess.run(["cp", "-a", db.data(first), lab.folder / "image"], check=True)
        else:
            shutil.rmtree(db.data(host))
            subprocess.run(["cp", "-a", lab.folder / "image", db.data(host)], check=True)
        start_by_hand(host)
        db.sql(host, f"insert into rows values ({lab.hosts.index(host)})")

    lab.start(config(), before_daemons=prepare)
    until_reason(lab, "db/primary", "a primary runs on each of node1, node2, node3")
    lab.until(lambda state: not any(each.status.unsettled for each in state.resources.values()), "no more to happen")
    assert db.writable() == lab.hosts
    server = db.postmaster(chosen)
    first.hactl("promote", "db", chosen.name)
    wait_until(lambda: ["has other data" in why for why in role(lab)["not_following"].values()] == [True] * 2, "both")
    assert db.writable() == [chosen] and (db.rows(first), db.rows(third)) == ({0}, {2})
    assert "move the role first" in first.hactl("reinit", "db@node2", status=1)

    first.hactl("reinit", "db@node1", "db@node3")
    assert db.rows(first) == db.rows(third) == {1} and len(set_aside(db, first)) == 1
    assert db.wait_healthy() is chosen and db.postmaster(chosen) == server
    assert "wal_log_hints" in role(lab)["problem"]

    # Nobody can start a replica as a primary, not even the one that was the primary.
    first.hactl("stop", "db")
    start_by_hand(chosen, check=False)  # hacrm may stop it again at once.
    wait_until(lambda: "database system is ready to accept read-only" in db.log(chosen), "a standby")


def test_a_primary_with_standbys_of_its_own_is_adopted_with_no_restart_and_no_clone(lab):
    lab = lab(timings=TIMINGS, peers=True)
    db = Postgres(lab, settings="listen_addresses = '*'\nwal_log_hints = on\n")
    primary, heir, _ = lab.hosts

    def prepare(host):
        db.prepare(host)
        if host is primary:
            with open(db.disk(host, f"/etc/postgresql/{VERSION}/main/pg_hba.conf"), "a") as access:
                access.write("host replication postgres 192.0.2.0/24 trust\n")
        else:
            clone = [BIN / "pg_basebackup", "--write-recovery-conf", "--checkpoint=fast", f"--host={primary.address}"]
            host.run(*AS_POSTGRES, *clone, f"--pgdata=/var/lib/postgresql/{VERSION}/main", check=True)
        start_by_hand(host)
        servers.append(db.postmaster(host))

    servers = []
    lab.start(config(), before_daemons=prepare)
    assert db.wait_healthy() is primary and [db.postmaster(host) for host in lab.hosts] == servers
    with Writer() as writer:
        writer.wait()
        primary.hactl("move", "db/primary", heir.name)
        assert assert_nothing_lost(db, writer) is heir
    assert "cloned" not in lab.story()


def test_outside_debians_layout_each_flaw_of_a_host_is_named_and_no_file_is_touched(lab):
    lab = lab(timings=TIMINGS, peers=True)
    db = Postgres(lab, data_on=[])
    good, foreign, full = lab.hosts
    inside = "/var/lib/postgresql/own place/data"

    def prepare(host):
        db.prepare(host)
        host.run(*AS_POSTGRES, "mkdir", "-p", inside, check=True)
        if host is good:
            host.run(*AS_POSTGRES, BIN / "initdb", "--no-sync", "--auth-local=peer", inside, check=True)
        elif host is foreign:
            (db.disk(host, inside) / "holiday.jpg").write_text("precious")
        else:
            host.run("mount", "-t", "tmpfs", "-o", "size=8m", "small", inside.rpartition("/")[0], check=True)

    lab.start(f'[resources.db]\ntype = "postgres"\ndata_dir = "{inside}"\nbin_dir = "{BIN}"\n', before_daemons=prepare)
    until_reason(lab, "db@node2", "holds files, but no database")
    until_reason(lab, "db/primary", "any replica may have the newest data")
    (db.disk(foreign, inside) / "PG_VERSION").write_text("9\n")
    before = files_of(db.disk(foreign, inside))
    until_reason(lab, "db@node2", "has data of PostgreSQL 9")
    good.hactl("promote", "db", good.name, "--accept-loss")
    wait_until(lambda: "a clone needs" in role(lab)["not_following"].get(full.name, ""), "the full disk to show")
    assert files_of(db.disk(foreign, inside)) == before

    shutil.rmtree(db.disk(foreign, inside))
    full.run("mount", "-o", "remount,size=1g", inside.rpartition("/")[0], check=True)
    wait_until(lambda: role(lab)["synchronous"] == [foreign.name, full.name], "both clones", every=0.5)
    good.hactl("move", "db/primary", full.name)
    wait_until(lambda: role(lab)["synchronous"] == [good.name, foreign.name], "the others to follow", every=0.5)


def test_a_missing_cluster_a_limit_that_is_too_low_and_a_full_disk_are_named(lab):
    lab, db = started(lab)
    primary, other, full = lab.hosts
    db.wait_healthy()
    primary.hactl("stop", "db@node2", "db@node3")
    etc = db.disk(other, f"/etc/postgresql/{VERSION}/main")
    before, away = files_of(db.data(other)), etc.rename(etc.with_name("away"))
    small = "mount -t tmpfs -o size=200m,uid=$(id -u postgres),mode=755 small $0"
    fill = f"cd $0; {small}; cp -a . $0; ! cat /dev/zero > $0/fill"
    full.run("sh", "-ec", fill, f"/var/lib/postgresql/{VERSION}", check=True)
    primary.hactl("start", "db@node2", "db@node3", "--no-wait")
    until_reason(lab, "db@node2", f"there is no cluster {VERSION}/main; run `pg_createcluster {VERSION} main`")
    until_reason(lab, "db@node3", "is full, so make room there")
    assert files_of(db.data(other)) == before

    (away / "conf.d/low.conf").write_text("max_connections = 20\n")
    away.rename(etc)
    until_reason(lab, "db@node2", "max_connections = 20 is a lower setting than on the primary")
    (etc / "conf.d/low.conf").unlink()
    full.run("rm", f"/var/lib/postgresql/{VERSION}/fill", check=True)
    assert db.wait_healthy() is primary
    assert lab.story().count("is cloned") == 2  # Those are the first two.
