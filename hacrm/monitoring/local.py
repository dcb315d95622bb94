"""Whether a resource runs on this host, by what `halrm` keeps in `run_dir`.

The store's view will not do: it stands still in an outage, whether this host rides that out or has to stop everything.
"""

from typing import TypeVar

from hacore.host.seams import Host
from hacore.local.held_lock import HeldLock, checked
from hacore.local.journal_files import (
    ENTRIES_FOLDER,
    HOLDER_FILE,
    LOCK_FILE,
    Holder,
    JournalEntry,
    entry_file,
    journal_folder,
)
from hacore.records.codec import Damaged, decode
from hacore.records.orders import Action

T = TypeVar("T")


def runs_here(host: Host, name: str) -> bool:
    entry = _read(host, f"{ENTRIES_FOLDER}/{entry_file(name)}", JournalEntry)
    if entry is None or entry.failure or entry.order.epoch != valid_epoch(host):
        return False
    if entry.order.action is Action.MIGRATE:
        return entry.job or not entry.done
    return entry.order.action in (Action.START, Action.ADOPT) and entry.done


def valid_epoch(host: Host) -> str | None:
    """Returns the epoch under which this host may run resources now, if there is one."""
    holder, held_lock = _read(host, HOLDER_FILE, Holder), _read(host, LOCK_FILE, HeldLock)
    if holder is None or held_lock is None or holder.boot != host.machine.boot_id():
        return None
    return None if checked(held_lock, host.clock.now()).over else held_lock.lock.epoch


def _read(host: Host, name: str, kind: type[T]) -> T | None:
    try:
        return decode(host.files.read(f"{journal_folder(host.config.run_dir)}/{name}") or b"", kind)
    except (OSError, Damaged):
        return None
