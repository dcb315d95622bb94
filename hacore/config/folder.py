"""Which files make up the cluster's config, and their text."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from hacore.config.mistakes import InvalidConfig, Mistake
from hacore.config.syntax.document import MAX_BYTES, decode_text, too_large

if TYPE_CHECKING:
    from hacore.host.seams import Files

MAIN = "cluster.toml"
FOLDER = "cluster.d"
MAX_FILES = 1000
LONGEST_NAME = 200  # Every host has to be able to write it, also as a temporary file.

_FILE_NAME = re.compile(r"cluster\.toml|cluster\.d/[^/.][^/]*\.toml")


def is_config_file(name: str) -> bool:
    """Whether a relative name is one of the config's. No such name leads out of the config's folder."""
    return name.isprintable() and bool(_FILE_NAME.fullmatch(name))


def read_files(files: "Files", directory: str) -> dict[str, str]:
    """Returns each file's text by its relative name, or an empty dict if there are none. Raises InvalidConfig."""
    texts: dict[str, str] = {}
    mistakes: list[Mistake] = []
    room = MAX_BYTES
    for name in _names(files, directory):
        try:
            if (data := files.read(f"{directory}/{name}", room + 1)) is None:
                continue
            if (room := room - len(data)) < 0:
                raise InvalidConfig([too_large(name)])
            texts[name] = decode_text(name, data)
        except OSError as error:
            mistakes.append(_unreadable(name, error))
        except InvalidConfig as invalid:
            mistakes += invalid.mistakes
        if room < 0:
            break
    if mistakes:
        raise InvalidConfig(mistakes)
    return texts


def given_files(texts: Mapping[str, str]) -> dict[str, str]:
    """Returns the texts as a host would read them back from its disk. Raises InvalidConfig."""
    if not 0 < len(texts) <= MAX_FILES:
        raise InvalidConfig([Mistake(MAIN, 0, "", f"{len(texts)} files were given", f"give 1 to {MAX_FILES}")])
    if odd := [name for name in texts if not is_config_file(name) or len(name.encode()) > LONGEST_NAME]:
        fix = f"call it {MAIN} or {FOLDER}/NAME.toml, in up to {LONGEST_NAME} bytes"
        raise InvalidConfig(
            Mistake(ascii(name[:80]), 0, "", "this cannot name a config file", fix) for name in odd[:10]
        )
    data = {name: text.encode() for name, text in sorted(texts.items())}
    if sum(map(len, data.values())) > MAX_BYTES:
        raise InvalidConfig([too_large(MAIN)])
    read = {name: decode_text(name, each) for name, each in data.items()}
    if unsteady := [name for name, text in read.items() if decode_text(name, text.encode()) != text]:
        message = "a line ending or a byte order mark is doubled"
        raise InvalidConfig(Mistake(name, 0, "", message, "save it as plain UTF-8") for name in unsteady)
    return read


def _names(files: "Files", directory: str) -> list[str]:
    try:
        listing = files.names(f"{directory}/{FOLDER}")
    except OSError as error:
        raise InvalidConfig([_unreadable(FOLDER, error)]) from None
    names = [f"{FOLDER}/{name}" for name in listing if name.endswith(".toml") and not name.startswith(".")]
    if len(names) > MAX_FILES:
        raise InvalidConfig([Mistake(FOLDER, 0, "", f"holds more than {MAX_FILES} files", "join some of them")])
    if odd := [name for name in names if not is_config_file(name)]:
        raise InvalidConfig(
            Mistake(ascii(name), 0, "", "the file's name is not plain text", "rename it") for name in odd
        )
    return [MAIN, *names]


def _unreadable(name: str, error: OSError) -> Mistake:
    return Mistake(name, 0, "", f"cannot be read: {error.strerror or error}", "check its kind, owner and permissions")
