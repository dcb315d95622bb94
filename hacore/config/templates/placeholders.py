"""Placeholders in a group's templates, and how a value is escaped for where it goes."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

NAME_PATTERN = r"[A-Za-z_][A-Za-z0-9_-]*"
PLACEHOLDER = re.compile(rf"\{{\{{ *({NAME_PATTERN}) *\}}\}}")
BUILT_IN = ("index", "group")
NODE = "node"  # This is allowed only in destination_uri, where it is filled in at each migration.

# It takes a value and the text before its placeholder, and returns the escaped value.
Escape = Callable[[str, str], str]


def fill(template: str, values: Mapping[str, str], escape: Escape) -> str:
    """Fills in the placeholders in one pass, so a value is never read as a template. One without a value stays."""

    def replace(match: re.Match[str]) -> str:
        if match[1] not in values:
            return f"{{{{{match[1]}}}}}"
        return escape(values[match[1]], template[: match.start()])

    return PLACEHOLDER.sub(replace, template)


def plain(value: str, before: str) -> str:
    return value


def in_xml(value: str, before: str) -> str:
    import html  # It brings a large table, which every command would otherwise load.

    return html.escape(value)


def in_unit(value: str, before: str) -> str:
    return re.sub(r"[^A-Za-z0-9:_.-]", lambda match: "".join(f"\\x{byte:02x}" for byte in match[0].encode()), value)


def in_host_and_port(value: str, before: str) -> str:
    return f"[{value}]" if not before and _is_ipv6(value) else value


def in_url(value: str, before: str) -> str:
    if not before:
        return value  # the pool holds whole URLs
    return f"[{value}]" if before.endswith("://") and _is_ipv6(value) else quote(value, safe=":")


def _is_ipv6(value: str) -> bool:
    try:
        ipaddress.IPv6Address(value)
    except ValueError:
        return False
    return True
