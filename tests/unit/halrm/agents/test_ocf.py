"""The OCF protocol, against an agent whose every action is a parameter."""

import asyncio
import contextlib

import pytest
from msgspec.structs import replace

from hacore.config.model import Check, Ocf
from halrm.agents.validate import validate_all
from halrm.executor.actions import stop as stop_within
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import alive, cut_short, resource, until
from tests.lab.host import wait_until

AGENT = """#!/bin/sh
cd "$OCF_ROOT"
case $1 in
start) eval "${OCF_RESKEY_start:-touch up}" ;;
stop) eval "${OCF_RESKEY_stop:-rm -f up}" ;;
monitor) eval "${OCF_RESKEY_monitor:-test -e up || exit 7}" ;;
validate-all) eval "$OCF_RESKEY_validate" ;;
meta-data) echo '<resource-agent><parameters>
    <parameter name="start" required="1"/><parameter name="stop"/></parameters></resource-agent>' ;;
esac
"""
DAEMON = "(setsid sh -c 'echo $$ >> pids; exec sleep 300' &)"


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("OCF_ROOT", str(tmp_path))
    path = tmp_path / "resource.d/test/Script"
    path.parent.mkdir(parents=True)
    path.write_text(AGENT)
    path.chmod(0o755)
    return path


def scripted(**actions):
    return resource(Ocf("test:Script", actions))


async def test_what_the_agent_is_told(agent, tmp_path):
    web = replace(scripted(start="env > told; touch up"), name="api/0/fs", start_timeout=1.5)
    await agent.start(web, 7)
    assert {
        "OCF_RESOURCE_INSTANCE=api.0.fs",
        "OCF_RESOURCE_PROVIDER=test",
        "OCF_RESOURCE_TYPE=Script",
        "OCF_RESKEY_CRM_meta_timeout=1500",
        "HA_TOKEN=7",
    } <= set((tmp_path / "told").read_text().splitlines())
    assert await agent.probe(web) == ProbeResult(Presence.RUNNING)
    await agent.stop(web)
    assert await agent.probe_many({web.name: web}) == {}


async def test_only_the_first_monitor_is_a_probe(agent, tmp_path):
    web = scripted(monitor="echo $OCF_RESKEY_CRM_meta_interval >> intervals")
    await agent.probe(web)
    await agent.probe(web)
    assert (tmp_path / "intervals").read_text().split() == ["0", "10000"]


async def test_an_adoption_begins_with_a_probe(agent, tmp_path):
    web = scripted(monitor="echo $OCF_RESKEY_CRM_meta_interval >> intervals")
    for _ in range(2):
        await agent.probe_many({web.name: web})
    for _ in range(2):
        await agent.probe(web)
    assert (tmp_path / "intervals").read_text().split() == ["0", "10000", "0", "10000"]


async def test_only_the_recurring_monitor_gets_the_check_level(agent, script, tmp_path):
    note = 'echo "$1$OCF_CHECK_LEVEL$OCF_RESKEY_OCF_CHECK_LEVEL" >> story\ncase'
    script.write_text(AGENT.replace("case", note))
    web = scripted(OCF_CHECK_LEVEL="10", monitor="test -e up", stop="rm up || exit 1")
    await agent.probe(web)
    await agent.start(web, 1)
    await agent.probe(web)
    await agent.probe_many({"web": web})  # as while it is ignored
    (tmp_path / "up").unlink()
    await agent.probe_many({"web": web})
    (tmp_path / "up").touch()
    await agent.stop(web)
    with pytest.raises(AgentError):
        await agent.stop(web)
    before = ["monitor", "validate-all", "start"]
    after = ["monitor", "monitor", "stop", "stop", "monitor", "validate-all"]
    assert (tmp_path / "story").read_text().split() == [*before, "monitor1010", *after]


async def test_an_agent_may_read_the_check_level_as_any_other_parameter(agent):
    web = scripted(OCF_CHECK_LEVEL="10", monitor='test "$OCF_RESKEY_OCF_CHECK_LEVEL" != 10 || exit 1')
    await agent.start(web, 1)
    assert (await agent.probe(web)).presence is Presence.BROKEN


