"""Groups and autoscaling, with the real daemons and commands on simulated hosts."""

from itertools import pairwise

import pytest
import tomli_w

from hacore.records import keys
from hacore.records.nodes import Use
from hacore.store.base import Put
from hacrm.decide.groups import instances, review
from hactl.sim.history import Fault
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.world.agent import SimAgent
from tests.unit.hactl.commands.keyboard import cluster  # noqa: F401

IP = {"type": "ip", "address": "{{address}}/24"}
APP = {"type": "process", "command": ["serve", "{{address}}"], "requires": ["ip"]}
WEB = {"instances": 2, "max": 4, "pools": {"address": "192.0.2.20-192.0.2.23"}, "members": {"ip": IP, "app": APP}}
ON_LOAD = {"metric": "load", "above": 100, "below": 20, "window": "4s", "cooldown": "20s"}


def config(more=None, **changes):
    return tomli_w.dumps({"cluster": {"join_wait": 1}, "groups": {"web": WEB | changes}} | (more or {}))


def edition(number, **changes):
    return config(members={"ip": IP, "app": APP | {"command": ["serve", "{{address}}", f"v{number}"]}}, **changes)


class Web:
    def __init__(self, keyboard):
        self.at = keyboard
        self.history = keyboard.world.history
        self._seen = len(self.history.events)

    @property
    def status(self):
        return self.at.json("status")["groups"].get("web")

    @property
    def addresses(self):
        return {int(index): int(each["values"]["address"][-2:]) for index, each in self.status["indexes"].items()}

    @property
    def running(self):
        return sorted(name.removeprefix("web/") for name in self.at.running)

    def happened(self):
        """Since this was last asked."""
        events, self._seen = self.history.events[self._seen :], len(self.history.events)
        return [f"{each.kind} {each.resource.removeprefix('web/')}" for each in events]

    def told(self, kind):
        return [each["text"] for each in self.at.json("events -n 1000")["events"] if each["kind"] == kind]

    def apply(self, text, wait=5):
        self.at.edit(text)
        self.at.json("apply --force --no-wait")
        self.at.wait(wait)

    def fault(self, text):
        header = f'{config()}\n[sim]\nhosts = ["a"]\n[sim.faults]\n'
        self.at.world.jobs.faults.update(parse_scenario("faults.toml", header + text).faults)

    def use(self, name, use, wait):
        self.at.world.usage[name] = use
        self.at.wait(wait)

    def mend(self):
        self.at.world.jobs.faults.clear()


@pytest.fixture
def boot(cluster):  # noqa: F811
    return lambda text=None, faults="": Web(cluster(text or config(), "", faults))


def test_an_instance_that_cannot_start_is_rolled_back_whole(boot):
    web = boot(faults='"web/2/app" = { start_failures = 99 }')
    error = web.at.json("scale web 4", 1)["error"]
    assert "instance 2 could not start, and was rolled back: web/2/app failed on" in error
    assert web.running == ["0/app", "0/ip", "1/app", "1/ip", "3/app", "3/ip"]
    assert (web.status["wanted"], web.addresses) == (3, {0: 20, 1: 21, 3: 23})
    board = web.at.text("status")[1]
    assert "was rolled back" in board and "address 192.0.2.23" in board
    web.mend()
    web.at.json("scale web 4")
    assert (web.status["problem"], web.addresses[2]) == ("", 22)


def test_so_is_one_that_fits_nowhere_or_requires_what_is_stopped(boot):
    members = {"ip": IP, "app": APP | {"memory": "100GiB", "requires": ["ip", "db"]}}
    web = boot(config({"resources": {"db": {"type": "process", "command": ["db"]}}}, members=members))
    assert "memory" in web.at.json("scale web 4", 1)["error"]
    assert web.status["instances"] == 3
    web.at.json("scale web 2")
    web.at.json("stop db")
    assert "requires db" in web.at.json("scale web 3", 1)["error"]
    assert web.running == ["0/ip", "1/ip"]


@pytest.mark.parametrize("life", ["1ms", "100ms", "1500ms"])
def test_so_is_one_that_exits_soon_after_it_starts(boot, life):
    web = boot(faults=f'"web/2/app" = {{ crash_after = "{life}" }}')
    assert "instance 2 could not start, and was rolled back" in web.at.json("scale web 3", 1)["error"]
    assert web.addresses == {0: 20, 1: 21}


