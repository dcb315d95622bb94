"""Runs a `hactl` command through the local socket, for a user who cannot read the store's keys."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, NoReturn, TypeVar

import aiohttp
import msgspec

from hacore.cluster.status import ClusterStatus
from hactl.api.contract.actions import ACTIONS, word_for
from hactl.api.contract.documents import ChangeStatus, Frame
from hactl.api.contract.roles import GROUPS, SOCKET, Role
from hactl.cli.call import Call, NoKeys
from hactl.cli.errors import ErrorDocument
from hactl.cli.failure import Exit, Failure
from hactl.commands import events, status_view
from hactl.commands.placement import explain, plan, rules
from hactl.commands.placement.forecast import Forecast
from hactl.commands.words import moment

T = TypeVar("T")

PATIENCE = 120.0  # A plan for a large cluster may have to wait for others.
AGAIN = 1.0


class _Api:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def ask(self, kind: type[T], path: str, query: dict[str, Any] | None = None, body: object = None) -> T:
        pairs = [(name, str(each)) for name, values in (query or {}).items() for each in values]
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        async with self._session.request(method, path, params=pairs, data=data) as response:
            return await _decoded(response, kind)

    async def follow(self, kind: type[T], path: str) -> AsyncIterator[T]:
        async with self._session.get(path) as response:
            if not response.ok:
                await _decoded(response, kind)
            rest = b""
            async for chunk in response.content.iter_any():
                *messages, rest = (rest + chunk).split(b"\n\n")
                for message in messages:
                    yield msgspec.json.decode(message.removeprefix(b"data: "), type=kind)


async def _decoded(response: aiohttp.ClientResponse, kind: type[T]) -> T:
    """A change that has failed is still a change."""
    document = msgspec.json.decode(await response.read())
    if response.ok or "finished" in document:
        return msgspec.convert(document, kind)
    refusal = msgspec.convert(document, ErrorDocument)
    raise Failure(refusal.error, Exit(refusal.exit))


async def run(call: Call, command: str, arguments: dict[str, Any], no_keys: NoKeys) -> object:
    """Prints what the command would have printed, and returns its document."""
    if command not in ACTIONS and command not in _LOOKS:
        raise Failure(f"`hactl {command}` needs root, because {no_keys.path} cannot be read. Run it with sudo.")
    async with _connected(no_keys) as api:
        if command in ACTIONS:
            return await _change(call, api, command, arguments)
        return await _LOOKS[command](call, api, **arguments)


@asynccontextmanager
async def _connected(no_keys: NoKeys) -> AsyncIterator[_Api]:
    path, timeout = f"{no_keys.run_dir}/{SOCKET}", aiohttp.ClientTimeout(sock_connect=PATIENCE, sock_read=PATIENCE)
    try:
        async with aiohttp.ClientSession(
            "http://hacrm", connector=aiohttp.UnixConnector(path), timeout=timeout
        ) as each:
            yield _Api(each)
    except aiohttp.ClientConnectorError as error:
        raise Failure(
            f"{no_keys.path} cannot be read, and hacrm-api does not answer at {path} ({error.strerror}). Run this as "
            f"root, or have root run `systemctl enable --now hacrm-api` and add you to the group {GROUPS[Role.VIEWER]} "
            f"or {GROUPS[Role.OPERATOR]}.",
            Exit.UNREACHABLE,
        ) from error
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        raise _lost() from error


def _lost() -> Failure:
    text = "hacrm-api has stopped answering. A change that it had begun may go on: see `hactl status`."
    return Failure(text, Exit.UNREACHABLE)


async def _change(call: Call, api: _Api, command: str, arguments: dict[str, Any]) -> object:
    begun = await api.ask(ChangeStatus, f"/v1/{word_for(command)}", {"wait": [0]}, arguments)
    async for change in api.follow(ChangeStatus, f"/v1/changes/{begun.id}/live?attached=yes"):
        for note in change.progress:
            (call.out.warn if note.warning else call.out.line)(note.text)
        if change.finished and change.ok:
            return change.outcome
        if change.finished:
            raise Failure(change.error, Exit(change.exit), document=change.outcome)
    raise _lost()


async def _status(call: Call, api: _Api, watch: bool) -> ClusterStatus:
    if watch:
        await _watch(call, api)
    status = await api.ask(ClusterStatus, "/v1/status")
    status_view.show(call.out, status)
    if status.stale:
        raise Failure("The store cannot be reached.", Exit.UNREACHABLE, document=status)
    return status


async def _watch(call: Call, api: _Api) -> NoReturn:
    shown = None
    with call.out.screen():
        async for frame in api.follow(Frame, "/v1/live"):
            status = frame.status if frame.whole or shown is None else _merged(shown, frame)
            status_view.draw(call.out, status, moment(frame.time, local=True), changed=status != shown)
            shown = status
    raise _lost()


def _merged(old: ClusterStatus, frame: Frame) -> ClusterStatus:
    tables = {
        table: {
            name: entry
            for name, entry in sorted({**getattr(old, table), **getattr(frame.status, table)}.items())
            if name not in gone
        }
        for table, gone in frame.gone.items()
    }
    return msgspec.structs.replace(frame.status, **tables)


async def _events(
    call: Call, api: _Api, follow: bool, resources: tuple[str, ...], nodes: tuple[str, ...], count: int | None
) -> events.Events:
    query = {"resource": resources, "node": nodes, "count": [0] if follow else [] if count is None else [count]}
    past = (await api.ask(events.Events, "/v1/events", query)).events
    if not follow:
        return events.Events(events.show_last(call, past, count, follow=False))
    wanted, newest, away = events.Filter(resources, nodes), None, False  # That first request has checked the names.
    while True:
        try:
            news = await _events_after(api, newest)
        except Failure as failure:
            if failure.status is not Exit.UNREACHABLE:
                raise
            if not away:
                call.out.warn(f"{failure.message} Still trying.")
            away = True
        else:
            events.show_last(call, list(filter(wanted.passes, news)), count, follow=True)
            newest, count, away = news[-1] if news else newest, sys.maxsize, False
        await asyncio.sleep(AGAIN)


async def _events_after(api: _Api, known: events.PastEvent | None) -> list[events.PastEvent]:
    """Asks for only a few at first, since a large cluster's events take megabytes."""
    for counts in ([10], [1000], []) if known else ([],):
        past = (await api.ask(events.Events, "/v1/events", {"count": counts})).events
        if known is not None and known in past:
            return past[len(past) - past[::-1].index(known) :]
    return past


async def _rules(call: Call, api: _Api) -> rules.Rules:
    rules.show(call.out, found := await api.ask(rules.Rules, "/v1/rules"))
    return found


async def _explain(call: Call, api: _Api, resource: str) -> explain.Explained:
    explain.show(call.out, found := await api.ask(explain.Explained, "/v1/explain", {"resource": [resource]}))
    return found


async def _plan(call: Call, api: _Api, lost: tuple[str, ...], drain: tuple[str, ...], file: None) -> Forecast:
    plan.show(call.out, found := await api.ask(Forecast, "/v1/plan", {"fail": lost, "drain": drain}))
    return found


_LOOKS: dict[str, Callable[..., Awaitable[object]]] = {
    "status": _status,
    "events": _events,
    "rules": _rules,
    "explain": _explain,
    "plan": _plan,
}
