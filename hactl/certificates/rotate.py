"""`hactl cert rotate`."""

import fcntl
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click
import msgspec

from hacore.certificates.authority import validity
from hacore.config.model import Postgres
from hacore.config.node import NodeConfig
from hacore.store.connect import connect
from hactl.certificates import board, own_keys, rotation_file
from hactl.certificates.rotation_file import Rotation
from hactl.certificates.rotator import BEGIN_ANEW, Rotator, present_hosts
from hactl.certificates.steps import Stage
from hactl.cli.call import Call
from hactl.cli.command import Duration, command
from hactl.cli.failure import Exit, Failure
from hactl.client.endpoints import trusted_by
from hactl.client.reading import read_state
from hactl.setup import preflight
from hactl.setup.init import FOLDER
from hactl.setup.layout import Layout
from hactl.setup.roster import NAME


class RotationFiles(msgspec.Struct):
    files: dict[str, str]  # This maps each host to its file.
    warnings: list[str]


class Rotated(msgspec.Struct):
    steps: dict[str, int]  # Each host has taken so many of the three steps.
    finished: bool  # No host accepts the old keys any more.


@command(output=(RotationFiles, Rotated), simulated=False)
@click.argument("path", metavar="[FILE]", required=False, type=click.Path(readable=False, path_type=Path))
@click.option("--output-dir", type=FOLDER, default=".", help="Where to write the files. Default: here.")
@click.option("--timeout", type=Duration(), default="60s", show_default=True, help="How long to wait for etcd.")
async def rotate(call: Call, path: Path | None, output_dir: Path, timeout: float) -> RotationFiles | Rotated:
    """Replace the authority, all certificates and the peers key, so that a removed host's keys open nothing.

    Without FILE, on any node, it writes one file for each host, and changes nothing. With its FILE, a host takes as
    many of the three steps as the others allow, and exits with 4 if some are left. So run it on every host in turn,
    three times round. No resource is disturbed, and it is safe to run again after any failure.
    """
    return await (_begin(call, output_dir) if path is None else _advance(call, path, timeout))


async def _begin(call: Call, folder: Path) -> RotationFiles:
    config = call.node_config()
    files, host = own_keys.with_authority(config), await call.host()
    hosts = await present_hosts(host, files)
    for name in hosts:
        if not re.fullmatch(NAME, name):  # It comes from the store, and becomes part of a path.
            raise Failure(f"The store lists a host named {name!r}, which is not a valid name. Remove that host first.")
    paths = {name: folder / f"{name}.keys" for name in hosts}
    if present := [path for path in paths.values() if path.exists()]:
        raise Failure(f"{present[0]} exists. To go on with that rotation, give the file. If not: {BEGIN_ANEW}")
    warnings = [
        f"{name} keeps its replication password, which a removed host knows. To change it, set its password_file."
        for name, resource in (await read_state(host)).config.resources.items()
        if isinstance(resource.run, Postgres) and resource.run.password_file is None
    ]
    with _readable(config):
        made = rotation_file.new_rotation(config.cluster, own_keys.text(files.ca), hosts)
    for each in made:
        rotation_file.save(each, paths[each.name])
    rows = [(name, str(path), "node" if hosts[name].uid else "witness") for name, path in paths.items()]
    call.out.table(["host", "file", "role"], rows)
    example = shlex.quote(paths[made[0].name].name)
    call.out.line(f"\nCopy each file to its host over SSH, and run there, for example: hactl cert rotate {example}")
    call.out.line("Go round the hosts three times. A file gives root on every node, so then delete every copy.")
    for warning in warnings:
        call.out.warn(warning)
    return RotationFiles({name: str(path) for name, path in paths.items()}, warnings)


async def _advance(call: Call, path: Path, timeout: float) -> Rotated:
    rotation = rotation_file.load(path)
    preflight.check_machine(call, Layout(), "Rotating")
    config = call.node_config()
    files, host = own_keys.managed(config), await call.host()
    _check_host(config, rotation, path)
    members = msgspec.structs.replace(config.store, endpoints=await trusted_by(host))
    store = connect(msgspec.structs.replace(config, cluster=config.cluster + board.SUFFIX, store=members))
    try:
        with _alone(config), _readable(config):
            rotator = Rotator(host, rotation, files, board.Board(store, rotation), timeout, call.out.line)
            if not rotator.steps.fits():
                raise Failure(f"{path} is from another cluster, or from an earlier rotation. Nothing was changed.")
            stages = await rotator.advance()
    finally:
        await store.close()
    least = min(stages.values())
    result = Rotated({name: int(stage) for name, stage in stages.items()}, least is Stage.DONE)
    behind = ", ".join(name for name, stage in stages.items() if stage is least)
    if result.finished:
        call.out.line("The rotation is finished: no host accepts the old keys. Delete every copy of its files.")
    elif stages[config.name] is Stage.DONE:
        call.out.line(f"{config.name} is done. The old keys work until you have run this again on {behind}.")
    else:
        raise Failure(f"Now run this on {behind}, and then here again.", Exit.UNDER_WAY, document=result)
    return result


def _check_host(config: NodeConfig, rotation: Rotation, path: Path) -> None:
    if rotation.name != config.name:
        raise Failure(f"This host is {config.name}, but {path} is for {rotation.name}.")
    if (config.peers is None) != (rotation.peers_key is None):
        raise Failure(
            f"{path} takes this host for a {'witness' if config.peers else 'node with [peers]'}. Start halrm here, "
            f"with the node.toml that `hactl join` wrote. {BEGIN_ANEW}"
        )
    if not (span := validity(rotation.ca)).covers(now := datetime.now(UTC)):
        raise Failure(
            f"The new authority is valid from {span.first:%F}, but this host's clock says {now:%F}. Set the clock of "
            f"this host, or of the one that made {path}."
        )


@contextmanager
def _alone(config: NodeConfig) -> Iterator[None]:
    folder = os.open(config.directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure("Another `hactl cert rotate` is running on this host.") from None
        yield
    finally:
        os.close(folder)


@contextmanager
def _readable(config: NodeConfig) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise Failure(f"{config.store.ca} or {config.store.cert} is damaged. Copy it from a backup.") from None
