"""Debian's fence_ipmilan against a BMC on loopback, and scripts for what it would never do."""

import asyncio
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from hacore.config.model import FenceDevice
from hacore.config.node import NodeConfig, StoreConfig
from hacore.host.files import DiskFiles
from hacore.host.machine import LinuxMachine
from hacrm.fencing.agent import AgentFencer, parse_metadata
from hacrm.fencing.seams import FenceError, Power, Unsuitable
from hacrm.fencing.switch import PowerSwitch

PASSWORD = "it's $ecret \"=# "


@pytest.fixture(scope="module")
def fencer():
    return AgentFencer(DiskFiles(), LinuxMachine(NodeConfig("n1", StoreConfig())))


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text(PASSWORD + "\r\n")
    return {"password": str(tmp_path / "secret")}


def ipmi(port, secrets, **more):
    params = {"ip": "127.0.0.1", "ipport": str(port), "username": "admin", "lanplus": "true", "cipher": "3"}
    return FenceDevice("fence_ipmilan", params | {"power_wait": "0"} | more, secrets)


def script(folder, body, parameters=None, **keys):
    """An agent that records its input, and describes itself if it has parameters."""
    items = "".join(f'<parameter name="{name}" required="{int(need)}"/>' for name, need in (parameters or {}).items())
    metadata = f"<resource-agent><parameters>{items}</parameters></resource-agent>" if parameters else ""
    path = folder / "agent"
    path.write_text(
        f"#!/bin/sh\ncd {folder}\ncat > input\n"
        f"if grep -q action=metadata input; then echo '{metadata}'; exit; fi\n{body}\n"
    )
    path.chmod(0o755)
    return FenceDevice(str(path), **keys)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def bmc(power):
    """Yields the port of a BMC that keeps its state in the file `power`."""
    power.write_text("on")
    command = [sys.executable, Path(__file__).with_name("bmc.py"), PASSWORD, power]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


async def test_ipmi_off_status_on(fencer, tmp_path, secret):
    power = tmp_path / "power"
    with bmc(power) as port:
        device = ipmi(port, secret)
        for wanted in (Power.OFF, Power.ON):
            await fencer.switch("node1", device, wanted)
            assert power.read_text() == wanted == await fencer.status("node1", device)


async def test_a_wrong_password_at_level_1_falls_to_both_devices_of_level_2(fencer, tmp_path, secret):
    (tmp_path / "wrong").write_text("not-the-password")
    powers = [tmp_path / name for name in ("first", "left", "right")]
    with bmc(powers[0]) as first, bmc(powers[1]) as left, bmc(powers[2]) as right:
        devices = [
            replace(ipmi(first, {"password": str(tmp_path / "wrong")}), place=0),
            replace(ipmi(left, secret), level=2, place=1),
            replace(ipmi(right, secret), level=2, place=2),
        ]
        switch = PowerSwitch(fencer)
        attempt = await switch.power_off("node1", devices)
        assert attempt.off and [each.read_text() for each in powers] == ["on", "off", "off"]
        assert attempt.problem.startswith("nodes.node1.fence[0] (level 1): fence_ipmilan could not switch node1 off")
        assert "not-the-password" not in attempt.problem
        assert "fence[0]" in await switch.power_on("node1", attempt.switched)
        assert [each.read_text() for each in powers] == ["on", "on", "on"]


async def test_a_missing_secret_is_named_by_its_place_in_the_list(fencer, tmp_path):
    with pytest.raises(FenceError, match=r"\(nodes\.node1\.fence\[1\]\.secrets\.password\) is missing"):
        await fencer.status("node1", script(tmp_path, "", secrets={"password": str(tmp_path / "pw")}, place=1))


async def test_a_dead_bmc_is_never_taken_for_off(fencer, secret):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        device = ipmi(silent.getsockname()[1], secret, power_timeout="1", verbose="1")
        with pytest.raises(FenceError, match=r"cannot tell whether node1 is on \(exit 1\).*timed out") as error:
            await fencer.status("node1", device)
    assert "$ecret" not in str(error.value)


async def test_a_misspelt_name_is_caught_before_the_secret_is_sent(fencer, secret):
    with pytest.raises(FenceError, match=r"no parameter pasword .*did you mean password\?"):
        await fencer.status("node1", ipmi(9, {"pasword": secret["password"]}))


@pytest.mark.parametrize(
    ("parameters", "params", "sent"),
    [
        ({"plug": True, "port": True}, {}, ["plug=node1", "port=node1", "nodename=node1"]),
        ({"plug": True, "port": True}, {"port": "7"}, ["nodename=node1", "port=7"]),
        ({"plug": False, "ssl_insecure": False}, {"ssl-insecure": "1"}, ["nodename=node1", "ssl-insecure=1"]),
        ({"plug": True, "nodename": False}, {}, ["plug=node1"]),
        ({"nodename": False}, {}, ["nodename=node1"]),
        (None, {"any": '"quoted"'}, ["plug=node1", "nodename=node1", 'any=""quoted""']),
    ],
)
async def test_what_the_agent_is_told(fencer, tmp_path, parameters, params, sent):
    await fencer.switch("node1", script(tmp_path, "", parameters, params=params), Power.OFF)
    assert (tmp_path / "input").read_text().splitlines() == [*sent, "action=off"]


