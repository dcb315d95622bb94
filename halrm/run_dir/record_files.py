"""Keeps the agents' records in `run_dir/agents` from being lost.

Without its record, a start that is under way would outlive a confirmed stop. So each record has a spare copy among the
journal's entries. Whoever deletes the folders of both deletes the entries too, and the journal notices that.
"""

from contextlib import suppress
from functools import lru_cache
from hashlib import sha256

from hacore.host.seams import Files
from hacore.local.journal_files import ENTRIES_FOLDER, journal_folder

_SPARE = ".spare"


class RecordFiles:
    """The files seam that the agents get. It keeps a copy of each record in memory, and a spare on disk.

    A record is gone only once it has been removed through this class. Other paths are passed through.
    """

    def __init__(self, files: Files, run_dir: str) -> None:
        self._files = files
        self._folder = f"{run_dir}/agents/"
        self._spares = f"{journal_folder(run_dir)}/{ENTRIES_FOLDER}"
        self._kept: dict[str, bytes] = {}
        with suppress(OSError):
            for name in files.names(self._spares):
                if name.endswith(_SPARE):
                    self._load(f"{self._spares}/{name}")

    def _load(self, spare: str) -> None:
        name, _, data = (self._files.read(spare) or b"").partition(b"\n")
        path = self._folder + name.decode(errors="replace")
        if self._spare_of(path) == spare:
            self._kept[path] = data
            self.read(path)

    def read(self, path: str, limit: int | None = None) -> bytes | None:
        """Prefers the file to the copy, since a wrapper's shell or the operator may have written to the file."""
        if not path.startswith(self._folder):
            return self._files.read(path, limit)
        if (data := self._files.read(path)) is None:
            data = self._kept.get(path)
        elif data != self._kept.get(path, b""):
            self._keep(path, data)
        return data and data[:limit]

    def write(self, path: str, data: bytes, *, durable: bool = False) -> None:
        self._files.write(path, data, durable=durable)
        if path.startswith(self._folder):
            self._keep(path, data)

    def _keep(self, path: str, data: bytes) -> None:
        """Keeps a copy, unless the file is empty.

        If an empty file were put back later, it would say of a wrapper that it has never run.
        """
        with suppress(OSError):
            if data:
                self._kept[path] = data
                self._write_spare(path)
            else:
                self._kept.pop(path, None)
                self._files.remove(self._spare_of(path))

    def remove(self, path: str) -> None:
        self._files.remove(self._spare_of(path))
        self._files.remove(path)
        self._kept.pop(path, None)

    def names(self, folder: str) -> list[str]:
        kept = (path.rpartition("/") for path in self._kept)
        return sorted({*self._files.names(folder), *(name for parent, _, name in kept if parent == folder)})

    def restore(self) -> list[str]:
        """Puts back the records that are gone, and returns their names. Raises OSError."""
        folders = {self._spares, *(path.rpartition("/")[0] for path in self._kept)} if self._kept else set()
        there = {f"{folder}/{name}" for folder in folders for name in self._files.names(folder)}
        lost = [path for path in self._kept if path not in there or self._spare_of(path) not in there]
        for path in lost:
            if path not in there:  # A file that is still there is left alone, since another process may have it open.
                self._files.write(path, self._kept[path])
            self._write_spare(path)
        return [f"the record {path.removeprefix(self._folder)}" for path in lost]

    def _write_spare(self, path: str) -> None:
        self._files.write(self._spare_of(path), path.removeprefix(self._folder).encode() + b"\n" + self._kept[path])

    def _spare_of(self, path: str) -> str:
        return f"{self._spares}/{_spare_name(path)}"


@lru_cache(maxsize=4096)  # `restore` asks for the name of every spare once a second.
def _spare_name(path: str) -> str:
    return f"{sha256(path.encode()).hexdigest()[:32]}{_SPARE}"
