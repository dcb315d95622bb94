"""Reads halrm's calls from the socket that is its standard output, and ends when that does."""

import asyncio
import inspect
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, get_type_hints

import msgspec

from halrm.agents.base import reason_of
from halrm.agents.linux.program import account_of
from halrm.agents.postgres.messages import LONGEST_LINE, Call, Reply, Setup

_LOADED_LATE = ("concurrent.futures.thread", "encodings.idna")  # Python needs these to look up a host's name.

Calls = dict[str, Callable[..., Any]]


async def serve() -> None:
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=os.dup(1)), limit=LONGEST_LINE)

    def send(reply: Reply) -> None:
        writer.write(msgspec.json.encode(reply) + b"\n")

    if not (line := await reader.readline()):
        return None
    try:
        calls, why_failed = await _set_up(msgspec.json.decode(line, type=Setup))
    except Exception as error:
        send(Reply(0, error=f"hacrm's helper for PostgreSQL cannot start: {' '.join(reason_of(error).split())}"))
        return await writer.drain()

    async def answer(call: Call) -> None:
        try:
            send(Reply(call.id, await _carry_out(calls[call.name], call.arguments)))
        except Exception as error:
            send(Reply(call.id, error=why_failed(error)))

    running: dict[int, asyncio.Task[None]] = {}
    while line := await reader.readline():
        call = msgspec.json.decode(line, type=Call)
        running = {id: task for id, task in running.items() if not task.done()}
        if call.name:
            running[call.id] = asyncio.create_task(answer(call))
        elif call.id in running:
            running[call.id].cancel()
    return None


async def _set_up(setup: Setup) -> tuple[Calls, Callable[[Exception], str]]:
    """Everything is imported as root, since the database's user may not be able to read hacrm's code."""
    from halrm.agents.postgres.helper.calls import calls_of
    from halrm.agents.postgres.helper.sql import why_failed

    for module in _LOADED_LATE:
        import_module(module)
    account = await account_of(setup.how.user)
    assert account is not None
    if account.uid != os.geteuid():
        os.setgroups(account.groups)
        os.setgid(account.gid)
        os.setuid(account.uid)
    os.environ.update(HOME=account.home, USER=account.name, LOGNAME=account.name)
    os.umask(0o077)
    return calls_of(setup, account.name), why_failed


async def _carry_out(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    kinds = [kind for name, kind in get_type_hints(function).items() if name != "return"]
    result = function(
        *(msgspec.convert(each, kind, str_keys=True) for each, kind in zip(arguments, kinds, strict=True))
    )
    return await result if inspect.isawaitable(result) else result


if __name__ == "__main__":
    with suppress(ConnectionError):  # halrm has died.
        asyncio.new_event_loop().run_until_complete(serve())
    sys.stderr.flush()
    os._exit(0)  # A call that waits for a frozen server must not keep the next helper from its files.
