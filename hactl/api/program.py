"""Builds `hacrm-api` on the real host, and runs it."""

import asyncio
import os
import signal
from contextlib import ExitStack
from typing import NoReturn

from hacore.host import service as daemon
from hacore.host.seams import Host
from hacore.records.events import Event
from hacore.waiting import first

NICENESS = 10  # Whatever its clients ask for, the daemons and the services get the CPU first.
_DESCRIPTION = "Lets people and programs operate the cluster without root, and serves its page."


def run() -> NoReturn:
    os.nice(NICENESS)
    daemon.run_service("hacrm-api", _DESCRIPTION, _build)


def _build(host: Host) -> daemon.Service:
    stopping = asyncio.Event()

    async def serve() -> int:
        await first(_serve(host), _wait(stopping))
        return 0

    return daemon.Service(serve, dict.fromkeys((signal.SIGTERM, signal.SIGINT), stopping.set))


async def _wait(event: asyncio.Event) -> None:
    await event.wait()


async def _serve(host: Host) -> None:
    from hactl.api.http.connections import Listener
    from hactl.api.http.sockets import Certificate, local_socket, network_socket
    from hactl.api.server import Server
    from hactl.api.service import Service

    config, server = host.config, Server(Service(host))
    with ExitStack() as stack:
        channel = stack.enter_context(local_socket(config.run_dir))
        listeners, places = [Listener(channel)], [channel.getsockname()]
        if api := config.api:
            tls = Certificate(config, api).context if api.tls else None
            listeners.append(Listener(stack.enter_context(network_socket(config, api)), tls))
            places.append(f"http{'s' * api.tls}://{api.listen}/")
        host.log(Event("api-started", text := f"Serving on {' and '.join(places)}", node=config.name))
        host.machine.announce(text)
        await server.run(listeners)
