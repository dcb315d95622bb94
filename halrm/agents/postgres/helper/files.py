"""The data directory, and hacrm's folder beside it. A change is on the disk before its call returns."""

import asyncio
import fcntl
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from halrm.agents.postgres.history import Ancestors, Descent, place_of, read_history
from halrm.agents.postgres.layout import Layout
from halrm.agents.postgres.processes import PROGRAMS, name_of
from halrm.seams import AgentError


class Control(NamedTuple):
    """What `pg_controldata` prints."""

    system: int
    state: str
    checkpoint_timeline: int
    recovery_timeline: int  # The data is consistent once it has been replayed to this timeline and place.
    recovery_end: int


class Postmaster(NamedTuple):
    """What `postmaster.pid` says."""

    pid: int
    port: int
    host: str
    status: str


class Files:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.data, self.own = Path(layout.data), Path(layout.own)
        self.clone = self.own / "clone"
        self._rewinding = self.own / "rewinding"
        self._lock: int | None = None

    def claim(self) -> None:
        """Waits until an earlier helper has ended, since what that had yet to write must not come after this one's."""
        if self._lock is not None and not self.own.exists():
            os.close(self._lock)
            self._lock = None
        if self._lock is None:
            self.own.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.own, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def write(self, path: Path, text: str) -> bool:
        """Replaces the file in one step, unless it has this text already. Returns whether it did."""
        self.claim()
        if path.exists() and read(path) == text:
            return False
        path = path.resolve()
        new = path.with_name(f"{path.name}.hacrm-new")
        with open(new, "w", errors="surrogateescape") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, new)
        new.replace(path)
        _sync(path.parent)
        return True

    def has_data(self) -> bool:
        return (self.data / "PG_VERSION").exists() and not self._rewinding.exists()

    def descent(self) -> Descent:
        try:
            return msgspec.json.decode(read(self.data / "hacrm.json") or "{}", type=Descent)
        except msgspec.DecodeError as error:
            raise AgentError(
                f"{self.data}/hacrm.json is damaged ({error}); `hactl reinit` clones the primary"
            ) from None

    def set_descent(self, descent: Descent) -> None:
        self.write(self.data / "hacrm.json", msgspec.json.encode(descent).decode() + "\n")

    def is_standby_at_start(self) -> bool:
        return (self.data / "standby.signal").exists()

    def keep_as_standby(self) -> None:
        """A server reads `standby.signal` only as it starts, so with that file nobody can start it as a primary."""
        if not self.is_standby_at_start() and not self.descent().lineage:
            self.set_descent(Descent(new_lineage()))  # It has been a primary, and may have commits of its own.
        self.write(self.data / "standby.signal", "")

    def histories(self, first: int) -> dict[int, Ancestors]:
        paths = {int(path.stem, 16): path for path in self.data.glob(f"pg_wal/{'[0-9A-F]' * 8}.history")}
        return {timeline: read_history(read(path)) for timeline, path in paths.items() if timeline >= first}

    def postmaster(self) -> Postmaster | None:
        """Returns None unless the server runs, and has opened its socket."""
        lines = [*read(self.data / "postmaster.pid").split("\n"), *[""] * 8]
        with suppress(OSError, ValueError):
            if name_of(int(lines[0])) in PROGRAMS and (lines[4] or lines[5]):
                return Postmaster(int(lines[0]), int(lines[3]), lines[4] or "localhost", lines[7].strip())
        return None

    async def control(self) -> Control:
        tool = await asyncio.create_subprocess_exec(
            self.layout.program("pg_controldata"),
            self.data,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        printed = (await tool.communicate())[0].decode(errors="replace")
        if tool.returncode or "WARNING" in printed:
            raise AgentError(f"pg_controldata cannot read {self.data}: {printed.strip().splitlines()[0]}")
        says = {key: value.strip() for key, _, value in (line.partition(":") for line in printed.splitlines())}
        return Control(
            int(says["Database system identifier"]),
            says["Database cluster state"],
            int(says["Latest checkpoint's TimeLineID"]),
            int(says["Min recovery ending loc's timeline"]),
            place_of(says["Minimum recovery ending location"]),
        )

    async def is_shut_down(self) -> bool:
        return (await self.control()).state.startswith("shut down")

    def begin_rewind(self) -> None:
        self.write(self._rewinding, "pg_rewind has begun, and has not ended. The data is unusable.\n")

    def end_rewind(self) -> bool:
        """`pg_rewind` also succeeds if it has wrongly seen nothing to do. The copy stays unusable then."""
        if rewound := (self.data / "backup_label").exists():
            self._forget_rewind()
        return rewound

    def set_aside(self) -> str:
        """Returns where the data is now, or an empty string if there was none."""
        self.claim()
        aside = None
        if self.data.exists() and any(self.data.iterdir()):
            name = f"{self.data.name}.old-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
            aside = self.data.rename(self.data.with_name(name))
            _sync(self.data.parent)
        self._forget_rewind()
        return str(aside or "")

    def take_clone(self) -> str:
        aside = self.set_aside()
        self.clone.rename(self.data)
        _sync(self.data.parent)
        return aside

    def _forget_rewind(self) -> None:
        self._rewinding.unlink(missing_ok=True)
        _sync(self.own)


def new_lineage() -> int:
    return 1 + secrets.randbits(52)  # A larger number would not survive every reader of JSON.


def read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return ""


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
