"""A group's pools: ranges and lists of addresses, MAC addresses, numbers or plain text."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from hacore.config.mistakes import Wrong, show
from hacore.config.syntax.forms import MAC_PATTERN

_FIX = 'write a range like "192.0.2.20-192.0.2.29", "8000-8009" or "52:54:00:00:01:00-52:54:00:00:01:09"'
_NUMERIC = re.compile(r"[0-9.,/\s–-]*[0-9][0-9.,/\s–-]*|[0-9A-Fa-f.,/\s–-]*(?::[0-9A-Fa-f.,/\s–-]*){2,}")  # noqa: RUF001


class PoolKind(StrEnum):
    IPV4 = "IPv4 address"
    IPV6 = "IPv6 address"
    MAC = "MAC address"
    NUMBER = "number"
    TEXT = "text"


class Span(NamedTuple):
    """A range of consecutive values in a pool. Plain text is a span of one value."""

    kind: PoolKind
    text: str = ""
    first: int = 0
    last: int = 0

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    def value(self, number: int) -> str:
        match self.kind:
            case PoolKind.IPV4:
                return str(ipaddress.IPv4Address(number))
            case PoolKind.IPV6:
                return str(ipaddress.IPv6Address(number))
            case PoolKind.MAC:
                return number.to_bytes(6).hex(":")
            case PoolKind.NUMBER:
                return str(number)
        return self.text


def parse_span(value: object) -> Span:
    """Parses one value or range of a pool. Raises ValueError."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise Wrong(f"{show(value)} is not a value or a range", _FIX)
    text = value.strip() if isinstance(value, str) else show(value) if 0 <= value < 10**18 else "-1"
    if not text or not text.isprintable() or len(text) > 1024:
        raise Wrong(f"{show(value)} cannot be a pool's value", "use one short line of text")
    ends = [_single(end.strip()) for end in text.split("-", 1)]
    if (first := ends[0]) and (last := ends[-1]) and first.kind is last.kind:
        if first.first > last.last:
            raise Wrong(f"the range {show(value)} runs backwards", "put the lower end first")
        return first._replace(last=last.last)
    if _NUMERIC.fullmatch(text):
        if "/" in text:
            raise Wrong(f"{show(value)} has a prefix length", 'put that in the member, like "{{address}}/24"')
        raise Wrong(f"{show(value)} is not a value or a range", f"{_FIX}, or a list of them")
    return Span(PoolKind.TEXT, text)


def values_of(spans: Iterable[Span]) -> Iterator[str]:
    return (span.value(number) for span in spans for number in range(span.first, span.last + 1))


def _single(text: str) -> Span | None:
    if re.fullmatch(r"0|[1-9][0-9]{0,17}", text):
        kind, number = PoolKind.NUMBER, int(text)
    elif re.fullmatch(MAC_PATTERN, text):
        kind, number = PoolKind.MAC, int(text.replace(":", ""), 16)
    else:
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return None
        kind, number = PoolKind.IPV4 if address.version == 4 else PoolKind.IPV6, int(address)
    return Span(kind, "", number, number)
