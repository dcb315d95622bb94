"""Events, the config's history and the nodes' logs say who asked, and why a resource started or stopped."""

import dataclasses
import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from hacore.records import keys
from hacore.records.requests import Request, SetStopped
from hacore.store.base import Put
from hactl.client import caller
from hactl.sim.world.host import SimHost
from tests.unit.simulated import DB, Cluster

ON_ALPHA = 'running = { db = "alpha" }'
GUEST = '[resources.db]\ntype = "vm"\ndomain = "db"\n'
PREFERS = '[rules.home]\ntype = "node-affinity"\nresources = ["db"]\nnodes = ["alpha"]\nstrict = false\n'


@pytest.fixture
def alice(monkeypatch):
    seams = SimHost.seams

    def with_user(self, process, program):
        return dataclasses.replace(seams(self, process, program), user=lambda: "alice" * (program == "hactl"))

    monkeypatch.setattr(SimHost, "seams", with_user)


def last(cluster, node, words):
    return [line for line in cluster.log(f"{node} halrm").splitlines() if words in line][-1]


def test_commands_are_named_on_both_nodes_and_a_later_failover_is_nobodys(alice):
    with Cluster(DB, ON_ALPHA) as cluster:
        cluster.boot()
        cluster.hactl("move db beta")
        assert "it moves to beta: moved by hand" in (stopped := last(cluster, "alpha", "is stopped"))
        assert "moved by hand" in (started := last(cluster, "beta", "has started"))
        assert "asked by alice on alpha" in stopped and "asked by alice on alpha; it last ran on alpha" in started
        assert "db: to move to beta (asked by alice on alpha)" in cluster.hactl("events")
        cluster.hactl("restart db")
        for words in ("is stopped", "has started"):
            assert "an operator restarts it, asked by alice" in last(cluster, "beta", words)
        cluster.hactl("stop db")
        assert "an operator stopped it, asked by alice" in last(cluster, "beta", "is stopped")
        cluster.hactl("start db")
        owner = cluster.status().resources["db"].node
        assert "asked by alice" in last(cluster, owner, "has started")
        cluster.hactl("start db")
        cluster.do(f"power {owner} off", wait=30)
        started = last(cluster, cluster.status().resources["db"].node, "has started")
        assert "its node was lost" in started and f"last ran on {owner}" in started and "alice" not in started


def test_a_return_to_a_preferred_node_names_the_rule():
    with Cluster(DB + PREFERS, ON_ALPHA) as cluster:
        cluster.boot()
        cluster.do("power alpha off", wait=30)
        heir = cluster.status().resources["db"].node
        cluster.do("power alpha on", wait=120)
        assert "rule home prefers alpha" in last(cluster, "alpha", "has started")
        assert "it moves to alpha: rule home prefers alpha" in last(cluster, heir, "is stopped")


def test_a_live_migration_is_explained_at_both_ends(alice):
    with Cluster(GUEST, ON_ALPHA) as cluster:
        cluster.boot()
        cluster.hactl("move db beta", wait=60)
        assert "it has migrated here: moved by hand" in last(cluster, "beta", "runs on this node")
        assert "it was sent to beta: moved by hand" in (stopped := last(cluster, "alpha", "is stopped"))
        assert "asked by alice" in stopped


def test_an_order_that_an_older_manager_rewrote_without_its_reason_restarts_nothing():
    with Cluster() as cluster:
        cluster.boot()
        state, before = cluster.state(), cluster.upsets()
        [(node, order)] = state.orders["db"].items()
        assert order.reason
        cluster.core.commit([], [Put(f"{keys.ORDERS}{node}/db", state.format.encode(replace(order, reason="")))])
        cluster.do(wait=30)
        assert cluster.upsets() == before and cluster.state().orders["db"][node].id == order.id


def test_a_config_revision_names_its_user_and_keeps_the_host_as_its_author(alice):
    with Cluster() as cluster:
        cluster.boot()
        files = cluster.files("alpha")
        [path] = [each for each in files if each.endswith("/etc/hacrm/cluster.toml")]
        files[path] += PREFERS.encode()
        cluster.hactl("apply", wait=20)
        assert "alice on alpha" in cluster.hactl("config history")
        first, second = json.loads(cluster.hactl("config history --json"))["revisions"]
        assert (first["user"], second["user"], second["author"]) == ("", "alice", "alpha")
        assert cluster.hactl("events").count("(asked by alice on alpha)") == 1


def test_the_manager_keeps_an_author_to_one_short_line():
    shown = Request(SetStopped(True), "eve\n\x1b[2J" + "x" * 10**5).shown_author
    assert shown.startswith("eve??[2J") and len(shown) < 200


@pytest.fixture
def processes(tmp_path, monkeypatch):
    """Makes entries in a stand-in for /proc. This process is 100."""

    def add(pid, parent=1, uid=0, login=2**32 - 1, environ=b"", words=("hactl",)):
        (folder := tmp_path / str(pid)).mkdir()
        (folder / "status").write_text(f"Name:\t{words[0]}\nPPid:\t{parent}\nUid:\t{uid}\t0\t0\t0\n")
        (folder / "loginuid").write_text(str(login))
        (folder / "environ").write_bytes(environ)
        (folder / "comm").write_text(f"{words[0]}\n")
        (folder / "cmdline").write_text("\0".join(words))

    monkeypatch.setattr(caller, "PROC", tmp_path)
    monkeypatch.setattr(os, "getpid", lambda: 100)
    monkeypatch.delenv("MAINPID", raising=False)
    add(1, parent=0)
    return add


@pytest.mark.parametrize(
    ("own", "name"),
    [
        ({}, "root"),
        ({"login": 65534, "environ": b"SUDO_USER=someone\0"}, "nobody"),
        ({"login": 0, "environ": b"A=b\0SUDO_USER=alice\0"}, "alice"),
        ({"parent": 50, "environ": b"SUDO_USER=root\0"}, "nobody"),
        ({"login": 3999999}, "uid 3999999"),
        ({"environ": b"SUDO_USER=a\n\x1b\xff" + b"x" * 999}, "a\\n\\x1b\\udcff".ljust(64, "x")),
    ],
)
def test_the_user_is_found_behind_sudo_and_su(processes, own, name):
    processes(50, uid=65534)
    processes(100, **own)
    assert caller.user() == name


def test_a_reload_names_whoever_waits_for_it_unless_that_is_in_doubt(processes, monkeypatch):
    monkeypatch.setenv("MAINPID", "7")
    monkeypatch.setenv("INVOCATION_ID", "abc")
    monkeypatch.setattr(os, "getppid", lambda: 1)
    processes(100)
    processes(20, uid=65534, words=("systemctl", "reload", "halrm"))
    processes(21, environ=b"SUDO_USER=bob", words=("systemctl", "reload", "nginx"))
    assert caller.user() == "systemctl reload"
    processes(22, environ=b"SUDO_USER=alice", words=("systemctl", "reload", "halrm"))
    assert caller.user() == "alice (systemctl reload)"
    processes(23, environ=b"SUDO_USER=bob", words=("systemctl", "reload", "hacrm.service"))
    assert caller.user() == "systemctl reload"


def test_the_real_process_table_is_understood():
    code = "import os; from hactl.client import caller as c; print(*c._uid_and_parent(os.getpid()), c.user())"
    uid, parent, name = subprocess.check_output([sys.executable, "-c", code], text=True).split(maxsplit=2)
    assert (int(uid), int(parent)) == (os.getuid(), os.getpid()) and name.strip()
