"""Reads cluster.toml and cluster.d/*.toml."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from hacore.config.checks.contradictions import check_contradictions
from hacore.config.checks.fit import check_fit
from hacore.config.checks.references import check_references
from hacore.config.checks.relations import relations_of
from hacore.config.checks.resources import check_resources
from hacore.config.checks.templates import check_pools, check_templates
from hacore.config.keys.cluster import FILE
from hacore.config.mistakes import Finding, Findings, InvalidConfig, Mistake, Path, spell
from hacore.config.model import Config
from hacore.config.syntax.document import MAX_BYTES, Document, decode_text, in_order, locate, too_large
from hacore.host.seams import Files

MAIN = "cluster.toml"
FOLDER = "cluster.d"
MAX_FILES = 1000

_FILE_NAME = re.compile(r"cluster\.toml|cluster\.d/[^/.][^/]*\.toml")


@dataclass(frozen=True)
class Checked:
    config: Config
    warnings: tuple[Mistake, ...] = ()
    needs: Mapping[int, str] = field(default_factory=dict)  # for each vocabulary in use, one of its keys
    documents: Mapping[str, Document] = field(default_factory=dict, repr=False, compare=False)

    def mistake(self, path: Path, message: str, fix: str) -> Mistake:
        """For a later check to point at a key, such as ("resources", "web", "unit")."""
        return locate([Finding(path, message, fix)], self.documents)[0]


def is_config_file(name: str) -> bool:
    """Whether a relative name is one of the config's. No such name leads out of the config's folder."""
    return name.isprintable() and bool(_FILE_NAME.fullmatch(name))


def read_files(files: Files, directory: str) -> dict[str, str]:
    """Each file's text by its relative name; nothing if there are none. Raises InvalidConfig."""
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


def parse(texts: Mapping[str, str], ignore: Collection[str] = (), nodes: Collection[str] | None = None) -> Checked:
    """`ignore` names top-level tables that are someone else's, and `nodes` the enrolled nodes where they are known.

    Raises InvalidConfig.
    """
    documents = {name: Document(name, texts[name]) for name in sorted(texts, key=lambda name: (name != MAIN, name))}
    unparsed = [mistake for document in documents.values() for mistake in document.mistakes]
    found = Findings()
    found.partial = bool(unparsed)
    written = merge(documents, ignore, found)
    values = FILE.read(written, (), found)
    groups = values.pop("groups", {})
    config = Config(groups={name: read.group for name, read in groups.items()}, **values)

    if not found.partial:
        check_references(config, written, found)
        check_templates(config, written, found)
    check_pools(config, {name: read.spans for name, read in groups.items()}, found)
    check_resources(config, found)
    relations = relations_of(config)
    check_contradictions(relations, found)
    if unparsed or found.errors:
        raise InvalidConfig(in_order(unparsed + locate(found.errors, documents)))

    check_fit(config, relations, nodes, found)
    needs = {vocabulary: spell(path) for vocabulary, path in found.needs.items()}
    return Checked(config, tuple(locate(found.warnings, documents)), needs, documents)


def merge(documents: Mapping[str, Document], ignore: Collection[str], found: Findings) -> dict[str, Any]:
    """The tables of all files as one. A file adds names and settings, and never overrides another's."""
    merged: dict[str, Any] = {}
    for document in documents.values():
        for section, entries in document.tables.items():
            if section in ignore:
                continue
            if section not in FILE.keys or not isinstance(entries, dict):
                alone = Findings()
                FILE.read({section: entries}, (), alone)
                found.errors += [finding._replace(file=document.name) for finding in alone.errors]
                continue
            table = merged.setdefault(section, {})
            for name, entry in entries.items():
                if name not in table:
                    table[name] = entry
                    continue
                first = next(each for each in documents.values() if each.has((section, name)))
                message = f"this is also defined at {first.name}:{first.lines.of((section, name))}"
                found.error((section, name), message, "remove or rename one of the two", document.name)
    return merged


def _names(files: Files, directory: str) -> list[str]:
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
