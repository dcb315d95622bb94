"""What `halrm` writes to `run_dir` before it acts, so that the next one within this boot can carry on.

Anybody may delete these files. A living daemon puts them back. The next one can tell that some are missing, because the
holder has a tally of the entries, and the held lock's file has a copy of the holder.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from hashlib import sha256
from operator import xor
from typing import TypeVar

from msgspec.structs import asdict, astuple, replace

from hacore.host.seams import Host
from hacore.local.held_lock import HeldLock
from hacore.local.journal_files import (
    ENTRIES_FOLDER,
    HOLDER_FILE,
    LOCK_FILE,
    Holder,
    JournalEntry,
    entry_file,
    journal_folder,
)
from hacore.records.codec import Damaged, decode, encode
from hacore.records.orders import Past
from hacore.waiting import Signal

T = TypeVar("T")

ROOM = 65_536  # After a failed write, this many bytes must fit before `run_dir` counts as usable again.


class _SavedLock(HeldLock, frozen=True):
    """The content of the held lock's file. It has a copy of the holder, in case the holder's own file is lost."""

    holder: Holder | None = None


class Journal:
    """The holder, the held lock and an entry for each resource that the node owns, in memory and on disk.

    An entry's file is written before the tally counts it, and removed only after the tally has dropped it. So a daemon
    that dies between two writes never seems to have lost an entry. `unreadable` names what is damaged or lost. While it
    names anything, unknown resources may run here. The loss of an entry that was not exclusive does not count.
    """

    def __init__(self, host: Host) -> None:
        self._files = host.files
        self._run_dir = host.config.run_dir
        self._behind = True  # The holder and the held lock on disk may be out of date.
        self._missing = 0  # This is the tally of the entries whose files were gone at the start.
        self.folder = journal_folder(host.config.run_dir)
        self.problem = ""  # This says why a write has failed, until `restore` finds that there is room again.
        self.problem_changed = Signal()
        self.unreadable: list[str] = []
        self.entries: dict[str, JournalEntry] = {}
        # These outlast their entries, which a new epoch drops for a moment. They are only in memory.
        self.pasts: dict[str, Past] = {}
        holder, saved = self._read(HOLDER_FILE, Holder), self._read(LOCK_FILE, _SavedLock)
        if saved is not None:
            # A lock file with no holder in it is the first version's, which does not keep the tally up.
            holder = saved.holder or (holder and replace(holder, tally=None))
        if holder is not None and holder.boot != host.machine.boot_id():
            self._discard()
            holder = saved = None
        self.held_lock = saved and HeldLock(*astuple(saved)[:-1])
        names = [name for name in self._files.names(f"{self.folder}/{ENTRIES_FOLDER}") if name.endswith(".json")]
        for name in names:
            if (entry := self._read(f"{ENTRIES_FOLDER}/{name}", JournalEntry)) is not None:
                self.entries[entry.order.resource.name] = entry
        self.exclusive = {name for name, entry in self.entries.items() if entry.exclusive}
        exclusive_tally = _tally(map(entry_file, self.exclusive))
        if holder is not None and self._has_all_exclusive(holder, exclusive_tally):
            names = self._forget_the_damaged()
            holder = replace(holder, tally=_tally(names))
        self.holder = self._inherit(holder, names) or self._begin_anew(host, holder)
        tally = _tally(names) ^ self._missing
        self._note_tallies(tally, exclusive_tally)

    def _has_all_exclusive(self, holder: Holder, found: int) -> bool:
        if holder.tally is None or holder.exclusive_tally is None:
            return False
        missing = holder.exclusive_tally ^ found
        return not missing or any(missing == _tally([entry_file(name)]) for name in self.entries)

    def _forget_the_damaged(self) -> list[str]:
        """Returns the names of the files that are left. Probes will find what the others stood for."""
        for path in self.unreadable:
            with suppress(OSError):
                self._files.remove(path)
        self.unreadable = []
        return [entry_file(name) for name in self.entries]

    def _inherit(self, holder: Holder | None, names: list[str]) -> Holder | None:
        """Returns the earlier holder, if this daemon can answer for its lock."""
        if holder is None or holder.tally is None:
            return holder if self.held_lock else None
        # One entry too many is no loss: its file is written before it is counted, and removed afterwards.
        missing = holder.tally ^ _tally(names)
        if not missing or any(missing == _tally([name]) for name in names):
            return holder
        if self.held_lock is None or self.held_lock.deadline is None:
            return None
        self._missing = missing
        self.unreadable.append(f"{self.folder}/{ENTRIES_FOLDER}")
        return holder

    def _begin_anew(self, host: Host, earlier: Holder | None) -> Holder:
        """Returns a holder with a new token.

        That holder cannot release the earlier lock, which would tell the cluster that nothing runs here.
        """
        self.held_lock = None
        uid = earlier.cluster_uid if earlier else ""
        return Holder(host.machine.boot_id(), host.machine.new_id(), uid, unchecked=True)

    def save_holder(self, cluster_uid: str) -> None:
        self.holder = replace(self.holder, cluster_uid=cluster_uid)
        self._catch_up()

    def note_checked(self) -> None:
        self.holder = replace(self.holder, unchecked=False)
        with suppress(OSError):
            self._catch_up()

    def save_held_lock(self, held_lock: HeldLock) -> None:
        self._write(f"{self.folder}/{LOCK_FILE}", encode(_SavedLock(**asdict(held_lock), holder=self.holder)))
        self.held_lock = held_lock

    def drop_held_lock(self) -> None:
        self.held_lock = None
        with suppress(OSError):
            self._catch_up()

    def save_entry(self, entry: JournalEntry) -> None:
        name = entry.order.resource.name
        self._write(self._entry_path(name), encode(entry))
        is_new, flips = name not in self.entries, entry.exclusive != (name in self.exclusive)
        if is_new or flips:
            self._count(name, among_all=is_new, among_exclusive=flips)
            try:
                self._catch_up()
            except OSError:
                self._count(name, among_all=is_new, among_exclusive=flips)
                if is_new:
                    self._files.remove(self._entry_path(name))
                raise
        self.entries[name] = entry

    def drop_entry(self, name: str) -> None:
        if name not in self.entries:
            return
        exclusive = name in self.exclusive
        self._count(name, among_all=True, among_exclusive=exclusive)
        with suppress(OSError):  # A full disk must not hold up a stop.
            self._catch_up()
        try:
            self._files.remove(self._entry_path(name))
        except OSError:
            self._count(name, among_all=True, among_exclusive=exclusive)
            raise
        del self.entries[name]
        if self._behind:
            with suppress(OSError):  # There may be room on the disk now.
                self._catch_up()

    def restore(self) -> list[str]:
        """Brings the files up to date, and returns those that somebody had deleted. Raises OSError."""
        lost = self._put_back()
        if self.problem:
            with suppress(OSError):
                self._files.write(f"{self.folder}/room", bytes(ROOM))
                self._files.remove(f"{self.folder}/room")
                self.problem = ""
                self.problem_changed.notify()
        return lost

    def _put_back(self) -> list[str]:
        there = set(self._files.names(f"{self.folder}/{ENTRIES_FOLDER}")) if self.entries else set()
        lost = [name for name in self.entries if entry_file(name) not in there]
        for name in lost:
            self._write(self._entry_path(name), encode(self.entries[name]))
        expected = [] if self._behind else [HOLDER_FILE, LOCK_FILE] if self.held_lock else [HOLDER_FILE]
        gone = [name for name in expected if self._files.read(f"{self.folder}/{name}", 1) is None]
        if gone or self._behind:
            self._catch_up()
        return gone + [f"the charge of {name}" for name in lost]

    def _count(self, name: str, *, among_all: bool, among_exclusive: bool) -> None:
        """Adds the entry to a tally, or takes it out if it is in. A tally is an XOR, so one step does both."""
        own = _tally([entry_file(name)])
        if among_exclusive:
            self.exclusive ^= {name}
        self._note_tallies(
            (self.holder.tally or 0) ^ (own * among_all), self._exclusive_tally ^ (own * among_exclusive)
        )
        self._behind = True

    def _note_tallies(self, tally: int, exclusive: int) -> None:
        self._exclusive_tally = exclusive
        known = not self.unreadable and exclusive != tally
        self.holder = replace(self.holder, tally=tally, exclusive_tally=exclusive if known else None)

    def _catch_up(self) -> None:
        self._behind = True
        if self.held_lock is None:
            self._files.remove(f"{self.folder}/{LOCK_FILE}")
        else:
            self.save_held_lock(self.held_lock)
        self._write(f"{self.folder}/{HOLDER_FILE}", encode(self.holder))
        self._behind = False

    def _write(self, path: str, data: bytes) -> None:
        try:
            self._files.write(path, data)
        except OSError as error:
            if not self.problem:
                self.problem = f"{self._run_dir}: {error.strerror or error}"
                self.problem_changed.notify()
            raise

    def _entry_path(self, name: str) -> str:
        return f"{self.folder}/{ENTRIES_FOLDER}/{entry_file(name)}"

    def _read(self, name: str, kind: type[T]) -> T | None:
        try:
            data = self._files.read(f"{self.folder}/{name}")
            return None if data is None else decode(data, kind)
        except (OSError, Damaged):
            if kind is JournalEntry:
                self.unreadable.append(f"{self.folder}/{name}")
            return None

    def _discard(self) -> None:
        """Removes a journal from an earlier boot, which is still there if `run_dir` is on a disk."""
        for name in self._files.names(f"{self.folder}/{ENTRIES_FOLDER}"):
            self._files.remove(f"{self.folder}/{ENTRIES_FOLDER}/{name}")
        self._files.remove(f"{self.folder}/{LOCK_FILE}")


def _tally(file_names: Iterable[str]) -> int:
    return reduce(xor, (int.from_bytes(sha256(name.encode()).digest()[:6]) for name in file_names), 0)
