"""What the stand-ins know of the cluster. It is read when an agent asks, so other nodes pay nothing for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from hacore.cluster.state import State
from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged, decode, encode
from hacore.store.base import AtRevision, Entry, Guard, HasValue, StoreError
from halrm.tools.folder import tools_folder

ATTEMPT = 2.0
RETRY = 0.2


class _Saved(Frozen, frozen=True):
    boot: str
    prefixes: set[str]
    values: dict[str, bytes]


class Knowledge:
    """The records that were last read. A copy in `run_dir` serves the next daemon, should the store be away then."""

    def __init__(self, host: Host, heartbeats_fail: Callable[[], bool]) -> None:
        self._host = host
        self._heartbeats_fail = heartbeats_fail
        self._path = f"{tools_folder(host.config.run_dir)}/known.json"
        self._prefixes: set[str] = set()  # These have been read at some time.
        self._values: dict[str, bytes] = {}
        # Reads overlap. A key keeps the turn of the read or commit that set it, so that an earlier one cannot undo it.
        self._turns = count(1)
        self._turn_of: dict[str, int] = {}
        self._unsaved = False
        self.state = State()
        self._unanswered = asyncio.Event()  # The last read has failed.
        with suppress(OSError, Damaged):
            if (saved := decode(host.files.read(self._path) or b"", _Saved)).boot == host.machine.boot_id():
                self._prefixes = saved.prefixes
                for key, value in saved.values.items():
                    self._take(key, Entry(value, 0), 0)

    @property
    def store_away(self) -> bool:
        return self._unanswered.is_set() or self._heartbeats_fail()

    async def run(self) -> None:
        """Calls do not try a store that has failed, so this finds out when it is back."""
        while await self._unanswered.wait():
            await asyncio.sleep(RETRY)
            with suppress(StoreError):
                await self.read(keys.ATTRIBUTES)

    def knows(self, prefix: str) -> bool:
        return prefix in self._prefixes

    def unchanged(self, key: str) -> Guard:
        """Returns a guard that holds while the key has the value that was last read."""
        return HasValue(key, self._values[key]) if key in self._values else AtRevision(key, 0)

    async def refresh(self, *prefixes: str) -> None:
        """Reads the store unless it is away, since a stop on a node that is cut off has no time to wait for it."""
        if not self.store_away:
            with suppress(StoreError):
                await self.read(*prefixes)

    async def read(self, *prefixes: str) -> None:
        """Takes in everything that was committed under these prefixes before the call. Raises StoreError."""
        turn = next(self._turns)
        try:
            snapshots = await asyncio.gather(*(self._host.store.read(each, ATTEMPT) for each in prefixes))
        except StoreError:
            self._unanswered.set()
            raise
        self._unanswered.clear()
        for prefix, snapshot in zip(prefixes, snapshots, strict=True):
            for key in {*snapshot.entries, *(key for key in self._values if key.startswith(prefix))}:
                self._take(key, snapshot.entries.get(key), turn)
        self._unsaved |= not self._prefixes.issuperset(prefixes)
        self._prefixes.update(prefixes)
        self._save()

    def committed(self, key: str, entry: Entry) -> None:
        self._take(key, entry, next(self._turns))
        self._save()

    def _take(self, key: str, entry: Entry | None, turn: int) -> None:
        if turn < self._turn_of.get(key, 0):
            return
        self._turn_of[key] = turn
        if entry is not None and self._values.get(key) == entry.value:
            self.state.revisions[key] = entry.revision
            return
        if entry is None:
            self._values.pop(key, None)
        else:
            self._values[key] = entry.value
        self.state.apply(key, entry)
        self._unsaved = True

    def _save(self) -> None:
        if self._unsaved:
            with suppress(OSError):
                saved = _Saved(self._host.machine.boot_id(), self._prefixes, self._values)
                self._host.files.write(self._path, encode(saved))
                self._unsaved = False
