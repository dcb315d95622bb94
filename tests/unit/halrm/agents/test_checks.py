import asyncio
import shlex
import socket

import psutil
import pytest

from hacore.config.model import Check, Process
from hacore.host import leftovers
from hacore.host.processes import ProcessTable
from halrm.seams import AgentError
from tests.lab.agent import alive, cut_short, resource, until


def checked(how=Process(("true",)), **check):  # noqa: B008
    return resource(how, check=Check(**check))


@pytest.fixture
async def server():
    """Answers with the status that the path names."""

    async def answer(reader, writer):
        if words := (await reader.readline()).split():
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.0 %b Because\r\nLocation: /500\r\n\r\n" % words[1][1:])
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listening:
        yield f"127.0.0.1:{listening.sockets[0].getsockname()[1]}"


@pytest.fixture
def closed():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


async def test_http(agent, server, closed):
    await agent.check(checked(http=f"http://{server}/204"))
    await agent.check(checked(http=f"http://{server.replace('127.0.0.1', 'localhost')}/302"))
    for url, reason in [
        (f"http://me:secret@{server}/503", f"^http://{server}/503 answered 503 Because$"),
        (f"http://{server}/nonsense", "no valid HTTP answer"),
        (f"http://{closed}/", "Connection refused"),
    ]:
        with pytest.raises(AgentError, match=reason):
            await agent.check(checked(http=url))


async def test_tcp(agent, server, closed):
    await agent.check(checked(tcp=server))
    await agent.check(checked(tcp=server.replace("127.0.0.1", "localhost")))
    with pytest.raises(AgentError, match=f"cannot connect to {closed}: Connection refused"):
        await agent.check(checked(tcp=closed))


async def test_a_command_runs_as_the_process_does(agent, tmp_path):
    how = Process(("true",), directory=str(tmp_path), env={"A": "b"})
    await agent.check(checked(how, command=("true",)))
    with pytest.raises(AgentError, match=f"^sh exited with status 2: b web {tmp_path}$"):
        await agent.check(checked(how, command=("sh", "-c", "echo noise; echo $A $HA_RESOURCE $PWD; exit 2")))


async def test_a_command_that_hangs_is_killed_with_its_children(agent, tmp_path):
    note = tmp_path / "pid"
    hanging = checked(command=("sh", "-c", f"sleep 300 & echo $! > {note}; wait"))
    await cut_short(agent.check(hanging), lambda: note.exists() and note.read_text())
    pid = int(note.read_text())
    await until(
        lambda: all(each.pid != pid or each.info["status"] == "zombie" for each in psutil.process_iter(["status"]))
    )


@pytest.mark.parametrize(
    "escape",
    [
        "setsid -f sh -c {child}; sleep 300",  # an orphan in a session of its own
        "env -i setsid -f sh -c {child}; sleep 300",
        "prlimit --locks=unlimited: setsid sh -c {child} & wait",  # as su does, which resets the mark
    ],
)
async def test_so_are_children_that_have_left_its_process_group(agent, tmp_path, escape):
    note = tmp_path / "pid"
    script = escape.format(child=shlex.quote(f"echo $$ > {note}; exec sleep 300"))
    children = []

    def escaped():
        if note.exists() and note.read_text():
            children.append(psutil.Process(int(note.read_text())))
        return children

    await cut_short(agent.check(checked(command=("sh", "-c", script))), escaped)
    await until(lambda: not alive(children[0]))


async def test_a_check_that_passes_costs_no_scan_and_keeps_what_it_started(agent, tmp_path, monkeypatch):
    scans, note = [], tmp_path / "pid"
    monkeypatch.setattr(leftovers, "ProcessTable", lambda: scans.append(1) or ProcessTable())
    await agent.check(checked(command=("sh", "-c", f"setsid sleep 300 & echo $! > {note}")))
    helper = psutil.Process(int(note.read_text()))
    try:
        assert not scans
        other = tmp_path / "other"
        hanging = checked(command=("sh", "-c", f"echo $$ > {other}; exec sleep 300"))
        await cut_short(agent.check(hanging), lambda: other.exists() and other.read_text())
        await until(lambda: not psutil.pid_exists(int(other.read_text())))
        assert helper.status() in (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    finally:
        helper.kill()
