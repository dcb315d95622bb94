"""A `process` with `force = false`: only its own clean end says that its work has stopped."""

import asyncio
import re
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from hacore.config.model import Process
from halrm.agents.validate import validate_all
from halrm.executor import actions
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import alive, make_agent, resource, until
from tests.lab.host import wait_until

IDLE = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def wrapper(tmp_path):
    """A script, which the config may know as another program, with arguments."""

    def make(script, name="sh"):
        program, *words = name.split()
        (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / program).chmod(0o755)
        return resource(Process((str(tmp_path / program), *words), directory=str(tmp_path)), force=False)

    return make


def vouch(error):
    """Do what the message says."""
    subprocess.run(re.search("`(touch .*)`", str(error.value))[1], shell=True, check=True)


@pytest.mark.parametrize(("name", "status"), [("sh", 0), ("docker run app", 130), ("podman run app", 143)])
def test_a_clean_stop_counts_even_after_a_restart_of_halrm(daemon, wrapper, pids, tmp_path, name, status):
    web = wrapper(f"trap 'exit {status}' TERM; {IDLE}", name)
    daemon().start(web, 1)
    [main] = wait_until(lambda: pids(1), "its start")
    agent = daemon()
    assert agent.probe(web) == ProbeResult(Presence.RUNNING)
    agent.stop(web)
    assert not alive(main)
    assert [path for path in (tmp_path / "run").rglob("*") if not path.is_dir()] == []


@pytest.mark.parametrize(
    ("name", "trap", "how"),
    [
        ("docker run app", "trap 'exit 1' TERM", "exited with status 1"),
        ("docker run app", "true", "was killed by SIGTERM"),
        ("docker run --sig-proxy=false app", "trap 'exit 143' TERM", "exited with status 143"),
        ("docker compose up", "trap 'exit 130' TERM", "exited with status 130"),
        ("docker-compose run app", "trap 'exit 130' TERM", "exited with status 130"),
        ("sh", "trap 'exit 143' TERM", "exited with status 143"),
    ],
)
def test_any_other_answer_to_sigterm_blocks_until_the_operator_vouches(daemon, wrapper, pids, name, trap, how):
    web = wrapper(f"{trap}; {IDLE}", name)
    daemon().start(web, 1)
    wait_until(lambda: pids(1), "its start")
    for action in ("stop", "kill"):
        agent = daemon()
        with pytest.raises(AgentError, match=f"the wrapper {how}, so its work may still run") as error:
            getattr(agent, action)(web)
    with pytest.raises(AgentError, match="may still run"):
        agent.start(web, 2)
    vouch(error)
    agent.stop(web)
    agent.start(web, 2)
    wait_until(lambda: pids(2), "its second start")
    with pytest.raises(AgentError, match="may still run"):
        agent.stop(web)


@pytest.mark.parametrize(
    ("end", "presence", "how"),
    [
        ("exit 0", Presence.STOPPED, "exited with status 0"),
        ("exit 143", Presence.BROKEN, "exited with status 143"),
        ("kill -KILL $$", Presence.BROKEN, "was killed by SIGKILL"),
        ("kill -KILL 0", Presence.BROKEN, "how is not known"),
    ],
)
def test_one_that_ends_by_itself_while_halrm_is_away(daemon, wrapper, pids, tmp_path, end, presence, how):
    web = wrapper(f"echo $PPID >> pids; {IDLE}; {end}", "docker run app")
    daemon().start(web, 1)
    family = wait_until(lambda: pids(2), "its start")

    def finish():
        (tmp_path / "go").touch()
        wait_until(lambda: not any(map(alive, family)), "its end")

    agent = daemon(meanwhile=finish)
    result = agent.probe(web)
    assert result.presence is presence
    assert how in result.detail
    if presence is Presence.STOPPED:
        agent.stop(web)
    else:
        assert agent.probe_many({"web": web}) == {"web": result}
        with pytest.raises(AgentError, match=how):
            agent.stop(web)


