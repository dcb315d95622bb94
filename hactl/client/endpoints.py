"""The store's endpoints, for set-up commands, whose own etcd client trusts whatever it is given."""

import asyncio

from hacore.config.node import NodeConfig
from hacore.host.real import open_host
from hacore.host.seams import Host
from hacore.store.etcd import EtcdStore
from hacore.store.etcd.members import who_answers

TIMEOUT = 2.0


def trusted_endpoints(config: NodeConfig) -> tuple[str, ...]:
    async def ask() -> tuple[str, ...]:
        async with open_host(config, "hactl") as host:
            return await trusted_by(host)

    return asyncio.run(ask())


async def trusted_by(host: Host) -> tuple[str, ...]:
    """Returns the configured endpoints, and then each learnt one at which the same member still answers."""
    configured = host.config.store.endpoints
    if not isinstance(host.store, EtcdStore):
        return configured
    client = host.store.client
    learnt = [url for url in client.endpoints.urls if url not in client.endpoints.configured]
    answers = await who_answers(client, TIMEOUT) if learnt else {}
    return configured + tuple(url for url in learnt if isinstance(answers.get(url), int))
