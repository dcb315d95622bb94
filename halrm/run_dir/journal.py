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

T = TypeVar("T")


class _SavedLock(HeldLock, frozen=True):
    """The content of the held lock's file. It has a copy of the holder, in case the holder's own file is lost."""

    holder: Holder | None = None


class Journal:
    """The holder, the held lock and an entry for each resource that the node owns, in memory and on disk.

    An entry's file is written before the tally counts it, and removed only after the tally has dropped it. So a daemon
    that dies between two writes never seems to have lost an entry. `unreadable` names what is damaged or lost. While it
    names anything, unknown resources may run here.
    """

    def __init__(self, host: Host) -> None:
        self._files = host.files
        self._behind = True  # The holder and the held lock on disk may be out of date.
        self._missing = 0  # This is the tally of the entries whose files were gone at the start.
        self.folder = journal_folder(host.config.run_dir)
        self.unreadable: list[str] = []
        self.entries: dict[str, JournalEntry] = {}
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
        self.holder = self._inherit(holder, names) or self._begin_anew(host, holder)
        self.holder = replace(self.holder, tally=_tally(names) ^ self._missing)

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
        self._files.write(f"{self.folder}/{LOCK_FILE}", encode(_SavedLock(**asdict(held_lock), holder=self.holder)))
        self.held_lock = held_lock

    def drop_held_lock(self) -> None:
        self.held_lock = None
        with suppress(OSError):
            self._catch_up()

    def save_entry(self, entry: JournalEntry) -> None:
        name = entry.order.resource.name
        self._files.write(self._entry_path(name), encode(entry))
        if name not in self.entries:
            self._count(name)
            try:
                self._catch_up()
            except OSError:
                self._count(name)
                self._files.remove(self._entry_path(name))
                raise
        self.entries[name] = entry

    def drop_entry(self, name: str) -> None:
        if name not in self.entries:
            return
        self._count(name)
        with suppress(OSError):  # A full disk must not hold up a stop.
            self._catch_up()
        try:
            self._files.remove(self._entry_path(name))
        except OSError:
            self._count(name)
            raise
        del self.entries[name]
        if self._behind:
            with suppress(OSError):  # There may be room on the disk now.
                self._catch_up()

    def restore(self) -> list[str]:
        """Brings the files up to date, and returns those that somebody had deleted. Raises OSError."""
        there = set(self._files.names(f"{self.folder}/{ENTRIES_FOLDER}")) if self.entries else set()
        lost = [name for name in self.entries if entry_file(name) not in there]
        for name in lost:
            self._files.write(self._entry_path(name), encode(self.entries[name]))
        expected = [] if self._behind else [HOLDER_FILE, LOCK_FILE] if self.held_lock else [HOLDER_FILE]
        gone = [name for name in expected if self._files.read(f"{self.folder}/{name}", 1) is None]
        if gone or self._behind:
            self._catch_up()
        return gone + [f"the charge of {name}" for name in lost]

    def _count(self, name: str) -> None:
        """Adds the entry to the tally, or takes it out if it is in. The tally is an XOR, so one step does both."""
        self.holder = replace(self.holder, tally=(self.holder.tally or 0) ^ _tally([entry_file(name)]))
        self._behind = True

    def _catch_up(self) -> None:
        self._behind = True
        if self.held_lock is None:
            self._files.remove(f"{self.folder}/{LOCK_FILE}")
        else:
            self.save_held_lock(self.held_lock)
        self._files.write(f"{self.folder}/{HOLDER_FILE}", encode(self.holder))
        self._behind = False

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
