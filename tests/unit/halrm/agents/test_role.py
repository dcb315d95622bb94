"""A role by commands, over a real process. The role is a file, and a script stands for the service's own tool."""

import socket

import pytest
from msgspec.structs import replace

from hacore.config.model import Primary, Process, SystemdUnit
from hacore.config.replicas import replica_of, role_of
from halrm.agents.base import RUNNING
from halrm.agents.role.positions import read_position
from halrm.agents.systemd.agent import SystemdAgent
from halrm.agents.validate import validate_all
from halrm.seams import AgentError, Presence, Undecided
from tests.lab.agent import alive, cut_short, resource
from tests.lab.host import wait_until

TOOL = """#!/bin/sh
[ ! -e "on-$1" ] || . "./on-$1"
case $1 in
promote) echo "$HA_TOKEN" > primary ;;
demote) rm -f primary ;;
is_primary) [ -e primary ] ;;
position) echo 3 17 ;;
follow) echo "$HA_RESOURCE $HA_PRIMARY $HA_PRIMARY_ADDRESS" > following ;;
esac
"""
HANG = "sleep 600 & echo $! >> pids; wait"


@pytest.fixture
def whole(tmp_path):
    (tmp_path / "tool").write_text(TOOL)
    (tmp_path / "tool").chmod(0o755)
    commands = Primary(*(("./tool", action) for action in ("promote", "demote", "is_primary", "position", "follow")))
    run = Process(("sleep", "600"), directory=str(tmp_path))
    return resource(run, name="kv", replicas="all", exclusive=False, primary=commands)


@pytest.fixture
def role(whole):
    return role_of(whole)


@pytest.fixture
async def replica(agent, whole):
    replica = replica_of(whole, "node1")
    await agent.start(replica, 1)
    yield replica
    await agent.kill(replica)


async def test_a_promotion_and_a_demotion(agent, replica, role, tmp_path):
    assert await agent.probe_many({role.name: role}) == {}
    await agent.start(role, 7)
    assert (tmp_path / "primary").read_text() == "7\n"
    assert (await agent.probe_many({role.name: role}))[role.name].presence is Presence.RUNNING
    await agent.stop(role)
    assert [(await agent.probe(each)).presence for each in (role, replica)] == [Presence.STOPPED, Presence.RUNNING]


async def test_without_a_replica_no_command_runs_and_the_role_is_stopped(agent, role, tmp_path):
    for action in ("is_primary", "demote"):
        (tmp_path / f"on-{action}").write_text("touch called")
    assert (await agent.probe(role)).presence is Presence.STOPPED
    await agent.stop(role)
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize("fault", ["exit 2", "kill -9 $$", "exec ./missing"])
async def test_any_other_answer_than_yes_or_no_cannot_tell(agent, replica, role, tmp_path, fault):
    (tmp_path / "on-is_primary").write_text(fault)
    assert (await agent.probe(role)).presence is Presence.UNKNOWN


@pytest.mark.parametrize(("fault", "text"), [("echo busy; exit 3", "busy"), ("exit 0", "does not say no")])
async def test_a_demotion_counts_only_if_it_succeeds_and_shows(
    agent, replica, role, tmp_path, monkeypatch, fault, text
):
    monkeypatch.setattr("halrm.agents.role.agent._DEMOTION_SHOWS", 0.1)
    await agent.start(role, 1)
    (tmp_path / "on-demote").write_text(fault)
    with pytest.raises(AgentError, match=text):
        await agent.stop(role)


async def test_a_promotion_ends_only_once_it_shows(agent, replica, role, tmp_path):
    (tmp_path / "on-promote").write_text("exit 0")
    (tmp_path / "on-is_primary").write_text("echo >> asked; [ $(wc -l < asked) != 3 ] || touch primary")
    await agent.start(role, 1)
    assert (tmp_path / "primary").exists()


@pytest.mark.parametrize(
    ("fault", "undecided"),
    [("exit 3", False), ("kill -9 $$", True), ("rm tool; exit 0", True), ("exit 124", True), ("exit 137", True)],
)
async def test_only_its_own_exit_says_that_a_promotion_has_failed(agent, replica, role, tmp_path, fault, undecided):
    (tmp_path / "on-promote").write_text(fault)
    with pytest.raises(AgentError) as caught:
        await agent.start(role, 1)
    assert isinstance(caught.value, Undecided) == undecided


