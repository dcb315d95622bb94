"""The process around a daemon, with a small daemon of the test's own inside."""

import signal
import socket
import subprocess
import sys

import pytest

from hacore import __version__

DAEMON = """
import asyncio, os, signal, threading
from hacore.host.service import Service, run_service
from hacore.records.events import Event

def build(host):
    stop = asyncio.Event()

    async def run():
        stuck = asyncio.create_task(host.machine.offload(threading.Event().wait))
        asyncio.get_running_loop().run_in_executor(None, threading.Event().wait)
        asyncio.get_running_loop().call_soon(lambda: {}["in a callback"])
        host.machine.announce("at work")
        print(type(host.peers).__name__, flush=True)
        await stop.wait()
        async with asyncio.TaskGroup() as group:
            group.create_task(finish())
        return 7

    async def finish():
        host.log(Event("bye", os.environ["LAST_WORDS"]))

    return Service(run, {signal.SIGTERM: stop.set})

run_service("tiny", "", build)
"""
CONFIG = 'run_dir = "run"\nstate_dir = "state"\n[store]\npath = "store.db"\n'


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(config=CONFIG, **environment):
        (tmp_path / "node.toml").write_text(config)
        command = [sys.executable, "-c", DAEMON, "--config", tmp_path / "node.toml"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def finish(process):
    log = process.communicate(timeout=60)[1]
    assert "Traceback" not in log
    return process.returncode, log.splitlines()


def test_exits_despite_stuck_threads_with_the_log_flushed_and_refuses_a_second_copy(start):
    first = start(LAST_WORDS="Goodbye.")
    assert first.stdout.readline() == "NoneType\n"
    status, (line,) = finish(start())
    assert status == 1
    assert f"Another tiny (process {first.pid})" in line
    first.send_signal(signal.SIGHUP)
    first.terminate()
    status, (library, last) = finish(first)
    assert status == 7
    assert "KeyError: 'in a callback'" in library
    assert last.endswith("tiny info: Goodbye.")


def test_a_bug_is_one_line_with_its_place(start):
    daemon = start(CONFIG + '[peers]\nlisten = "127.0.0.1:1"\nkey_file = "absent"')
    assert daemon.stdout.readline() == "UdpPeers\n"
    daemon.terminate()
    status, lines = finish(daemon)
    assert status == 1
    assert "absent is missing" in lines[0]
    assert "KeyError: 'LAST_WORDS', at " in lines[-1]
    assert "(finish)" in lines[-1]


def test_each_mistake_in_node_toml_is_a_line_and_the_exit_is_2(start):
    status, lines = finish(start("max_wrokers = 1\nsync_files = 3\n" + CONFIG))
    assert (status, len(lines)) == (2, 2)
    assert "node.toml:1" in lines[0]


def test_a_restart_carries_on_with_the_last_good_node_toml_and_tells_systemd(start):
    first = start(LAST_WORDS="")
    first.stdout.readline()
    first.terminate()
    finish(first)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(60)
        second = start("max_wrokers = 1\n" + CONFIG, NOTIFY_SOCKET="@" + systemd.getsockname()[1:].decode())
        status = systemd.recv(1000).decode()
    assert "at work; runs with the last good node.toml" in status
    assert "max_wrokers" in status
    second.terminate()
    assert "error: Carrying on with the last good node.toml" in finish(second)[1][0]


def test_files_that_an_earlier_version_left_open_are_closed(start, tmp_path):
    names = ["run/halrm/charges/a.json", "run/agents/xml/a", "run/last-known.json", "store.db", "cluster.d/a.toml"]
    files = [tmp_path / name for name in [*names, "cluster.d/notes.txt"]]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        file.chmod(0o644)
    daemon = start()
    while "can no longer read" not in (line := daemon.stderr.readline()):
        assert line
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * len(names) + [0o644]


def test_an_unusable_run_dir_is_named(start):
    status, (line,) = finish(start(CONFIG.replace('"run"', '"node.toml/run"')))
    assert status == 1
    assert "set run_dir" in line


@pytest.mark.parametrize("module", ["hacrm.main", "halrm.main", "halrm.watchdog.main"])
def test_version(module):
    assert subprocess.check_output([sys.executable, "-m", module, "--version"], text=True).split()[1] == __version__
