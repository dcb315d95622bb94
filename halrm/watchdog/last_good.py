"""The settings that the daemon last ran with, for a restart that finds node.toml broken or its folders changed.

hacore/config/last_good.py does the same for the other two daemons, and says where the copies lie and why.
"""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from halrm.watchdog.config import DEFAULT_RUN_DIR, BadConfig, DaemonConfig, load
from halrm.watchdog.disk import boot_id, write_durably
from halrm.watchdog.log import PROGRAM
from halrm.watchdog.memory import read_saved
from halrm.watchdog.seams import Log, WatchdogSettings

FOLDER = ".last-good"


class ChosenSettings(NamedTuple):
    config: DaemonConfig
    complaint: str = ""  # This says why the settings are not those in node.toml.


def choose(path: str) -> ChosenSettings:
    """Returns node.toml's settings, or else the last good ones. Raises BadConfig if there are neither."""
    try:
        config = load(path)
    except BadConfig as error:
        if earlier := _earlier(path, error.run_dir):
            return ChosenSettings(earlier, f"{error}. The last good settings stay in use")
        raise
    earlier = _earlier(path, None)
    if earlier and (earlier.run_dir, earlier.state_dir) != (config.run_dir, config.state_dir) and _in_use(earlier):
        why = "run_dir and state_dir cannot change while resources run here"
        return ChosenSettings(earlier, f"{path}: {why}. The last good settings stay in use")
    return ChosenSettings(config)


def remember(config: DaemonConfig, log: Log) -> None:
    text = json.dumps({"boot": boot_id(), "config": config})
    failures = []
    for copy in _copies(config.path, config.run_dir):
        try:
            os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
            write_durably(copy, text)
        except OSError as error:
            failures.append(error)
    if len(failures) > 1:
        log("warning", f"No copy of node.toml is kept, so check it before a restart: {failures[-1]}")


def _copies(path: str, run_dir: str) -> list[str]:
    return [f"{folder}/{FOLDER}/{os.path.basename(path)}.{PROGRAM}" for folder in (run_dir, os.path.dirname(path))]


def _earlier(path: str, run_dir: str | None) -> DaemonConfig | None:
    for copy in _copies(path, DEFAULT_RUN_DIR):
        with suppress(OSError, ValueError):
            boot, config = _read(copy)
            if config.path == path and (boot == boot_id() or os.path.lexists(path)):
                return config
    # The first version kept no copy, but it saved its settings with every deadline.
    with suppress(OSError, ValueError):
        saved = read_saved(run_dir or DEFAULT_RUN_DIR)
        if saved and saved.config.path == path:
            return saved.config
    return None


def _read(copy: str) -> tuple[str, DaemonConfig]:
    with open(copy, "rb") as file:
        record = json.load(file, parse_int=float)
    match record:
        case {
            "boot": str(boot),
            "config": [str(path), str(run_dir), str(state_dir), [str(device), float(timeout), list() | None as argv]],
        }:
            settings = WatchdogSettings(device, timeout, tuple(map(str, argv)) if argv else None)
            return boot, DaemonConfig(path, run_dir, state_dir, settings)
    raise ValueError("it holds no settings")


def _in_use(config: DaemonConfig) -> bool:
    """Tells whether resources may run under this config's `run_dir`.

    The journal counts too: a disarmed node sets no deadline, but its halrm also stays with the old `run_dir`.
    """
    try:
        if read_saved(config.run_dir):
            return True
        return any(name.endswith(".json") for name in os.listdir(f"{config.run_dir}/halrm/charges"))
    except OSError:
        return False
    except ValueError:
        return True
