"""The kernel's real watchdogs, in a guest that they really reset.

The witness is a process that appends the guest's uptime to a file which outlasts the reset.
"""

import json
import sys
from pathlib import Path

import pytest

from hacore.records.locks import Terms
from tests.system.qemu import SHARE, Guest

BIN = Path(sys.executable).parent
L, G, W = 4, 1, 2
PROMISE = Terms(0, L, G, W).promise
TICK = f"while :; do cut -d' ' -f1 /proc/uptime >> {SHARE}/alive; sleep 0.1; done"
NODE = f'name = "node1"\nstate_dir = "{SHARE}/state"\n[store]\npath = "/run/store.db"\n'
CLUSTER = f"""
[cluster]
lock_timeout = {L}
stop_grace = {G}
join_wait = 1

[resources.witness]
type = "process"
command = {json.dumps(["/run/bin/sh", "-c", TICK])}
"""
# Stands in for halrm: sets a deadline so many seconds ahead, or releases, and prints the answer.
ASK = """
import json, socket, sys, time
deadline = time.clock_gettime(time.CLOCK_BOOTTIME) + float(sys.argv[1]) if sys.argv[1:] else None
channel = socket.socket(socket.AF_UNIX)
while channel.connect_ex("/run/hacrm/watchdog.sock"):
    time.sleep(0.05)
channel.send(json.dumps({"deadline": deadline}).encode() + b"\\n")
print(json.dumps({"deadline": deadline, **json.loads(channel.recv(4096))}))
"""


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("qemu"))
    try:
        for name, text in {"node.toml": NODE, "cluster.toml": CLUSTER, "ask.py": ASK}.items():
            (guest.share / name).write_text(text)
        guest.wait_for_boot()
        yield guest
    finally:
        guest.close()


@pytest.fixture
def guest(booted):
    """Each test leaves the guest as after a boot: no daemon, no watchdog."""
    booted.run("rm -rf alive state *.log /run/hacrm /run/store.db*")
    yield booted
    print(booted.console[-3000:], *(path.read_text() for path in booted.share.glob("*.log")), sep="\n")


def start(guest, program):
    """Returns its process id."""
    return guest.run(f"{BIN}/{program} --config node.toml >>{program}.log 2>&1 & echo $!")


def stop(guest, pid):
    guest.run(f"kill {pid}; wait {pid}")


def ask(guest, seconds=""):
    return json.loads(guest.run(f"{sys.executable} -S ask.py {seconds}"))


def until(guest, condition):
    guest.run(f"timeout 60 sh -c 'until {condition}; do sleep 0.1; done'")


def state(guest):
    return guest.run("cat /sys/class/watchdog/watchdog0/state")


def load(guest, driver, options=""):
    if driver == "ipmi_watchdog":
        guest.run("insmod /run/ipmi_msghandler.ko && insmod /run/ipmi_si.ko")
    guest.run(f"insmod /run/{driver}.ko {options}")
    until(guest, "test -e /dev/watchdog")


def wait_for_reset(guest, driver, cause):
    """Runs the command that leads to it, and returns the last uptime that the witness saw."""
    before = len(guest.events())
    guest.send(cause)
    guest.wait_for_boot()
    events = guest.events()[before:]
    assert "RESET" in events
    assert events.count("WATCHDOG") == (driver == "i6300esb")
    return float((guest.share / "alive").read_text().split("\n")[-2])


def test_a_missing_or_busy_device_is_refused_until_it_is_free(guest):
    watchdog = start(guest, "halrm-watchdog")
    assert "modprobe softdog" in ask(guest, 100)["refused"]
    holder = guest.run(f"kill -STOP {watchdog}; insmod /run/i6300esb.ko; watchdog -F /dev/watchdog0 & echo $!")
    until(guest, "grep -q ^active /sys/class/watchdog/watchdog0/state")
    guest.run(f"kill -CONT {watchdog}")
    until(guest, "grep -q held halrm-watchdog.log")
    assert f"held by watchdog (process {holder})" in ask(guest, 100)["refused"]
    stop(guest, holder)
    until(guest, "grep -q ready halrm-watchdog.log")
    assert ask(guest)["timeout"] == W
    assert int(guest.run(f"grep VmLck /proc/{watchdog}/status").split()[1]) > 0
    stop(guest, watchdog)
    assert state(guest) == "inactive"
    guest.run("rmmod i6300esb")


def test_a_softdog_that_would_not_reset_is_refused(guest):
    guest.run("insmod /run/softdog.ko soft_noboot=1")
    watchdog = start(guest, "halrm-watchdog")
    assert "soft_noboot=1" in ask(guest, 100)["refused"]
    stop(guest, watchdog)
    assert state(guest) == "inactive"
    guest.run("rmmod softdog")


