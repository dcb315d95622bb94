"""The health check by HTTP."""

import inspect
import socket
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from hacore.host.threads import in_thread
from halrm.agents.base import why_not_connected
from halrm.seams import AgentError

# Only the status counts, so an answer may be far larger than aiohttp allows by default. It limits the number of headers
# only in its newer versions.
_LIMITS: dict[str, Any] = {
    name: limit
    for name, limit in {"max_line_size": 1 << 20, "max_field_size": 1 << 20, "max_headers": 10_000}.items()
    if name in inspect.signature(aiohttp.ClientSession.__init__).parameters
}


class _Resolver(AbstractResolver):
    """Looks up each name on a thread of its own.

    aiohttp's resolver has a limited pool of threads, and a dead name server would use that up.
    """

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await in_thread(lambda: socket.getaddrinfo(host, port, family, socket.SOCK_STREAM))
        return [
            ResolveResult(
                hostname=host, host=str(place[0]), port=port, family=kind, proto=proto, flags=socket.AI_NUMERICHOST
            )
            for kind, _, proto, _, place in found
        ]

    async def close(self) -> None:
        pass


async def get(url: str) -> None:
    # It asks whether the service answers, not who it is: no certificate is made out to 127.0.0.1.
    connector = aiohttp.TCPConnector(ssl=False, force_close=True, resolver=_Resolver())
    shown = _without_password(url)
    try:
        async with (
            aiohttp.ClientSession(
                connector=connector,
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                **_LIMITS,
            ) as session,
            session.get(url, allow_redirects=False, headers={"User-Agent": "hacrm"}) as response,
        ):
            if not 200 <= response.status < 400:
                raise AgentError(f"{shown} answered {response.status} {(response.reason or '')[:100]}".rstrip())
    except aiohttp.ClientConnectorError as error:
        raise AgentError(f"cannot connect to {shown}: {why_not_connected(error.os_error)}") from error
    except aiohttp.ClientError as error:
        raise AgentError(f"{shown} gave no valid HTTP answer ({type(error).__name__})") from error


def _without_password(url: str) -> str:
    scheme, _, rest = url.partition("://")
    authority, slash, path = rest.partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"
