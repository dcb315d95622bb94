"""Whether a resource runs on this host, by what `halrm` keeps in `run_dir`.

The store's view will not do: it stands still in an outage, whether this host rides that out or has to stop everything.
"""

from hacore.config.model import Role
from hacore.config.replicas import configured_name, replica_name
from hacore.host.seams import Host
from hacore.local.held_lock import checked
from hacore.local.journal_files import (
    ENTRIES_FOLDER,
    HOLDER_FILE,
    Holder,
    JournalEntry,
    entry_file,
    read_file,
    read_held_lock,
)
from hacore.records.orders import Action


def runs_here(host: Host, name: str) -> bool:
    """The name of a replicated resource means this host's replica."""
    replica = _entry(host, replica_name(configured_name(name), host.config.name))
    entry = _entry(host, name) or (replica if name == configured_name(name) else None)
    if entry is None or entry.failure or not _may_run(host, entry):
        return False
    if isinstance(entry.order.resource.run, Role) and replica is not None and replica.failure:
        return False
    if entry.order.action is Action.MIGRATE:
        return entry.job or not entry.done
    return entry.order.action in (Action.START, Action.ADOPT) and entry.done


def _may_run(host: Host, entry: JournalEntry) -> bool:
    """What is not exclusive runs on without a lock, until the host is rebooted."""
    if entry.order.resource.exclusive:
        return entry.order.epoch == valid_epoch(host)
    holder = read_file(host, HOLDER_FILE, Holder)
    return holder is not None and holder.boot == host.machine.boot_id()


def _entry(host: Host, name: str) -> JournalEntry | None:
    return read_file(host, f"{ENTRIES_FOLDER}/{entry_file(name)}", JournalEntry)


def valid_epoch(host: Host) -> str | None:
    """Returns the epoch under which this host may run resources now, if there is one."""
    held_lock = read_held_lock(host)
    return None if held_lock is None or checked(held_lock, host.clock.now()).over else held_lock.lock.epoch
