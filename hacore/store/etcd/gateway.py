"""One HTTP request to one endpoint, with every way it can fail put into words."""

import os
import socket
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import TypeVar, cast

import aiohttp
import msgspec

from hacore.config.node import StoreConfig
from hacore.store.base import StoreError
from hacore.store.etcd import wire
from hacore.store.etcd.tls import FollowingContext
from hacore.tls import client_context

T = TypeVar("T")

NEEDS_LEADER = {"Grpc-Metadata-hasleader": "true"}  # without it, a watch on an isolated member stays silent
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
    """Holds the HTTP session for all endpoints, which it opens on first use. It never retries a request."""

    def __init__(self, config: StoreConfig) -> None:
        self._config = config
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    async def call(self, url: str, method: str, request: wire.Request, kind: type[T], *, leader: bool = True) -> T:
        with _explained():
            async with await self._post(url, method, request, leader) as response:
                return wire.decode(await response.read(), kind)

    async def stream(self, url: str, request: wire.Request) -> AsyncGenerator[wire.WatchReply, None]:
        """Yields a watch's messages. It ends only by raising Failed."""
        with _explained():
            async with await self._post(url, "watch", request, leader=True) as response:
                _keep_alive(response)
                pending = bytearray()
                async for chunk in response.content.iter_any():  # aiohttp's line iterator fails on long lines
                    pending += chunk
                    if b"\n" in chunk:
                        *lines, pending = pending.split(b"\n")
                        for line in lines:
                            yield _watch_reply(line)
                if pending:  # 3.4 puts no newline after an error
                    yield _watch_reply(pending)
        raise Failed(FailureKind.BROKEN, "it ended the watch")

    async def metrics(self, url: str) -> str:
        with _explained():
            async with self._open().get(f"{url}/metrics", allow_redirects=False) as response:
                return await response.text(errors="replace")

    async def close(self) -> None:
        self._closed = True
        if self._session is not None:
            await self._session.close()

    async def _post(self, url: str, method: str, request: wire.Request, leader: bool) -> aiohttp.ClientResponse:
        response = await self._open().post(
            f"{url}/v3/{method}",
            data=msgspec.json.encode(request),
            headers=NEEDS_LEADER if leader else None,
            allow_redirects=False,  # following one would send a commit twice
        )
        if response.status != 200:
            async with response:
                raise _http_failure(response.status, await response.read())
        return response

    def _open(self) -> aiohttp.ClientSession:
        if self._closed:
            raise StoreError("the connection to etcd is closed")
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=_following(self._config), limit=0),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
            )
        return self._session


def _following(config: StoreConfig) -> ssl.SSLContext | bool:
    if not (config.ca or config.cert):
        return _tls(config)
    return FollowingContext(config, lambda: cast(ssl.SSLContext, _tls(config)))


def _watch_reply(line: bytearray) -> wire.WatchReply:
    message = wire.decode(bytes(line), wire.WatchMessage)
    if message.error:
        raise _refusal(message.error)
    return message.result


def _tls(config: StoreConfig) -> ssl.SSLContext | bool:
    if not (config.ca or config.cert or any(url.lower().startswith("https:") for url in config.endpoints)):
        return True  # No TLS is spoken, and loading the system's authorities takes long.
    loading = f"store.ca ({config.ca})"
    try:
        context = client_context(cafile=config.ca)
        if config.cert is not None:
            loading = f"store.cert ({config.cert}) with store.key ({config.key})"
            context.load_cert_chain(config.cert, config.key, password="")  # never ask at a terminal
    except OSError as error:
        raise StoreError(f"cannot reach etcd: cannot load {loading}: {_cause(error)}") from None
    return context


def _keep_alive(response: aiohttp.ClientResponse) -> None:
    """Have the kernel notice a connection that a firewall dropped while the endpoint still answers new ones."""
    transport = response.connection and response.connection.transport
    if transport and (sock := transport.get_extra_info("socket")):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in KEEPALIVE.items():
            sock.setsockopt(socket.IPPROTO_TCP, option, value)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        raise Failed(FailureKind.UNSENT, _cause(error.__cause__ or error)) from None
    except (aiohttp.InvalidURL, UnicodeError):
        raise Failed(FailureKind.UNSENT, "not a URL") from None
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError):
        raise Failed(FailureKind.BROKEN, "it closed the connection") from None
    except (aiohttp.ClientResponseError, msgspec.DecodeError):
        raise Failed(FailureKind.BROKEN, "the answer is not etcd's") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Failed(FailureKind.BROKEN, _cause(error.__cause__ or error)) from None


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
    if isinstance(error, ConnectionResetError):  # aiohttp's own has no number, and its text is of no help.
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
