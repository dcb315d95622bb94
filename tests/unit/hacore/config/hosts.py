"""Hosts with real files, which share a store in memory."""

from pathlib import Path

from msgspec.structs import replace

from hacore.config.distribution import stored
from hacore.config.node import NodeConfig, StoreConfig
from hacore.host.clock import BootClock
from hacore.host.files import DiskFiles
from hacore.host.machine import LinuxMachine
from hacore.host.seams import Host
from hacore.records.codec import encode
from hacore.store.base import Put


class Log(list):
    __call__ = list.append


def host_in(folder, name, store, files=None, **settings):
    config = NodeConfig(name, StoreConfig(), str(folder / name / "etc"), state_dir=str(folder / name / "state"))
    return Host(replace(config, **settings), store, BootClock(), files or DiskFiles(), LinuxMachine(config), Log())


def write(host, text, name="cluster.toml"):
    DiskFiles().write(f"{host.config.directory}/{name}", text.encode())


def files_of(host):
    folder = Path(host.config.directory)
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.toml")}


async def put(host, key, record):
    await host.store.commit([], [Put(key, record if isinstance(record, bytes) else encode(record))])


async def committed(host):
    return await stored.load_config(host, await stored.read_head(host))
