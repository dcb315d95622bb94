"""Takes each request through sign-in, its route and its reply."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path

from aiohttp import web

from hacore.host.service import describe
from hacore.records.codec import Damaged
from hacore.records.events import INTERNAL_ERROR, Event, Level
from hactl.api.contract.documents import ChangeStatus
from hactl.api.contract.roles import Role
from hactl.api.http import replies, requests
from hactl.api.http.callers import Caller, Peer
from hactl.api.http.connections import Connection, Listener
from hactl.api.http.refusal import Refusal, error_of
from hactl.api.routes.route import Asked, Route, Stream
from hactl.api.routes.table import DEMO, ROUTES
from hactl.api.service import Service
from hactl.cli import errors
from hactl.cli.failure import Exit

PAGE = Path(__file__).with_name("page")
KINDS = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
STATUSES = {Exit.DONE: 200, Exit.UNDER_WAY: 202, Exit.FAILED: 409, Exit.USAGE: 422, Exit.UNREACHABLE: 503}
ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}


class Server:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._routes = [*ROUTES, DEMO] if service.plug else ROUTES
        # These are read once, so that a page never mixes two versions while the package is upgraded.
        self._files = {
            "/" if path.name == "index.html" else f"/page/{path.name}": (path.read_bytes(), KINDS[path.suffix])
            for path in PAGE.iterdir()
            if path.suffix in KINDS
        }

    async def run(self, listeners: Sequence[Listener]) -> None:
        """Serves until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for work in [*self._service.work(), *(each.run(partial(self._handle, each)) for each in listeners)]:
                tasks.create_task(work)
            try:
                await asyncio.Event().wait()
            finally:
                await self._service.changes.close()

    async def _handle(self, listener: Listener, connection: Connection, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._serve(listener, connection, request)
        except OSError:  # The client has gone, or does not read.
            connection.abort()
            return web.Response()

    async def _serve(self, listener: Listener, connection: Connection, request: web.BaseRequest) -> web.StreamResponse:
        if request.method in ("GET", "HEAD") and request.path in self._files:
            body, kind = self._files[request.path]
            return await replies.send(request, 200, body, f"{kind}; charset=utf-8")
        routes = {
            each.method: (each, found) for each in self._routes if (found := each.pattern.fullmatch(request.path))
        }
        try:
            if not routes:
                raise Refusal(404, f"There is no such route. {requests.SEE_SCHEMA}")
            if request.method not in routes:
                raise Refusal(405, f"This route takes {' or '.join(routes)}.")
            requests.refuse_other_sites(request)
            caller = await self._service.callers.sign_in(connection.peer, request.headers.get("Authorization"))
            with listener.serving(connection, caller.name):
                route, found = routes[request.method]
                return await self._answer(request, connection.peer, caller, route, "".join(found.groups()))
        except Refusal as refusal:
            status = refusal.http_status
            headers = {"Allow": ", ".join(routes)} if status == 405 else ADVICE.get(status)
            return await replies.send(request, status, error_of(refusal), headers=headers)

    async def _answer(
        self, request: web.BaseRequest, peer: Peer, caller: Caller, route: Route, name: str
    ) -> web.StreamResponse:
        sent = [name]
        try:
            caller.require(route.role, "This")
            query = requests.query_of(request, route.query)
            body = await requests.body_of(request, route.body, route.body_bytes) if route.body else None
            sent += [*query.names(), *(body.names() if body else ())]
            key = requests.idempotency_key(request) if route.changes else None
            document = await route.handler(self._service, Asked(caller, name, query, body, key))
            status = STATUSES[Exit(document.exit)] if route.changes and isinstance(document, ChangeStatus) else 200
        except ConnectionError:
            raise
        except Exception as error:
            status, document = self._status_of(error, route), errors.explained(error)[1]
        if isinstance(document, Stream):
            async with aclosing(self._while_allowed(request, peer, route.role, document)) as documents:
                return await replies.stream(request, documents)
        role = Role.ADMIN if status == 400 else caller.role  # That error quotes only the request.
        data = self._service.encode(document, role, sent)
        return await replies.send(request, status, data, headers=ADVICE.get(status))

    def _status_of(self, error: Exception, route: Route) -> int:
        if isinstance(error, Refusal):
            return error.http_status
        if not isinstance(error, errors.EXPECTED):
            self._service.host.log(Event(INTERNAL_ERROR, f"Internal error: {describe(error)}", level=Level.ERROR))
            return 500
        status = STATUSES[errors.explained(error)[0].status]
        return 404 if status == 409 and route.method == "GET" and not isinstance(error, Damaged) else status

    async def _while_allowed(
        self, request: web.BaseRequest, peer: Peer, role: Role, stream: Stream
    ) -> AsyncGenerator[bytes, None]:
        """A stream ends with its token, or with its user's place in a group."""
        with suppress(Refusal):
            async with aclosing(stream.documents) as documents:
                async for document in documents:
                    caller = await self._service.callers.again(peer, request.headers.get("Authorization"))
                    caller.require(role, "This")
                    yield self._service.encode(document, caller.role)
