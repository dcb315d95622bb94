import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from hacore.config.model import Process
from hacore.records.codec import decode, encode
from halrm.agents.process.agent import Started
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import alive, cut_short, make_agent, resource, until
from tests.lab.host import wait_until

# As well hidden as a daemon gets: two forks, its own session, no environment and no files of ours.
HIDDEN = "(setsid env -i sh -c 'echo $$ >> pids; exec sleep 300' >/dev/null 2>&1 &)"
IDLE = "echo $$ >> pids; exec sleep 300"


@pytest.fixture
def shell(tmp_path):
    return lambda script, **options: resource(Process(("sh", "-c", script), directory=str(tmp_path)), **options)


def said(events):
    return [event.text for event in events if event.kind == "output"]


async def test_it_runs_once_and_stops(agent, shell, pids):
    web = shell(IDLE)
    assert await agent.probe(web) == ProbeResult(Presence.STOPPED)
    await agent.start(web, 1)
    await agent.start(web, 2)
    [main] = await until(lambda: pids(1))
    assert await agent.probe_many({"web": web, "db": shell(IDLE, name="db")}) == {"web": ProbeResult(Presence.RUNNING)}
    await agent.stop(web)
    await agent.stop(web)
    assert not main.is_running()  # reaped, too
    assert pids(2) is None
    assert await agent.probe_many({"web": web}) == {}


@pytest.mark.parametrize(
    ("script", "detail"), [("exit 3", "exited with status 3"), ("kill -SEGV $$", "was killed by SIGSEGV")]
)
async def test_an_exit_is_seen_and_explained(agent, shell, script, detail):
    web = shell(f"ulimit -c 0; printf 'last words'; {script}")
    await agent.start(web, 1)
    await agent.changed(web)
    assert await agent.probe(web) == ProbeResult(Presence.STOPPED, detail)
    await agent.stop(web)
    assert [(event.text, event.resource) for event in agent.events] == [("web: last words", "web")]


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        (Process(("/no/such",)), "cannot run '/no/such': No such file or directory"),
        (Process(("no-such-program",)), "cannot run 'no-such-program': there is no such program in "),
        (Process(("/etc/passwd",)), "cannot run '/etc/passwd': Permission denied"),
        (Process(("true",), directory="/no/such"), "cannot enter the directory '/no/such': No such file"),
        (Process(("true",), user="no-such-user"), "there is no user 'no-such-user'"),
        (Process(("true", "a\0b")), "null"),
    ],
)
async def test_a_failed_exec_is_a_failed_start(agent, how, reason):
    with pytest.raises(AgentError, match=reason):
        await agent.start(resource(how), 1)
    assert (await agent.probe(resource(how))).presence is Presence.STOPPED
    await agent.stop(resource(how))


@pytest.mark.parametrize("env", [{}, {"not.for.a.shell": ""}])
async def test_the_command_stays_text(agent, tmp_path, env):
    script = tmp_path / "a $b"
    script.write_text('printf "<%s>" "$@"')
    script.chmod(0o755)
    web = resource(Process((str(script), "$(exit)", "*", "", "'; é"), env=env))
    await agent.start(web, 1)
    await agent.changed(web)
    await agent.stop(web)
    assert said(agent.events) == ["web: <$(exit)><*><><'; é>"]
    script.write_text("#!/no/such/interpreter")
    with pytest.raises(AgentError, match="No such file"):
        await agent.start(web, 2)


async def test_nothing_runs_that_is_not_on_record(agent, shell, tmp_path):
    (tmp_path / "run/agents").mkdir(parents=True)
    (tmp_path / "run/agents/process").symlink_to("/proc/nowhere")
    before = psutil.Process().children()
    with pytest.raises(AgentError):
        await agent.start(shell("touch ran"), 1)
    await until(lambda: psutil.Process().children() == before)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("main_dies_first", [False, True])
async def test_a_stop_takes_all_its_children(agent, shell, pids, main_dies_first):
    unmarked = (
        "import os, resource, time; resource.setrlimit(10, (-1, -1)); print(os.getpid(), flush=1); time.sleep(300)"
    )
    web = shell(f"echo $$ >> pids; {HIDDEN}; ({sys.executable} -c '{unmarked}' >> pids &); exec sleep 300")
    await agent.start(web, 1)
    main, *_ = family = await until(lambda: pids(3))
    if main_dies_first:
        main.kill()
        await agent.changed(web)
        detail = "was killed by SIGKILL, leaving 2 of its processes behind"
        assert await agent.probe(web) == ProbeResult(Presence.BROKEN, detail)
    await agent.stop(web)
    assert not any(map(alive, family))


