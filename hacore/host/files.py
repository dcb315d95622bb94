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
        if (old := _status_of(path)) and stat.S_ISLNK(old.st_mode):
            path = os.path.realpath(path)
            old = _status_of(path, follow_symlinks=True)
        folder = os.path.dirname(path) or "."
        if old is None:
            _make_folder(folder, durable=durable)
        unfinished = f"{folder}/{_UNFINISHED}{os.urandom(6).hex()}"
        try:
            _create(unfinished, data, old, durable=durable)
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


def _status_of(path: str, *, follow_symlinks: bool = False) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow_symlinks)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _create(path: str, data: bytes, old: os.stat_result | None, *, durable: bool) -> None:
    """Writes without a file object, which costs more than the write itself. A start waits for several writes."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if old:
            with suppress(OSError):  # only root may give a file away
                os.fchown(fd, old.st_uid, old.st_gid)
            os.fchmod(fd, private_mode(old))
        while data:
            data = data[os.write(fd, data) :]
        if durable:
            os.fsync(fd)
    finally:
        os.close(fd)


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
