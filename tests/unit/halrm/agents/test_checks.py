import asyncio
import itertools
import shlex
import socket

import psutil
import pytest
from msgspec.structs import replace

from hacore.config.model import Check, Ip, Ocf, Process, SystemdUnit, Vm
from hacore.host import leftovers
from hacore.host.processes import ProcessTable
from halrm.agents.health import stragglers
from halrm.agents.linux import command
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


@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.1 %d OK\r\nContent-Security-Policy: " + b"x" * 9000,
        b"HTTP/1.1 %d OK\r\nLink: " + b"x" * 500_000,
        b"HTTP/1.1 %d OK\r\n" + b"x" * 9000 + b": y",
        b"HTTP/1.1 %d " + b"fine " * 4000,
        b"HTTP/1.1 %d OK" + b"".join(b"\r\nX-%d: y" % number for number in range(2000)),
        b"HTTP/1.1 %d OK" + b"".join(b"\r\nSet-Cookie: c%d=" % number + b"x" * 9000 for number in range(30)),
        b"HTTP/1.1 %d OK\r\nSet-Cookie: a b,[c]=\xff; expires=never",
        b"HTTP/1.1 %d OK\r\nContent-Encoding: br",
        b"HTTP/1.1 %d OK\r\nContent-Encoding: gzip",
        b"HTTP/1.1 %d OK\r\nServer: a\r\nServer: b\r\nX-Folded: a\r\n b",
        b"HTTP/1.1 103 Early Hints\r\nLink: " + b"x" * 9000 + b"\r\n\r\nHTTP/1.1 %d OK",
    ],
    ids=lambda head: f"{len(head)}-{head[9:40].decode(errors='ignore').split()[-1]}",
)
async def test_only_the_status_of_an_answer_counts(agent, head):
    async def answer(reader, writer):
        status = int((await reader.readuntil(b"\r\n\r\n")).split()[1][1:])
        writer.write(head % status + b"\r\nContent-Length: 100000000\r\n\r\nthe beginning of a body")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listening:
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        await agent.check(checked(http=f"{url}/200"))
        with pytest.raises(AgentError, match="answered 503"):
            await agent.check(checked(http=f"{url}/503"))


@pytest.mark.parametrize(
    "how",
    [Process(("absent",)), SystemdUnit("absent.service"), Ip("192.0.2.9/24", "absent"), Ocf("a:bsent"), Vm("absent")],
)
async def test_a_check_needs_nothing_of_the_resource_on_this_host(agent, server, closed, how):
    for good in ({"command": ("true",)}, {"tcp": server}, {"http": f"http://{server}/200"}):
        await agent.check(checked(how, **good))
    with pytest.raises(AgentError, match="Connection refused"):
        await agent.check(checked(how, tcp=closed))


async def test_a_node_check_does_not_need_a_directory_that_comes_with_a_requirement(agent, tmp_path):
    test = Check(command=("true",))
    web = resource(Process(("true",), directory=str(tmp_path / "mount")), check=test, requires=("data",))
    await agent.check(replace(web, node_check=test))
    for needs_it in (web, replace(web, node_check=test, requires=())):
        with pytest.raises(AgentError, match="mount"):
            await agent.check(needs_it)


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


@pytest.mark.parametrize("then", ["it ends", "time passes"])
async def test_commands_that_cannot_be_killed_do_not_pile_up(agent, tmp_path, monkeypatch, pids, then):
    monkeypatch.setattr(command, "kill_family", lambda *_: None)  # So it is with a process that waits for a dead disk.
    cured = tmp_path / "cured"
    stuck = checked(command=("sh", "-c", f"test -e {cured} && exit; echo $$ >> {tmp_path}/pids; exec sleep 300"))
    looks = (
        itertools.count()
    )  # The loop needs a few turns to learn that the command runs. Until then it is killed anyway.
    await cut_short(agent.check(stuck), lambda: pids(1) and next(looks) > 5)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(agent.check(stuck), 0.5)
    assert len(pids(1)) == 1
    cured.touch()
    if then == "it ends":
        pids(1)[0].kill()
    else:
        monkeypatch.setattr(stragglers, "PATIENCE", 0)
    await asyncio.wait_for(agent.check(stuck), 10)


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
