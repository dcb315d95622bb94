"""Writes a backup into the store. That takes several commits, so no daemon works from the first until the last."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from hacore.cluster.formats import cannot_read
from hacore.cluster.state import State
from hacore.cluster.status import live_locks
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.store_format import put_format
from hacore.store.base import (
    MAX_BYTES,
    MAX_OPERATIONS,
    AtRevision,
    Delete,
    DeletePrefix,
    Guard,
    HasValue,
    Put,
    StoreError,
    Write,
)
from hactl.backup import contents
from hactl.backup.archive import Backup
from hactl.cli.errors import unreachable
from hactl.cli.failure import Exit, Failure
from hactl.wording import listed

ROUNDS = 10  # An attempt fails only if a manager commits first.
READ_TIMEOUT = 30.0


async def restore(host: Host, backup: Backup, saved: State, *, force: bool) -> Identity:
    """Writes the backup, whose decoded state is `saved`, and returns the new generation."""
    try:
        identity = await _begin(host, backup, saved, force=force)
        ours = HasValue(keys.IDENTITY, host.format.encode(replace(identity, restoring=True)))
        # The config goes first: until the store has one, a daemon may commit its own files, with their history.
        present = (await host.store.read("", READ_TIMEOUT)).entries
        changes = contents.changes(backup.records, present)
        await _write(host, ours, {key: each for key, each in changes.items() if each and key.startswith(keys.BLOBS)})
        await _write(host, ours, {key: each for key, each in backup.records.items() if key == keys.CONFIG})
        await _write(host, ours, contents.changes(backup.records, (await host.store.read("", READ_TIMEOUT)).entries))
        await _write(host, ours, {keys.IDENTITY: host.format.encode(identity)})
    except StoreError as error:
        text = f"{unreachable(error)} If the restore had begun, nothing starts until you have run it again."
        raise Failure(text, Exit.UNREACHABLE) from error
    return identity


async def _begin(host: Host, backup: Backup, saved: State, *, force: bool) -> Identity:
    """Begins a new generation, which ends every node's epoch.

    It also rewrites the manager's state, which fails any decision that is on its way.
    """
    assert saved.identity is not None
    for _ in range(ROUNDS):
        entries = (await host.store.read(keys.LIVE)).entries
        present = State.of(entries)
        host.format.see(keys.FORMAT, entries.get(keys.FORMAT))
        _refuse(present, saved.identity, backup.format, force=force)
        identity = contents.next_identity(saved.identity, present, host.machine.new_id())
        writes: list[Write] = [
            put_format(max(backup.format, present.format.number)),
            Put(keys.IDENTITY, host.format.encode(replace(identity, restoring=True))),
            Put(
                keys.MANAGER_STATE,
                host.format.encode(contents.next_manager_state(saved.manager_state, present.manager_state)),
            ),
        ]
        if present.identity is not None and present.identity.uid != identity.uid:
            writes += map(DeletePrefix, (*contents.HOSTS_OWN, keys.ATTRIBUTES))
        guards = [
            AtRevision(key, present.revisions.get(key, 0)) for key in (keys.FORMAT, keys.IDENTITY, keys.MANAGER_STATE)
        ]
        if await host.store.commit(guards, writes) is not None:
            return identity
    raise Failure("The store keeps changing. Nothing was restored. Stop hacrm on every host, and try again.")


def _refuse(present: State, saved: Identity, number: int, *, force: bool) -> None:
    if why := present.format.too_new:
        raise Failure(f"Nothing was restored, because {why}.")
    if old := cannot_read(present, number):
        raise Failure(
            f"Nothing was restored: {listed(old)} cannot read the backup's format {number}. Upgrade hacrm there."
        )
    found = present.identity
    if force or (found is not None and found.restoring and found.uid == saved.uid):
        return
    if found is not None and found.uid != saved.uid:
        raise Failure(
            f"The store holds another cluster, with uid {found.uid}, and the backup is of {saved.uid}. Nothing was "
            "restored. With --force it is replaced, and its hosts stop everything until they run `hactl join` again."
        )
    if holders := list(live_locks(present)):
        raise Failure(
            f"The cluster is live: {listed(holders)} may be running resources. Nothing was restored. With --force, "
            "every resource is stopped, and started again under the backup's config."
        )
    if present.head is not None and found is not None:
        raise Failure(
            f"The store holds this cluster already, with config revision {present.head.revision}. Nothing was "
            "restored. With --force, its config, history and wishes are replaced by the backup's."
        )


async def _write(host: Host, ours: Guard, changes: Mapping[str, bytes | None]) -> None:
    for writes in _batches(changes):
        if await host.store.commit([ours], writes, READ_TIMEOUT) is None:
            raise Failure("Another restore has begun, so this one has stopped. See `hactl status`.")


def _batches(changes: Mapping[str, bytes | None]) -> Iterator[list[Write]]:
    batch: list[Write] = []
    size = 0
    for key, value in changes.items():
        added = len(key) + len(value or b"") + 64
        if batch and (len(batch) == MAX_OPERATIONS or size + added > MAX_BYTES * 2 // 3):
            yield batch
            batch, size = [], 0
        batch.append(Delete(key) if value is None else Put(key, value))
        size += added
    if batch:
        yield batch
