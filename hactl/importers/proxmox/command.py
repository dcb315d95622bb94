"""`hactl import proxmox`."""

from pathlib import Path

import click
from msgspec import Struct

from hacore.config.mistakes import InvalidConfig, Mistake, listed
from hacore.config.syntax.document import MAX_BYTES, decode_text
from hacore.host.files import DiskFiles
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.importers.proxmox.convert import DATACENTER, convert
from hactl.importers.writing import Note

_NAMES = ("resources.cfg", "rules.cfg", "groups.cfg", DATACENTER)


class Imported(Struct):
    config: str  # This is the text of cluster.toml.
    files: list[str]
    notes: list[Note]


@command(output=Imported, simulated=False)
@click.argument("directory", metavar="DIR", type=click.Path(readable=False))
def proxmox(call: Call, directory: str) -> Imported:
    """Print a cluster.toml made from Proxmox's resources.cfg, rules.cfg, groups.cfg and datacenter.cfg.

    DIR is /etc/pve, /etc/pve/ha, a folder with copies of the files, or one such file. Whatever cannot be carried over
    is listed on standard error, and stays in the output as disabled, ignored or a comment.
    """
    texts = _read(Path(directory))
    draft = convert(texts)
    config = draft.toml()
    call.out.verbatim(config)
    for note in draft.notes:
        call.out.warn(str(note))
    return Imported(config, list(texts), draft.notes)


def _read(place: Path) -> dict[str, str]:
    texts = {}
    try:
        for name, path in _find(place).items():
            texts[name] = decode_text(str(path), DiskFiles().read(str(path), MAX_BYTES + 1) or b"")
    except OSError as error:
        message = f"cannot be read: {error.strerror}"
        raise InvalidConfig([Mistake(str(error.filename or place), 0, "", message, "check its permissions")]) from None
    if not texts:
        message = f"has none of {listed(_NAMES)}" if place.is_dir() else "there is no such folder"
        raise InvalidConfig([Mistake(str(place), 0, "", message, "name /etc/pve, or a folder with copies of them")])
    return texts


def _find(place: Path) -> dict[str, Path]:
    if place.is_file():
        return {place.name: place}
    paths = {}
    for name in _NAMES:
        candidates = [place / name, place / "ha" / name]
        if name == DATACENTER and place.resolve().name == "ha":
            candidates.append(place.resolve().parent / name)
        if path := next((each for each in candidates if each.exists()), None):
            paths[name] = path
    return paths
