"""Durations and sizes."""

import re
from decimal import Decimal

from hacore.config.mistakes import Wrong, show

LONGEST = 3650 * 86400
LARGEST = 2**60

_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
DURATION_PATTERN = rf"(?:{_NUMBER} ?(?:ms|s|min|m|h|d) ?)+|{_NUMBER}"
SIZE_PATTERN = rf"({_NUMBER}) ?(B|[KkMGTP](?:iB|i|B)?)?"

_SECONDS = {"d": "86400", "h": "3600", "m": "60", "min": "60", "s": "1", "": "1", "ms": "0.001"}
_DURATION_FIX = 'write it like "500ms", "5s", "10m" or "1h", or as a number of seconds'
_SIZE_FIX = 'write it like "512MiB", "4GiB" or "4GB", or as a whole number of bytes'


def parse_duration(value: object) -> float:
    """Seconds. Raises ValueError."""
    if isinstance(value, str) and re.fullmatch(DURATION_PATTERN, value.strip()):
        parts = re.findall(rf"({_NUMBER}) ?([a-z]*)", value)
        seconds = float(sum(Decimal(number) * Decimal(_SECONDS[unit]) for number, unit in parts))
    elif isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
        seconds = value
    else:
        raise Wrong(f"{show(value)} is not a duration", _DURATION_FIX)
    if seconds > LONGEST:
        raise Wrong(f"{show(value)} is too long", f"use at most {format_duration(LONGEST)}")
    return abs(float(seconds))


def parse_size(value: object) -> int:
    """Bytes. Raises ValueError."""
    if isinstance(value, str) and (match := re.fullmatch(SIZE_PATTERN, value.strip())):
        unit = (match[2] or "B").upper()
        if unit == "B" and "." in match[1]:
            raise Wrong(f"{show(value)} is not a whole number of bytes", _SIZE_FIX)
        base = 1000 if unit[1:] == "B" else 1024
        size = int(Decimal(match[1]) * base ** "BKMGTP".index(unit[0]))
    elif isinstance(value, int | float) and not isinstance(value, bool) and value >= 0 and value % 1 == 0:
        size = int(value)
    else:
        raise Wrong(f"{show(value)} is not a size", _SIZE_FIX)
    if size > LARGEST:
        raise Wrong(f"{show(value)} is too large", f"use at most {format_size(LARGEST)}")
    return size


def format_duration(seconds: float) -> str:
    """To the millisecond, in a form that `parse_duration` reads."""
    seconds = round(seconds, 3)
    if 0 < seconds < 1:
        return f"{round(seconds * 1000)}ms"
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length and seconds % length == 0:
            return f"{int(seconds // length)}{unit}"
    return f"{_trimmed(seconds, 3)}s"


def format_size(size: float) -> str:
    """To two decimal places, in a form that `parse_size` reads."""
    for power in range(5, 0, -1):
        if abs(size) >= 1024**power:
            return f"{_trimmed(size / 1024**power, 2)}{'BKMGTP'[power]}iB"
    return f"{int(size)}B"


def _trimmed(number: float, places: int) -> str:
    return f"{number:.{places}f}".rstrip("0").rstrip(".")
