"""A host's keys and certificates on its disk. Every function may raise OSError."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hacore.certificates.authority import Pair
from hacore.config.node import NodeConfig

AUTHORITY_KEY = "tls/ca.key"


def is_ours(config: NodeConfig) -> bool:
    """Tells whether the host's certificates come from `hactl init`, and not from whoever runs an existing etcd."""
    key = Path(config.directory, AUTHORITY_KEY)
    joined_as_member = config.store.ca == str(key.with_name("ca.crt")) and Path(config.directory, "etcd.env").exists()
    return joined_as_member or os.path.lexists(key)


class KeyFiles(NamedTuple):
    ca: Path
    cert: Path
    key: Path
    authority_key: Path  # A witness has none, and neither has a host that uses an existing etcd.

    @classmethod
    def of(cls, config: NodeConfig) -> "KeyFiles | None":
        store = config.store
        if not (store.ca and store.cert and store.key):
            return None
        return cls(Path(store.ca), Path(store.cert), Path(store.key), Path(config.directory, AUTHORITY_KEY))

    @property
    def restart_due(self) -> Path:
        """This exists while a step of a rotation has yet to restart what reads the keys only at its start."""
        return self.authority_key.with_name("restart-due")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a renewal by `halrm` and a command from writing at the same time."""
        folder = os.open(self.cert.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def install(self, pair: Pair) -> None:
        """Replaces the certificate and its key so that the two match at every moment, also after a power cut.

        Two files cannot be replaced at once. So for the change itself, the key is a link to the certificate's file,
        which holds both. etcd and OpenSSL each pick what they want from such a file.
        """
        if (present := self.key.read_text(errors="replace") if self.key.exists() else "") != pair.key:
            if self.cert.exists() and present and not self.key.samefile(self.cert):
                write(self.cert, f"{self.cert.read_text(errors='replace')}\n{present}")
            draft = _draft_of(self.key)
            draft.symlink_to(os.path.relpath(self.cert, self.key.parent))
            _put(draft, self.key)
            write(self.cert, pair.cert + pair.key)
            write(self.key, pair.key)
        write(self.cert, pair.cert)

    def own_key(self) -> str:
        """Returns the key alone, even if a crash has left it in one file with the certificate."""
        return self.key.read_text(errors="replace").rpartition("-----END CERTIFICATE-----\n")[2].lstrip()


def write(path: Path, content: str | bytes) -> None:
    """Replaces the file, or a link, in one step that survives a power cut. Only its owner can read it."""
    draft = _draft_of(path)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None  # That of a full disk names no file.
    _put(draft, path)


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _sync(path.parent)


def _draft_of(path: Path) -> Path:
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    return draft


def _put(draft: Path, path: Path) -> None:
    os.replace(draft, path)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
