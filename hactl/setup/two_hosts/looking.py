"""Reads the cluster for a set-up command, which runs outside any event loop."""

import asyncio

from hacore.cluster.state import State
from hacore.config.node import NodeConfig
from hacore.host.real import open_host
from hacore.records import keys
from hactl.client.reading import with_retries


def cluster_state(config: NodeConfig) -> State:
    """Returns the state without its config. Raises StoreError."""

    async def read() -> State:
        async with open_host(config, "hactl") as host:
            return State.of((await with_retries(host, lambda: host.store.read(keys.LIVE))).entries)

    return asyncio.run(read())
