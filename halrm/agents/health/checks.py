"""Health checks. The caller sets the time limit."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType

from hacore.config.model import Process, Resource
from hacore.host.threads import in_thread
from halrm.agents.base import why_not_connected
from halrm.agents.health.stragglers import Stragglers
from halrm.agents.linux.program import Program, account_of
from halrm.seams import AgentError


async def http_client() -> ModuleType:
    return await in_thread(lambda: import_module("halrm.agents.health.http"))


async def check(resource: Resource, variables: Mapping[str, str], stragglers: Stragglers) -> None:
    if resource.check.http is not None:
        await (await http_client()).get(resource.check.http)
    if resource.check.tcp is not None:
        await _tcp(resource.check.tcp)
    if resource.check.command is not None:
        await _command(resource.check.command, resource, variables, stragglers)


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
    raise AgentError(f"cannot connect to {address}: {why_not_connected(failure)}")


async def _command(
    command: Sequence[str], resource: Resource, variables: Mapping[str, str], stragglers: Stragglers
) -> None:
    how = resource.run
    if isinstance(how, Process):
        # The directory may come with what the resource follows, which is on one node at most. A node check runs on all.
        elsewhere = resource.check is resource.node_check and bool(
            resource.requires or resource.after or resource.beside
        )
        directory = None if elsewhere else how.directory
        program = Program(command, {**how.env, **variables}, directory, await account_of(how.user))
    else:
        program = Program(command, variables)
    outcome = await stragglers.run(resource.name, program)
    if outcome.status != 0:
        raise AgentError(f"{command[0]} {outcome}")
