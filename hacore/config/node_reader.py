"""Reads node.toml."""

import os
import re
from typing import Any

from msgspec.structs import replace

from hacore.config.mistakes import Findings, InvalidConfig, Mistake
from hacore.config.node import NodeConfig
from hacore.config.schema.node import FILE
from hacore.config.syntax.document import MAX_BYTES, Document, decode_text, in_order, locate
from hacore.config.syntax.scalars import NAME

DEFAULT_PATH = "/etc/hacrm/node.toml"

_FILE_NAMES = {
    "store": ("ca", "cert", "key", "path"),
    "peers": ("key_file",),
    "mqtt": ("password_file", "ca"),
    "api": ("cert", "key"),
}


class NotJoined(InvalidConfig):
    """There is no node.toml in the usual place."""


class NotReadable(InvalidConfig):
    """This user may not read the node.toml in the usual place. One elsewhere may be another cluster's."""


def node_path(path: str | None) -> str:
    return os.path.abspath(path or os.environ.get("HACRM_CONFIG") or DEFAULT_PATH)


def load_node(path: str | None) -> NodeConfig:
    """Raises InvalidConfig."""
    path = node_path(path)
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        fix = "set this host up with `hactl init` or `hactl join`, or name the file with --config"
        kind = NotJoined if path == DEFAULT_PATH and isinstance(error, FileNotFoundError) else InvalidConfig
        if isinstance(error, PermissionError):
            kind, fix = NotReadable if path == DEFAULT_PATH else InvalidConfig, "run this as root"
        raise kind([Mistake(path, 0, "", f"cannot be read: {error.strerror}", fix)]) from None
    return parse_node(path, decode_text(path, data), os.uname().nodename)


def parse_node(path: str, text: str, host_name: str) -> NodeConfig:
    """`path` is absolute, and relative file names start from its folder. Raises InvalidConfig."""
    document, found = Document(path, text), Findings()
    found.partial = bool(document.mistakes)
    values = FILE.read(document.tables, (), found)
    short_name = host_name.partition(".")[0]
    if "name" not in document.tables and not found.partial and NAME.read(short_name, (), Findings()) is None:
        found.error(("name",), "the host's own name cannot be a node's name", 'add name = "node1"')
    if document.mistakes or found.errors:
        raise InvalidConfig(in_order(document.mistakes + locate(found.errors, {path: document})))
    _refuse_new_syntax(document)
    directory = os.path.dirname(path)
    config = NodeConfig(**{"name": short_name, "directory": directory} | values)
    tables = {name: _anchored(values[name], keys, directory) for name, keys in _FILE_NAMES.items() if name in values}
    anchored: NodeConfig = _anchored(replace(config, **tables), ("state_dir", "run_dir"), directory)
    return anchored


def _refuse_new_syntax(document: Document) -> None:
    """halrm-watchdog reads this file too, with the standard library's parser, which may be older than tomli."""
    if not any(sign in document.text for sign in ("{", "\\e", "\\x")):
        return  # What TOML 1.1 adds is in braces, in these two escapes, and in times of day, which no key takes.
    import tomllib

    try:
        tomllib.loads(document.text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        fix = "keep a table in braces on one line with no comma at its end, and write \\e and \\x as \\u"
        message = "halrm-watchdog reads only TOML 1.0"
        raise InvalidConfig([Mistake(document.name, int(line[1]) if line else 0, "", message, fix)]) from None


def _anchored(record: Any, keys: tuple[str, ...], directory: str) -> Any:
    names = {key: name for key in keys if (name := getattr(record, key))}
    return replace(record, **{key: os.path.normpath(os.path.join(directory, name)) for key, name in names.items()})
