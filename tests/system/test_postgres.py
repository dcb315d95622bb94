"""Debian's PostgreSQL under a writing client, on lab hosts. It needs root, for the user `postgres`."""

import os
import shutil
import signal

from tests.lab.host import wait_until
from tests.lab.lab import Timings
from tests.lab.postgres import VERSION, Postgres, Writer, config

TIMINGS = Timings(10, 3, 0.5, 1)  # Beside other labs, a daemon can take six seconds to start.
FORGIVING = 'failure_window = "1s"\nretry_delay = "1s"\n'


def started(lab, more="", hosts=3, **options):
    lab = lab(hosts, hosts, timings=TIMINGS, peers=True)
    return lab, Postgres(lab, **options).start(config(FORGIVING + more))


def assert_nothing_lost(db, writer):
    """Returns the primary."""
    writer.wait()
    acknowledged, primary = writer.numbers(), db.wait_healthy()
    for host in filter(lambda host: host.on, db.lab.hosts):
        wait_until(lambda host=host: acknowledged <= db.rows(host), f"every acknowledged row on {host}", every=0.2)
    return primary


def role(lab):
    return lab.status()["replicated"]["db"]["primary"]


def until_reason(lab, name, words):
    return lab.until(lambda state: name in state.resources and words in state.resources[name].status.reason, words)


def until_members(lab, *hosts):
    names = tuple(sorted(host.name for host in hosts))
    lab.until(lambda state: state.resources["db/primary"].election.quorum.members == names, f"the set to be {names}")


def until_next_term(lab, fault):
    term = lab.state().resources["db/primary"].election.term
    fault()
    lab.until(lambda state: state.resources["db/primary"].election.term > term, "the next term")


def set_aside(db, host):
    return list(db.data(host).parent.glob("main.old-*"))


def test_moves_and_crashes_lose_no_commit(lab):
    """The archiver is stuck throughout, which would hold up a fast shutdown for ever."""
    lab, db = started(lab, settings="archive_mode = on\narchive_command = 'sleep infinity'\n")
    first, second, third = lab.hosts
    assert db.wait_healthy() is first
    with Writer() as writer:
        db.sql(first, "select pg_switch_wal()")
        first.hactl("move", "db/primary", second.name)
        assert assert_nothing_lost(db, writer) is second

        db.freeze(third, "walreceiver")
        until_members(lab, first)
        assert role(lab)["could_take_over"] == [first.name]
        assert "has not caught up" in first.hactl("move", "db/primary", third.name, status=1)
        first.hactl("move", "db/primary", first.name)
        db.thaw(third)
        assert assert_nothing_lost(db, writer) is first

        # The postmaster's children outlive it. After the death of one of them it would restart as the primary.
        until_next_term(lab, lambda: os.kill(db.postmaster(first), signal.SIGKILL))
        primary = assert_nothing_lost(db, writer)
        until_next_term(lab, lambda: db.kill(primary, "checkpointer"))
        primary = assert_nothing_lost(db, writer)

        servers = [db.postmaster(host) for host in lab.hosts]
        for host in lab.hosts:
            host.signal("halrm", signal.SIGKILL)
        for host in lab.hosts:
            lab.heartbeat(host)
        assert assert_nothing_lost(db, writer) is primary
        assert [db.postmaster(host) for host in lab.hosts] == servers
    promotions = role(lab)["promotions"]
    assert [each["timeline"] for each in promotions] == [2, 3, 4, 5, 6] and promotions[-1]["node"] == primary.name
    assert lab.resets() == []

    password = db.disk(first, db.data(first).relative_to(db.disk(first, "/")).as_posix() + ".hacrm/pgpass").read_text()
    password = password.strip().rpartition(":")[2]
    everything = lab.with_store(lambda store: store.read(""))
    assert len(password) == 64 and password not in repr(everything.entries) + lab.story() + db.log(primary)


