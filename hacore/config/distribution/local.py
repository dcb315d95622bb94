"""This host's config files, and its note of which revision they came from. All of this blocks, so offload it."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256

from msgspec.structs import replace

from hacore.config.distribution.stored import digest_of_files
from hacore.config.folder import read_files
from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged, decode, encode

Hashes = dict[str, str]  # This maps each file's name to the hash of its text.


class Base(Frozen, frozen=True):
    """The note in `state_dir` of which committed revision this host's files came from. Revision 0 means none.

    Whichever program applies or replaces the files writes it. It is how local edits are told from files that are merely
    out of date.
    """

    revision: int = 0
    digest: str = ""
    offered: str = ""  # This digest is noted before files are committed, in case the store's answer is lost.
    # While files are being replaced, this holds the old and the new hashes. A file that matches either is not an edit.
    mixed: tuple[Hashes, ...] = ()


@dataclass(frozen=True)
class Local:
    """This host's config files as read at one moment, with the note of where they came from."""

    texts: dict[str, str]
    digest: str
    base: Base

    @property
    def blank(self) -> bool:
        """Whether there are no files, or they hold only comments."""
        lines = (line.strip() for text in self.texts.values() for line in text.splitlines())
        return all(not line or line.startswith("#") for line in lines)

    @property
    def edited(self) -> bool:
        """Whether the files hold something that never came from the store."""
        if not self.texts or self.digest == self.base.digest or (self.blank and not self.base.revision):
            return False
        hashes = _hashes(self.texts)
        names = {name for each in (hashes, *self.base.mixed) for name in each}
        return not all(any(each.get(name) == hashes.get(name) for each in self.base.mixed) for name in names)


def read_local(host: Host) -> Local:
    """Raises InvalidConfig if a file cannot be read."""
    texts = read_files(host.files, host.config.directory)
    return Local(texts, digest_of_files(texts), _read_base(host))


def note_base(host: Host, head: ConfigHead) -> None:
    """Notes that the files are now those of `head`. Raises OSError."""
    if _read_base(host) != (base := Base(head.revision, head.digest)):
        _write_base(host, base)


def note_offer(host: Host, local: Local) -> None:
    """Notes that these files are about to be committed. Raises OSError."""
    _write_base(host, replace(local.base, offered=local.digest))


def replace_files(host: Host, seen: Local, head: ConfigHead, texts: Mapping[str, str]) -> bool:
    """Replaces the files with `texts`. Returns False, and changes nothing, if they have changed since `seen`.

    Raises OSError or InvalidConfig.
    """
    if read_files(host.files, host.config.directory) != seen.texts:
        return False
    # Noted first, so that after a crash a half-replaced set is not taken for edits.
    _write_base(host, replace(seen.base, mixed=(_hashes(seen.texts), _hashes(texts))))
    for name in sorted(texts):
        if seen.texts.get(name) != texts[name]:
            host.files.write(f"{host.config.directory}/{name}", texts[name].encode(), durable=True)
    for name in sorted(seen.texts.keys() - texts.keys()):
        host.files.remove(f"{host.config.directory}/{name}")
    note_base(host, head)
    return True


def _hashes(texts: Mapping[str, str]) -> Hashes:
    return {name: sha256(text.encode()).hexdigest() for name, text in texts.items()}


def _base_path(host: Host) -> str:
    return f"{host.config.state_dir}/config-base.json"


def _read_base(host: Host) -> Base:
    """Returns an empty note if none can be read. Files that differ then count as edits, so none is overwritten."""
    try:
        data = host.files.read(_base_path(host))
        return Base() if data is None else decode(data, Base)
    except (OSError, Damaged):
        return Base()


def _write_base(host: Host, base: Base) -> None:
    host.files.write(_base_path(host), encode(base), durable=True)
