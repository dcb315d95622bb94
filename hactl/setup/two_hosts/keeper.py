"""What set-up knows of the keeper, the part of `hacrm` that runs the etcd member of one of two hosts."""

import asyncio
from contextlib import suppress
from pathlib import Path

from hacore.config.node import NodeConfig
from hacore.host.files import DiskFiles
from hacore.host.peers import UdpPeers
from hacore.local.two_hosts import FILE, MemberRecord, Session
from hacore.records.codec import Damaged, decode
from hactl.cli.failure import Failure
from hactl.setup import disk

UNIT_RUN_DIR = "/run/hacrm"  # hacrm-etcd.service looks for the keeper's settings here.
SETTINGS = "etcd.env"
ANSWER_TIME = 2.0
_RUN_FILES = (SETTINGS, "etcd.hurried", "confirm-off.json", FILE)


def record_file(config: NodeConfig) -> Path:
    return Path(config.state_dir, FILE)


def root_file(config: NodeConfig) -> Path:
    return Path(config.state_dir, "etcd-data-root")


def note_data_root(config: NodeConfig) -> None:
    """Saves `two_hosts.etcd_data` for a run of `hactl prepare-third` that no longer finds it in node.toml."""
    assert config.two_hosts
    disk.write(root_file(config), config.two_hosts.etcd_data, disk.PUBLIC)


def record_of(config: NodeConfig) -> MemberRecord:
    path = record_file(config)
    try:
        text = disk.read(path)
        return MemberRecord() if text is None else decode(text.encode(), MemberRecord)
    except Damaged as error:
        raise Failure(f"{path} cannot be read ({error}). `systemctl status hacrm` says what to do.") from None


def obstacle(config: NodeConfig) -> str:
    """Returns the keeper's own word on why this host has no store, if it has given one."""
    with suppress(Damaged):
        return decode((disk.read(Path(config.run_dir, FILE)) or "").encode(), Session).obstacle.rstrip(".")
    return ""


def other_answers(config: NodeConfig) -> bool:
    """Tells whether a keeper runs on the other host."""
    assert config.peers and config.two_hosts
    peers = UdpPeers(config.cluster, config.peers, DiskFiles(), lambda _: None)
    return asyncio.run(peers.question(config.two_hosts.address, ANSWER_TIME)) is not None


def remove_run_files(config: NodeConfig) -> None:
    for name in _RUN_FILES:
        Path(config.run_dir, name).unlink(missing_ok=True)
