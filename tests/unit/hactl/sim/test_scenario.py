import pytest
import tomli

from hacore.config.mistakes import InvalidConfig
from hactl.sim.random.generator import make_up
from hactl.sim.scenario.edits import edited
from hactl.sim.scenario.reader import parse_scenario, read_scenario
from hactl.sim.scenario.writer import to_toml

HEAD = """\
[resources.web]
type = "systemd"
unit = "web.service"

[sim]
hosts = ["node1", "node2"]
"""
STEP = HEAD + '[[sim.steps]]\nwait = "1s"\n'
REPLICATED = """\
[resources.kv]
type = "ocf"
agent = "pacemaker:Stateful"
replicas = "all"
primary = true

[sim]
hosts = ["node1", "node2"]
"""
REPLICATED_STEP = REPLICATED + '[[sim.steps]]\nwait = "1s"\n'


def mistakes_of(text):
    with pytest.raises(InvalidConfig) as raised:
        parse_scenario("s.toml", text)
    return raised.value.mistakes


@pytest.mark.parametrize(
    ("text", "line", "key", "advice"),
    [
        (HEAD + 'runing = { web = "node1" }', 7, "sim.runing", '"running"'),
        (HEAD + 'running = { web = "node9" }', 7, "sim.running.web", "node"),
        (HEAD + 'running = { webb = "node1" }', 7, "sim.running.webb", '"web"'),
        (HEAD + 'off = ["node1"]\nrunning = { web = "node1" }', 8, "sim.running.web", "sim.off"),
        (HEAD + "[sim.faults.web]\nstart_failures = -1", 8, "sim.faults.web.start_failures", "0 or more"),
        (HEAD + "[[sim.steps]]\ndo = []", 7, "sim.steps[0].wait", "add wait"),
        (HEAD + '[[sim.steps]]\nwait = "9999h"', 8, "sim.steps[0].wait", "use from"),
        (STEP + 'do = ["powr node1 off"]', 9, "sim.steps[0].do[0]", '"power"'),
        (STEP + 'do = ["power node1 down"]', 9, "sim.steps[0].do[0]", "power HOST on|off"),
        (STEP + 'do = ["power node1"]', 9, "sim.steps[0].do[0]", "power HOST on|off"),
        (STEP + 'do = ["link node1 node1 off"]', 9, "sim.steps[0].do[0]", "network node1 off"),
        (STEP + 'do = ["usage web cpu=nan"]', 9, "sim.steps[0].do[0]", "cpu=NUMBER"),
        (STEP + 'do = ["hactl stop \'web"]', 9, "sim.steps[0].do[0]", "quotes"),
        (STEP + 'do = [""]', 9, "sim.steps[0].do[0]", "begin with"),
        (STEP + 'do = "crash web"', 9, "sim.steps[0].do", "write it like"),
        (STEP + "exits = [0]", 9, "sim.steps[0].exits", "one status for each"),
        (STEP + 'expect = { web = "stoped" }', 9, "sim.steps[0].expect.web", '"stopped"'),
        (STEP + 'unset = ["resources.db"]', 9, "sim.steps[0].unset[0]", "name a table"),
        (STEP + "set = { resources.web.max_restrat = 2 }", 9, "sim.steps[0].set", '"max_restart"'),
        (STEP + 'do = ["lag web on"]', 9, "sim.steps[0].do[0]", "NAME@HOST"),
        (STEP + 'do = ["crash web@node1"]', 9, "sim.steps[0].do[0]", "name one from"),
        (REPLICATED + 'running = { kv = "node1" }', 9, "sim.running.kv", '"kv@node1" = "node1"'),
        (REPLICATED + 'running = { "kv@node2" = "node1" }', 9, 'sim.running."kv@node2"', '"kv@node1" = "node1"'),
        (REPLICATED + 'running = { "kv/primary" = "node1" }', 9, 'sim.running."kv/primary"', 'add "kv@node1"'),
        (REPLICATED_STEP + 'do = ["lag kv@node9 on"]', 11, "sim.steps[0].do[0]", "node"),
        (REPLICATED_STEP + 'do = ["by-hand start kv@node1 node2"]', 11, "sim.steps[0].do[0]", "kv@node2 node2"),
        ("[sim]\nhosts = []", 2, "sim.hosts", "node1"),
        ("[cluster]", 0, "sim", "hosts"),
    ],
)
def test_a_mistake_names_its_line_key_and_fix(text, line, key, advice):
    (mistake,) = mistakes_of(text)
    assert (mistake.file, mistake.line, mistake.key) == ("s.toml", line, key)
    assert advice in mistake.fix


def test_mistakes_in_the_config_and_in_the_steps_come_together():
    text = STEP.replace("unit =", "max_restrat = 1\nunit =") + 'do = ["crash db", "reboot node7"]\nmoves = "few"'
    assert [mistake.line for mistake in mistakes_of(text)] == [3, 10, 10, 11]


@pytest.mark.parametrize("text", ["sim = 3", "[sim]\nhosts = 1\nsteps = 2", "[sim]\nsteps = [1]\nrunning = []", "[sim"])
def test_any_shape_gets_mistakes_and_no_traceback(text):
    assert mistakes_of(text)


def test_a_file_that_cannot_be_read_is_a_mistake(tmp_path):
    with pytest.raises(InvalidConfig, match="cannot be read"):
        read_scenario(str(tmp_path))


def test_steps_may_name_a_resource_that_a_later_step_adds():
    later = '[[sim.steps]]\nwait = 1\nset = { resources.db = { type = "vm", domain = "db" } }'
    scenario = parse_scenario("s.toml", STEP + 'expect = { db = "stopped" }\n' + later)
    assert scenario.steps[0].expect == {"db": ("stopped",)}


@pytest.mark.parametrize("path", ["resources.vm:1.a", 'resources."vm:1.a"', "vm:1.a"])
def test_unset_finds_a_name_with_dots(path):
    document = {"resources": {"vm:1": {"b": 1}, "vm:1.a": {"b": 2}}}
    assert edited(document, {}, (path,)) == {"resources": {"vm:1": {"b": 1}}}


def test_what_is_written_reads_back_the_same():
    step = {"set": {"resources": {"vm:1": {"env": {}, "command": ["a", 'b"c']}}}, "wait": 1.5}
    tables = {"cluster": {"join_wait": "1s"}, "sim": {"hosts": ["a"], "steps": [step, {"wait": 2}]}}
    assert tomli.loads(to_toml(tables)) == tables


def test_made_up_scenarios_are_valid():
    assert all(parse_scenario("s.toml", make_up(seed)).steps[-1].settled for seed in range(100))
