"""How a route is declared. The server, the OpenAPI document and the tests all read these declarations."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hactl.api.contract.arguments import Arguments
from hactl.api.contract.roles import Role
from hactl.api.http.callers import Caller
from hactl.api.service import Service

BODY_BYTES = 2**20


class Asked(NamedTuple):
    """A request that has been let in and read."""

    caller: Caller
    name: str  # This fills the gap in the route's path.
    query: Any
    body: Any
    key: str | None


class Stream(NamedTuple):
    """A reply that is a document after another."""

    documents: AsyncGenerator[object, None]


Handler = Callable[[Service, Asked], Awaitable[object]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role
    summary: str
    handler: Handler
    reply: type
    query: type[Arguments] = Arguments
    body: type[Arguments] | None = None
    streams: bool = False
    changes: bool = False
    body_bytes: int = BODY_BYTES

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """A resource's name may hold slashes."""
        return re.compile(self.path.replace("{name}", "(.+)").replace("{id}", "([^/]+)"), re.DOTALL)
