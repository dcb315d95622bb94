"""`hactl plan` says what `hactl apply` then does, against the real daemons on the simulator's hosts."""

from contextlib import ExitStack, closing

import pytest

from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.world.world import World
from tests.unit.hactl.commands.keyboard import Keyboard

IGNORED, STOPPED = 'state = "ignored"\n', 'state = "stopped"\n'


def process(name, word=None, more=""):
    return f'[resources.{name}]\ntype = "process"\ncommand = ["{word or name}"]\n{more}'


def guest(name, more=""):
    return f'[resources.{name}]\ntype = "vm"\ndomain = "one"\n{more}'


def group(count, word="app", name="api", most=4):
    ports = [str(81 + index) for index in range(most)]
    return (
        f"[groups.{name}]\ninstances = {count}\nmin = 0\nmax = {most}\npools = {{ port = {ports} }}\n"
        f'[groups.{name}.members.app]\ntype = "process"\ncommand = ["{word}", "{{{{port}}}}"]\n'
    )


def pin(name, node):
    return f'[rules.pin]\ntype = "node-affinity"\nresources = ["{name}"]\nnodes = ["{node}"]\nstrict = true\n'


DB, WEB = process("db"), process("web", more='requires = ["db"]\n')
APART = '[rules.apart]\ntype = "resource-affinity"\naffinity = "negative"\nresources = ["db", "web"]\nstrict = true\n'
CHAIN = WEB + process("proxy", more='requires = ["web"]\n')
BESIDE = process("web", more='beside = ["db"]\n')

# Each case has the config, the commands that follow it, the edited config, and the verbs that the plan must have.
CASES = {
    "scale out": (group(1), [], group(3), "start start"),
    "scale in": (group(3), [], group(1), "stop stop"),
    "scale in takes the unhealthy instance": (group(3), ["stop api/0"], group(2), ""),
    "scale in spares the ignored instance": (group(3), ["ignore api/2"], group(2), "stop"),
    "a scaled count outlasts an edit": (group(1), ["scale api 3"], group(1) + DB, "start"),
    "new template": (group(3), [], group(3, "new"), "restart restart restart"),
    "remove a resource": (DB + WEB, [], DB, "stop"),
    "remove a group": (DB + group(2), [], DB, "stop stop"),
    "remove an ignored resource": (DB + guest("old"), ["ignore old"], DB, ""),
    "rename": (guest("old"), [], guest("new"), "start stop"),
    "rename a group": (group(1, most=1), [], group(1, name="next", most=1), "start stop"),
    "rename an ignored guest": (guest("old"), ["ignore old"], guest("new"), "adopt"),
    "rename an ignored process": (DB, ["ignore db"], process("new", "db"), ""),
    "rule moves a requirement": (DB + WEB, [], DB + WEB + pin("db", "c"), "move restart"),
    "rule migrates a guest": (guest("old"), [], guest("old") + pin("old", "c"), "migrate"),
    "rule keeps apart": (DB + process("web"), [], DB + process("web") + APART, "move"),
    "redefine a requirement": (DB + WEB, [], process("db", "db2") + WEB, "restart restart"),
    "stop a requirement": (DB + CHAIN, [], DB + STOPPED + CHAIN, "stop stop stop"),
    "stop an anchor": (DB + BESIDE, [], DB + STOPPED + BESIDE, "stop stop"),
    "ignore": (DB, [], DB + IGNORED, ""),
    "manage again": (DB + IGNORED, [], DB, "adopt"),
    "manage again under a rule": (DB + IGNORED, [], DB + pin("db", "c"), "adopt move"),
    "stop an ignored resource": (DB + IGNORED, [], DB + STOPPED, "stop"),
}


@pytest.fixture
def boot():
    with ExitStack() as stack:

        def booted(config):
            running = ", ".join(f'{name} = "b"' for name in ("db", "web", "old") if f"[resources.{name}]" in config)
            text = f'{config}[sim]\nhosts = ["a", "b", "c"]\nrunning = {{ {running} }}\n'
            world = stack.enter_context(closing(World(parse_scenario("test.toml", text), 1)))
            world.boot()
            keyboard = Keyboard(world)
            keyboard.wait(20)
            return keyboard

        yield booted


def copies(at):
    return {copy.resource.name: copy for host in at.world.hosts for copy in at.world.copies.on(host)}


def test_an_ignored_resource_is_adopted_where_it_runs_under_its_new_name(boot):
    at = boot(guest("old", IGNORED))
    at.edit(guest("new"))
    assert [(each["action"], each["resource"], each["node"]) for each in at.json("plan")["actions"]] == [
        ("adopt", "new", "b")
    ]
    assert "adopt   new       b" in at.text("plan")[1]
    assert [each["action"] for each in at.json("plan --fail b")["actions"]] == ["start"]
    assert at.json("apply")["resources"]["new"]["node"] == "b"


@pytest.mark.parametrize(("config", "commands", "edited", "verbs"), CASES.values(), ids=CASES)
def test_plan_agrees_with_apply(boot, config, commands, edited, verbs):
    at = boot(config)
    for line in commands:
        at.json(line)
    at.wait(5)
    before = copies(at)
    at.edit(edited)
    forecast = at.json("plan")
    assert sorted(each["action"] for each in forecast["actions"]) == verbs.split()

    at.text("apply --force --no-wait")
    at.wait(60)
    after = copies(at)
    planned = {name: node for name, node in forecast["placement"].items() if node}
    if verbs == "adopt":
        planned.pop("old", None)  # A renamed guest is one copy under two names.
    assert planned == at.running

    def named(*actions):
        return {each["resource"] for each in forecast["actions"] if each["action"] in actions}

    def gone_from(first, second):
        return {name for name, copy in first.items() if not any(copy is each for each in second.values())}

    assert gone_from(before, after) - named("migrate") == named("stop", "move", "restart")
    assert gone_from(after, before) - named("migrate") == named("start", "move", "restart")
    assert at.json("plan")["actions"] == []
