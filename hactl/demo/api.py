"""Serves the demo cluster's page. The service is on none of the nodes, so it outlasts whichever loses power."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hacore.config.node_reader import load_node
from hacore.host.real import open_host
from hacore.records import keys
from hacore.store.base import Put
from hactl.api.contract.roles import Role
from hactl.api.http.connections import Listener
from hactl.api.server import Server
from hactl.api.service import Service
from hactl.api.tokens import Token, hash_of, new_secret
from hactl.cli.failure import unknown
from hactl.demo.cluster import NODES, DemoCluster

TOKEN_LIFE = 30 * 86400


@asynccontextmanager
async def serving_the_page(cluster: DemoCluster) -> AsyncIterator[str]:
    """Gives the page's address. That signs in as an operator, since an admin could run anything on this machine."""

    def plug(node: str, on: bool) -> None:
        if node not in NODES:
            raise unknown("node", node, NODES)
        cluster.switch(node, "on" if on else "off")

    async with open_host(load_node(str(cluster.node_toml(NODES[0]))), "hacrm-api", lambda _: None) as host:
        secret, now = new_secret(), host.clock.wall()
        token = Token("demo", Role.OPERATOR, hash_of(secret), now, now + TOKEN_LIFE, "hactl demo")
        await host.store.commit([], [Put(keys.TOKENS + token.name, host.format.encode(token))])
        with socket.create_server(("127.0.0.1", 0)) as channel:
            serving = asyncio.create_task(Server(Service(host, plug)).run([Listener(channel)]))
            try:
                yield f"http://127.0.0.1:{channel.getsockname()[1]}/#token={secret}"
            finally:
                serving.cancel()
                await asyncio.wait([serving])
