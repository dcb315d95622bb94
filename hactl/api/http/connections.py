"""Accepts connections, and limits their number and how long they may do nothing."""

import asyncio
import logging
import socket
import ssl
import struct
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from aiohttp import web

from hactl.api.http.callers import Peer
from hactl.api.http.refusal import Refusal, error_of
from hactl.api.http.replies import HEADERS, JSON

MOST_CONNECTIONS = 400  # This is for each listener. Both together stay below the usual limit of 1,024 descriptors.
MOST_REQUESTS = 350  # There are fewer of these, so a new connection always finds an idle one to push out.
MOST_FOR_ONE = 250
IDLE = 10.0  # In this time a connection must shake hands, send a request, and be signed in.
PACE = 0.001
QUIET = logging.Logger("api", logging.CRITICAL + 1)  # A client's mistakes are not the cluster's news.


@dataclass(eq=False)
class Connection:
    """One client's socket. It is busy while it has a request of somebody who is signed in."""

    channel: socket.socket
    peer: Peer
    idle_since: float | None
    opening: "asyncio.Task[None] | None" = None
    transport: asyncio.Transport | None = None

    def abort(self) -> None:
        if self.transport is not None:
            self.transport.abort()
        elif self.opening is not None:
            self.opening.cancel()


Handler = Callable[[Connection, web.BaseRequest], Awaitable[web.StreamResponse]]


class _Protocol(web.RequestHandler):
    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """What is not HTTP gets an error of the usual shape too."""
        response = super().handle_error(request, status, exc, message)
        if status == 400:
            text = "This is not HTTP, or its address or one of its headers is longer than 8,190 bytes."
            response = web.Response(
                status=status, body=error_of(Refusal(status, text)), headers=HEADERS, content_type=JSON
            )
            response.force_close()
        return response


class Listener:
    """Serves one listening socket. Those who are not signed in can only ever push out each other."""

    def __init__(self, channel: socket.socket, tls: Callable[[], ssl.SSLContext] | None = None) -> None:
        self._channel = channel
        self._tls = tls
        self._open: list[Connection] = []
        self._requests: Counter[str] = Counter()

    async def run(self, handler: Handler) -> NoReturn:
        loop = asyncio.get_running_loop()
        self._channel.setblocking(False)
        try:
            while True:
                try:
                    async with asyncio.timeout(1):
                        await self._readable()
                    self._admit(self._channel.accept()[0], handler)
                except OSError:  # Nobody came, or the client has gone again.
                    pass
                self._close_idle(loop.time())
                await asyncio.sleep(PACE)
        finally:
            for connection in self._open:
                connection.abort()

    @contextmanager
    def serving(self, connection: Connection, caller: str) -> Iterator[None]:
        if self._requests[caller] >= MOST_FOR_ONE:
            raise Refusal(429, f"{caller} has {MOST_FOR_ONE} pages and requests open, which is the limit. Close some.")
        if self._requests.total() >= MOST_REQUESTS:
            raise Refusal(
                503, f"{MOST_REQUESTS} pages and requests are open here, which is the limit. Try another host."
            )
        self._requests[caller] += 1
        connection.idle_since = None
        try:
            yield
        finally:
            self._requests -= Counter([caller])
            connection.idle_since = asyncio.get_running_loop().time()

    async def _readable(self) -> None:
        """Cancelling `sock_accept` could lose a connection that had just been accepted."""
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._channel, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self._channel)

    def _admit(self, channel: socket.socket, handler: Handler) -> None:
        try:
            connection = Connection(channel, _peer_of(channel), asyncio.get_running_loop().time())
        except OSError:
            channel.close()
            return
        self._open = [each for each in self._open if each.channel.fileno() >= 0]
        if len(self._open) >= MOST_CONNECTIONS:
            self._push_out()
        self._open.append(connection)
        connection.opening = asyncio.create_task(self._open_up(connection, handler))

    def _push_out(self) -> None:
        """Closes the oldest idle connection of whoever has the most."""
        idle = [each for each in self._open if each.idle_since is not None]
        counts = Counter(each.peer for each in idle)
        oldest = min(idle, key=lambda each: (-counts[each.peer], each.idle_since))
        self._open.remove(oldest)
        oldest.abort()

    def _close_idle(self, now: float) -> None:
        for connection in [each for each in self._open if each.idle_since and now - each.idle_since > IDLE]:
            self._open.remove(connection)
            connection.abort()

    async def _open_up(self, connection: Connection, handler: Handler) -> None:
        loop, server = asyncio.get_running_loop(), web.Server(partial(handler, connection))
        protocol = partial(_Protocol, server, loop=loop, logger=QUIET, access_log=QUIET, auto_decompress=False)
        try:
            with suppress(OSError):
                connection.transport, _ = await loop.connect_accepted_socket(
                    protocol, connection.channel, ssl=self._tls and self._tls()
                )
        finally:
            if connection.transport is None:
                loop.call_soon(connection.channel.close)


def _peer_of(channel: socket.socket) -> Peer:
    if channel.family is not socket.AF_UNIX:
        return Peer(channel.getpeername()[0])
    _, uid, _ = struct.unpack("iII", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII")))
    return Peer(f"uid {uid}", uid)
