"""EtcdMember with a script for systemctl. tests/lab/test_member.py runs it with etcd."""

import asyncio
import os
import subprocess
import sys

import pytest

from hacore.config.node import NodeConfig, StoreConfig, TwoHostsConfig
from hacore.host.real import open_host
from hacrm.two_hosts.member import EtcdMember, peer_urls
from hacrm.two_hosts.seams import MemberError

A, B, C, D = (digit * 12 for digit in "abcd")


@pytest.fixture
async def member(tmp_path, monkeypatch):
    """Its `systemctl` notes each verb, keeps the settings that a start saw, and then runs the file `on-start`."""
    (tmp_path / "systemctl").write_text(
        f'#!/bin/sh\ncd {tmp_path}\necho "$1" >> calls\n'
        'if [ "$1" = start ]; then /bin/cp run/etcd.env seen; . ./on-start; fi\n'
    )
    (tmp_path / "systemctl").chmod(0o755)
    (tmp_path / "on-start").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    two_hosts = TwoHostsConfig("b", "127.0.0.2:7946", str(tmp_path / "etcd"))
    config = NodeConfig("a", StoreConfig(("http://127.0.0.1:1",)), run_dir=str(tmp_path / "run"), two_hosts=two_hosts)
    async with open_host(config, "hacrm", print) as host:
        yield EtcdMember(host)


def make_set(folder, written):
    (folder / "member/wal").mkdir(parents=True)
    segment = folder / f"member/wal/{1:016x}-{9:016x}.wal"
    segment.touch()
    os.utime(segment, (written, written))


def test_peer_urls():
    assert peer_urls("https://a.example:2379/", "b.example:7946") == (
        "https://a.example:2380",
        "https://b.example:2380",
    )
    assert peer_urls("http://[fd00::1]:4000", "[fd00::2]:7946") == ("http://[fd00::1]:4001", "http://[fd00::2]:4001")


def test_the_import_loads_no_library_that_other_clusters_do_without():
    code = "import sys, hacrm.two_hosts.member; print({'httptools', 'google_crc32c'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_a_start_on_the_same_data_only_asks(member, tmp_path):
    for data in (A, A, B):
        await member.start(data)
    assert (tmp_path / "calls").read_text().split() == ["kill", "stop", "start", "is-active", "kill", "stop", "start"]


async def test_a_founding_that_fails_says_why_and_leaves_no_flag(member, tmp_path):
    (tmp_path / "on-start").write_text("echo Unit is masked. >&2; exit 1")
    with pytest.raises(MemberError, match=r"failed \(Unit is masked.\); see: journalctl"):
        await member.found(A)
    assert 'STATE="new"' in (tmp_path / "seen").read_text()
    assert 'STATE="existing"' in (tmp_path / "run/etcd.env").read_text()


async def test_a_founding_that_is_cancelled_leaves_no_flag(member, tmp_path):
    (tmp_path / "on-start").write_text("/bin/sleep 600")
    founding = asyncio.create_task(member.found(A))
    while not (tmp_path / "seen").exists() and not founding.done():
        await asyncio.sleep(0.01)
    assert 'STATE="new"' in (tmp_path / "run/etcd.env").read_text()
    founding.cancel()
    await asyncio.wait([founding])
    assert 'STATE="existing"' in (tmp_path / "run/etcd.env").read_text()


async def test_data_that_cannot_be_forced_leaves_etcd_alone(member, tmp_path):
    with pytest.raises(MemberError, match="it has no data"):
        await member.go_alone(A)
    make_set(tmp_path / "etcd" / A, 1)
    with pytest.raises(MemberError, match="keep the other host's data"):
        await member.found(A)
    with pytest.raises(MemberError, match="12 hex digits"):
        await member.start("../x")
    assert not (tmp_path / "calls").exists()


async def test_discard_spares_the_newest_other_set_and_what_is_not_ours(member, tmp_path):
    root = tmp_path / "etcd"
    for name, written in ((A, 1), (B, 3), (C, 2), ("member", 0), ("backup-" + A, 0)):
        make_set(root / name, written)
    (root / D).mkdir()
    (root / ("e" * 12)).symlink_to(root / "member")
    await member.start(C)
    await member.discard({A})
    assert sorted(os.listdir(root)) == [A, "backup-" + A, B, "e" * 12, "member"]
    assert (tmp_path / "calls").read_text().split()[-1] == "stop"
