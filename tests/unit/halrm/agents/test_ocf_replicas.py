"""Cloned and promotable OCF agents, against one that writes down each call."""

import asyncio
import socket

import pytest
from msgspec.structs import replace

from hacore.config.model import Ocf, Primary
from hacore.config.replicas import replica_of, role_of
from hacore.records.notices import Notice, Operation, Stage, Transition
from halrm.agents.validate import validate_all
from halrm.executor.actions import stop as stop_within
from halrm.seams import AgentError, Presence, Undecided
from tests.lab.agent import alive, cut_short, resource, until
from tests.lab.host import wait_until

# The file `status` holds the monitor's answer. A file `on-ACTION` is run first.
AGENT = """#!/bin/sh
cd "$OCF_ROOT"
if [ $1 = meta-data ]; then
    [ ! -e on-$1 ] || . ./on-$1
    echo "<resource-agent><actions>$(sed 's|.*|<action name="&"/>|' actions)</actions></resource-agent>"
    exit
fi
echo $1 >> story
env > env-$1
[ ! -e on-$1 ] || . ./on-$1
case $1 in
start | demote) echo 0 > status ;;
promote) echo 8 > status ;;
stop) [ $(cat status) != 8 ] || exit 8; echo 7 > status ;;
monitor) exit $(cat status) ;;
esac
"""
HANG = "echo $$ >> pids; sleep 300"
DB = resource(Ocf("test:Script"), "db", replicas=2, exclusive=False, primary=Primary())
REPLICA, ROLE = replica_of(DB, "node1"), role_of(DB)
SWITCHOVER = Transition(("node1", "node2"), ("node1", "node2"), ("node2",), demote=("node2",), promote=("node1",))


class Script:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_text(f"{text}\n")

    def actions(self):
        return [word for word in (self.folder / "story").read_text().split() if word not in ("monitor", "validate-all")]

    def told(self, action):
        lines = (self.folder / f"env-{action}").read_text().splitlines()
        return dict(line.removeprefix("OCF_RESKEY_CRM_meta_").partition("=")[::2] for line in lines)


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("OCF_ROOT", str(tmp_path))
    path = tmp_path / "resource.d/test/Script"
    path.parent.mkdir(parents=True)
    path.write_text(AGENT)
    path.chmod(0o755)
    script = Script(tmp_path)
    script.write("status", 7)
    script.write("actions", "promote\nnotify")
    return script


@pytest.fixture
async def primary(agent):
    await agent.start(REPLICA, 1)
    await agent.start(ROLE, 2)
    return agent


async def presences(agent):
    return [(await agent.probe(each)).presence for each in (REPLICA, ROLE)]


async def test_a_whole_life(primary, script):
    assert await presences(primary) == [Presence.RUNNING, Presence.RUNNING]
    await primary.stop(ROLE)
    assert await presences(primary) == [Presence.RUNNING, Presence.STOPPED]
    await primary.stop(ROLE)
    await primary.stop(REPLICA)
    assert await primary.probe_many({each.name: each for each in (REPLICA, ROLE)}) == {}
    assert script.actions() == ["start", "promote", "demote", "stop"]


async def test_the_role_and_the_replica_are_one_instance(primary, script):
    await primary.probe(ROLE)
    expected = {"OCF_RESOURCE_INSTANCE": "db", "OCF_RESKEY_crm_feature_set": "3.16.1", "on_node": "node1"}
    expected |= {"clone_max": "2", "master_max": "1", "promoted_max": "1", "notify": "true", "globally_unique": "false"}
    for action in ("start", "promote", "monitor"):
        assert expected.items() <= script.told(action).items()
    assert script.told("monitor")["interval"] == "10000"


async def test_only_a_replicas_recurring_monitor_gets_the_check_level(agent, script):
    deep = replace(DB, run=Ocf("test:Script", {"OCF_CHECK_LEVEL": "20"}))
    replica, role = replica_of(deep, "node1"), role_of(deep)
    script.write("on-monitor", '[ -z "$OCF_CHECK_LEVEL" ] || { echo deep >> story; exit 1; }')
    await agent.start(replica, 1)
    await agent.start(role, 2)
    assert (await agent.probe(role)).presence is Presence.RUNNING
    assert (await agent.probe(replica)).presence is Presence.BROKEN
    await agent.stop(role)
    await agent.probe_many({each.name: each for each in (replica, role)})
    await agent.stop(replica)
    assert script.actions() == ["start", "promote", "deep", "demote", "stop"]


async def test_an_agent_is_told_not_to_log_every_step(primary, script):
    assert script.told("promote")["HA_debug"] == "0"


