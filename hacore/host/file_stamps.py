"""Tells that files have changed, without reading them."""

import os

Stamp = tuple[tuple[int, int, int] | None, ...]


def stamp_of(*paths: str | None) -> Stamp:
    return tuple(map(_of_one, filter(None, paths)))


def _of_one(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
