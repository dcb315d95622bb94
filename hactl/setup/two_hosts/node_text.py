"""Turns the node.toml of one of two hosts into an ordinary one, and keeps the operator's other keys and comments."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomli_w


def has_watchdog(text: str) -> bool:
    return "watchdog" in _parsed(text)


def without_two_hosts(text: str, endpoint: str, watchdog: dict[str, object] | None) -> str | None:
    """Also adds the endpoint and the table `watchdog`. Returns None if the text cannot be edited to say just that."""
    wanted = _parsed(text)
    del wanted["two_hosts"]
    [own] = wanted["store"]["endpoints"]
    wanted["store"]["endpoints"].append(endpoint)
    text = "".join(_other_statements(text)).rstrip() + "\n"
    if watchdog is not None:
        table = tomli_w.dumps({"watchdog": watchdog})
        text, wanted = f"{text}\n{table}", wanted | _parsed(table)
    for found in re.finditer(f"""(["']){re.escape(own)}\\1""", text):  # The URL may stand in a comment too.
        edited = f'{text[: found.end()]}, "{endpoint}"{text[found.end() :]}'
        with suppress(tomllib.TOMLDecodeError):
            if _parsed(edited) == wanted:
                return edited
    return None


def _other_statements(text: str) -> Iterator[str]:
    """A statement is the shortest run of lines that is valid TOML, so a line inside a value is never taken for one."""
    table, statement = "", ""
    for line in re.findall(r"[^\n]*\n", f"{text}\n"):
        statement += line
        with suppress(tomllib.TOMLDecodeError):
            key = next(iter(_parsed(statement)), "")
            if statement.lstrip("\N{BYTE ORDER MARK} \t").startswith("["):
                table = key
            if not key or (table or key) != "two_hosts":
                yield statement
            statement = ""


def _parsed(text: str) -> dict[str, Any]:
    return tomllib.loads(text.removeprefix("\N{BYTE ORDER MARK}"))