async def test_a_clone_is_not_promotable(agent, script):
    script.write("actions", "start")
    await agent.start(replace(REPLICA, primary=None), 1)
    told = script.told("start")
    assert (told["notify"], told["clone_max"]) == ("false", "2")
    assert not {"master_max", "promotable", "notify_start_uname"} & told.keys()


async def test_an_agent_without_notifications_knows_how_many_replicas_there_are(agent, script):
    script.write("actions", "start")
    whole = replace(DB, primary=None, replicas="all")
    replicas = [replica_of(whole, node) for node in ("node0", "node1", "node2")]
    agent.know({each.name: each for each in (*replicas, replica_of(replace(whole, name="db2"), "node3"))})
    await agent.start(replicas[1], 1)
    assert (script.told("start")["clone"], script.told("start")["clone_max"]) == ("1", "3")


@pytest.mark.parametrize(
    ("status", "replica", "role"),
    [
        (0, Presence.RUNNING, Presence.STOPPED),
        (190, Presence.RUNNING, Presence.STOPPED),
        (7, Presence.STOPPED, Presence.STOPPED),
        (8, Presence.RUNNING, Presence.RUNNING),
        (191, Presence.RUNNING, Presence.RUNNING),
        (9, Presence.BROKEN, Presence.BROKEN),
        (1, Presence.BROKEN, Presence.UNKNOWN),
        (5, Presence.UNFIT, Presence.STOPPED),
    ],
)
async def test_a_first_probe(agent, script, status, replica, role):
    script.write("status", status)
    assert await presences(agent) == [replica, role]


@pytest.mark.parametrize(("promoted", "role"), [(True, Presence.BROKEN), (False, Presence.STOPPED)])
def test_a_failure_is_the_roles_only_if_it_may_be_promoted(daemon, script, promoted, role):
    agent = daemon()
    replica = replica_of(DB, socket.gethostname())
    agent.start(replica, 1)
    if promoted:
        agent.start(ROLE, 2)
    script.write("status", 1)
    assert daemon().probe(ROLE).presence is role


async def test_both_fail_together(primary, script):
    waiting = asyncio.create_task(primary.changed(REPLICA))
    await primary.probe(ROLE)
    assert not waiting.done()
    script.write("status", 9)
    await primary.probe(ROLE)
    await waiting
    assert (await primary.probe(REPLICA)).presence is Presence.BROKEN


@pytest.mark.parametrize("status", [8, 9])
async def test_a_primary_is_demoted_before_its_stop(primary, script, status):
    script.write("status", status)
    await primary.stop(REPLICA)
    assert script.actions()[2:] == ["demote", "stop"]


async def test_a_replica_that_was_promoted_by_hand_is_stopped_all_the_same(agent, script):
    await agent.start(REPLICA, 1)
    script.write("status", 8)
    assert await stop_within(agent, REPLICA, 60) == ""
    assert script.actions()[-2:] == ["demote", "stop"]


@pytest.mark.parametrize("demote", ["exit 1", "exit 0", HANG])
async def test_a_demotion_that_has_failed_is_not_repeated_before_the_stop(primary, script, pids, demote):
    script.write("status", 9)
    script.write("on-demote", demote)
    if demote == HANG:
        await cut_short(primary.stop(ROLE), lambda: pids(1))
    else:
        with pytest.raises(AgentError, match=r"demote exited with status 1|after its demotion"):
            await primary.stop(ROLE)
    await primary.stop(REPLICA)
    assert script.actions()[2:] == ["demote", "stop"]
    assert await presences(primary) == [Presence.STOPPED, Presence.STOPPED]


async def test_a_stop_that_is_refused_to_a_primary_is_tried_again_after_a_demotion(primary, script):
    script.write("on-demote", "exit 1")
    with pytest.raises(AgentError, match="stop exited with status 8"):
        await primary.stop(REPLICA)
    script.write("on-demote", "")
    await primary.stop(REPLICA)


async def test_a_veto_leaves_the_replica_running(agent, script):
    await agent.start(REPLICA, 1)
    script.write("on-promote", "echo ocf-exit-reason:node2 is further >&2; exit 1")
    with pytest.raises(AgentError, match=r"promote exited with status 1 \(failed\): node2 is further"):
        await agent.start(ROLE, 2)
    await agent.stop(ROLE)
    assert await presences(agent) == [Presence.RUNNING, Presence.STOPPED]


@pytest.mark.parametrize(("ending", "undecided"), [("kill -KILL $$", True), ("exit 1", False)])
async def test_a_promotion_that_is_killed_is_no_veto_and_may_yet_take_effect(agent, script, ending, undecided):
    await agent.start(REPLICA, 1)
    script.write("on-promote", ending)
    with pytest.raises(AgentError) as caught:
        await agent.start(ROLE, 2)
    assert isinstance(caught.value, Undecided) is undecided