def test_a_dead_primary_is_replaced_by_the_standby_that_has_its_commits_and_is_rewound(lab):
    """With the archive, the old primary learns of the new timeline as it starts, and refuses to."""
    lab = lab(timings=TIMINGS, peers=True)
    (archive := lab.folder / "archive").mkdir()
    shutil.chown(archive, "postgres")
    lab.folder.chmod(0o755)
    settings = f"""
        archive_mode = on
        archive_command = 'case %f in *.history) cp %p {archive};; esac'
        restore_command = 'cp {archive}/%f %p'
        logging_collector = on
        default_transaction_isolation = serializable
    """
    db = Postgres(lab, settings=settings).start(config(FORGIVING))
    old, lagging, furthest = lab.hosts
    db.wait_healthy()
    with Writer() as writer:
        db.sql(old, "checkpoint")
        db.freeze(lagging, "walreceiver")
        writer.wait()
    old.signal("halrm", signal.SIGSTOP)  # Or it might report that its standbys have stalled.
    db.freeze(old, "walsender")
    db.sql(old, "set synchronous_commit = local; insert into rows values (-1)")
    db.sql(old, "checkpoint")
    old.power_off()
    # After a restart, a standby says that it has received only the start of its last segment.
    db.kill(lagging)
    db.kill(furthest)
    assert db.wait_healthy() is furthest
    wait_until((archive / "00000003.history").exists, "the new timeline to be archived")
    db.boot(old)
    assert db.wait_healthy() is furthest
    assert writer.numbers() <= db.rows(old) == db.rows(lagging) == db.rows(furthest) and -1 not in db.rows(old)
    assert "is rewound" in old.log() and set_aside(db, old) == []


def test_it_waits_rather_than_lose_commits_and_two_timelines_of_one_number_are_told_apart(lab):
    lab, db = started(lab)
    first, second, third = lab.hosts
    db.wait_healthy()
    first.hactl("stop", "db@node2", "db@node3")
    until_members(lab)
    until_next_term(lab, lambda: db.kill(first))
    db.sql(db.primary(), "insert into rows values (1)")
    assert "no standby is known to have its data" in " ".join(first.hactl("doctor", status=1).split())

    first.hactl("stop", "db@node1")
    first.hactl("start", "db@node2", "db@node3")
    until_reason(lab, "db/primary", "it waits for the last primary, on node1, which had no synchronous standby")
    first.hactl("promote", "db", second.name, status=1)
    first.hactl("promote", "db", second.name, "--accept-loss")
    db.sql(second, "insert into rows values (2)")
    first.hactl("start", "db@node1")
    assert db.wait_healthy() is second
    assert [each["timeline"] for each in role(lab)["promotions"]] == [2, 3, 3]
    assert db.rows(first) == db.rows(third) == {2} and len(set_aside(db, first)) == 1


def test_a_wiped_standby_and_one_whose_wal_is_gone_are_cloned(lab):
    lab, db = started(lab, 'sync = "strict"\n', settings="max_slot_wal_keep_size = 16MB\nwal_keep_size = 0\n")
    primary, wiped, outdated = lab.hosts
    db.wait_healthy()
    with Writer() as writer:
        primary.hactl("stop", "db@node3")
        until_members(lab, wiped)
        for _ in range(4):
            db.sql(primary, "create table filler (); drop table filler; select pg_switch_wal(); checkpoint")
        assert db.sql(primary, "select wal_status from pg_replication_slots where slot_name = 'hacrm_node3'") == "lost"

        primary.hactl("stop", "db@node2")
        waiting = "select count(*) > 0 from pg_stat_activity where wait_event = 'SyncRep'"
        wait_until(lambda: db.sql(primary, waiting) == "t", "a commit to wait")
        assert role(lab)["synchronous"] == [wiped.name]
        db.wipe(wiped)
        primary.hactl("start", "db@node2", "db@node3")
        assert assert_nothing_lost(db, writer) is primary
    assert "no longer has the WAL" in outdated.log() and len(set_aside(db, outdated)) == 1


def test_a_list_that_the_server_has_yet_to_read_is_undone_and_paused_replay_holds_up_no_failover(lab):
    lab, db = started(lab)
    old, *standbys = lab.hosts
    db.wait_healthy()
    conf = db.disk(old, f"/etc/postgresql/{VERSION}/main/hacrm.conf")
    conf.write_text(conf.read_text().replace('"node3"', '"other"'))
    wait_until(lambda: '"node2", "node3"' in conf.read_text(), "the file to have the list again")

    with Writer() as writer:
        old.signal("halrm", signal.SIGSTOP)  # Or it would drop the standbys from its list, as they do not follow.
        for host in standbys:
            db.sql(host, "select pg_wal_replay_pause()")
        writer.wait()
        old.power_off()
        assert writer.numbers() <= db.rows(db.primary(standbys))
