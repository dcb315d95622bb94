"""`hactl explain`, `rules`, `plan` and `snapshot`, against the real daemons on the simulator's hosts."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from hacore.config.mistakes import InvalidConfig
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario, read_scenario
from hactl.sim.world.world import CLUSTER_FILE, World
from tests.unit.hactl.commands.keyboard import Keyboard
from tests.unit.hactl.commands.running import conforming, process

CONFIG = """
[resources.db]
type = "process"
command = ["db"]

[resources.web]
type = "process"
command = ["web"]
requires = ["db"]

[resources."vm:1"]
type = "vm"
domain = "one"

[rules.pin]
type = "node-affinity"
resources = ["db"]
nodes = ["a"]
strict = true

[rules.off]
type = "resource-affinity"
affinity = "negative"
resources = ["db", "web"]
enabled = false
"""
SIM = '[sim]\nhosts = ["a", "b", "c"]\nrunning = { db = "a", web = "b", "vm:1" = "c" }\n'
GROUP = '[groups.api]\ninstances = 2\n[groups.api.members.app]\ntype = "process"\ncommand = ["app", "{{index}}"]\n'


@pytest.fixture
def at():
    with closing(World(parse_scenario("test.toml", CONFIG + SIM), 1)) as world:
        world.boot()
        keyboard = Keyboard(world)
        keyboard.wait(20)
        yield keyboard


def actions(forecast):
    return sorted((each["action"], each["resource"], each["node"]) for each in forecast["actions"])


def test_explain(at):
    found = at.json("explain db")
    assert (found["node"], found["evaluated"], found["feasible"]) == ("a", 3, 1)
    assert found["nodes"]["b"] == {"feasible": False, "reason": "rule pin does not allow it", "rule": "pin"}
    assert "3 nodes evaluated, 1 feasible" in at.text("explain db")[1]
    at.json("stop web")
    assert "web would go to b: it is stopped; if it were started" in at.text("explain web")[1]
    status, text = at.text("explain wbe")
    assert status == 1 and "Did you mean web?" in text


def test_rules(at):
    assert {name: rule["state"] for name, rule in at.json("rules")["rules"].items()} == {
        "off": "disabled",
        "pin": "kept",
    }
    assert "db must run on a" in at.text("rules")[1]


def test_plan_shows_a_failure_or_a_drain_and_does_neither(at):
    assert at.json("plan")["actions"] == []
    forecast = at.json("plan --fail a")
    assert forecast["placement"] == {"db": None, "web": None, "vm:1": "c"}
    assert actions(forecast) == [("stop", "web", "b")] and "requires db" in forecast["reasons"]["web"]
    assert actions(at.json("plan --drain b --drain c")) == [("migrate", "vm:1", "a"), ("move", "web", "a")]
    assert "db would stay on a" in at.text("plan --drain a")[1]
    assert at.text("plan --fail d")[0] == 1
    assert at.running == {"db": "a", "web": "b", "vm:1": "c"}


def test_plan_shows_what_apply_would_do(at):
    edited = CONFIG.replace('["a"]', '["c"]').replace('command = ["web"]', 'command = ["web", "2"]')
    at.edit(edited.replace('domain = "one"', 'domain = "one"\nstate = "stopped"') + GROUP)
    forecast = at.json("plan")
    assert [each[:2] for each in actions(forecast)] == [
        ("move", "db"),
        ("restart", "web"),
        ("start", "api/0/app"),
        ("start", "api/1/app"),
        ("stop", "vm:1"),
    ]
    at.edit("[resources.db]\n")
    assert at.text("plan")[0] == 2


def fall_behind(at, text):
    """Revision 2 is committed, and the files here are `text`, on top of revision 1."""
    files, base = at.world.operators_host().disk.files, "/var/lib/hacrm/config-base.json"
    earlier = files[base]
    at.edit(CONFIG + GROUP)
    at.json("apply")
    at.wait(5)
    files[base] = earlier
    at.edit(text)


def test_plan_warns_of_edits_that_apply_would_refuse(at):
    fall_behind(at, CONFIG)
    (warning,) = at.json("plan")["warnings"]
    assert "were edited on top of revision 1" in warning and warning in at.text("plan")[1]
    at.json("apply", 1)
    at.edit(f"# merged\n{CONFIG}{GROUP}")
    assert at.json("plan")["warnings"] == []
    at.json("apply")


@pytest.mark.parametrize(("sync_files", "fate"), [(True, "replace"), (False, "refuse")])
def test_plan_warns_of_files_that_are_only_older(at, sync_files, fate):
    host = at.world.operators_host()
    fall_behind(at, host.disk.files[CLUSTER_FILE].decode())
    host.config = replace(host.config, sync_files=sync_files)
    forecast = at.json("plan")
    assert forecast["actions"] == [] and f"`hactl apply` would {fate} them" in forecast["warnings"][0]


def test_a_snapshot_plans_like_the_cluster(at, tmp_path):
    at.json("stop vm:1")
    (file := tmp_path / "snapshot.toml").write_text(at.text("snapshot")[1])
    assert at.json("snapshot")["scenario"] == file.read_text()
    assert parse_scenario("snapshot.toml", file.read_text()).running == {"db": "a", "web": "b"}
    argv = ["plan", "--from", str(file), "--fail", "b", "--json"]
    assert conforming(argv, process(*argv).stdout) == at.json("plan --fail b")


@pytest.mark.parametrize(
    "lines",
    [
        ["node maintenance c on"],
        ["node maintenance a on --force"],
        ["stop api/0"],
        ["stop api/1/app"],
        ["ignore api/1", "node maintenance b on"],
        ["cluster stop"],
    ],
)
def test_a_snapshot_keeps_maintenance_and_wishes_for_plan_and_sim(at, tmp_path, lines):
    at.edit(CONFIG + GROUP + '[groups.api.members.side]\ntype = "process"\ncommand = ["side"]\nrequires = ["app"]\n')
    for line in ("apply", *lines):
        at.json(line)
    (file := tmp_path / "snapshot.toml").write_text(at.text("snapshot")[1])
    argv = ["plan", "--from", str(file), "--fail", "b", "--json"]
    assert conforming(argv, process(*argv).stdout) == at.json("plan --fail b")

    outcome, live = run_scenario(read_scenario(str(file))).outcome, at.json("status")
    assert (outcome.problems, outcome.events) == ([], [])
    simulated = outcome.steps[0].status
    for kind, found in (("nodes", simulated.nodes), ("resources", simulated.resources)):
        assert {name: each.state for name, each in found.items()} == {n: e["state"] for n, e in live[kind].items()}


def test_a_wish_is_for_what_the_scenario_begins_with():
    with pytest.raises(InvalidConfig, match="does not exist when the scenario begins"):
        parse_scenario("test.toml", CONFIG + GROUP + SIM + 'wishes = { "api/2/app" = "stopped" }')


def test_what_a_scenario_presets_holds_for_hosts_that_boot_later_and_can_be_ended():
    sim = """[sim]
    hosts = ["a", "b", "c"]
    off = ["a", "b", "c"]
    maintenance = ["a", "b"]
    wishes = { "api/0/app" = "stopped" }
    [[sim.steps]]
    do = ["power a on", "power b on", "power c on"]
    wait = 20
    expect = { "api/0/app" = "stopped", "api/1/app" = "c" }
    moves = 1
    [[sim.steps]]
    do = ["hactl start api/0"]
    wait = 5
    expect = { "api/0/app" = "c" }
    """
    assert run_scenario(parse_scenario("test.toml", GROUP + sim)).outcome.problems == []


def test_plan_from_a_file_that_is_not_there(tmp_path):
    done = process("plan", "--from", str(tmp_path / "gone.toml"))
    assert done.returncode == 2 and "gone.toml" in done.stderr
