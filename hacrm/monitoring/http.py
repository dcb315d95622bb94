"""Serves the read-only HTTP routes."""

import asyncio
import logging
import socket
from collections.abc import Callable
from http import HTTPStatus

import msgspec
from aiohttp import web

from hacore.cluster.status import ClusterStatus
from hacore.config.node import HttpConfig
from hacore.config.replicas import replica_name
from hacore.records.resources import ResourceState
from hacrm.monitoring import local, metrics
from hacrm.monitoring.parts import Parts, Unavailable

MOST_CONNECTIONS = 64  # a further one pushes out the oldest, so stuck clients lock nobody out
LIFETIME = 10.0  # of a connection, which serves one request
PACE = 0.002  # between connections, so that a flood leaves the manager its share of the interpreter
QUIET = logging.Logger("http", logging.CRITICAL + 1)  # a client's mistakes are not the cluster's news


class Http:
    """Serves one request on each connection, and limits both the number of connections and their lifetime.

    It renders the cluster's pages again only when the status has changed.
    """

    def __init__(self, parts: Parts, config: HttpConfig) -> None:
        self._parts = parts
        self._listen = config.listen
        self._pages: dict[str, tuple[ClusterStatus, bytes]] = {}
        self._open: dict[socket.socket, tuple[asyncio.Transport, asyncio.TimerHandle]] = {}

    async def run(self, working: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        server = web.Server(self._handle, logger=QUIET, access_log=None, lingering_time=0, auto_decompress=False)
        name, _, port = self._listen.rpartition(":")
        try:
            family, *_, address = (await loop.getaddrinfo(name.strip("[]"), port, type=socket.SOCK_STREAM))[0]
            with socket.create_server(address, family=family) as listener:
                listener.setblocking(False)
                working()
                while True:
                    await self._admit(server, (await loop.sock_accept(listener))[0])
                    await asyncio.sleep(PACE)
        except OSError as error:
            raise Unavailable(f"cannot serve HTTP on {self._listen} ({error.strerror}); check http.listen") from error
        finally:
            for channel in list(self._open):
                self._close(channel)

    async def _admit(self, server: web.Server, channel: socket.socket) -> None:
        for closed in [each for each in self._open if each.fileno() < 0]:
            self._close(closed)
        if len(self._open) >= MOST_CONNECTIONS:
            self._close(next(iter(self._open)))
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_accepted_socket(server, channel)
        self._open[channel] = (transport, loop.call_later(LIFETIME, self._close, channel))

    def _close(self, channel: socket.socket) -> None:
        transport, timer = self._open.pop(channel)
        timer.cancel()
        if channel.fileno() >= 0:
            transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if request.method in ("GET", "HEAD", "OPTIONS"):  # HAProxy's checks use the last by default
            response = self._route(request.path)
        else:
            response = _text(HTTPStatus.METHOD_NOT_ALLOWED, "this interface is read-only")
            response.headers["Allow"] = "GET, HEAD, OPTIONS"
        response.headers.update({"Server": "hacrm", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        response.force_close()
        return response

    def _route(self, path: str) -> web.Response:
        following = self._parts.status_cache.following
        match path.split("/")[1:]:
            case ["healthz"] if following:
                return _text(HTTPStatus.OK, "ok")
            case ["healthz"]:
                return _text(HTTPStatus.SERVICE_UNAVAILABLE, "this host does not follow the store")
            case ["metrics"]:
                body = metrics.of_this_host(self._parts) + self._page("metrics", metrics.of_cluster)
                return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})
            case ["v1", "status"]:
                status = HTTPStatus.OK if following else HTTPStatus.SERVICE_UNAVAILABLE
                return web.Response(status=status, body=self._page("status", _json), content_type="application/json")
            case ["v1", "resources", *name, "local"] if name:
                return self._local("/".join(name))
        return _text(HTTPStatus.NOT_FOUND, "there are /metrics, /v1/status, /healthz and /v1/resources/NAME/local")

    def _page(self, name: str, render: Callable[[ClusterStatus], bytes]) -> bytes:
        status = self._parts.status_cache.status()
        if name not in self._pages or self._pages[name][0] is not status:
            self._pages[name] = (status, render(status))
        return self._pages[name][1]

    def _local(self, name: str) -> web.Response:
        host = self._parts.host
        if local.runs_here(host, name):
            return _text(HTTPStatus.OK, "it runs here")
        status = self._parts.status_cache.status()
        if not status.stale:
            resource = status.resources.get(replica_name(name, host.config.name) if name in status.replicated else name)
            if resource is None and name not in status.replicated:
                return _text(HTTPStatus.NOT_FOUND, "there is no such resource")
            # halrm answers for no resource that is ignored, but does report where it runs.
            ignored_here = resource and (resource.state, resource.node) == (ResourceState.IGNORED, host.config.name)
            if ignored_here and local.valid_epoch(host):
                return _text(HTTPStatus.OK, "it runs here, and is ignored")
        return _text(HTTPStatus.SERVICE_UNAVAILABLE, "it does not run here")


def _json(status: ClusterStatus) -> bytes:
    return msgspec.json.encode(status) + b"\n"


def _text(status: HTTPStatus, text: str) -> web.Response:
    return web.Response(status=status, text=f"{text}\n")
