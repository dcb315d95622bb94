"""The connections to one endpoint."""

import asyncio
import socket
import ssl
from asyncio import sslproto
from collections.abc import Callable
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from hacore.host.network import address_of
from hacore.host.threads import in_thread
from hacore.store.etcd.connection import Closed, Connection

IDLE = 15.0  # A connection that has not been used for this long is closed, before a firewall forgets it.
NAME_LIFE = 10.0  # A name's addresses are used for this long.
NEXT_ADDRESS = 0.25  # Each of a name's addresses is tried this long before the next one is too.
PORTS = {"http": 80, "https": 443}

# By default asyncio holds 256 KiB for each TLS connection, and has the kernel map as much again for every read.
sslproto.SSLProtocol.max_size = 64 << 10

Address = tuple[int, int, int, str, tuple[Any, ...]]  # as getaddrinfo gives it


class Pool:
    """Lends each connection to one request at a time, and opens another if none is free."""

    def __init__(self, url: str, tls: Callable[[], ssl.SSLContext]) -> None:
        """Raises ValueError if this is not a URL for HTTP. `tls` is called only if it is needed."""
        parts = urlsplit(url)
        if parts.scheme not in PORTS or not parts.hostname or not (url.isascii() and url.isprintable()):
            raise ValueError(url)
        self._host, self._port = parts.hostname, parts.port or PORTS[parts.scheme]
        self.authority = parts.netloc
        self._tls = tls() if parts.scheme == "https" else None
        self._idle: dict[Connection, asyncio.TimerHandle] = {}
        self._lent: set[Connection] = set()
        self._lookup: asyncio.Task[list[Address]] | None = None
        self._closed = False

    async def take(self) -> Connection:
        """Sends nothing. The connections take turns, so that a spare one stays open for when a call is given up."""
        while self._idle:
            connection = next(iter(self._idle))
            self._idle.pop(connection).cancel()
            if connection.reusable:
                break
            connection.close()
        else:
            connection = await self._connect()
            if self._closed:
                connection.close()
                raise Closed
        self._lent.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        self._lent.discard(connection)
        if connection.reusable:
            self._idle[connection] = asyncio.get_running_loop().call_later(IDLE, self._expire, connection)
        else:
            connection.close()

    def close(self) -> None:
        """Requests that are under way fail."""
        self._closed = True
        for connection in list(self._idle):
            self._expire(connection)
        for connection in self._lent:
            connection.close()
        if self._lookup is not None:
            self._lookup.cancel()

    def _expire(self, connection: Connection) -> None:
        self._idle.pop(connection).cancel()
        connection.close()

    async def _connect(self) -> Connection:
        connect = asyncio.get_running_loop().create_connection
        if address_of(self._host):
            return (await connect(Connection, self._host, self._port, ssl=self._tls))[1]
        addresses = await self._addresses()
        from aiohappyeyeballs import start_connection

        sock = await start_connection(addresses, happy_eyeballs_delay=NEXT_ADDRESS)
        name = self._host.rstrip(".") if self._tls else None
        return (await connect(Connection, sock=sock, ssl=self._tls, server_hostname=name))[1]

    async def _addresses(self) -> list[Address]:
        """All callers share one look-up, which outlives their time limits. So a slow name server is heard at last."""
        if self._lookup is None:
            self._lookup = asyncio.create_task(in_thread(self._look_up))
            self._lookup.add_done_callback(self._forget_in_time)
        lookup = self._lookup
        await asyncio.wait([lookup])
        if lookup.cancelled():
            raise Closed
        return lookup.result()

    def _look_up(self) -> list[Address]:
        import_module("aiohappyeyeballs")  # On the loop, a slow disk would hold up the heartbeat.
        return list(socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG))

    def _forget_in_time(self, lookup: asyncio.Task[list[Address]]) -> None:
        if lookup.cancelled() or lookup.exception():
            self._lookup = None
        else:
            lookup.get_loop().call_later(NAME_LIFE, setattr, self, "_lookup", None)