@pytest.mark.parametrize("driver", ["i6300esb", "softdog"])
def test_a_clean_stop_does_not_reset_and_a_hung_halrm_does_within_its_promise(guest, driver):
    guest.run(f"insmod /run/{driver}.ko")
    watchdog = start(guest, "halrm-watchdog")
    start(guest, "hacrm")
    halrm = start(guest, "halrm")
    until(guest, "test -s alive")
    guest.run(f"kill {watchdog} {halrm}; wait {halrm} && wait {watchdog}")
    assert state(guest) == "inactive"

    guest.run("rm alive")
    start(guest, "halrm-watchdog")
    halrm = start(guest, "halrm")
    until(guest, "test -s alive")
    hung = float(guest.run(f"cat /proc/uptime; kill -STOP {halrm}").split()[0])
    assert hung < wait_for_reset(guest, driver, ":") < hung + PROMISE

    guest.run(f"insmod /run/{driver}.ko")
    watchdog = start(guest, "halrm-watchdog")
    assert "deadline" in ask(guest)["last_reset"]
    stop(guest, watchdog)
    guest.run(f"rmmod {driver}")


@pytest.mark.parametrize("driver", ["i6300esb", "softdog"])
def test_a_restart_loop_feeds_until_the_deadline_and_cannot_put_the_reset_off(guest, driver):
    guest.run(f"insmod /run/{driver}.ko; ({TICK}) &")
    watchdog = start(guest, "halrm-watchdog")
    deadline = ask(guest, 2 * W)["deadline"]
    # Each daemon lives just long enough to feed it. A longer timeout in node.toml must not count.
    (guest.share / "longer.toml").write_text(NODE + '[watchdog]\ntimeout = "60s"\n')
    daemon = f"{BIN}/halrm-watchdog --config longer.toml 2>>loop.log"
    loop = f"kill -9 {watchdog}; while :; do {daemon} & sleep 0.7; kill -9 $!; done"
    assert deadline < wait_for_reset(guest, driver, loop) < deadline + 3 * W
    assert (guest.share / "loop.log").read_text().count("ready") > 1


@pytest.mark.parametrize("driver", ["i6300esb", "ipmi_watchdog"])
def test_a_stalled_daemon_resets_the_host_only_under_a_deadline(guest, driver):
    load(guest, driver)
    watchdog = start(guest, "halrm-watchdog")
    assert ask(guest, 100)["timeout"] == W
    ask(guest)
    guest.run(f"kill -STOP {watchdog}; sleep {W + 1}")
    assert "busy" in guest.run("! sh -c ': > /dev/watchdog' 2>&1")
    guest.run(f"kill -CONT {watchdog}; ({TICK}) &")
    assert ask(guest, 100)["timeout"] == W
    stalled = float(guest.run(f"sleep {W + 1}; cat /proc/uptime; kill -STOP {watchdog}").split()[0])
    assert stalled < wait_for_reset(guest, driver, ":") < stalled + W + 0.5


def test_ipmi_watchdog_is_refused_until_its_action_resets_and_is_fed_under_nowayout(guest):
    parameters = "/sys/module/ipmi_watchdog/parameters"
    load(guest, "ipmi_watchdog", f"action=none nowayout=1 timeout={W} pretimeout={W}")
    watchdog = start(guest, "halrm-watchdog")
    for wrong, advice in [("action=none", "reset > {}/action"), (f"pretimeout={W}", "0 > {}/pretimeout")]:
        until(guest, f"grep -q {wrong} halrm-watchdog.log")
        command = ask(guest, 100)["refused"].rpartition("run: ")[2]
        assert command == "echo " + advice.format(parameters)
        guest.run(command)
    until(guest, "grep -q ready halrm-watchdog.log")
    assert ask(guest, 100)["timeout"] == W
    ask(guest)
    guest.run(f"sleep {W + 1}")
    stop(guest, watchdog)
    assert "resets the host in 3600 s" in guest.run(f"sleep {W + 1}; cat halrm-watchdog.log")

    guest.run(f"({TICK}) &")
    watchdog = start(guest, "halrm-watchdog")
    deadline = ask(guest, W)["deadline"]
    assert deadline < wait_for_reset(guest, "ipmi_watchdog", ":") < deadline + 3 * W


def test_a_deadline_outlives_the_loss_of_run_dir_and_of_the_daemon(guest):
    load(guest, "i6300esb")
    guest.run(f"({TICK}) &")
    watchdog = start(guest, "halrm-watchdog")
    ask(guest, 100)
    until(guest, "test -e state/watchdog.armed")
    again = f"{BIN}/halrm-watchdog --config node.toml 2>>again.log"
    wait_for_reset(guest, "i6300esb", f"kill -STOP {watchdog}; rm -r /run/hacrm; kill -9 {watchdog}; {again}")
    assert "was deleted while a deadline was set" in (guest.share / "again.log").read_text()