async def test_a_promotion_that_fails_only_after_a_wait_may_yet_take_effect(
    agent, replica, role, tmp_path, monkeypatch
):
    monkeypatch.setattr("halrm.agents.role.agent._PROMPT", 0.05, raising=False)
    (tmp_path / "on-promote").write_text("sleep 0.1; echo server did not promote in time; exit 1")
    with pytest.raises(Undecided, match="did not promote in time"):
        await agent.start(role, 1)


async def test_a_search_does_not_pass_over_a_broken_replica_that_cannot_tell(agent, replica, whole, tmp_path):
    edited = role_of(replace(whole, run=replace(whole.run, command=("sleep", "601"))))
    await agent.probe(replica_of(replace(whole, run=edited.run.service), "node1"))
    (tmp_path / "on-is_primary").write_text("exit 2")
    found = await agent.probe_many({edited.name: edited})
    assert found[edited.name].presence is Presence.UNKNOWN and "earlier definition" in found[edited.name].detail
    assert (await agent.probe(edited)).presence is Presence.STOPPED  # Its holder need not wait to see it fail.


async def test_a_look_at_the_role_lays_no_claim_to_a_unit(agent, whole, monkeypatch):
    claims = []

    async def probe(_, unit):
        claims.append(unit.name)
        return RUNNING

    async def probe_many(_, units):
        return {unit.name: RUNNING for unit in units}

    monkeypatch.setattr(SystemdAgent, "probe", probe)
    monkeypatch.setattr(SystemdAgent, "probe_many", probe_many)
    whole = replace(whole, run=SystemdUnit("kv.service"), primary=replace(whole.primary, is_primary=("true",)))
    await agent.probe(replica_of(whole, "node1"))
    assert await agent.probe_many({"kv/primary": role_of(whole)}) == {"kv/primary": RUNNING}
    assert claims == ["kv@node1"]


async def test_follow_and_position(agent, replica, tmp_path):
    await agent.follow(replica, "node2", "192.0.2.2; $(x)")
    assert (tmp_path / "following").read_text() == "kv@node1 node2 192.0.2.2; $(x)\n"
    assert await agent.position(replica, final=True) == (3, 17)
    (tmp_path / "on-position").write_text("echo 5; echo not ready >&2; exit 1")
    with pytest.raises(AgentError, match="not ready"):
        await agent.position(replica, final=True)


async def test_a_promotion_that_is_cut_short_is_gone_before_the_stop_returns(agent, replica, role, tmp_path, pids):
    (tmp_path / "on-promote").write_text(HANG)
    await cut_short(agent.start(role, 1), lambda: pids(1))
    await agent.stop(role)
    assert not alive(pids(1)[0])


@pytest.mark.parametrize("action", ["promote", "demote", "follow"])
def test_the_next_daemon_ends_a_command_that_is_under_way(daemon, whole, role, tmp_path, pids, action):
    agent, replica = daemon(), replica_of(whole, socket.gethostname())
    (tmp_path / f"on-{action}").write_text(HANG)
    agent.start(replica, 1)
    calls = {"promote": ("start", role, 1), "demote": ("stop", role), "follow": ("follow", replica, "node2", "")}
    finish = agent.begin(*calls[action])
    [process] = wait_until(lambda: pids(1), "the command")
    agent = daemon()
    with pytest.raises((EOFError, OSError)):
        finish()
    agent.abort(replica)
    assert alive(process) == (action != "follow")
    agent.abort(role)
    assert not alive(process)
    agent.kill(replica)


@pytest.mark.parametrize(
    ("text", "position"), [("7\n", (7,)), (" 1\t-2\r\n+03 ", (1, -2, 3)), (str(2**64 - 1), (2**64 - 1,))]
)
def test_a_position_is_a_few_integers(text, position):
    assert read_position("tool", text) == position


@pytest.mark.parametrize(
    "text", ["", "\n", "0/16B3748", "1.5", "1_000", "\u0663", "1 x", "\x1b[2J\x00", str(2**64), "9" * 9999, "1 " * 17]
)
def test_anything_else_is_none_and_is_quoted_safely(text):
    with pytest.raises(AgentError, match="tool printed") as caught:
        read_position("tool", text)
    assert str(caught.value).isascii() and str(caught.value).isprintable() and len(str(caught.value)) < 200


async def test_a_missing_program_is_remarked_on(whole, role):
    assert await validate_all([whole, role]) == []
    [remark] = await validate_all([replace(whole, primary=replace(whole.primary, follow=("no-such-tool",)))])
    assert (remark.key, remark.text) == ("primary.follow", "there is no program 'no-such-tool' on this host")
