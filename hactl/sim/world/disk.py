"""The files seam."""

import errno
import os

from hactl.sim.engine.process import SimProcess


class Disk:
    """One host's files. A power cut leaves only what is in `durable`, and nothing under run_dir."""

    def __init__(self, run_dir: str) -> None:
        self.files: dict[str, bytes] = {}
        self.durable: dict[str, bytes] = {}
        self.run_dir_full = False
        self._run_dir = f"{run_dir}/"

    def write(self, path: str, data: bytes, *, durable: bool) -> None:
        if self.run_dir_full and path.startswith(self._run_dir):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        self.files[path] = data
        if durable:
            self.durable[path] = data

    def remove(self, path: str) -> None:
        self.files.pop(path, None)
        self.durable.pop(path, None)

    def flush(self) -> None:
        self.durable = dict(self.files)

    def lose_power(self) -> None:
        self.run_dir_full = False
        self.durable = {path: data for path, data in self.durable.items() if not path.startswith(self._run_dir)}
        self.files = dict(self.durable)


class ProcessFiles:
    """One process's access to the disk. Once the process is killed, its writes have no effect."""

    def __init__(self, disk: Disk, process: SimProcess) -> None:
        self._disk = disk
        self._process = process

    def read(self, path: str, limit: int | None = None) -> bytes | None:
        data = self._disk.files.get(path)
        return None if data is None else data[:limit]

    def write(self, path: str, data: bytes, *, durable: bool = False) -> None:
        if self._process.alive:
            self._disk.write(path, data, durable=durable)

    def remove(self, path: str) -> None:
        if self._process.alive:
            self._disk.remove(path)

    def names(self, folder: str) -> list[str]:
        prefix = folder.rstrip("/") + "/"
        below = [path.removeprefix(prefix) for path in self._disk.files if path.startswith(prefix)]
        return sorted(name for name in below if "/" not in name)
