"""Keeps other users out of files that hold resource definitions, since `env` and `params` may hold secrets."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hacore.config.folder import FOLDER, MAIN, is_config_file
from hacore.config.node import NodeConfig


def private_mode(status: os.stat_result) -> int:
    """Returns the file's mode without access for others. The group keeps its access only if that looks deliberate."""
    by_default = status.st_mode & 0o007 and status.st_gid == os.getegid()
    return status.st_mode & (0o700 if by_default else 0o770)


def open_to_all(paths: Iterable[str]) -> list[str]:
    found = []
    for path in paths:
        with suppress(OSError):
            if os.stat(path).st_mode & 0o006:
                found.append(path)
    return found


def make_private(paths: Iterable[str]) -> list[str]:
    """Takes other users' access away, and returns the paths that it changed. Symbolic links are left alone."""
    changed = []
    for path in open_to_all(paths):
        with suppress(OSError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode):
                os.chmod(path, private_mode(status))
                changed.append(path)
    return changed


def daemons_files(config: NodeConfig) -> Iterator[str]:
    yield f"{config.run_dir}/last-known.json"
    for top in ("halrm", "agents"):
        for folder, _, names in os.walk(f"{config.run_dir}/{top}"):
            yield from (f"{folder}/{name}" for name in names)
    if config.store.path:
        yield from (config.store.path + ending for ending in ("", "-wal", "-shm"))


def config_files(config: NodeConfig) -> Iterator[str]:
    yield f"{config.directory}/{MAIN}"
    with suppress(OSError):
        names = (f"{FOLDER}/{name}" for name in sorted(os.listdir(f"{config.directory}/{FOLDER}")))
        yield from (f"{config.directory}/{name}" for name in names if is_config_file(name))


def close_config_files(config: NodeConfig) -> str:
    """Makes the config's files private, unless another tool owns them. Returns a sentence if that changed any."""
    if config.sync_files and (closed := make_private(config_files(config))):
        return f"Other users can no longer read {', '.join(closed)}: a definition may hold secrets."
    return ""
