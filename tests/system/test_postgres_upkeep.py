"""What docs/postgres.md says of backups, minor upgrades and leaving hacrm. The tests run in order."""

import pytest

from tests.system.image import download
from tests.system.manual import follow, steps_in
from tests.system.nspawn import wait_for
from tests.system.postgres import ADDRESS, local, recipes_database, role, wait_for_standbys, writing

ETC = "/etc/postgresql/15/main"
ARCHIVE = """
archive_mode = on
archive_command = 'test ! -f /shared/wal/%f && cp %p /shared/wal/%f'
restore_command = 'cp /shared/wal/%f %p'
"""
BASE_BACKUP = f"""
install -d -o postgres -g postgres -m 700 /srv/restored
PGPASSWORD=backup runuser -u postgres -- pg_basebackup -h {ADDRESS} -U backup --checkpoint=fast -D /srv/restored
"""


@pytest.fixture(scope="module")
def cluster():
    with recipes_database() as made:
        yield made


def notes(host, port=5432):
    return set(host.out(f"runuser -u postgres -- psql -XAtq -p {port} -c 'SELECT note FROM notes' app").split())


def started(host):
    return local(host, "SELECT pg_postmaster_start_time()")


def test_a_minor_upgrade_restarts_nothing_until_hactl_does_and_the_primary_moves_once(cluster):
    wait_for_standbys(cluster)
    download("postgresql-15", cluster.lab.shared)
    before, promotions = [started(host) for host in cluster.nodes], len(role(cluster)["promotions"])
    with writing(cluster.lab) as writer:
        for host in cluster.nodes:  # The same version runs the same scripts as a newer one.
            host.run("dpkg --install /shared/postgresql-15_*.deb")
        install, restart = steps_in("docs/postgres.md", "## Minor upgrades")
        follow(cluster.lab, [install])
        assert [started(host) for host in cluster.nodes] == before
        follow(cluster.lab, [restart])
        primary = wait_for_standbys(cluster, "db-address")
        writer.wait_for_a_row()
    assert not {started(host) for host in cluster.nodes} & set(before)
    assert len(role(cluster)["promotions"]) == promotions + 1
    assert writer.acknowledged() <= notes(primary)


def test_a_base_backup_and_the_archive_restore_outside_hacrm(cluster):
    (cluster.lab.shared / "wal").mkdir()
    cluster.lab.run(["chmod", "a+rwx", cluster.lab.shared, cluster.lab.shared / "wal"])
    for host in cluster.nodes:
        host.write(f"{ETC}/conf.d/archive.conf", ARCHIVE)
        host.run(f"echo 'host replication backup 192.0.2.0/24 scram-sha-256' >> {ETC}/pg_hba.conf")
    cluster.hactl("restart", "db")
    primary = wait_for_standbys(cluster, "db-address")
    spare = next(host for host in cluster.nodes if host is not primary)
    local(primary, "CREATE ROLE backup LOGIN REPLICATION PASSWORD 'backup'")
    spare.run(BASE_BACKUP)
    cluster.hactl("move", "db/primary", spare.name)
    assert wait_for_standbys(cluster, "db-address") is spare
    local(spare, "INSERT INTO notes VALUES ('after-the-move')", "app")
    segment = local(spare, "SELECT pg_walfile_name(pg_switch_wal())")
    wait_for(lambda: local(spare, "SELECT last_archived_wal FROM pg_stat_archiver") >= segment, "the archive")

    spare.run("""
        cd /srv/restored; rm standby.signal
        runuser -u postgres -- touch recovery.signal postgresql.conf
        echo "restore_command = 'cp /shared/wal/%f %p'" > postgresql.conf
        echo 'local all postgres peer' > pg_hba.conf
        runuser -u postgres -- /usr/lib/postgresql/15/bin/pg_ctl -D . -o '-p 5444' -l log start
    """)
    recovering = "runuser -u postgres -- psql -XAtq -p 5444 -c 'SELECT pg_is_in_recovery()'"
    wait_for(lambda: spare.out(recovering) == "f", "the restored copy to open")
    assert notes(spare, 5444) == notes(spare) >= {"after-the-move"}
    spare.run("runuser -u postgres -- /usr/lib/postgresql/15/bin/pg_ctl -D /srv/restored stop")
    assert wait_for_standbys(cluster, "db-address") is spare


def test_a_database_that_has_left_hacrm_runs_on_and_takes_writes_after_a_reboot(cluster):
    primary = wait_for_standbys(cluster)
    before = started(primary)
    cluster.hactl("ignore", "db")
    cluster.apply("")
    assert started(primary) == before
    primary.run(f"""
        sed -i '/# hacrm keeps this line$/d' {ETC}/postgresql.conf {ETC}/pg_hba.conf
        rm /var/lib/postgresql/15/main/standby.signal
        echo auto > {ETC}/start.conf
    """)
    primary.reboot()
    local(primary, "INSERT INTO notes VALUES ('alone')", "app")
    assert {"hello", "alone"} <= notes(primary)