async def test_what_only_a_deeper_monitor_calls_stopped_needs_a_stop(agent, tmp_path):
    web = scripted(OCF_CHECK_LEVEL="10", monitor='test -e up -a -z "$OCF_CHECK_LEVEL" || exit 7')
    await agent.start(web, 1)
    found = await agent.probe(web)
    assert found == ProbeResult(Presence.BROKEN, "it runs, but fails its monitor at OCF_CHECK_LEVEL 10")
    (tmp_path / "up").unlink()
    assert (await agent.probe(web)).presence is Presence.STOPPED


async def test_the_exit_reason_is_given(agent):
    with pytest.raises(AgentError, match=r"^test:Script start exited with status 1 \(failed\): no disk$"):
        await agent.start(scripted(start="echo ocf-exit-reason:no disk >&2; echo noise >&2; exit 1"), 1)


@pytest.mark.parametrize(
    ("actions", "presence"),
    [
        ({"monitor": "exit 190"}, Presence.RUNNING),
        ({"monitor": "exit 1"}, Presence.BROKEN),
        ({"monitor": "exit 1", "validate": "exit 6"}, Presence.UNFIT),
        ({"monitor": "exit 2"}, Presence.UNFIT),
        ({"monitor": "exit 5"}, Presence.UNFIT),
        ({"monitor": "exit 6"}, Presence.UNFIT),
        ({"monitor": "kill -9 $$"}, Presence.UNKNOWN),
    ],
)
async def test_a_first_probe(agent, actions, presence):
    assert (await agent.probe_many({"web": scripted(**actions)}))["web"].presence is presence


@pytest.mark.parametrize(
    ("new", "presence"),
    [
        (resource(Ocf("test:Absent")), Presence.UNFIT),
        (scripted(monitor="exit 6"), Presence.UNFIT),
        (scripted(monitor="exit 1", validate="exit 2"), Presence.UNFIT),
        (scripted(monitor="exit 7"), None),
        (scripted(other="value"), Presence.RUNNING),
    ],
)
async def test_a_new_definition_is_judged_as_on_a_host_where_it_never_ran(agent, new, presence):
    old = scripted(stop="exit 6", monitor="test -e up || exit 6")
    await agent.start(old, 1)
    found = (await agent.probe_many({"web": new})).get("web")
    assert (found and found.presence) is presence
    assert await agent.probe(old) == ProbeResult(Presence.RUNNING)


async def test_a_new_definition_that_runs_does_not_count_as_a_run_of_the_old_one(agent):
    old = scripted(start="exit 6", stop="exit 6", monitor="exit 6")
    with pytest.raises(AgentError):
        await agent.start(old, 1)
    assert await agent.probe_many({"web": scripted(monitor="exit 0")}) == {"web": ProbeResult(Presence.RUNNING)}
    await agent.stop(old)


async def test_what_it_lacks_may_come_with_what_it_requires(agent):
    assert await agent.probe_many({"web": replace(scripted(monitor="exit 5"), requires=("data",))}) == {}


async def test_a_hung_probe_does_not_hold_up_the_survey(agent):
    hung = replace(scripted(monitor="sleep 300"), check=Check(timeout=0.1))
    assert (await agent.probe_many({"web": hung}))["web"].presence is Presence.UNKNOWN


@pytest.mark.parametrize(
    "actions",
    [
        {"start": "exit 6", "stop": "exit 6", "monitor": "exit 6"},
        {"start": "exit 5", "stop": "exit 1", "monitor": "exit 5"},
        {"start": "exit 1", "stop": "exit 1", "monitor": "exit 7"},
    ],
)
async def test_a_misconfigured_resource_stops(agent, actions):
    with pytest.raises(AgentError):
        await agent.start(scripted(**actions), 1)
    await agent.stop(scripted(**actions))


@pytest.mark.parametrize(
    ("start", "monitor"), [("exit 0", "exit 6"), ("exit 0", "exit 7"), ("exit 1", "exit 6"), ("exit 6", "exit 0")]
)
async def test_what_may_have_run_is_never_called_stopped(agent, start, monitor):
    web = scripted(start=start, stop="exit 6", monitor=monitor)
    with contextlib.suppress(AgentError):
        await agent.start(web, 1)
    with pytest.raises(AgentError, match="stop exited with status 6"):
        await agent.kill(web)
    assert (await agent.probe(web)).presence is not Presence.UNFIT