def test_a_sound_scale_out_takes_little_more_than_its_trial(boot):
    web = boot()
    scale = web.at.begin("scale web 4")
    web.at.wait(instances.TRIAL)
    assert (scale.exit, len(web.running)) == (None, 8)
    web.at.wait(1.5)
    assert scale.exit == 0


@pytest.mark.parametrize(("fault", "left"), [("", 3), ('"web/2/app" = { crash_after = "1900ms" }', 2)])
def test_a_trial_outlives_its_manager(boot, fault, left):
    web = boot(faults=fault)
    manager = web.at.json("status")["cluster"]["manager"]
    web.at.json("scale web 3 --no-wait")
    web.at.wait(1)
    assert web.at.world.observer.state().groups["web"].trials
    web.at.do(f"pause {manager} hacrm", wait=25)
    assert (web.status["started"], web.status["instances"], web.status["settled"]) == (left, left, True)


def test_a_template_that_exits_at_once_takes_down_one_instance_and_no_more(boot):
    web = boot(config(instances=3, spread="none"))
    web.fault("".join(f'"web/{index}/app" = {{ crash_after = "500ms" }}\n' for index in range(3)))
    web.apply(edition(2, instances=3, spread="none"), wait=30)
    assert "halted at instance 0" in web.status["problem"]
    web.at.json("scale web 2")
    web.at.json("scale web 3", 1)
    web.at.wait(10)
    assert not [each for each in web.happened() if " 0/" not in each]


def test_the_first_instances_wait_and_are_not_rolled_back(boot):
    web = boot(config(members={"ip": IP, "app": APP | {"memory": "100GiB"}}, instances=4))
    assert (web.status["instances"], web.status["started"], web.status["problem"]) == (4, 3, "")


def test_values_are_freed_only_once_the_instance_is_confirmed_stopped(boot):
    web = boot(faults='"web/1/app" = { stop_fails = true }')
    assert "instance 1 cannot be removed, and keeps its values" in web.at.json("scale web 1", 1)["error"]
    web.at.json("scale web 2", 1)
    assert web.addresses == {0: 20, 1: 21, 2: 22} and "2/app" in web.running
    web.mend()
    web.at.text("clear web/1/app")
    web.at.json("scale web 3")
    assert web.addresses == {0: 20, 1: 21, 2: 22} and web.status["started"] == 3


@pytest.mark.parametrize("forgotten", ["web/1/app", "web/1"])
def test_a_forgotten_member_is_a_tombstone_that_keeps_only_its_index_and_values(boot, forgotten):
    web = boot(config(), '"web/1/app" = { stop_fails = true }')
    web.at.json("scale web 1", 1)
    web.at.json(f"forget {forgotten}")
    web.at.wait(2)
    status = web.at.json("status")
    assert [each["name"] for each in status["tombstones"]] == ["web/1/app"] and "web/1/app" not in status["resources"]
    assert (web.status["problem"], web.status["instances"], web.status["settled"]) == ("", 1, True)
    assert web.running == ["0/app", "0/ip", "1/app"]
    web.at.json("disarm --mode ignore")
    web.at.wait(5)
    web.at.json("arm")
    web.at.json("scale web 3")
    assert web.addresses == {0: 20, 1: 21, 2: 22, 3: 23}
    web.mend()
    web.at.wait(120)
    assert (web.at.json("status")["tombstones"], list(web.addresses)) == ([], [0, 2, 3])


def test_a_scale_out_says_so_if_a_tombstone_holds_the_last_place(boot):
    web = boot(faults='"web/1/ip" = { stop_fails = true }')
    web.at.json("scale web 1", 1)
    web.at.json("forget web/1/ip")
    assert "`max` includes web/1" in web.at.json("scale web 4", 1)["error"]
    assert web.addresses == {0: 20, 1: 21, 2: 22, 3: 23}


def test_a_tombstone_outlives_its_group_and_keeps_its_values_from_the_next(boot):
    web = boot(faults='"web/1/ip" = { stop_fails = true }')
    web.apply("[cluster]\njoin_wait = 1\n")
    assert "tombstone of web/1/ip" in web.at.json("forget web/1/ip")["warnings"][0]
    assert web.status is None
    web.apply(config())
    assert (web.addresses, web.status["settled"]) == ({0: 20, 1: 21, 2: 22}, True)


