"""libvirt learns of a QEMU's death later than halrm does, so the probe that follows may still say that it runs."""

import asyncio
import subprocess

import pytest

from hacore.config.model import Vm
from halrm.agents.linux import virsh
from tests.lab.agent import resource


@pytest.fixture
def pid_file(monkeypatch, tmp_path):
    monkeypatch.setattr(virsh.Virsh, "pid_file", lambda *_: str(tmp_path / "db.pid"))
    return tmp_path / "db.pid"


@pytest.mark.parametrize("file_is_left", [True, False])
async def test_a_guest_whose_qemu_is_gone_gets_another_look_without_waiting_for_the_monitor(
    agent, pid_file, file_is_left
):
    with subprocess.Popen(["true"]) as qemu:
        if file_is_left:
            pid_file.write_text(str(qemu.pid))
    await asyncio.wait_for(agent.changed(resource(Vm("db"))), 20)


@pytest.mark.usefixtures("pid_file")
async def test_a_qemu_that_can_never_be_seen_is_soon_left_to_the_monitor(agent, monkeypatch):
    pauses, guest = [], resource(Vm("db"))

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    for _ in range(10):
        await asyncio.wait_for(agent.changed(guest), 20)
    assert pauses[0] < 1
    assert pauses[-1] > 60