async def test_a_slow_one_is_asked_once_never_killed_and_confirmed_later(agent, wrapper, pids, tmp_path):
    web = wrapper(f"trap 'echo term >> heard' TERM; {IDLE}")
    await agent.start(web, 1)
    [main] = await until(lambda: pids(1))
    hurried = replace(web, stop_timeout=0.2)
    while not (tmp_path / "heard").exists():
        assert "took longer than 200ms; it is not killed" in await actions.stop(agent, hurried, 0)
    assert await actions.stop(agent, hurried, 0.2)
    assert alive(main)
    (tmp_path / "go").touch()
    assert await actions.stop(agent, web, 0) == ""
    assert (tmp_path / "heard").read_text() == "term\n"


@pytest.mark.parametrize("how", [Process(("/no/such",)), Process(("true",), directory="/no/such")])
async def test_one_that_could_not_be_run_has_left_nothing(agent, how):
    web = resource(how, force=False)
    await actions.attempt("the start", agent.start(web, 1), 60)
    await agent.changed(web)
    assert await agent.probe(web) == ProbeResult(Presence.STOPPED, "could not be run")
    await agent.stop(web)


async def test_its_output_is_logged_and_is_not_taken_for_its_status(agent, wrapper):
    web = wrapper("echo out; echo not run >&2; exit 1")
    await agent.start(web, 1)
    await agent.changed(web)
    assert (await agent.probe(web)).presence is Presence.BROKEN
    assert [event.text for event in agent.events] == ["web: out", "web: not run"]


async def test_force_may_be_switched_off_while_it_runs(agent, wrapper, pids):
    web = wrapper(f"trap 'exit 3' TERM; {IDLE}")
    await agent.start(replace(web, force=True), 1)
    await until(lambda: pids(1))
    with pytest.raises(AgentError, match="exited with status 3") as error:
        await agent.stop(web)
    vouch(error)
    await agent.stop(web)


def test_lost_records_are_not_a_clean_end(daemon, wrapper, pids, tmp_path):
    web = wrapper(f"trap 'exit 1' TERM; {IDLE}")
    daemon().start(web, 1)
    [main] = wait_until(lambda: pids(1), "its start")
    agent = daemon(meanwhile=lambda: shutil.rmtree(tmp_path / "run"))
    for _ in range(2):
        with pytest.raises(AgentError, match="how is not known"):
            agent.stop(web)
    assert not alive(main)


@pytest.mark.parametrize(("name", "warnings"), [("docker compose up", 1), ("docker-compose up", 1), ("docker run", 0)])
async def test_compose_without_a_down_is_warned_of(wrapper, name, warnings):
    assert ["exits 130" in str(remark) for remark in await validate_all([wrapper("", name)])] == [True] * warnings


@pytest.mark.parametrize(
    ("line", "force", "keys"),
    [
        ("trap : TERM; docker compose up; docker compose down", False, ["command"]),
        (
            "trap 'exec docker compose down' TERM EXIT; docker compose up -d && { docker compose logs -f & wait; }",
            False,
            [],
        ),
        (
            "trap 'exec docker compose down' TERM EXIT; docker compose up -d && { docker compose logs -f & wait; }",
            True,
            ["force"],
        ),
        ("exec /usr/bin/docker --context local container run app", True, ["force"]),
        ("podman-compose up", True, ["force"]),
        ("docker run app", False, []),
        ("cd /srv/shop && docker compose up -d", False, ["command"]),
        ("docker-run-exporter run", True, []),
        ("docker compose logs -f", True, []),
        ("podman run --cgroupns=host app", False, ["command"]),
        ("podman run app", True, ["force", "command"]),
        ("podman run --cgroup-parent=system.slice app", False, []),
    ],
)
async def test_a_command_that_runs_containers_is_advised_of_what_it_lacks(line, force, keys):
    remarks = await validate_all([resource(Process(("sh", "-c", line)), force=force)])
    assert [(each.key, each.advice) for each in remarks] == [(key, True) for key in keys]


@pytest.mark.parametrize("deleted", [False, True])
async def test_the_daemons_spare_records_do_not_hide_how_it_ended(wrapper, pids, tmp_path, deleted):
    agent, web = make_agent(tmp_path / "run"), wrapper(f"trap 'exit 1' TERM; {IDLE}")
    starting = asyncio.create_task(agent.start(web, 1))
    await until(lambda: pids(1))
    if deleted:
        await asyncio.wait([starting], timeout=5)
        shutil.rmtree(tmp_path / "run")
        agent.files.restore()
    with pytest.raises(AgentError, match="exited with status 1, so its work may still run"):
        await agent.stop(web)
    await starting
