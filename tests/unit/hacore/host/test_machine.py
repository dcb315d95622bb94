import asyncio
import os
import socket
import subprocess
import sys
import threading

import pytest

from hacore.config.node import NodeConfig, StoreConfig
from hacore.host.machine import LinuxMachine
from hacore.host.network import unprotected
from hacore.host.systemd import leaving_of
from hacore.records.locks import Leaving


def machine(*endpoints, **keys):
    return LinuxMachine(NodeConfig("n1", StoreConfig(endpoints), **keys))


async def test_the_mac_is_the_configured_one_and_loopback_has_none():
    assert machine(mac="52:54:00:00:00:01").facts().mac == "52:54:00:00:00:01"
    local = machine("http://127.0.0.1:1", "http://[::1]:1", "http://localhost:1")
    await local.look_up_store()
    assert local.facts().mac is machine().facts().mac is None


@pytest.mark.parametrize("store", ["192.0.2.1", "192.0.2.7", "[2001:db8::7]"])
def test_the_mac_is_that_of_the_interface_that_reaches_etcd(store):
    script = """
        ip link add other type veth peer name ours address 52:54:00:00:00:02
        ip addr add 198.51.100.1/24 dev other; ip addr add 192.0.2.1/24 dev ours label ours:1
        ip addr add 2001:db8::1/64 dev ours nodad
        for link in lo other ours; do ip link set $link up; done
        exec "$@"
    """
    code = f"from hacore.host.network import *; print(mac_towards(hosts_of(['https://{store}:2379'])))"
    command = ["unshare", "-Urn", "sh", "-ec", script, "-", sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True) == "52:54:00:00:00:02\n"


def test_use_lies_within_the_capacity():
    host = machine()
    for use in (host.use(), host.use()):
        assert 0 <= use.cpu <= host.facts().cpu
        assert 0 < use.memory < host.facts().memory


async def test_stuck_work_holds_up_no_other_and_errors_come_back():
    host, unstick = machine(), threading.Event()
    stuck = [asyncio.create_task(host.offload(unstick.wait)) for _ in range(50)]
    await asyncio.sleep(0)
    stuck[0].cancel()
    with pytest.raises(ZeroDivisionError):
        await host.offload(lambda: 1 / 0)
    unstick.set()
    assert all(await asyncio.gather(*stuck[1:]))


async def test_the_last_status_reaches_a_systemd_that_was_not_reading(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
        systemd.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        host = machine()
        assert "NOTIFY_SOCKET" not in os.environ
        for number in range(2000):
            host.announce(f"state {number}")
        host.announce("last\nMAINPID=1")
        async with asyncio.timeout(30):
            while b"last" not in (message := await asyncio.get_running_loop().sock_recv(systemd, 1000)):
                pass
        assert message == b"READY=1\nSTATUS=last\\nMAINPID=1"


@pytest.mark.parametrize(
    ("jobs", "leaving"),
    [
        ("7 halrm.service stop running", Leaving.STOP),
        ("", Leaving.STOP),
        ("1 poweroff.target start waiting\n2 shutdown.target start waiting", Leaving.SHUTDOWN),
        ("2 shutdown.target start waiting\n1 reboot.target   start waiting", Leaving.REBOOT),
        ("1 kexec.target start waiting", Leaving.REBOOT),
        ("1 shutdown.target stop waiting", Leaving.STOP),
    ],
)
def test_systemds_jobs_tell_why_a_daemon_is_stopped(jobs, leaving):
    assert leaving_of(jobs) is leaving


def test_only_plain_text_beyond_loopback_is_unprotected():
    safe = ["https://192.0.2.1:2379", "http://127.0.0.2:2379", "http://[::1]:2379", "http://localhost:2379"]
    unsafe = ["http://192.0.2.1:2379", "http://etcd.example:2379"]
    assert unprotected(safe + unsafe) == unsafe
