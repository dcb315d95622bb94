"""Reads cluster.toml and cluster.d/*.toml."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from hacore.collector import collector_paused
from hacore.config.checks.beside import check_beside
from hacore.config.checks.contradictions import check_contradictions
from hacore.config.checks.fences import check_fences
from hacore.config.checks.fit import Labels, check_fit
from hacore.config.checks.references import check_references
from hacore.config.checks.relations import Relations, relations_of
from hacore.config.checks.replicas import check_replicas
from hacore.config.checks.resources import check_resources
from hacore.config.checks.sizes import check_sizes
from hacore.config.checks.templates import check_pools, check_templates
from hacore.config.folder import FOLDER, MAIN, read_files
from hacore.config.mistakes import Findings, InvalidConfig, Mistake, Path, UnlocatedMistake, spell
from hacore.config.model import Config
from hacore.config.schema.cluster import FILE
from hacore.config.syntax.document import Document, in_order, locate

__all__ = ["FOLDER", "MAIN", "Checked", "examine", "merge", "parse", "read_files"]


@dataclass(frozen=True)
class Checked:
    """A config that has passed every check, with its warnings and the files that it was read from."""

    config: Config
    warnings: tuple[Mistake, ...] = ()
    needs: Mapping[int, str] = field(default_factory=dict)  # This maps each vocabulary in use to one key that needs it.
    documents: Mapping[str, Document] = field(default_factory=dict, repr=False, compare=False)

    def mistake(self, path: Path, message: str, fix: str) -> Mistake:
        """Returns a mistake with the file and line of a key, such as ("resources", "web", "unit")."""
        return locate([UnlocatedMistake(path, message, fix)], self.documents)[0]


@collector_paused()
def parse(
    texts: Mapping[str, str],
    ignore: Collection[str] = (),
    nodes: Collection[str] | None = None,
    attributes: Labels | None = None,
) -> Checked:
    """`ignore` names top-level tables that are someone else's, and `nodes` the enrolled nodes where they are known.

    `attributes` has what is set on those nodes at run time. Raises InvalidConfig.
    """
    documents = {name: Document(name, texts[name]) for name in sorted(texts, key=lambda name: (name != MAIN, name))}
    unparsed = [mistake for document in documents.values() for mistake in document.mistakes]
    found = Findings()
    found.partial = bool(unparsed)
    written = merge(documents, ignore, found)
    config, relations = examine(written, found)
    if unparsed or found.errors:
        raise InvalidConfig(in_order(unparsed + locate(found.errors, documents)))

    check_fit(config, relations, nodes, attributes or {}, found)
    needs = {vocabulary: spell(path) for vocabulary, path in found.needs.items()}
    return Checked(config, tuple(locate(found.warnings, documents)), needs, documents)


def examine(written: Mapping[str, Any], found: Findings) -> tuple[Config, Relations]:
    """Reads the merged tables, and adds every error to `found`."""
    values = FILE.read(written, (), found)
    groups = values.pop("groups", {})
    config = Config(groups={name: read.group for name, read in groups.items()}, **values)

    if not found.partial:
        check_references(config, written, found)
        check_templates(config, written, found)
    overlapping = check_pools(config, {name: read.spans for name, read in groups.items()}, found)
    check_resources(config, overlapping, found)
    check_sizes(config, found)
    check_fences(config, found)
    before = len(found.errors)
    check_replicas(config, written, found)
    relations = relations_of(config)
    check_contradictions(relations, found)
    if len(found.errors) == before:  # Otherwise the same mistake would be told twice.
        check_beside(relations, found)
    return config, relations


def merge(documents: Mapping[str, Document], ignore: Collection[str], found: Findings) -> dict[str, Any]:
    """Merges the tables of all files. A file may add names and settings, but never override another file's."""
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
            if not table:  # The first file with this section cannot clash with another.
                table.update(entries)
                continue
            for name, entry in entries.items():
                if name not in table:
                    table[name] = entry
                    continue
                first = next(each for each in documents.values() if each.has((section, name)))
                message = f"this is also defined at {first.name}:{first.lines.of((section, name))}"
                found.error((section, name), message, "remove or rename one of the two", document.name)
    return merged