@pytest.mark.parametrize(
    "params", [{"ip": "x\naction=reboot"}, {"ip": "x\rplug=2"}, {"action=reboot\nip": "x"}, {"action": "reboot"}]
)
async def test_no_parameter_can_smuggle_in_another(fencer, tmp_path, params):
    with pytest.raises(FenceError, match=r"nodes\.node1\.fence"):
        await fencer.status("node1", script(tmp_path, "touch ran", params=params))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [None, "", "hunter2\naction=reboot\n", "hunter2" * 5000], ids=range(4))
async def test_a_bad_secret_file_is_named_and_not_quoted(fencer, tmp_path, content):
    if content is not None:
        (tmp_path / "pw").write_text(content)
    with pytest.raises(FenceError, match=r"/pw \(nodes\.node1\.fence\.secrets\.password\)") as error:
        await fencer.status("node1", script(tmp_path, "", secrets={"password": str(tmp_path / "pw")}))
    assert "hunter2" not in str(error.value)


async def test_a_secret_travels_on_stdin_only_and_an_echo_is_blanked(fencer, tmp_path, secret):
    device = script(tmp_path, 'echo "$@" > seen; env >> seen; cat input >&2; exit 1', secrets=secret)
    with pytest.raises(FenceError, match=r'password="\*\*\*"') as error:
        await fencer.switch("node1", device, Power.OFF)
    assert "$ecret" not in str(error.value) + (tmp_path / "seen").read_text()


@pytest.mark.parametrize("body", ["exit 1", "if then", "kill -9 $$", "yes | head -c 5000000; exit 3"])
async def test_a_broken_agent_cannot_tell(fencer, tmp_path, body):
    with pytest.raises(FenceError, match="cannot tell") as error:
        await fencer.status("node1", script(tmp_path, body))
    assert len(str(error.value)) < 1000


async def test_a_missing_agent_or_action_is_explained(fencer, tmp_path):
    device = script(tmp_path, "")
    with pytest.raises(FenceError, match="install fence-agents"):
        await fencer.status("node1", replace(device, agent="fence_absent"))
    with pytest.raises(FenceError, match="fence_kdump switches no power"):
        await fencer.status("node1", replace(device, agent="fence_kdump"))
    Path(device.agent).write_text("#!/absent\n")
    with pytest.raises(FenceError, match="cannot be run"):
        await fencer.status("node1", device)


async def test_a_child_that_holds_the_pipes_neither_delays_the_answer_nor_stays(fencer, tmp_path):
    assert await fencer.status("node1", script(tmp_path, "sleep 600 & echo $! > pid; exit 2")) is Power.OFF
    await until(lambda: gone(int((tmp_path / "pid").read_text())))


HANG = "sleep 600 & echo $$ $! > new; mv new pids; wait"


async def test_cancelling_kills_the_agent_and_its_children(fencer, tmp_path):
    call = asyncio.create_task(fencer.switch("node1", script(tmp_path, HANG), Power.OFF))
    await until((tmp_path / "pids").exists)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: all(gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


async def test_cancelling_kills_children_that_left_its_group_and_nothing_of_another_call(fencer, tmp_path):
    body = "setsid -f sh -c 'echo $$ > new; mv new pid; exec sleep 600'; sleep 600"
    calls, notes = [], [tmp_path / "one/pid", tmp_path / "other/pid"]
    for note in notes:
        note.parent.mkdir()
        calls.append(asyncio.create_task(fencer.switch("node1", script(note.parent, body), Power.OFF)))
    await until(lambda: all(note.exists() for note in notes))
    for call, note in zip(calls, notes, strict=True):
        pid = int(note.read_text())
        assert not gone(pid)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        await until(lambda pid=pid: gone(pid))


@pytest.mark.parametrize("agent", ["fence_scsi", "fence_brocade", "fence_dummy"])
async def test_an_unsuitable_agent_is_known_under_any_name(fencer, tmp_path, agent):
    (tmp_path / "power").write_text(f"#!/bin/sh\ntee -a {tmp_path}/input | /usr/sbin/{agent}\n")
    (tmp_path / "power").chmod(0o755)
    for power in Power:
        with pytest.raises(Unsuitable, match=agent):
            await fencer.switch("node1", FenceDevice(str(tmp_path / "power")), power)
    assert (tmp_path / "input").read_text() == "action=metadata\n"


@pytest.mark.parametrize(
    ("actions", "flaw"),
    [
        ("on off status reboot", ""),
        ("", ""),
        ("on off status", "lists no action reboot"),
        ("on off reboot", "has no action status"),
        ('on"automatic="1 off status reboot', "asks for unfencing"),
    ],
)
def test_an_unknown_agent_is_judged_by_its_actions(actions, flaw):
    items = "".join(f'<action name="{each}"/>' for each in actions.split()).replace('"auto', '" auto')
    found = parse_metadata("fence_new", f"<resource-agent><actions>{items}</actions></resource-agent>".encode()).flaw
    assert flaw in found and bool(found) == bool(flaw)


async def test_they_die_with_the_manager(tmp_path):
    code = "import asyncio, sys; from hacrm.fencing.process import run; asyncio.run(run(sys.argv[1], b''))"
    with subprocess.Popen([sys.executable, "-c", code, script(tmp_path, HANG).agent]) as manager:
        try:
            await until((tmp_path / "pids").exists)
        finally:
            manager.kill()
    await until(lambda: all(gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))