async def test_a_missing_agent_is_unfit_only_where_it_never_ran(agent, script):
    ran, never = scripted(), replace(scripted(), name="db")
    await agent.start(ran, 1)
    script.unlink()
    results = await agent.probe_many({"web": ran, "db": never})
    assert (results["web"].presence, results["db"].presence) == (Presence.UNKNOWN, Presence.UNFIT)
    await agent.stop(never)
    with pytest.raises(AgentError, match="not installed any more"):
        await agent.stop(ran)


async def test_a_start_that_is_cut_short_leaves_nothing(agent, pids):
    web = scripted(start=f"{DAEMON}; echo $$ >> pids; sleep 300")
    await cut_short(agent.start(web, 1), lambda: pids(2))
    await agent.abort(web)
    assert not any(map(alive, await until(lambda: pids(2))))


def test_the_next_daemon_ends_a_start_that_is_under_way(daemon, pids):
    web = scripted(start=f"{DAEMON}; echo $$ >> pids; sleep 300")
    daemon().begin("start", web, 1)
    job = wait_until(lambda: pids(2), "the job")
    agent = daemon()
    assert agent.probe(web) == ProbeResult(Presence.BROKEN, "an earlier start has not finished")
    agent.stop(web)
    assert not any(map(alive, job))


def test_the_next_daemon_spares_what_a_finished_start_left(daemon, pids, tmp_path):
    web = scripted(
        start="echo $$ >> pids; sleep 300 & echo $! >> pids; until [ -e up ]; do sleep 0.02; done; echo done"
    )
    daemon().begin("start", web, 1)
    job, server = wait_until(lambda: pids(2), "the job")

    def finish():
        (tmp_path / "up").touch()
        wait_until(lambda: not alive(job), "its end")

    agent = daemon(meanwhile=finish)
    agent.abort(web)
    assert alive(server)
    assert agent.probe(web) == ProbeResult(Presence.RUNNING)
    assert wait_until(agent.events, "its output")[0].text == "web: done"


async def test_parameters_that_an_agent_takes_without_listing_them(script):
    script.write_text(f"{AGENT}: $OCF_RESKEY_stop_default\n")
    assert await validate_all([scripted(start="x", monitor="x", OCF_CHECK_LEVEL="10", trace_ra="1")]) == []
    remarks = await validate_all([scripted(start="x", stop_default="x", monito="x", OCF_CHECKLEVEL="10")])
    assert [remark.error for remark in remarks] == [True] * 3
    assert remarks[2].fix == "did you mean 'OCF_CHECK_LEVEL'?"


async def test_parameters_are_vetted():
    remarks = await validate_all([scripted(strat="x"), replace(scripted(start="x"), name="fine")])
    assert [(str(remark), remark.error) for remark in remarks] == [
        ("resources.web.params.strat: test:Script has no such parameter; did you mean 'start'?", True),
        ("resources.web.params: test:Script requires 'start'; add it", True),
    ]
    [remark] = await validate_all([resource(Ocf("test:script"))])
    assert (remark.fix, remark.error) == ("did you mean 'test:Script'?", False)


@pytest.mark.parametrize(("start", "stop", "monitor"), [(1, 1, 7), (5, 1, 7), (6, 6, 6), (7, 7, 7)])
def test_a_daemon_that_a_failed_start_left_is_not_stopped(daemon, pids, start, stop, monitor):
    web = scripted(start=f"{DAEMON}; exit {start}", stop=f"exit {stop}", monitor=f"exit {monitor}", validate="exit 6")
    with pytest.raises(AgentError):
        daemon().start(web, 1)
    [left] = wait_until(lambda: pids(1), "the daemon")
    agent = daemon()
    assert agent.probe(web) == ProbeResult(Presence.BROKEN, f"its failed start left process {left.pid} running")
    with pytest.raises(AgentError, match=f"stop exited with status {stop}.* left process {left.pid} running"):
        agent.stop(web)
    left.kill()
    wait_until(lambda: not alive(left), "its end")
    agent.stop(web)


