"""The few keys of node.toml that the watchdog daemon needs. The other daemons check the rest of the file."""

import math
import os
import re
import tomllib
from typing import Any, NamedTuple

from halrm.watchdog.seams import WatchdogSettings

DEFAULT_PATH = "/etc/hacrm/node.toml"
DEFAULT_RUN_DIR = "/run/hacrm"
DEFAULT_STATE_DIR = "/var/lib/hacrm"
MAX_BYTES = 1 << 20
_MILLISECONDS = {"ms": 1, "s": 1000, "": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_DURATION = rf"(?:{_NUMBER} ?(?:ms|s|min|m|h|d) ?)+|{_NUMBER}"
LONGEST_TIMEOUT = 3600


class DaemonConfig(NamedTuple):
    path: str
    run_dir: str
    state_dir: str
    settings: WatchdogSettings


class BadConfig(Exception):
    run_dir: str | None = None  # It is set if that much of the file could be read.


def find(path: str | None) -> str:
    return os.path.abspath(path or os.environ.get("HACRM_CONFIG") or DEFAULT_PATH)


def load(path: str) -> DaemonConfig:
    table = _read(path)
    run_dir = _file_name(path, "run_dir", table.get("run_dir", DEFAULT_RUN_DIR))
    try:
        state_dir = _file_name(path, "state_dir", table.get("state_dir", DEFAULT_STATE_DIR))
        return DaemonConfig(path, run_dir, state_dir, _settings(path, table.get("watchdog", {})))
    except BadConfig as error:
        error.run_dir = run_dir
        raise


def is_one_of_two(path: str) -> bool:
    """Tells whether the host is one of two with no witness, which is fenced instead of being reset."""
    try:
        return "two_hosts" in _read(path)
    except BadConfig:
        return False


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise BadConfig(f"{path}: it is too large for a node.toml; check that this is the right file")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise BadConfig(f"{path}: cannot be read ({error.strerror}); run `hactl join`, or pass --config") from error
    except (ValueError, RecursionError) as error:
        raise BadConfig(f"{path}: not valid TOML 1.0 in UTF-8: {error}") from error


def _settings(path: str, table: object) -> WatchdogSettings:
    if not isinstance(table, dict):
        raise BadConfig(f"{path}: watchdog: must be a table; write [watchdog] on a line of its own")
    for key in table:
        if key not in WatchdogSettings._fields:
            raise BadConfig(f"{path}: watchdog.{key}: unknown key; use one of {', '.join(WatchdogSettings._fields)}")
    if "device" in table and "reset_command" in table:
        raise BadConfig(f"{path}: watchdog.reset_command: cannot be used with device; remove one of them")
    default = WatchdogSettings()
    return WatchdogSettings(
        _file_name(path, "watchdog.device", table.get("device", default.device)),
        _timeout(path, table.get("timeout", default.timeout)),
        _command(path, table["reset_command"]) if "reset_command" in table else None,
    )


def _file_name(path: str, key: str, value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise BadConfig(f"{path}: {key}: must be a file name, in quotes")
    return os.path.normpath(os.path.join(os.path.dirname(path), value))


def _timeout(path: str, value: object) -> float:
    seconds = math.nan
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and re.fullmatch(_DURATION, value.strip()):
        parts = re.findall(rf"({_NUMBER}) ?([a-z]*)", value)
        seconds = round(sum(float(number) * _MILLISECONDS[unit] for number, unit in parts) / 1000, 9)
    if not 0 < seconds <= LONGEST_TIMEOUT:
        raise BadConfig(f'{path}: watchdog.timeout: must be a duration above 0 and up to 1h, such as "2s"')
    return float(seconds)


def _command(path: str, value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and value and all(isinstance(word, str) and "\0" not in word for word in value)):
        raise BadConfig(f'{path}: watchdog.reset_command: must be a list of words, such as ["reboot", "-f"]')
    return tuple(value)
