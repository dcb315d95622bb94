"""Connections to a server, local or not."""

import hashlib
import re
from typing import Any

import psycopg
from psycopg.rows import namedtuple_row

from halrm.agents.base import reason_of

Connection = psycopg.AsyncConnection[Any]

ROLE = "hacrm_replication"
SLOT_PREFIX = "hacrm_"
# The server's defaults are for its users' sessions, and must not bear on hacrm's.
_OPTIONS = (
    "-c search_path=pg_catalog -c statement_timeout=0 -c default_transaction_read_only=off "
    r"-c default_transaction_isolation=read\ committed"
)


async def connect(target: str = "", **more: Any) -> Connection:
    """A replication connection takes only plain queries, so the driver fills in the parameters."""
    return await psycopg.AsyncConnection.connect(
        target,
        autocommit=True,
        prepare_threshold=None,
        row_factory=namedtuple_row,
        cursor_factory=psycopg.AsyncClientCursor,
        application_name="hacrm",
        client_encoding="UTF8",
        options=_OPTIONS,
        **more,
    )


async def rows(connection: Connection, query: str, *values: object) -> list[Any]:
    cursor = await connection.execute(query.encode(), values or None)
    return await cursor.fetchall() if cursor.description else []


async def row(connection: Connection, query: str, *values: object) -> Any:
    return (await rows(connection, query, *values))[0]


def slot_of(node: str) -> str:
    """A slot's name has only small letters, digits and _, and no more than 63."""
    plain = re.sub("[^a-z0-9_]", "_", node.lower())[:48]
    return SLOT_PREFIX + (plain if plain == node else f"{plain}_{hashlib.sha256(node.encode()).hexdigest()[:8]}")


def why_failed(error: Exception) -> str:
    """libpq tries with and without TLS, and its last line then repeats its first."""
    if isinstance(error, psycopg.Error):
        return " ".join(str(error).strip().partition("\n")[0].split()).removeprefix("connection failed: ")
    return reason_of(error)