def test_nor_while_its_host_is_silent(boot):
    web = boot()
    web.at.do(f"pause {web.at.running['web/1/app']} halrm")
    scale = web.at.begin("scale web 1")
    web.at.wait(7)
    assert (scale.exit, web.status["indexes"]["1"]["phase"]) == (None, "leaving")
    assert web.at.finish(scale)[0] == 0 and web.running == ["0/app", "0/ip"]


def test_members_stop_in_reverse_order_with_or_without_dependencies(boot):
    free = {"type": "process", "command": ["serve"]}
    members = {"z": free, "app": APP, "ip": IP, "b": free}
    web = boot(config(members=members), '"web/1/b" = { stop_time = "3s" }\n"web/1/app" = { stop_time = "2s" }')
    assert "its instance is being removed" in web.at.text("scale web 1")[1]
    assert web.happened() == ["stop 1/b", "stop 1/app", "stop 1/ip", "stop 1/z"]


def test_scale_in_takes_the_unhealthy_first_then_the_highest_and_the_ignored_last(boot):
    web = boot(config(instances=4))
    web.fault('"web/1/app" = { start_failures = 99 }')
    web.at.do("crash web/1/app", wait=5)
    web.at.json("ignore web/3/app")
    web.at.json("scale web 3")
    assert list(web.addresses) == [0, 2, 3]
    web.at.json("scale web 2")
    assert web.addresses == {0: 20, 3: 23}


def test_a_changed_template_rolls_through_one_instance_at_a_time(boot):
    web = boot(config(instances=3), "".join(f'"web/{index}/app" = {{ start_time = "2s" }}\n' for index in range(3)))
    web.apply(edition(2, instances=3), wait=16)
    assert web.happened() == [f"{what} {index}/app" for index in range(3) for what in ("stop", "start")]
    web.apply(config(instances=3, members={"ip": IP | {"address": "{{address}}/25"}, "app": APP}), wait=16)
    steps = ("stop {}/app", "stop {}/ip", "start {}/ip", "start {}/app")
    assert web.happened() == [step.format(index) for index in range(3) for step in steps]
    assert web.status["settled"] and web.addresses == {0: 20, 1: 21, 2: 22} and not web.told("group-halted")


def test_a_change_of_policy_or_of_a_pools_name_restarts_nothing(boot):
    web = boot(config(instances=4))
    members = {"ip": IP | {"address": "{{vip}}/24"}, "app": APP | {"command": ["serve", "{{vip}}"], "priority": 2}}
    web.apply(config(instances=4, members=members, pools={"vip": WEB["pools"]["address"]}))
    assert web.happened() == [] and web.status["settled"]
    assert web.status["indexes"]["3"]["values"] == {"vip": "192.0.2.23"}


def test_a_roll_halts_at_the_first_that_fails_until_it_is_rolled_back(boot):
    web = boot(config(instances=3))
    web.fault('"web/1/app" = { start_failures = 99 }')
    web.apply(edition(2, instances=3), wait=30)
    assert "halted at instance 1" in web.status["problem"] and len(web.told("group-halted")) == 1
    assert not [each for each in web.happened() if " 2/" in each]
    web.mend()
    web.at.text("config rollback 1 --force")
    web.at.wait(8)
    assert (web.status["problem"], web.status["started"], web.status["settled"]) == ("", 3, True)
    assert not [each for each in web.happened() if " 2/" in each]


def test_apply_returns_when_the_groups_that_it_touches_have_settled(boot):
    web = boot("[cluster]\njoin_wait = 1\n")
    stopped = config(members={"ip": IP, "app": APP | {"state": "stopped"}})
    for text, running in ((config(), 4), (edition(2), 4), (edition(2, instances=4), 8), (stopped, 2)):
        web.at.edit(text)
        web.at.json("apply")
        assert (len(web.running), web.status["settled"]) == (running, True)
    web.at.edit("[cluster]\njoin_wait = 1\n")
    web.at.json("apply --force")
    assert (web.running, web.status) == ([], None)


def test_apply_fails_with_a_halted_roll_and_a_rollback_waits_for_the_way_back(boot):
    web = boot()
    web.fault('"web/1/app" = { crash_after = "100ms" }')
    web.at.edit(edition(2))
    assert "halted at instance 1" in web.at.json("apply", 1)["error"]
    web.mend()
    web.at.json("config rollback 1")
    assert (web.status["started"], web.status["settled"]) == (2, True)


