"""`hactl backup` and `hactl restore`."""

import os
from dataclasses import replace

import click
from msgspec import Struct

from hacore import __version__
from hacore.cluster.state import State
from hacore.config.distribution.stored import load_config, load_files
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged
from hacore.store.base import Entry, StoreSnapshot
from hacore.store.memory import Core, MemoryStore
from hactl.backup import archive, contents, restoring
from hactl.backup.archive import Backup
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure
from hactl.client.reading import with_retries
from hactl.commands.words import moment
from hactl.wording import listed

OPENING = 64  # This is a number of bytes.


class Summary(Struct):
    """A backup that was written or restored."""

    ok: bool
    file: str
    cluster: str
    time: float  # The backup was made at this time.
    config_revision: int
    nodes: list[str]
    awaited: list[str] = []  # After a restore, nothing starts until each has reported or is confirmed off.


@command(output=Summary)
@click.argument("file", type=click.Path(readable=False))
async def backup(call: Call, file: str) -> Summary:
    """Write the config with its history, the wishes, maintenance, the enrolments and groups' instances to a file.

    It holds no keys and no secrets' files, so keep a copy of /etc/hacrm too.
    """
    host, path = await call.host(), os.path.abspath(file)
    _refuse_overwriting(host, path)
    entries = (await with_retries(host, lambda: host.store.read("", restoring.READ_TIMEOUT))).entries
    state = State.of(entries)
    if why := state.format.too_new:
        raise Failure(f"No backup was made, because {why}.")
    if state.identity is None or state.identity.restoring or state.head is None:
        raise Failure("No backup was made: the store holds no whole cluster with a config. See `hactl status`.")
    records = contents.records_to_keep(entries, state, state.identity)
    made = Backup(host.config.cluster, host.clock.wall(), __version__, state.format.number, records)
    try:
        saved = await _open(host, made)
        host.files.write(path, archive.pack(made), durable=True)
    except Damaged as error:
        raise Failure(f"No backup was made, because it could not be restored: {error}. See `hactl doctor`.") from error
    except OSError as error:
        raise Failure(f"Cannot write {path}: {error.strerror or error}.") from error
    summary = _summary(path, made, saved)
    call.out.line(f"Wrote {path}: config revision {summary.config_revision}, and {listed(summary.nodes) or 'no node'}.")
    return summary


@command(output=Summary)
@click.argument("file", type=click.Path(readable=False))
@click.option(
    "--force", is_flag=True, help="Replace what the store holds. Every resource is stopped and started again."
)
async def restore(call: Call, file: str, force: bool) -> Summary:
    """Write a backup into an empty store, as a new generation.

    Nothing starts until every node has reported what it runs, or is confirmed off.
    """
    host, path = await call.host(), os.path.abspath(file)
    try:
        if (data := host.files.read(path)) is None:
            raise Failure(f"There is no file {path}.", Exit.USAGE)
        found = archive.unpack(data)
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror or error}.", Exit.USAGE) from error
    except Damaged as error:
        raise Failure(f"{path} {error}.", Exit.USAGE) from error
    try:
        saved = await _open(host, found)
    except Damaged as error:
        raise Failure(f"{path} cannot be restored: {error}. Use another backup.", Exit.USAGE) from error
    if found.cluster != host.config.cluster and not force:
        raise Failure(
            f"{path} is of the cluster {found.cluster!r}, and this host is in {host.config.cluster!r}. "
            "Use --force only if it was renamed: two clusters with one uid take each other's things for their own."
        )
    summary = _summary(path, found, saved)
    summary.awaited = list((await restoring.restore(host, found, saved, force=force)).awaited)
    call.out.line(f"Restored config revision {summary.config_revision}, of {moment(found.time, local=call.real)}.")
    if summary.awaited:
        call.out.line(
            f"Nothing starts until each of {listed(summary.awaited)} has reported. "
            "For one that is off, run `hactl node confirm-off NODE`."
        )
    return summary


def _refuse_overwriting(host: Host, path: str) -> None:
    try:
        opening = host.files.read(path, OPENING)
    except OSError as error:
        raise Failure(f"Cannot write {path}: {error.strerror or error}. Name a file.", Exit.USAGE) from error
    if opening and not archive.is_backup(opening):
        raise Failure(f"{path} exists, and is not a backup. Name another file.", Exit.USAGE)


async def _open(host: Host, found: Backup) -> State:
    """Decodes the backup's state. Raises Damaged unless its records and its config can be read."""
    entries, core = {key: Entry(value, 1) for key, value in found.records.items()}, Core()
    core.restore(StoreSnapshot(1, entries))
    state, inside = State.of(entries), replace(host, store=MemoryStore(core))
    for key, why in sorted(state.damaged.items()):
        raise Damaged(f"the record {key} cannot be read: {why}")
    if state.head is None:
        raise Damaged(f"the record {keys.CONFIG} is missing")
    await load_config(inside, state.head)
    await load_files(inside, state.head)
    return state


def _summary(path: str, found: Backup, saved: State) -> Summary:
    revision = saved.head.revision if saved.head else 0
    return Summary(True, path, found.cluster, found.time, revision, sorted(saved.enrolments))
