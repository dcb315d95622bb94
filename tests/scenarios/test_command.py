"""`hactl sim` as its users run it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from hactl.sim.random.generator import make_up

HACTL = Path(sys.executable).with_name("hactl")

CLUSTER = """
[resources.db]
type = "process"
command = ["serve"]

[resources.guest]
type = "vm"
domain = "guest"

[sim]
hosts = ["node1", "node2", "node3"]
running = { db = "node1", guest = "node2" }

[[sim.steps]]
wait = "15s"
"""


def sim(tmp_path, text, *options, hash_seed="0"):
    (tmp_path / "s.toml").write_text(text)
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.run([HACTL, "sim", "s.toml", *options], cwd=tmp_path, env=env, capture_output=True, text=True)


def step(wait, *do, checks=""):
    return f"[[sim.steps]]\ndo = {json.dumps(do)}\nwait = {wait}\n{checks}\n"


def test_json_tells_what_happened_on_the_hosts(tmp_path):
    steps = step(5, "hactl move guest node3") + step(25, "pause node1 halrm") + step(0, "hactl stop db")
    done = sim(tmp_path, CLUSTER + steps, "--json")
    document = json.loads(done.stdout)
    assert (done.returncode, document["ok"], done.stderr) == (0, True, "")
    assert [(each["time"], each["exits"]) for each in document["steps"]] == [
        (15, []),
        (20, [0]),
        (45, []),
        (45, [None]),
    ]
    assert document["steps"][2]["running"] == {"db": ["node2"], "guest": ["node3"]}
    assert document["steps"][2]["status"]["resources"]["db"]["node"] == "node2"
    assert [{key: value for key, value in event.items() if key != "time"} for event in document["events"]] == [
        {"kind": "migrate", "resource": "guest", "node": "node3", "from": "node2"},
        {"kind": "reset", "node": "node1"},
        {"kind": "stop", "resource": "db", "node": "node1"},
        {"kind": "start", "resource": "db", "node": "node2"},
    ]


def test_every_check_that_fails_is_told(tmp_path):
    checks = 'expect = { db = "node3" }\nexits = [1]\nresets = ["node1"]\nmoves = 0\nimbalance = 0.1\n'
    done = sim(tmp_path, CLUSTER + step(5, "hactl move guest node3", checks=checks + 'states = { db = "error" }'), "-q")
    assert done.returncode == 1
    assert done.stdout.count("Step 2: ") == 6
    assert "db should be on node3, but it runs on node1" in done.stdout


def test_a_false_confirmation_breaks_the_invariant(tmp_path):
    steps = step(5, "hactl disarm") + step(30, "network node1 off") + step(5, "hactl arm --no-wait")
    done = sim(tmp_path, CLUSTER + steps + step(20, "hactl node confirm-off node1"), "--json")
    assert done.returncode == 1
    assert {problem["kind"] for problem in json.loads(done.stdout)["problems"]} == {"invariant"}


def test_a_copy_started_by_hand_is_reported_and_not_counted(tmp_path):
    done = sim(tmp_path, CLUSTER + step(1, "by-hand start db node3", checks="moves = 0"))
    assert done.returncode == 0
    assert "db runs on node3 while it runs on node1" in done.stdout


def test_a_malformed_scenario_exits_2(tmp_path):
    done = sim(tmp_path, CLUSTER + step(1, "power node7 off"))
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("s.toml:17: sim.steps[1].do[0]: ")


def test_several_files_give_one_document(tmp_path):
    (tmp_path / "t.toml").write_text(CLUSTER + 'expect = { db = "stopped" }')
    document = json.loads(sim(tmp_path, CLUSTER, "t.toml", "--json").stdout)
    assert not document["ok"]
    assert [(each["file"], each["ok"]) for each in document["scenarios"]] == [("s.toml", True), ("t.toml", False)]


def test_one_seed_gives_one_history_whatever_the_hash_seed(tmp_path):
    names = [f"{seed}.toml" for seed in range(1, 5)]
    for seed, name in enumerate(names, 1):
        (tmp_path / name).write_text(make_up(seed))
    first, second = (sim(tmp_path, make_up(0), *names, "-v", hash_seed=each) for each in ("1", "2"))
    assert first.stdout == second.stdout
    assert (first.stderr, "scenarios passed" in first.stdout) == ("", True)


def test_another_seed_gives_another_history(tmp_path):
    assert sim(tmp_path, CLUSTER, "--seed", "1").stdout != sim(tmp_path, CLUSTER, "--seed", "2").stdout


def test_a_random_batch_on_two_processes():
    done = subprocess.run(
        [HACTL, "sim", "--random", "16", "--seed", "100", "--jobs", "2", "--json"], capture_output=True
    )
    assert json.loads(done.stdout) == {"ok": True, "seed": 100, "histories": 16, "failures": []}
