"""What another manager runs is taken over by `disarm`, `apply`, `plan` and `arm`, on the simulator's hosts."""

from contextlib import ExitStack, closing

import pytest

from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.world.world import CLUSTER_FILE, World
from tests.unit.hactl.commands.keyboard import Keyboard

CONFIG = """
[resources.kv]
type = "ocf"
agent = "test:kv"
params = { notify = "true" }
replicas = "all"
primary = true

[resources.kv-address]
type = "ocf"
agent = "test:address"
beside = ["kv/primary"]

[resources.cache]
type = "systemd"
unit = "cache.service"
replicas = 2

[resources.files]
type = "ocf"
agent = "test:files"
beside = ["cache"]
requires = ["kv/primary"]

[resources.web]
type = "systemd"
unit = "web.service"

[rules.site]
type = "stack"
resources = ["files", "web"]
"""
RUNNING = {
    **{f"kv@{host}": host for host in "abc"},
    **{"kv/primary": "b", "kv-address": "b", "cache@b": "b", "cache@c": "c", "files": "c", "web": "c"},
}


def prefer(name, node, strict="false"):
    return f'[rules.prefer]\ntype = "node-affinity"\nresources = ["{name}"]\nnodes = ["{node}"]\nstrict = {strict}\n'


@pytest.fixture
def watching():
    """Gives a disarmed cluster that has just been given its first resources, which run already."""
    with ExitStack() as stack:

        def boot(config=CONFIG, seed=1, before=()):
            places = ", ".join(f'"{name}" = "{host}"' for name, host in RUNNING.items())
            text = f'{config}[sim]\nhosts = ["a", "b", "c"]\nrunning = {{ {places} }}\n'
            world = stack.enter_context(closing(World(parse_scenario("test.toml", text), seed)))
            world.boot()
            for host in world.hosts.values():
                host.disk.write(CLUSTER_FILE, b"[cluster]\n", durable=True)
            at = Keyboard(world)
            at.wait(15)
            at.json("disarm --mode ignore")
            at.do(*before, wait=1)
            at.edit(config)
            at.json("apply")
            return at

        yield boot


def planned(at):
    return {(each["action"], each["resource"], each["node"]) for each in at.json("plan")["actions"]}


ADOPTED = {("adopt", name, host) for name, host in RUNNING.items()}


@pytest.mark.parametrize("seed", range(3))
def test_all_is_adopted_as_the_plan_says(watching, seed):
    at = watching(seed=seed)
    assert planned(at) == ADOPTED
    assert at.json("plan")["reasons"] == {}
    assert at.json("plan")["warnings"] == ["The cluster is disarmed, so this plan is for after `hactl arm`."]
    at.json("arm")
    at.wait(30)
    assert (at.events, at.running) == ([], RUNNING)
    assert planned(at) == set()

    at.do("power b off", wait=40)
    assert at.running["kv/primary"] == at.running["kv-address"] != "b"


@pytest.mark.parametrize(
    "rule",
    [
        prefer("web", "b"),
        prefer("web", "a"),
        prefer("kv/primary", "c"),
        prefer("kv/primary", "c", "true"),
        prefer("kv-address", "a"),
        prefer("cache", "a"),
        prefer("kv", "b", "true"),
    ],
    ids=lambda rule: " ".join(rule.split('"')[3::2] + rule.split()[-1:]),
)
def test_the_plan_names_what_a_rule_would_disturb(watching, rule):
    at = watching(CONFIG + rule)
    named = {name for action, name, _ in planned(at) if action != "adopt"}
    at.json("arm")
    at.wait(40)
    assert named == {event.split()[1] for event in at.events}


def test_the_plan_names_what_a_missing_watchdog_would_disturb(watching):
    at = watching(before=["stop c watchdog"])
    at.wait(10)
    named = {name for action, name, _ in planned(at) if action != "adopt"}
    at.json("arm --force")
    at.wait(40)
    assert named == {event.split()[1] for event in at.events} == {"files", "web"}


def test_arm_is_refused_until_the_watchdog_is_mended(watching):
    at = watching(before=["stop c watchdog"])
    at.wait(10)
    refusal = at.json("arm", status=1)
    assert refusal["result"] == "refused"
    assert "would stop files and web on c" in refusal["error"] and "`hactl arm --force`" in refusal["error"]
    assert not at.json("status")["cluster"]["armed"]
    at.do("start c watchdog", wait=10)
    at.json("arm")
    at.wait(20)
    assert (at.events, at.running) == ([], RUNNING)


def test_a_missing_watchdog_that_stops_nothing_does_not_hold_up_arm(watching):
    at = watching(before=["stop a watchdog"])
    at.wait(10)
    assert "a has no working watchdog" in at.json("arm")["warnings"][0]
    at.wait(20)
    assert (at.events, at.running) == ([], RUNNING)


@pytest.mark.parametrize(("seed", "second"), [(0, "c"), (1, "c"), (2, "c"), (0, "a")])
def test_a_second_primary_is_demoted_whichever_node_arms_first(watching, seed, second):
    at = watching(seed=seed)
    at.do(f"by-hand start kv/primary {second}", wait=45)
    assert planned(at) == ADOPTED | {("stop", "kv/primary", second)}
    at.json("arm")
    at.wait(20)
    assert at.events == [f"start kv/primary {second}", f"stop kv/primary {second}"]


def test_the_last_primary_is_kept_although_its_node_is_briefly_silent(watching):
    at = watching()
    at.do("by-hand start kv/primary a", wait=45)
    at.do("pause b halrm")
    at.json("arm --no-wait")
    at.wait(8)
    at.do("resume b halrm", wait=20)
    assert [each for each in at.events if "kv/primary" in each] == ["start kv/primary a", "stop kv/primary a"]
    assert at.running == RUNNING


def test_the_plan_names_what_restarts_because_something_is_not_found(watching):
    at = watching()
    at.do("by-hand stop files", wait=15)
    assert planned(at) - ADOPTED == {("start", "files", "c"), ("restart", "web", "c")}
    at.json("arm")
    at.wait(20)
    assert at.events == ["stop files c", "stop web c", "start files c", "start web c"]


def test_the_plan_warns_of_a_node_that_cannot_tell(watching):
    at = watching(before=["monitors c off"])
    assert "c has not said whether it runs cache, files, kv, kv-address and web" in at.json("plan")["warnings"][0]


def test_a_dead_node_does_not_hold_up_apply(watching):
    at = watching(before=["power c off"])
    assert {name for action, name, _ in planned(at) if action == "start"} == {"cache@a", "files", "web"}


def test_what_was_seen_while_disarmed_allows_no_start(watching):
    at = watching(CONFIG + '[resources.job]\ntype = "ocf"\nagent = "test:job"\n' + prefer("job", "a", "false"))
    at.do("by-hand start job c")
    at.json("arm")
    at.wait(20)
    assert at.events == ["start job c", "stop job c", "start job a"]