def test_apply_fails_with_a_roll_back_of_its_own_and_not_with_an_earlier_one(boot):
    web = boot(faults='"web/2/app" = { start_failures = 99 }')
    web.at.edit(config(instances=3))
    assert "was rolled back" in web.at.json("apply", 1)["error"]
    web.at.edit(edition(2, instances=3))
    assert web.at.json("apply")["result"] == "done"


def test_apply_of_a_mended_template_does_not_fail_with_the_old_errors(boot):
    web = boot(faults='"web/0/app" = { start_failures = 99 }\n"web/1/app" = { start_failures = 99 }')
    assert web.status["started"] == 0
    web.mend()
    web.at.edit(edition(2))
    web.at.json("apply")
    assert web.status["started"] == 2


def test_apply_fails_if_a_removed_group_will_not_stop(boot):
    web = boot(faults='"web/1/app" = { stop_fails = true }')
    web.at.edit("[cluster]\njoin_wait = 1\n")
    assert "web/1/app is in error" in web.at.json("apply --force", 1)["error"]


@pytest.mark.parametrize(("pause", "until"), [("cluster stop", "started"), ("disarm", "armed")])
def test_apply_does_not_wait_for_a_roll_that_cannot_go_on(boot, pause, until):
    web = boot()
    web.at.json(pause)
    web.at.edit(edition(2))
    assert f"The change of web goes on once the cluster is {until}." in web.at.json("apply")["warnings"]


def test_scaling_the_failed_instance_away_does_not_let_the_roll_go_on(boot):
    web = boot()
    web.fault('"web/0/app" = { start_failures = 99 }')
    web.apply(edition(2))
    web.happened()
    assert "halted" in web.at.json("scale web 1")["warnings"][0]
    web.at.wait(10)
    assert web.running == ["1/app", "1/ip"] and "stop 1/app" not in web.happened()
    web.mend()
    web.at.json("scale web 2")
    assert web.happened() == ["start 0/ip", "start 0/app", "stop 1/app", "start 1/app"]


def test_a_removed_group_is_stopped_but_for_what_is_ignored_and_leaves_no_record(boot):
    web = boot()
    web.at.json("ignore web/1")
    web.apply("[cluster]\njoin_wait = 1\n")
    assert web.happened() == ["stop 0/app", "stop 0/ip"] and web.status is None
    assert not [key for key in web.at.world.etcd.core.entries if key.startswith(keys.LIVE) and "web" in key]


def test_members_share_a_node_only_as_together_says(boot):
    big = {"type": "process", "command": ["serve"], "memory": "100GiB"}
    members = {"ip": IP, "one": big, "two": big}
    where = boot(config(instances=1, members=members, together=[["ip", "two"]])).at.running
    assert where["web/0/ip"] == where["web/0/two"] != where["web/0/one"]


def test_in_a_stack_a_group_is_one_layer(boot):
    stack = {"rules": {"site": {"type": "stack", "resources": ["db", "web"]}}}
    web = boot(config(stack | {"resources": {"db": {"type": "process", "command": ["db"]}}}))
    web.at.json("stop web/0")
    assert web.running == ["1/app", "1/ip", "db"]
    web.at.json("stop db")
    assert web.running == []


def test_the_count_outlives_other_edits_and_a_damaged_record(boot):
    web = boot()
    web.at.json("scale web 3")
    web.apply(config(spread="none"))
    web.at.world.etcd.core.commit([], [Put(keys.GROUPS + "web", b"?")])
    web.at.wait(5)
    assert (web.status["wanted"], web.happened()) == (3, ["start 2/ip", "start 2/app"])
    web.apply(config(instances=1))
    assert web.status["instances"] == 1


def test_what_scale_refuses(boot):
    web = boot()
    assert "1 to 4" in web.at.json("scale web 0", 1)["error"]
    assert "web" in web.at.json("scale wbe 2", 1)["error"]
    web.at.json("scale web many", 2)
    web.at.json("cluster stop")
    assert "cluster start" in web.at.json("scale web 3", 1)["error"]


