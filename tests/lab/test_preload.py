"""A command that hactl-preload runs does what it would have done by itself, and none depends on that daemon."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import hactl
from hactl.preload.client import SOCKET
from hactl.preload.program import START_NS
from tests.lab.host import PATIENCE, PRELOAD, wait_until

TRACED = ("env", "PYTHONPROFILEIMPORTTIME=1")
FOR_THE_TEST = """
PATIENCE = 5  # A busy machine must not decide who runs a command.
if "DIE_BEFORE_HANDLERS" in os.environ:
    _run = lambda *_: os.system("sleep 1; kill $PPID")
"""
REPLACES_ITSELF = """
# End
from pathlib import Path
Path(__file__).write_text(Path(__file__).read_text().partition("# End")[0].replace('"thing"', '"it' + 'em"'))
"""


def started(lab):
    """The host runs a copy of hactl's code, which a test may change."""
    lab = lab(hosts=1, members=1)
    [host] = lab.hosts
    shutil.copytree(Path(hactl.__file__).parent, lab.folder / "code/hactl")
    client = lab.folder / "code/hactl/preload/client.py"
    client.write_text(client.read_text() + FOR_THE_TEST)
    host.environment["PYTHONPATH"] = lab.folder / "code"
    host.services[PRELOAD] = [PRELOAD]
    lab.start(lab.witness.resource("web"))
    lab.started("web")
    wait_until(lambda: is_served(host), "hactl-preload to serve")
    return lab, host


def is_served(host, *wrapper, command="status"):
    done = host.run(*TRACED, *wrapper, "hactl", *command.split())
    assert done.returncode == 0 and "web" in done.stdout, done.stderr
    return " click\n" not in done.stderr


def forks(host):
    server = host.pid(PRELOAD)
    return list(map(int, Path(f"/proc/{server}/task/{server}/children").read_text().split()))


def test_the_output_the_status_and_the_author_are_the_callers(lab):
    lab, host = started(lab)
    scripts = [
        "hactl status",
        "hactl --json status",
        "hactl status >&-",
        "PYTHONUNBUFFERED= hactl status >/dev/full",
        "mkfifo /run/p; exec 3<>/run/p 4>/run/p 3<&-; rm /run/p; hactl status >&4",
        "mkfifo /run/p; exec 3<>/run/p 4>/run/p 3<&-; rm /run/p; PYTHONUNBUFFERED=1 hactl move x node1 >&4 2>&4",
        "hactl move wéb node1",
        "PYTHONIOENCODING=ascii hactl move wéb node1",
        "hactl move \"$(printf '\\377')\" node1",
        "hactl move web --json",
        "hactl clear web --timeout=soon",
        "hactl move web node1",
        "TERM=xterm script -qec 'hactl status' /dev/null",
        "TERM=xterm NO_COLOR=1 script -qec 'hactl status' /dev/null",
    ]

    def results():
        done = {script: host.run("sh", "-c", script, stdin=subprocess.DEVNULL) for script in scripts}
        return {script: (each.returncode, each.stdout, each.stderr) for script, each in done.items()}

    served = results()
    assert is_served(host, "env", "SUDO_USER=alice", command="restart web")
    assert "asked by alice on node1" in host.hactl("events")
    host.stop(PRELOAD)
    assert not is_served(host)
    assert results() == served
    assert {status for status, _, _ in served.values()} == {0, 1, 2, 141}


def test_a_command_ends_with_its_caller(lab):
    lab, host = started(lab)
    copy = lab.started("web")
    host.signal("hacrm", signal.SIGSTOP)

    def waiting():
        """Returns the command once its request is in the store, with the pids of its caller and of its fork."""
        wait_until(lambda: not forks(host), "the last fork to end")
        before = set(lab.state().requests)
        argv = host.entered("env", "--default-signal", "sh", "-c", "trap '' TERM; echo $$; exec hactl stop web")
        command = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        lab.until(lambda state: set(state.requests) - before, "the request")
        [fork] = forks(host)
        return command, host.processes()[int(command.stdout.readline())], fork

    assert host.run("env", "DIE_BEFORE_HANDLERS=1", "hactl", "stop", "web").returncode and not lab.state().requests
    for number in (signal.SIGINT, signal.SIGTERM):
        command, caller, _ = waiting()
        os.kill(caller, number)
        command.communicate(timeout=PATIENCE)
        assert command.returncode == 128 + number and not lab.state().requests
    host.signal("hacrm", signal.SIGCONT)
    lab.undisturbed(copy, 1)
    host.signal("hacrm", signal.SIGSTOP)

    # Even a fork that cannot run at that moment does nothing after its caller's death.
    command, caller, fork = waiting()
    os.kill(fork, signal.SIGSTOP)
    os.kill(caller, signal.SIGKILL)
    command.communicate(timeout=PATIENCE)

    command, caller, fork = waiting()
    os.kill(fork, signal.SIGSTOP)
    os.kill(caller, signal.SIGTERM)
    command.communicate(timeout=PATIENCE)
    assert command.returncode == 143

    command, _, fork = waiting()
    os.kill(fork, signal.SIGKILL)
    assert "may go on" in command.communicate(timeout=PATIENCE)[1] and command.returncode == 1
    assert len(lab.state().requests) == 3  # The caller has not sent it again.


def test_hactl_runs_the_command_itself_where_a_fork_would_differ(lab):
    lab, host = started(lab)
    assert not is_served(host, "unshare", "--mount")
    assert not is_served(host, command=f"status --config {host.etc}/node.toml")
    assert not is_served(host, "env", "-u", "PYTHONPATH")
    assert not is_served(host, "env", f"PADDING={'x' * 100_000}")
    assert not is_served(host, "env", "MAINPID=1")
    assert "Another hactl-preload is running" in host.run(PRELOAD).stderr
    assert "none.toml" in host.run("env", "HACRM_CONFIG=/run/none.toml", "hactl", "status").stderr
    assert host.path(SOCKET).parent.stat().st_mode & 0o777 == 0o700

    host.signal(PRELOAD, signal.SIGSTOP)
    assert not is_served(host, command="restart web")
    host.signal(PRELOAD, signal.SIGCONT)
    wait_until(lambda: is_served(host), "hactl-preload to serve again")
    lab.undisturbed(lab.started("web"), 1)
    assert len(lab.witness.copies("web")) == 2

    upgraded = lab.folder / "code/hactl/commands/names.py"
    upgraded.write_text(upgraded.read_text().replace('"resource"', '"thing"'))
    assert "no thing named" in host.hactl("stop", "db", status=1)
    wait_until(lambda: is_served(host), "hactl-preload to start anew")
    assert "no thing named" in host.hactl("stop", "db", status=1)

    # This file is replaced once more while the daemon loads it.
    upgraded.write_text(upgraded.read_text() + REPLACES_ITSELF)
    host.stop(PRELOAD)
    time.sleep(START_NS / 1e9)
    host.start(PRELOAD)
    wait_until(lambda: '"item"' in upgraded.read_text(), "the daemon to load the file")
    wait_until(lambda: is_served(host), "hactl-preload to start anew")
    assert "no item named" in host.hactl("stop", "db", status=1)
