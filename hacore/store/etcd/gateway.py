"""One HTTP request to one endpoint, with every way it can fail put into words."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from enum import Enum, auto
from typing import TypeVar

import msgspec

from hacore.config.node import StoreConfig
from hacore.store.base import StoreError
from hacore.store.etcd import wire
from hacore.store.etcd.connection import Closed, Connection, NotHttp
from hacore.store.etcd.pool import Pool
from hacore.store.etcd.tls import FollowingContext
from hacore.tls import client_context

T = TypeVar("T")

HEADERS = "Content-Type: application/json\r\nAccept-Encoding: identity\r\nUser-Agent: hacrm\r\n"
NEEDS_LEADER = "Grpc-Metadata-hasleader: true\r\n"  # without it, a watch on an isolated member stays silent
PASSING_CODES = {1, 2, 4, 14}  # These are gRPC's codes for cancelled, unknown, deadline exceeded and unavailable.
OUT_OF_DATE = {9, 10}  # These are OpenSSL's codes for a certificate that is not valid yet, or has expired.
KEEPALIVE = {socket.TCP_KEEPIDLE: 2, socket.TCP_KEEPINTVL: 1, socket.TCP_KEEPCNT: 3}


class FailureKind(Enum):
    UNSENT = auto()  # No connection was made, so the request certainly had no effect.
    BROKEN = auto()  # The connection broke, or what answered is not etcd's gateway.
    BUSY = auto()  # The member cannot serve just now, for example because it has no leader.
    REFUSED = auto()  # etcd understood the request and refused it, as any other member would.


class Failed(Exception):
    """One request to one endpoint failed. `failure` tells the caller whether to try another."""

    def __init__(self, failure: FailureKind, cause: str) -> None:
        super().__init__(" ".join(cause.split())[:300])
        self.failure = failure


class Gateway:
    """Holds the connections to all endpoints, which it opens on first use. It never repeats a call."""

    def __init__(self, config: StoreConfig) -> None:
        self._config = config
        self._tls: ssl.SSLContext | None = None
        self._pools: dict[str, Pool] = {}
        self._closed = False

    async def call(self, url: str, method: str, request: wire.Request, kind: type[T], *, leader: bool = True) -> T:
        async with self._post(url, method, request, leader) as answer:
            return wire.decode(await answer.read(), kind)

    async def stream(self, url: str, request: wire.Request) -> AsyncGenerator[wire.WatchReply, None]:
        """Yields a watch's messages. It ends only by raising Failed."""
        async with self._post(url, "watch", request, leader=True) as answer:
            _keep_alive(answer)
            pending = bytearray()
            while chunk := await answer.chunk():
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        yield _watch_reply(line)
            if pending:  # 3.4 puts no newline after an error
                yield _watch_reply(pending)
        raise Failed(FailureKind.BROKEN, "it ended the watch")

    async def metrics(self, url: str) -> str:
        """Asks once more if that fails, since a member that has restarted leaves broken connections behind."""
        with suppress(Failed):
            return await self._metrics(url)
        return await self._metrics(url)

    async def close(self) -> None:
        self._closed = True
        for pool in self._pools.values():
            pool.close()
        await asyncio.sleep(0)  # The sockets are closed in the loop's next turn.

    async def _metrics(self, url: str) -> str:
        async with self._exchange(url, "GET /metrics", "", b"") as answer:
            return (await answer.read()).decode(errors="replace")

    def _post(
        self, url: str, method: str, request: wire.Request, leader: bool
    ) -> AbstractAsyncContextManager[Connection]:
        return self._exchange(url, f"POST /v3/{method}", NEEDS_LEADER * leader, msgspec.json.encode(request))

    @asynccontextmanager
    async def _exchange(self, url: str, target: str, headers: str, body: bytes) -> AsyncIterator[Connection]:
        """Yields the connection once the status is known to be 200. To follow a redirect would send a commit twice."""
        try:
            pool = self._pool(url)
            connection = await pool.take()
        except OSError as error:
            raise Failed(FailureKind.UNSENT, _cause(error)) from None
        except ValueError:
            raise Failed(FailureKind.UNSENT, "not a URL") from None
        try:
            head = f"{target} HTTP/1.1\r\nHost: {pool.authority}\r\n{HEADERS}{headers}Content-Length: {len(body)}"
            connection.send(f"{head}\r\n\r\n".encode() + body)
            if (status := await connection.status()) != 200:
                raise _http_failure(status, await connection.read())
            yield connection
        except (NotHttp, msgspec.DecodeError):
            raise Failed(FailureKind.BROKEN, "the answer is not etcd's") from None
        except OSError as error:
            raise Failed(FailureKind.BROKEN, _cause(error)) from None
        finally:
            pool.give_back(connection)

    def _pool(self, url: str) -> Pool:
        if self._closed:
            raise StoreError("the connection to etcd is closed")
        if url not in self._pools:
            self._pools[url] = Pool(url, self._context)
        return self._pools[url]

    def _context(self) -> ssl.SSLContext:
        if self._tls is None:
            self._tls = FollowingContext(self._config, lambda: _tls(self._config))
        return self._tls


def _watch_reply(line: bytearray) -> wire.WatchReply:
    message = wire.decode(bytes(line), wire.WatchMessage)
    if message.error:
        raise _refusal(message.error)
    return message.result


def _tls(config: StoreConfig) -> ssl.SSLContext:
    loading = f"store.ca ({config.ca})"
    try:
        context = client_context(cafile=config.ca)
        if config.cert is not None:
            loading = f"store.cert ({config.cert}) with store.key ({config.key})"
            context.load_cert_chain(config.cert, config.key, password="")  # never ask at a terminal
    except OSError as error:
        raise StoreError(f"cannot reach etcd: cannot load {loading}: {_cause(error)}") from None
    return context


def _keep_alive(connection: Connection) -> None:
    """Have the kernel notice a connection that a firewall dropped while the endpoint still answers new ones."""
    connection.set_option(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in KEEPALIVE.items():
        connection.set_option(socket.IPPROTO_TCP, option, value)


def _cause(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        fix = " (check the clock, then see: hactl cert renew --help)" * (error.verify_code in OUT_OF_DATE)
        return f"its certificate is not trusted: {error.verify_message}{fix}"
    if isinstance(error, ssl.SSLError):
        return f"TLS: {(error.reason or 'not a PEM file').lower().replace('_', ' ')}"
    if isinstance(error, socket.gaierror):
        return "its name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, Closed | ConnectionResetError):  # asyncio's own has no number and no text.
        return "it closed the connection"
    return str(error) or "the connection broke"


def _http_failure(status: int, body: bytes) -> Failed:
    with suppress(msgspec.DecodeError):
        return _refusal(wire.decode(body, wire.ErrorReply))
    with suppress(msgspec.DecodeError):
        if problem := wire.decode(body, wire.WatchMessage).error:
            return _refusal(problem)
    if status == 404:
        return Failed(FailureKind.BROKEN, "it has no JSON gateway; set enable-grpc-gateway: true in etcd's config file")
    if b"CommonName" in body:
        return Failed(
            FailureKind.BROKEN, "with etcd's own auth on, its gateway refuses a store.cert that has a CommonName"
        )
    return Failed(FailureKind.BROKEN, f"HTTP {status} {body[:100].decode(errors='replace')!r}")


def _refusal(problem: wire.ErrorReply) -> Failed:
    passing = (problem.code or problem.grpc_code) in PASSING_CODES
    return Failed(FailureKind.BUSY if passing else FailureKind.REFUSED, problem.message.rpartition("etcdserver: ")[2])
