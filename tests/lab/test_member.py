"""The real EtcdMember with two real etcds. The test takes the part of `hacrm`, and no daemon runs."""

import asyncio
import os
import threading
import time
from contextlib import contextmanager

import pytest

from hacore.store.base import Put, StoreError
from hacore.store.mirror import Mirror
from hacrm.two_hosts.seams import MemberError
from hacrm.two_hosts.wal import Wal
from tests.lab.host import PATIENCE, wait_until
from tests.lab.member_driver import MemberDriver
from tests.lab.network import run

CYCLES = int(os.environ.get("MEMBER_CYCLES", 3))
SETTINGS = "/run/hacrm/etcd.env"


def boot(lab, **options):
    lab = lab(two_hosts=True, **options)
    for host in lab.hosts:
        host.power_on(services=["systemd"])
        host.member, host.data = MemberDriver(host), None
    return lab, *lab.hosts


def new_data(host):
    host.data = os.urandom(6).hex()
    return host.data


def retried(call, *arguments):
    """A loaded machine can cost etcd its leader at any time."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return call(*arguments)
        except (MemberError, StoreError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def add_learner(host):
    return retried(lambda: next((other["id"] for other in host.member.others()), None) or host.member.add_learner())


def join(lab, host, survivor, restart=True):
    learner = add_learner(survivor)
    host.member.start(new_data(host))
    wait_until(lambda: retried(survivor.member.promote, learner), "the learner to catch up")
    if restart:  # After it has been sent a snapshot, etcd takes 6 s to serve its clients unless it is restarted.
        host.member.stop()
        host.member.start(host.data)
    wait_until(lambda: lab.voters(host) == 2, "the new voter to serve")


def through(lab, host, work):
    async def session():
        store = lab.store_of(host)
        try:
            return await work(store)
        finally:
            await store.close()

    return asyncio.run(session())


def put(lab, host, *keys):
    for key in keys:
        retried(through, lab, host, lambda store, key=key: store.commit([], [Put(key, b"x")]))
    return set(keys)


def stored(lab, host):
    return set(retried(through, lab, host, lambda store: store.read("")).entries)


def lose(lab, host):
    """As a power cut, but it spares the test a boot."""
    lab.isolate(host)
    host.member.stop()
    lab.network.heal()


def flags_of(host):
    return host.path(SETTINGS).read_text()


def environment_of_etcd(host):
    with open(f"/proc/{host.pid('etcd')}/environ") as file:
        return dict(pair.split("=", 1) for pair in file.read().split("\0") if pair)


@contextmanager
def mirrored(lab, host):
    """A Mirror of that host's member, like its daemons', which runs in a thread."""
    loop, store = asyncio.new_event_loop(), lab.store_of(host)
    mirror = Mirror(store, "", lambda _: None)
    task = loop.create_task(mirror.run())
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
    thread.start()
    try:
        yield mirror
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.run_until_complete(store.close())
        loop.close()


def acknowledge_behind_the_followers_back(lab, leader, follower):
    """Returns a key that was committed while only long packets reached the follower, which never heard of that."""
    key = os.urandom(6).hex()
    # The limit is above the MTU, so TCP cannot get the news through by sending it again in a longer packet.
    rule = f"ip saddr {leader.address} ip length < 1600 drop"
    table = f"table ip deaf {{ chain input {{ type filter hook input priority 0; {rule}; }}; }}"

    async def commit(store):
        await store.read("")
        run(*follower.entered("nft", "-f", "-"), stdin=table)
        return await store.commit([], [Put(key, bytes(2000))], timeout=1) and key

    try:
        return through(lab, leader, commit)
    except StoreError:
        run(*follower.entered("nft", "flush", "ruleset"))
        return None


def test_a_plain_force_loses_an_acknowledged_commit_and_go_alone_keeps_it(lab):
    lab, leader, follower = boot(lab)
    leader.member.found(new_data(leader))
    join(lab, follower, leader, restart=False)

    def acknowledged():
        lab.lead_etcd(leader)
        return acknowledge_behind_the_followers_back(lab, leader, follower)

    key = wait_until(acknowledged, "a commit")
    leader.power_off()
    follower.member.stop()
    real, copy = follower.etcd_data / follower.data, follower.etcd_data / "copy"
    run("cp", "-a", real, copy)
    log = Wal(real).check()
    assert log.state.commit < log.last

    follower.path(SETTINGS).write_text(f"ETCD_DATA_DIR={copy}\nETCD_FORCE_NEW_CLUSTER=true\n")
    assert follower.systemctl("start") == 0
    assert key not in stored(lab, follower)

    follower.member.go_alone(follower.data)
    assert key in stored(lab, follower)


def test_each_host_in_turn_goes_alone_and_takes_the_other_back(lab):
    lab, first, second = boot(lab, tls=True, etcd_settings={"ETCD_SNAPSHOT_COUNT": 5})
    first.member.found(new_data(first))
    assert "new" not in flags_of(first)
    written, survivor, lost = set(), first, second
    with mirrored(lab, first) as one, mirrored(lab, second) as two:
        mirrors = {first: one, second: two}
        for cycle in range(CYCLES):
            join(lab, lost, survivor, restart=cycle % 10 != 9)
            assert environment_of_etcd(survivor)["ETCD_ELECTION_TIMEOUT"] == "500"
            assert [other.get("foreign", False) for other in retried(lost.member.others)] == [False]
            lost.member.discard([lost.data])
            assert len(os.listdir(lost.etcd_data)) <= 2
            written |= put(lab, lost, *(f"{cycle}/{number}" for number in range(3 + cycle % 5)))
            wait_until(lambda all=written: set(one.entries) == set(two.entries) == all, "both mirrors")

            survivor, lost = lost, survivor
            lab.lead_etcd(survivor if cycle % 4 > 1 else lost)
            survivor.member.check(survivor.data)
            written |= put(lab, lost, f"{cycle}/last")
            lose(lab, lost)
            began = time.monotonic()
            survivor.member.go_alone(survivor.data)
            alone = time.monotonic()
            written |= put(lab, survivor, f"{cycle}/alone")
            wait_until(lambda m=mirrors[survivor], all=written: set(m.entries) == all, "the mirror", every=0.005)
            print(f"alone after {alone - began:.3f} s, and mirrored {time.monotonic() - alone:.3f} s later")
            assert survivor.member.others() == []
            assert "FORCE" not in flags_of(survivor)


def test_learners_and_stale_members_and_starts_that_were_cut_short(lab):
    lab, first, second = boot(lab, etcd_settings={"ETCD_SNAPSHOT_COUNT": 5})
    for host in lab.hosts:
        (host.etcd_data / new_data(host) / "member/snap").mkdir(parents=True)
        (host.etcd_data / host.data / "member/snap/db").write_bytes(b"half" * 1024)
        assert not host.member.has_data(host.data)
    first.member.found(first.data)

    add_learner(first)
    second.member.start(second.data)
    wait_until(lambda: "still copying the other host's data" in refusal(lab, second), "the learner's refusal")
    written = put(lab, first, *map(str, range(15)))  # These put the learner into a snapshot.
    learner = second.pid("etcd")
    with pytest.raises(MemberError, match="cannot go on alone, because it has no"):
        second.member.go_alone(second.data)
    second.member.start(second.data)
    assert second.pid("etcd") == learner

    first.member.go_alone(first.data)
    assert first.member.others() == []
    assert stored(lab, first) == written

    # A member that is dropped exits with 0 when it meets the other, and never shows its old data.
    join(lab, second, first)
    lab.isolate(second)
    first.member.go_alone(first.data)
    lab.network.heal()
    wait_until(lambda: second.run("systemctl", "is-active", "hacrm-etcd").stdout == "inactive\n", "its exit")
    assert "once hacrm has made it the only one" in refusal(lab, second)
    assert lab.serving() is first
    before = starts(second)
    second.member.start(second.data)
    assert starts(second) > before

    # A flag that a crash left is cleared, and etcd runs on.
    plain, pid = flags_of(first), first.pid("etcd")
    first.path(SETTINGS).write_text(f"{plain}ETCD_FORCE_NEW_CLUSTER=true\n")
    first.member.start(first.data)
    assert (flags_of(first), first.pid("etcd")) == (plain, pid)
    first.member.stop()
    first.member.start(first.data)
    assert stored(lab, first) == written


def starts(host):
    return (host.folder / "systemd.log").read_text().count("etcd started")


def refusal(lab, host):
    with pytest.raises(StoreError) as caught:
        through(lab, host, lambda store: store.read("", timeout=0.3))
    return str(caught.value)
