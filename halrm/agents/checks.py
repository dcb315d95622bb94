"""Health checks. The caller sets the time limit."""

import asyncio
import os
import socket
from collections.abc import Mapping, Sequence
from importlib import import_module

from hacore.config.model import Process, Resource
from hacore.host.threads import in_thread
from halrm.agents.linux.command import run
from halrm.agents.linux.spawn import Program, account_of
from halrm.seams import AgentError


async def check(resource: Resource, variables: Mapping[str, str]) -> None:
    if resource.check.http is not None:
        await _http(resource.check.http)
    if resource.check.tcp is not None:
        await _tcp(resource.check.tcp)
    if resource.check.command is not None:
        await _command(resource.check.command, resource, variables)


async def _http(url: str) -> None:
    await in_thread(lambda: import_module("aiohttp"))
    import aiohttp

    # It asks whether the service answers, not who it is: no certificate is made out to 127.0.0.1.
    connector = aiohttp.TCPConnector(ssl=False, force_close=True)
    shown = _without_password(url)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
            session.get(url, allow_redirects=False, headers={"User-Agent": "hacrm"}) as response,
        ):
            if not 200 <= response.status < 400:
                raise AgentError(f"{shown} answered {response.status} {(response.reason or '')[:100]}".rstrip())
    except aiohttp.ClientConnectorError as error:
        raise AgentError(f"cannot connect to {shown}: {_why(error.os_error)}") from error
    except aiohttp.ClientError as error:
        raise AgentError(f"{shown} gave no valid HTTP answer ({type(error).__name__})") from error


def _without_password(url: str) -> str:
    scheme, _, rest = url.partition("://")
    authority, slash, path = rest.partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"


async def _tcp(address: str) -> None:
    host, _, port = address.rpartition(":")
    failure = OSError("it has no address")
    try:
        places = await in_thread(lambda: socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM))
    except OSError as error:
        places, failure = [], error
    for family, kind, _, _, place in places:
        try:
            with socket.socket(family, kind) as connection:
                connection.setblocking(False)
                await asyncio.get_running_loop().sock_connect(connection, place)
                return
        except OSError as error:
            failure = error
    raise AgentError(f"cannot connect to {address}: {_why(failure)}")


def _why(error: OSError) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)  # asyncio's own text only repeats the address
    return error.strerror or str(error)


async def _command(command: Sequence[str], resource: Resource, variables: Mapping[str, str]) -> None:
    how = resource.run
    if isinstance(how, Process):
        program = Program(command, {**how.env, **variables}, how.directory, await account_of(how.user))
    else:
        program = Program(command, variables)
    outcome = await run(program)
    if outcome.status != 0:
        raise AgentError(f"{command[0]} {outcome}")