def test_autoscaling_steps_within_its_limits_and_says_why(boot):
    web = boot(config(autoscale=ON_LOAD | {"step": 2}, instances=1))
    web.at.do("metric load 100", wait=10)
    web.at.do("metric load 101", wait=60)
    web.at.do("metric load 5", wait=60)
    told = web.told("autoscale")
    assert [text.split()[3:6:2] for text in told] == [["1", "3"], ["3", "4"], ["4", "2"], ["2", "1"]]
    assert told[1] == "web goes from 3 to 4 instances: load has been 101 on average for 4s, which is above 100"


def test_autoscaling_removes_no_instance_with_an_ignored_member(boot):
    web = boot(config(autoscale=ON_LOAD))
    web.at.json("ignore web/0/app web/1/app")
    web.at.do("metric load 0", wait=30)
    assert (web.status["instances"], web.told("autoscale")) == (2, [])
    web.at.json("start web/0/app")
    web.at.wait(30)
    assert web.status["instances"] == 1 and "1/ip" in web.running


def test_a_spike_is_averaged_and_missing_data_never_scales_in(boot):
    web = boot(config(autoscale=ON_LOAD | {"window": "10s"}))
    web.at.do("metric load 50", wait=12)
    web.at.do("metric load 200", wait=2)
    web.at.do("metric load 50", wait=12)
    for _ in range(4):
        del web.at.world.metrics["load"]
        web.at.wait(2)
        web.at.do("metric load 0", wait=8)
    assert web.told("autoscale") == []
    web.at.wait(4)
    assert web.status["instances"] == 1


def test_the_cooldown_survives_a_change_of_manager(boot):
    web = boot(config(autoscale=ON_LOAD | {"cooldown": "40s"}))
    web.at.do("metric load 500", wait=10)
    web.at.do(f"stop {web.at.json('status')['cluster']['manager']} hacrm", wait=50)
    times = [each.time for each in web.history.events if each.resource in ("web/2/ip", "web/3/ip")]
    assert [40 <= round(later - earlier) < 45 for earlier, later in pairwise(times)] == [True]


def test_a_measured_metric_is_a_mean_per_instance_and_does_not_wear_the_store(boot):
    web = boot(config(autoscale=ON_LOAD | {"metric": "cpu", "above": 0.8, "below": 0.001}, min=2))
    web.use("web/0/app", Use(cpu=1.5), wait=10)
    written = []
    web.at.world.etcd.core.listeners.append(lambda batch: written.extend(key for key, _ in batch.changes))
    web.use("web/0/app", Use(cpu=1.51, memory=1 << 30), wait=20)
    assert not [key for key in written if not key.startswith((keys.LOCKS, keys.LEADER))]
    web.use("web/1/app", Use(cpu=0.5), wait=10)
    assert web.status["instances"] == 3 and "cpu has been" in web.told("autoscale")[0]


@pytest.mark.parametrize(("metric", "blind"), [("net_rx", "web/1/ip"), ("cpu", "web/1/app")])
def test_what_cannot_be_measured_is_missing_and_not_zero(boot, monkeypatch, metric, blind):
    async def use(self, resources, real=SimAgent.use):
        return {name: each for name, each in (await real(self, resources)).items() if name != blind}

    with monkeypatch.context() as patch:
        patch.setattr(SimAgent, "use", use)
        web = boot(config(autoscale=ON_LOAD | {"metric": metric}))
        assert web.status["instances"] == 2
    web.at.wait(10)
    assert web.status["instances"] == 1


def test_an_instance_that_will_not_stop_does_not_end_autoscaling(boot):
    web = boot(config(autoscale=ON_LOAD), '"web/1/app" = { stop_fails = true }')
    web.at.do("metric load 0", wait=10)
    web.at.do("metric load 500", wait=25)
    assert "2/app" in web.running


@pytest.mark.parametrize(
    ("target", "name", "broken"),
    [
        (review.InstanceIndex, "may_run", lambda *_: []),
        (instances, "with_values", lambda *_: {"address": "192.0.2.20"}),
    ],
)
def test_the_simulator_catches_a_value_that_is_freed_early_or_held_twice(monkeypatch, target, name, broken):
    steps = [{"wait": 5}, {"do": ["hactl scale web 1"], "wait": 5}]
    text = config({"sim": {"hosts": ["a", "b", "c"], "steps": steps}})
    assert run_scenario(parse_scenario("web.toml", text)).outcome.ok
    monkeypatch.setattr(target, name, broken)
    problems = run_scenario(parse_scenario("web.toml", text)).outcome.problems
    assert Fault.INVARIANT in {each.kind for each in problems}
