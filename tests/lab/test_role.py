"""A primary role by commands, over real Redis. It always starts empty, and the first time as a primary."""

import json
import os
import signal
from pathlib import Path

from tests.lab.host import wait_until
from tests.lab.lab import SHORT

ROLE = "kv/primary"
TOOL = str(Path(__file__).parents[2] / "etc/examples/redis-role")
SERVER = ["redis-server", "--protected-mode", "no", "--dir", "/run", "--save", "", "--repl-diskless-sync-delay", "0"]
# If it came back from a crash as an empty primary, a follower could copy that before its demotion.
START = 'rm -f /run/dump.rdb; mkdir /run/started || set -- "$@" --replicaof 127.0.0.1 1; exec "$@"'
CONFIG = f"""
[resources.kv]
type = "process"
command = {json.dumps(["sh", "-c", START, "sh", *SERVER])}
replicas = "all"

[resources.kv.primary]
promote = ["{TOOL}", "promote"]
demote = ["{TOOL}", "demote"]
is_primary = ["{TOOL}", "is-primary"]
position = ["{TOOL}", "position"]
follow = ["{TOOL}", "follow"]
"""


def ask(host, *words):
    return host.run("redis-cli", *words).stdout.strip()


def pid_on(host):
    return int(ask(host, "INFO", "server").partition("process_id:")[2].split()[0])


def followed(lab, but=None):
    """Waits for a primary that both others follow, and returns its host."""

    def holder(state):
        record = state.resources.get(ROLE)
        up = record and record.status.state == "started" and record.election.term
        followers = [host for host in lab.hosts if up and host.name in record.election.following]
        return len(followers) == 2 and lab[record.status.node] is not but and lab[record.status.node]

    return lab.until(holder, "a primary with two followers")


def test_the_role_moves_and_outlives_a_crash_and_a_cut_cable(lab):
    lab = lab(timings=SHORT._replace(stop_grace=6))
    lab.start(CONFIG)
    first, second, _ = lab.hosts
    lab.until(lambda state: sum(each.status.state == "started" for each in state.resources.values()) == 3, "replicas")
    assert [ask(host, "ROLE").split()[0] for host in lab.hosts] == ["slave"] * 3
    first.hactl("promote", "kv", first.name, "--accept-loss")  # No replica has data, so none has a position.
    assert ask(followed(lab), "SET", "key", "kept") == "OK"

    first.hactl("move", ROLE, second.name)
    assert (followed(lab), ask(second, "GET", "key")) == (second, "kept")

    os.kill(second.processes()[pid_on(second)], signal.SIGKILL)
    old = followed(lab, but=second)
    assert [ask(host, "GET", "key") for host in lab.hosts] == ["kept"] * 3

    pid = pid_on(old)
    lab.isolate(old)
    wait_until(lambda: any(ask(host, "ROLE").startswith("master") for host in lab.others(old)), "a new primary")
    assert ask(old, "SET", "key", "lost").startswith("READONLY")
    lab.network.heal()
    followed(lab, but=old)
    assert [ask(host, "GET", "key") for host in lab.hosts] == ["kept"] * 3
    assert (pid_on(old), lab.resets()) == (pid, [])