@pytest.mark.parametrize("leaves", [DAEMON, "true"])
def test_a_start_that_failed_while_halrm_was_away_is_judged_by_what_it_left(daemon, pids, tmp_path, leaves):
    start = f"echo $$ >> pids; {leaves}; until [ -e go ]; do sleep 0.02; done; exit 6"
    web = scripted(start=start, stop="exit 6", monitor="exit 7", validate="exit 6")
    daemon().begin("start", web, 1)
    job, *left = wait_until(lambda: pids(1 + (leaves == DAEMON)), "the job")

    def finish():
        (tmp_path / "go").touch()
        wait_until(lambda: not alive(job), "its end")

    agent = daemon(meanwhile=finish)
    with pytest.raises(AgentError, match="left process") if left else contextlib.nullcontext():
        agent.stop(web)


async def test_a_start_that_timed_out_needs_a_stop_that_succeeds(agent, pids):
    """What it asked of another daemon, such as a container's start, is out of our sight and may still happen."""
    web = scripted(start="echo $$ >> pids; sleep 300", stop="exit 1", monitor="exit 7")
    await cut_short(agent.start(web, 1), lambda: pids(1))
    with pytest.raises(AgentError, match="stop exited with status 1"):
        await agent.stop(web)


async def test_a_stop_that_overlooks_what_a_failed_start_left_is_made_good(agent, pids):
    web = scripted(start=f"{DAEMON}; exit 1")
    with pytest.raises(AgentError):
        await agent.start(web, 1)
    [left] = await until(lambda: pids(1))
    await agent.stop(web)
    assert not alive(left)


async def test_an_agent_that_refuses_everything_stops_whatever_its_start_said(agent):
    web = scripted(start="exit 1", stop="exit 6", monitor="exit 6", validate="exit 6")
    with pytest.raises(AgentError):
        await agent.start(web, 1)
    await agent.stop(web)


SLOW_STOP = "echo begun >> story; echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; echo ended >> story"


async def test_a_stop_that_is_cut_short_goes_on_and_is_not_repeated(agent, pids, tmp_path):
    web = scripted(stop=SLOW_STOP)
    await agent.start(web, 1)
    await cut_short(agent.stop(web), lambda: pids(1))
    await agent.abort(web)
    again = asyncio.create_task(agent.kill(web))
    assert await agent.probe(web) == ProbeResult(Presence.BROKEN, "an earlier stop has not finished")
    (tmp_path / "go").touch()
    await again
    assert (tmp_path / "story").read_text().split() == ["begun", "ended"]


@pytest.mark.parametrize(("probed", "stops"), [(False, 1), (True, 2)])
async def test_a_stop_that_succeeds_late_counts_unless_it_was_seen_running_since(agent, pids, tmp_path, probed, stops):
    web = scripted(stop=SLOW_STOP)
    await agent.start(web, 1)
    await cut_short(agent.stop(web), lambda: pids(1))
    (tmp_path / "go").touch()
    await until(lambda: not (tmp_path / "run/agents/job/web").exists())
    if probed:
        assert await agent.probe(web) == ProbeResult(Presence.RUNNING)
    await agent.stop(web)
    assert (tmp_path / "story").read_text().count("begun") == stops


def test_the_next_daemon_lets_a_stop_finish_before_it_asks_again(daemon, pids, tmp_path):
    web = scripted(stop=SLOW_STOP)
    agent = daemon()
    agent.start(web, 1)
    agent.begin("stop", web)
    [job] = wait_until(lambda: pids(1), "the stop")
    agent = daemon()
    agent.abort(web)
    with pytest.raises(TimeoutError):
        agent.stop(web, limit=0.3)
    assert alive(job)
    (tmp_path / "go").touch()
    agent.stop(web)
    assert (tmp_path / "story").read_text().split()[:3] == ["begun", "ended", "begun"]


@pytest.mark.parametrize(("left", "told"), [(7.5, "7500"), (0, "2000")])
async def test_a_stop_is_told_the_time_that_is_left(agent, tmp_path, left, told):
    assert await stop_within(agent, scripted(stop="echo $OCF_RESKEY_CRM_meta_timeout > told"), left) == ""
    assert (tmp_path / "told").read_text().strip() == told
