"""What halrm and its helper say to each other, one JSON document to a line."""

from typing import Any

from hacore.config.model import Postgres
from hacore.frozen import Frozen
from halrm.agents.postgres.history import Copy, Step
from halrm.agents.postgres.layout import Layout

LONGEST_LINE = 2**22


class Setup(Frozen, frozen=True):
    """This is the first line that the helper reads."""

    how: Postgres
    layout: Layout
    node: str
    password: str  # It is empty if this host has no secret to derive it from.


class Call(Frozen, frozen=True):
    id: int
    name: str = ""  # Without a name, the call with this id is cancelled.
    arguments: tuple[Any, ...] = ()


class Reply(Frozen, frozen=True):
    id: int
    result: Any = None
    error: str = ""


class Plan(Frozen, frozen=True):
    """How a standby gets to follow a primary."""

    step: Step
    address: str
    primary: Copy
    own: Copy | None  # This is None if it has no data.
    connection: str  # PostgreSQL's tools reach the primary with this. It holds no password.
    slot: str
