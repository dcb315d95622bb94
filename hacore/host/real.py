"""Builds a `Host` from the real clock, files, machine, log and store."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from hacore.config.node import NodeConfig
from hacore.host.clock import BootClock
from hacore.host.files import DiskFiles
from hacore.host.logging import QueuedLog, sink_for
from hacore.host.machine import LinuxMachine
from hacore.host.seams import Host, Log
from hacore.store.connect import connect


@asynccontextmanager
async def open_host(config: NodeConfig, program: str, log: Log | None = None) -> AsyncIterator[Host]:
    """Opens a host without peers, which `service.py` adds for the daemons. A daemon's `log` is left open."""
    daemons_log = log
    async with AsyncExitStack() as stack:
        if log is None:
            log = QueuedLog(sink_for(program))
            stack.callback(log.close)
        store = connect(config)
        stack.push_async_callback(store.close)
        endpoints = config.store.endpoints
        if endpoints:
            from hacore.store.etcd import EtcdStore

            assert isinstance(store, EtcdStore)
            await store.follow_members(config, daemons_log)
            endpoints = store.client.endpoints.urls
        yield Host(config, store, BootClock(), DiskFiles(), LinuxMachine(config, endpoints), log)
