"""The real daemon and client. The reset command only touches a file."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from halrm.seams import DeadlineStands, WatchdogError
from halrm.watchdog import wire
from halrm.watchdog_client import WatchdogClient


def now():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "node.toml"
        self.run_dir = folder / ("deep" * 30) / "run"
        self.reset = folder / "reset"
        self.client = WatchdogClient(str(self.run_dir))
        self.processes = []
        self.configure(f"timeout = '200ms'\nreset_command = ['touch', {json.dumps(str(self.reset))}]")

    def configure(self, watchdog):
        self.config.write_text(f'run_dir = "{self.run_dir}"\nstate_dir = "state"\n[watchdog]\n{watchdog}\n')

    def spawn(self, **options):
        with open(self.folder / "log", "ab") as log:
            command = [sys.executable, "-m", "halrm.watchdog.main", "--config", self.config]
            self.processes.append(subprocess.Popen(command, **{"stderr": log, **options}))
        return self.processes[-1]

    async def start(self, **options):
        process = self.spawn(**options)
        await until(self.listening)
        return process

    def listening(self):
        try:
            self.connect().close()
        except OSError:
            return False
        return True

    def connect(self):
        with socket.socket(socket.AF_UNIX) as channel, wire.address(str(self.run_dir)) as address:
            channel.settimeout(30)
            channel.connect(address)
            return channel.dup()

    def kill(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def saved_anything(self):
        file = self.run_dir / "watchdog.deadline"
        return file.exists() and file.stat().st_size

    def saved(self):
        record = json.loads((self.run_dir / "watchdog.deadline").read_text())
        return record and record["deadline"]


@pytest.fixture
async def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.client.close()
    bench.kill()


async def test_resets_after_the_deadline_and_tells_the_whole_next_boot_only(bench):
    await bench.start()
    deadline = now() + 0.1
    answer = await bench.client.set_deadline(deadline)
    assert (answer.timeout, answer.device, answer.last_reset) == (0.2, "reset_command", "")
    await until(bench.reset.exists)
    assert now() >= deadline + 0.2
    note = bench.folder / "state/watchdog.note"
    await until(note.exists)

    for reboot, told in [(True, True), (False, True), (True, False)]:
        bench.kill()
        if reboot:
            (bench.folder / "state/watchdog.armed").unlink(missing_ok=True)  # a new boot id would make it void
            shutil.rmtree(bench.run_dir)
        await bench.start()
        await until(lambda: not note.exists())
        assert ("deadline" in (await bench.client.set_deadline(None)).last_reset) == told


async def test_a_restart_keeps_the_deadline_even_after_a_bad_edit(bench):
    await bench.start()
    await bench.client.set_deadline(now() + 1000)
    bench.kill()
    bench.configure("timout = 1")
    await bench.start()
    assert (await bench.client.set_deadline(now())).timeout == 0.2
    await until(bench.reset.exists)
    assert "watchdog.timout: unknown key" in bench.log()


@pytest.mark.parametrize("edit", ["run_dir = ", 'run_dir = "elsewhere"', None], ids=["typo", "moved", "deleted"])
async def test_a_restart_finds_its_run_dir_whatever_became_of_the_file_that_named_it(bench, edit):
    await bench.start()
    await bench.client.set_deadline(now() + 1000)
    copy = bench.folder / ".last-good/node.toml.halrm-watchdog"
    await until(copy.exists)
    assert copy.stat().st_mode & 0o077 == 0
    bench.kill()
    bench.config.unlink()
    if edit:
        bench.config.write_text(f'state_dir = "state"\n{edit}\n[watchdog]\nreset_command = ["true"]')
    await bench.start()
    await bench.client.set_deadline(now())
    await until(bench.reset.exists)
    assert "The last good settings stay in use" in bench.log()


async def test_what_is_deleted_in_run_dir_is_put_back(bench):
    await bench.start()
    await bench.client.set_deadline(deadline := now() + 1000)
    bench.client.close()
    bench.run_dir.rename(bench.folder / "gone")
    await until(lambda: bench.listening() and "Put back" in bench.log() and bench.saved_anything())
    assert bench.saved() == deadline
    await until((bench.run_dir / "halrm-watchdog.pid").exists)
    assert bench.spawn().wait(30) == 1


@pytest.mark.parametrize("armed", [True, False])
async def test_a_daemon_that_finds_run_dir_emptied_still_knows_whether_a_deadline_was_set(bench, armed):
    await bench.start()
    await bench.client.set_deadline(now() + 1000)
    witness = bench.folder / "state/watchdog.armed"
    await until(witness.exists)
    if not armed:
        await bench.client.set_deadline(None)
        await until(lambda: not witness.exists())
    bench.kill()
    shutil.rmtree(bench.run_dir)
    await bench.start()
    if armed:
        await until(bench.reset.exists)
    else:
        assert (await bench.client.expect_released()).device == "reset_command"


async def test_a_halrm_without_a_journal_cannot_release_a_deadline(bench):
    daemon = await bench.start()
    await bench.client.set_deadline(deadline := now() + 1000)
    with bench.connect() as channel:
        channel.sendall(wire.encode_request(None, unless_set=True))
        assert json.loads(channel.recv(1000))["standing"]
    daemon.kill()
    with pytest.raises(DeadlineStands):
        await bench.client.expect_released()
    assert bench.saved() == deadline


@pytest.mark.parametrize("damage", ["{", '{"deadline": "soon"}', "[]"])
async def test_a_damaged_deadline_counts_as_passed(bench, damage):
    bench.run_dir.mkdir(parents=True)
    (bench.run_dir / "watchdog.deadline").write_text(damage)
    await bench.start()
    await until(bench.reset.exists)


async def test_a_deadline_of_another_boot_is_void(bench):
    bench.run_dir.mkdir(parents=True)
    (bench.run_dir / "watchdog.deadline").write_text('{"boot": "another", "deadline": 1}')
    daemon = await bench.start()
    daemon.terminate()
    assert daemon.wait(30) == 0
    assert not bench.reset.exists()


async def test_sigterm_waits_for_the_release_and_sighup_does_nothing(bench):
    daemon = await bench.start()
    daemon.send_signal(signal.SIGHUP)
    await bench.client.set_deadline(now() + 1000)
    daemon.terminate()
    await until(lambda: "stays until halrm releases" in bench.log())
    await bench.client.set_deadline(now() + 1000)
    await bench.client.set_deadline(None)
    assert daemon.wait(30) == 0


async def test_sigusr2_exits_and_leaves_the_deadline(bench):
    daemon = await bench.start()
    await bench.client.set_deadline(deadline := now() + 1000)
    daemon.send_signal(signal.SIGUSR2)
    assert daemon.wait(30) == 0
    assert bench.saved() == deadline


async def test_a_second_daemon_refuses_to_start_and_the_socket_is_private(bench):
    await bench.start()
    assert bench.spawn().wait(30) == 1
    assert "already running" in bench.log()
    assert (await bench.client.set_deadline(None)).device == "reset_command"
    assert (bench.run_dir / wire.SOCKET).stat().st_mode & 0o777 == 0o600


async def test_a_stale_connection_cannot_release(bench):
    daemon = await bench.start()
    with bench.connect() as stale:
        stale.sendall(wire.encode_request(now() + 500))
        stale.recv(1000)
        daemon.send_signal(signal.SIGSTOP)
        stale.sendall(wire.encode_request(None) * 200)
        with bench.connect() as fresh:
            fresh.sendall(wire.encode_request(deadline := now() + 1000))
            daemon.send_signal(signal.SIGCONT)
            fresh.recv(1000)
            daemon.send_signal(signal.SIGUSR2)
            daemon.wait(30)
    assert bench.saved() == deadline


async def test_cancelled_calls_never_overtake_a_later_one(bench):
    daemon = await bench.start()
    daemon.send_signal(signal.SIGSTOP)
    for _ in range(12):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(bench.client.set_deadline(None), 0.01)
    daemon.send_signal(signal.SIGCONT)
    await bench.client.set_deadline(deadline := now() + 1000)
    daemon.send_signal(signal.SIGUSR2)
    daemon.wait(30)
    assert bench.saved() == deadline


async def test_nonsense_and_idle_connections_change_nothing(bench):
    await bench.start()
    await bench.client.set_deadline(deadline := now() + 1000)
    nonsense = [b"{}", b"null", b"\xff", b"[" * 1000, b"x" * 3000, b'{"deadline":NaN}', b'{"deadline":1e999}']
    for line in nonsense:
        with bench.connect() as channel:
            channel.sendall(line + b"\n")
            with pytest.raises(ConnectionError):
                channel.recv(1) or channel.send(b"again")
    idle = [bench.connect() for _ in range(30)]
    assert bench.saved() == deadline
    await bench.client.set_deadline(None)
    for channel in idle:
        channel.close()


async def test_a_blocked_log_and_hung_disks_do_not_hold_up_the_reset(bench):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    (bench.folder / "state").mkdir()
    os.mkfifo(bench.folder / "state/watchdog.note")  # opening it hangs, as on a dead mount
    await bench.start(stderr=writer)
    await bench.client.set_deadline(now() + 0.5)
    (bench.run_dir / "watchdog.deadline").unlink()
    os.mkfifo(bench.run_dir / "watchdog.deadline")
    with pytest.raises(WatchdogError, match="does not answer"):
        await bench.client.set_deadline(now() + 1000)
    await until(bench.reset.exists)
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize(
    ("watchdog", "said"),
    [
        ("device = 'absent'", "no watchdog at .*/absent; .*modprobe softdog"),
        ("device = 'node.toml'", "not a watchdog device"),
        ("device = '/dev/null'", "not a watchdog device"),
        ("reset_command = ['/absent']", "/absent is not a program"),
    ],
)
async def test_stays_up_to_say_why_there_is_no_watchdog(bench, watchdog, said):
    bench.configure(watchdog)
    await bench.start()
    with pytest.raises(WatchdogError, match=said):
        await bench.client.set_deadline(now() + 1000)


async def test_the_client_says_when_the_daemon_is_not_running(bench):
    with pytest.raises(WatchdogError, match="systemctl start halrm-watchdog"):
        await bench.client.set_deadline(None)


def test_a_bad_config_is_one_line_and_exit_2(bench):
    bench.configure("timeout = 'soon'")
    assert bench.spawn().wait(30) == 2
    (line,) = bench.log().splitlines()
    assert "node.toml: watchdog.timeout" in line


async def test_tells_systemd_its_state(bench):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(30)
        await bench.start(env={**os.environ, "NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()})
        assert systemd.recv(1000).startswith(b"READY=1\nSTATUS=released")
        await bench.client.set_deadline(now() + 1000)
        assert b"STATUS=armed" in systemd.recv(1000)


async def test_one_of_two_hosts_opens_no_device(bench):
    bench.configure(f'device = "{bench.folder}/absent"\n[two_hosts]')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := f"\0hacrm-test-{os.getpid()}")
        systemd.settimeout(30)
        process = bench.spawn(env=os.environ | {"NOTIFY_SOCKET": f"@{address[1:]}"})
        assert systemd.recv(200).startswith(b"READY=1\nSTATUS=idle")
    process.terminate()
    assert process.wait(30) == 0
    assert bench.log() == ""


async def test_a_deadline_is_kept_even_if_the_host_has_become_one_of_two(bench):
    await bench.start()
    await bench.client.set_deadline(now() + 1)
    bench.kill()
    bench.config.write_text(bench.config.read_text() + "[two_hosts]\n")
    bench.spawn()
    await until(bench.reset.exists)