async def test_a_stop_waits_for_a_child_that_takes_its_time(agent, shell, pids, tmp_path):
    child = "trap 'sleep 1.2; touch flushed; exit' TERM; echo $$ >> pids; sleep 300 & wait"
    (tmp_path / "child").write_text(child)
    web = shell("sh child; true")
    await agent.start(web, 1)
    await until(lambda: pids(1))
    await agent.stop(web)
    assert (tmp_path / "flushed").exists()


async def test_what_ignores_sigterm_needs_force(agent, shell, pids, tmp_path):
    web = shell("trap 'touch asked' TERM; echo $$ >> pids; while :; do sleep 300 & wait; done")
    await agent.start(web, 1)
    [main] = await until(lambda: pids(1))
    await cut_short(agent.stop(web), (tmp_path / "asked").exists)
    assert (await agent.probe(web)).presence is Presence.RUNNING
    await agent.kill(web)
    assert not alive(main)


async def test_a_stubborn_orphan_does_not_hold_up_a_restart(agent, shell, pids):
    web = shell(f"trap '' TERM; {HIDDEN}")
    await agent.start(web, 1)
    [orphan] = await until(lambda: pids(1))
    await agent.changed(web)
    await agent.stop(web)
    assert not alive(orphan)


async def test_a_paused_process_is_stopped_cleanly(agent, shell, pids):
    web = shell("trap exit TERM; echo $$ >> pids; kill -STOP $$")
    await agent.start(web, 1)
    [main] = await until(lambda: pids(1))
    await until(lambda: main.status() == psutil.STATUS_STOPPED)
    await agent.stop(web)
    assert not alive(main)


async def test_nodes_on_one_machine_leave_each_other_alone(agent, shell, pids, tmp_path):
    neighbour, web = make_agent(tmp_path / "other", "node2"), shell(f"{HIDDEN}; {IDLE}")
    await neighbour.start(web, 1)
    theirs = await until(lambda: pids(2))
    assert await agent.probe_many({"web": web}) == {}
    await agent.start(web, 2)
    everyone = await until(lambda: pids(4))
    await agent.kill(web)
    assert list(filter(alive, everyone)) == theirs
    await neighbour.stop(web)


async def test_a_reused_pid_is_not_mistaken_for_it(agent, shell, tmp_path):
    web = shell("true")
    await agent.start(web, 1)
    await agent.changed(web)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        record = tmp_path / "run/agents/process/web"
        record.write_bytes(encode(replace(decode(record.read_bytes(), Started), pid=stranger.pid, born=1)))
        successor = make_agent(tmp_path / "run")
        assert (await successor.probe(web)).presence is Presence.STOPPED
        await successor.kill(web)
        assert stranger.poll() is None


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda run: Path(run, "agents/process/web").write_text("?")])
def test_a_lost_record_is_not_a_stop(daemon, shell, pids, tmp_path, harm):
    web = shell(IDLE)
    daemon().start(web, 1)
    [main] = wait_until(lambda: pids(1), "its start")
    agent = daemon(meanwhile=lambda: harm(tmp_path / "run"))
    assert agent.probe_many({"web": web})["web"].presence is Presence.BROKEN
    agent.stop(web)
    assert not alive(main)


def test_it_outlives_the_daemon_and_no_output_is_lost(daemon, shell, pids, tmp_path):
    web = shell(f"echo $$ >> pids; {HIDDEN}; until [ -e go ]; do sleep 0.02; done; echo unheard; rm go; exec sleep 300")
    daemon().start(web, 1)
    family = wait_until(lambda: pids(2), "its start")

    def speak():
        (tmp_path / "go").touch()
        wait_until(lambda: not (tmp_path / "go").exists(), "its output")

    agent = daemon(meanwhile=speak)
    assert agent.probe(web) == ProbeResult(Presence.RUNNING)
    assert wait_until(lambda: said(agent.events()), "the log") == ["web: unheard"]
    change = agent.begin("changed", web)
    family[0].kill()
    change()
    assert agent.probe(web).presence is Presence.BROKEN
    agent.stop(web)
    assert not any(map(alive, family))


