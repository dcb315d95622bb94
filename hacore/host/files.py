"""The host's file system."""

import errno
import os
import stat
from contextlib import suppress

from hacore.host.privacy import private_mode

_UNFINISHED = ".hacrm-new-"


class DiskFiles:
    def read(self, path: str, limit: int | None = None) -> bytes | None:
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for a writer.
            with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise OSError(errno.EINVAL, "Not a regular file", path)
                return file.read(limit)
        except FileNotFoundError:
            return None

    def write(self, path: str, data: bytes, *, durable: bool = False) -> None:
        """Replaces the file atomically. A symbolic link is followed, and stays a link.

        An existing file keeps its owner, and as much of its mode as `private_mode` allows.
        """
        path = os.path.realpath(path) if os.path.islink(path) else path
        folder = os.path.dirname(path) or "."
        _make_folder(folder, durable=durable)
        unfinished = os.path.join(folder, _UNFINISHED + os.urandom(6).hex())
        try:
            _create(unfinished, data, like=path, durable=durable)
            os.replace(unfinished, path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(unfinished)
            raise OSError(error.errno, error.strerror, path) from error
        if durable:
            _sync(folder)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(path)

    def names(self, folder: str) -> list[str]:
        try:
            with os.scandir(folder) as entries:
                return sorted(e.name for e in entries if not e.is_dir() and not e.name.startswith(_UNFINISHED))
        except FileNotFoundError:
            return []


def _create(path: str, data: bytes, *, like: str, durable: bool) -> None:
    try:
        old = os.stat(like)
    except FileNotFoundError:
        old = None
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if old:
            with suppress(OSError):  # only root may give a file away
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), private_mode(old))
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _make_folder(folder: str, *, durable: bool) -> None:
    if os.path.isdir(folder):
        return
    parent = os.path.dirname(folder) or "."
    _make_folder(parent, durable=durable)
    os.makedirs(folder, 0o755, exist_ok=True)
    if durable:
        _sync(parent)


def _sync(folder: str) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