async def test_a_promotion_that_is_cut_short_leaves_nothing_and_is_undone(agent, script, pids):
    await agent.start(REPLICA, 1)
    script.write("on-promote", HANG)
    await cut_short(agent.start(ROLE, 2), lambda: pids(1))
    await agent.stop(REPLICA)
    assert script.actions()[2:] == ["demote", "stop"]
    assert not any(map(alive, pids(1)))


async def test_a_replica_that_starts_promoted_does_not_pass_for_unpromoted(agent, script):
    await agent.probe(REPLICA)
    script.write("on-start", "echo 8 > status; exit 0")
    await agent.start(REPLICA, 1)
    script.write("status", 1)
    assert (await agent.probe(ROLE)).presence is Presence.BROKEN


@pytest.mark.parametrize("action", ["monitor", "notify"])
async def test_nothing_slow_holds_up_a_demotion_or_runs_beside_it(primary, script, pids, action):
    script.write(f"on-{action}", f"rm on-{action}; {HANG}")
    notice = Notice(1, Operation.START, Stage.POST, SWITCHOVER)
    slow = asyncio.create_task(primary.probe(REPLICA) if action == "monitor" else primary.notify(REPLICA, notice))
    [process] = await until(lambda: pids(1))
    script.write("on-demote", f"! grep -qs 'State:.S' /proc/{process.pid}/status || exit 1")
    await primary.stop(ROLE)
    await until(lambda: not alive(process))  # It is frozen at once, and killed from another thread.
    assert "stop" not in script.actions()
    [outcome] = await asyncio.gather(slow, return_exceptions=True)
    assert isinstance(outcome, AgentError) if action == "notify" else outcome.presence is Presence.RUNNING


async def test_slow_meta_data_of_an_upgraded_agent_holds_up_no_demotion_or_stop(primary, script):
    script.write("on-meta-data", HANG)
    (script.folder / "resource.d/test/Script").write_text(AGENT)
    async with asyncio.timeout(8):
        await primary.stop(ROLE)
        await primary.stop(REPLICA)
    assert script.told("demote")["notify"] == "true"


def test_a_new_daemon_does_not_wait_long_for_meta_data_before_a_demotion(daemon, script):
    agent = daemon()
    agent.start(replica_of(DB, socket.gethostname()), 1)
    agent.start(ROLE, 2)
    script.write("on-meta-data", "sleep 8; touch waited")
    daemon().stop(replace(ROLE, stop_timeout=2))
    assert script.actions()[-1] == "demote" and not (script.folder / "waited").exists()


async def test_a_slow_promotion_does_not_fail_the_replica(agent, script, pids):
    await agent.start(REPLICA, 1)
    script.write("on-promote", "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done")
    promotion = asyncio.create_task(agent.start(ROLE, 2))
    await until(lambda: pids(1))
    await agent.abort(REPLICA)
    assert (await agent.probe(REPLICA)).presence is Presence.RUNNING
    assert (script.folder / "story").read_text().split()[-1] == "promote"
    script.write("go", "")
    await promotion


def test_the_next_daemon_ends_a_notification(daemon, script, pids):
    agent = daemon()
    agent.start(REPLICA, 1)
    script.write("on-notify", HANG)
    agent.begin("notify", REPLICA, Notice(1, Operation.START, Stage.POST, SWITCHOVER))
    [process] = wait_until(lambda: pids(1), "the notification")
    assert daemon().probe(REPLICA).presence is Presence.RUNNING
    assert not alive(process)


async def test_a_notification_and_its_action_get_the_same_lists(agent, script):
    await agent.start(REPLICA, 1)
    notice = Notice(1, Operation.PROMOTE, Stage.PRE, SWITCHOVER)
    await agent.notify(REPLICA, notice)
    agent.brief(REPLICA, replace(notice, stage=Stage.ACT))
    await agent.start(ROLE, 2)
    lists = {"master_uname": "node2", "slave_uname": "node1", "demote_uname": "node2", "promote_resource": "db"}
    lists |= {"active_uname": "node1 node2", "active_resource": "db db", "stop_uname": " ", "inactive_resource": " "}
    for action in ("notify", "promote"):
        assert {key: script.told(action)[f"notify_{key}"] for key in lists} == lists
    assert [script.told("notify")[f"notify_{key}"] for key in ("type", "operation")] == ["pre", "promote"]

    await agent.stop(ROLE)  # The node does this by itself, so that plan says nothing about it.
    assert [script.told("demote")[f"notify_{key}_uname"] for key in ("demote", "promote")] == ["node1", " "]


async def test_an_agent_without_promote_cannot_have_a_primary(script):
    assert await validate_all([DB]) == []
    script.write("actions", "start")
    [remark] = await validate_all([DB])
    assert remark.error
    assert str(remark).startswith("resources.db.primary: test:Script has no promote action; remove `primary`")