@pytest.mark.parametrize("name", ["PLAIN", "not.for.a.shell", "IFS"])
def test_it_inherits_nothing_of_the_daemons(daemon, pids, tmp_path, name):
    agent = daemon("env", "--ignore-signal=HUP", "--block-signal=USR1", "SECRET=x")
    web = resource(Process(("sleep", "300"), env={name: "$c d"}, directory=str(tmp_path)))
    agent.start(web, 42)
    pid = decode((tmp_path / "run/agents/process/web").read_bytes(), Started).pid
    (tmp_path / "pids").write_text(str(pid))
    [main] = pids(1)
    env = wait_until(main.environ, "its environment")
    assert (env[name], env["HA_RESOURCE"], env["HA_NODE"], env["HA_TOKEN"]) == ("$c d", "web", os.uname()[1], "42")
    assert {each for each in env if each[:3] != "HA_"} <= {name, "PATH", "LANG", "TZ", "HOME", "USER", "LOGNAME"}
    assert main.cwd() == str(tmp_path)
    wait_until(lambda: main.num_fds() == 3, "the loader to finish")
    status = dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    blocked, ignored = int(status["SigBlk"], 16), int(status["SigIgn"], 16)
    assert (blocked | ignored) & ((1 << signal.SIGSYS) - 1) == 0
    agent.stop(web)


async def test_a_flood_of_output_is_bounded(agent, shell):
    web = shell("seq 200000; head -c 1000000 /dev/zero")
    await agent.start(web, 1)
    await agent.changed(web)
    await agent.stop(web)
    lines = said(agent.events)
    assert lines[:2] == ["web: 1", "web: 2"]
    assert len(lines) < 20000
    assert max(map(len, lines)) < 5000
    assert "lines of output were dropped" in lines[-1]


@pytest.mark.parametrize("change", [{"uid": "bbbbbbbbbbbb"}, {"run": Process(("sleep", "301"))}])
async def test_a_stale_process_is_replaced(agent, shell, pids, change):
    old = shell(IDLE)
    await agent.start(old, 1)
    [stale] = await until(lambda: pids(1))
    new = replace(old, **change)
    assert (await agent.probe(new)).presence is Presence.BROKEN
    await agent.start(new, 2)
    assert not alive(stale)
    assert await agent.probe(new) == ProbeResult(Presence.RUNNING)
    await agent.stop(new)


async def test_another_clusters_process_is_left_alone(agent, shell, pids):
    web = shell(IDLE)
    await agent.start(web, 1)
    [main] = await until(lambda: pids(1))
    agent.belong_to("0123456789ab")
    assert (await agent.probe(web)).presence is Presence.UNKNOWN
    for action in (agent.start(web, 2), agent.kill(web)):
        with pytest.raises(AgentError, match="belongs to the cluster with uid c1a5c1a5c1a5"):
            await action
    assert alive(main)


async def test_use_counts_its_children(agent, shell):
    web = shell("(while :; do :; done) & wait", name="api/0/" + "x" * 300)
    await agent.start(web, 1)
    assert await agent.use({web.name: web}) == {}
    async with asyncio.timeout(60):
        while not (use := (await agent.use({web.name: web}))[web.name]).cpu:
            await asyncio.sleep(0.05)
    assert use.memory > 100_000
    await agent.stop(web)
    assert await agent.use({web.name: web}) == {}


async def test_a_survey_during_a_start_does_not_hide_its_daemon(agent, shell, pids):
    web = shell(HIDDEN)
    for count in range(1, 11):
        await asyncio.gather(agent.probe_many({"web": web}), agent.probe(web), agent.start(web, count))
        family = await until(lambda: pids(count))  # noqa: B023
        await agent.stop(web)
        assert not any(map(alive, family))


async def test_many_at_once_leave_nothing_behind(agent, tmp_path):
    many = [resource(Process(("sleep", "300")), name=f"r{number}") for number in range(100)]
    files, children = psutil.Process().num_fds(), psutil.Process().children()
    await asyncio.gather(*(agent.start(each, 1) for each in many))
    assert len(psutil.Process().children()) == len(children) + 100
    await asyncio.gather(*map(agent.stop, many))
    assert psutil.Process().children() == children
    assert psutil.Process().num_fds() <= files
    assert [path for path in (tmp_path / "run").rglob("*") if not path.is_dir()] == []


async def test_a_probe_of_a_new_definition_leaves_the_old_one_running(agent):
    old, new = resource(Process(("sleep", "300"))), resource(Process(("sleep", "301")))
    await agent.start(old, 1)
    try:
        assert "runs an earlier definition" in (await agent.probe_many({"web": new}))["web"].detail
        assert await agent.probe(old) == ProbeResult(Presence.RUNNING)
    finally:
        await agent.stop(old)
    assert await agent.probe_many({"web": new}) == {}
