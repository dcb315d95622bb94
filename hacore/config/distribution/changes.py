"""Compares a new config with the previous one, and carries uids and revisions over from it."""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import islice
from typing import Any

from msgspec.structs import replace

from hacore.config.mistakes import Findings, Path, listed, printable
from hacore.config.model import Config, Group, Resource
from hacore.config.reader import merge
from hacore.config.syntax.document import Document
from hacore.frozen import Frozen

_DIFFERENCE_LINES = 200
_COMPARED_LINES = 2000  # difflib is quadratic at worst


class Changes(Frozen, frozen=True):
    """How two configs differ. `added`, `changed` and `removed` name resources and groups."""

    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # These are the other tables that changed, such as "[rules]".

    def summary(self) -> str:
        kinds = (("added", self.added), ("changed", self.changed + self.others), ("removed", self.removed))
        return "; ".join(f"{verb} {listed(names, most=5)}" for verb, names in kinds if names) or "comments or layout"


def stamped(config: Config, previous: Config, revision: int, seed: str) -> Config:
    """Returns the config with its uids, `state_revision` and `instances_revision` filled in.

    A name that is in `previous` keeps its uid. A new name gets one that is made from `seed`.
    """
    resources = {
        name: _stamped_resource(resource, previous.resources.get(name), revision, f"{seed}/{name}")
        for name, resource in config.resources.items()
    }
    groups = {
        name: _stamped_group(group, previous.groups.get(name), revision, f"{seed}/{name}")
        for name, group in config.groups.items()
    }
    return replace(config, resources=resources, groups=groups)


def changes_of(previous: Config, config: Config) -> Changes:
    """Compares two configs, which must both have been through `stamped`."""
    old: dict[str, Resource | Group] = {**previous.resources, **previous.groups}
    new: dict[str, Resource | Group] = {**config.resources, **config.groups}
    kept = {name for name in new if name in old and old[name].uid == new[name].uid}
    return Changes(
        added=tuple(name for name in new if name not in kept),
        changed=tuple(name for name in new if name in kept and old[name] != new[name]),
        removed=tuple(name for name in old if name not in kept),
        others=tuple(
            f"[{key}]" for key in ("cluster", "nodes", "rules") if getattr(previous, key) != getattr(config, key)
        ),
    )


def includes(local: Mapping[str, str], base: Mapping[str, str], committed: Mapping[str, str]) -> bool:
    """Returns whether `local` has every change from `base` to `committed`, so that applying it would undo nothing.

    New comments count as changes.
    """
    mine, old, new = (dict(_leaves(_tables(texts), ())) for texts in (local, base, committed))
    if any(mine.get(path) != new.get(path) for path in old.keys() | new.keys() if old.get(path) != new.get(path)):
        return False
    return _comments(committed) - _comments(base) <= _comments(local)


def difference(old: Mapping[str, str], new: Mapping[str, str], old_label: str, new_label: str) -> str:
    """Returns a unified diff, cut short if it is long."""
    lines = (
        printable(line.expandtabs())
        for name in sorted(old.keys() | new.keys())
        for line in _file_difference(
            old.get(name, ""), new.get(name, ""), f"{name} ({old_label})", f"{name} ({new_label})"
        )
    )
    shown = list(islice(lines, _DIFFERENCE_LINES + 1))
    return "\n".join(shown if len(shown) <= _DIFFERENCE_LINES else [*shown[:-1], "(and more)"])


def _file_difference(old: str, new: str, old_label: str, new_label: str) -> Iterator[str]:
    from difflib import unified_diff

    before, after = old.splitlines(), new.splitlines()
    same = next((n for n, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
    end = (min(len(before), len(after)) if same is None else same) + _COMPARED_LINES
    skip = max(0, end - _COMPARED_LINES - 3) if max(len(before), len(after)) > _COMPARED_LINES else 0
    counted = f", counting from line {skip + 1}" if skip else ""
    return unified_diff(before[skip:end], after[skip:end], old_label + counted, new_label + counted, lineterm="")


def _uid(seed: str) -> str:
    return sha256(seed.encode()).hexdigest()[:12]


def _stamped_resource(resource: Resource, old: Resource | None, revision: int, seed: str) -> Resource:
    since = old.state_revision if old and old.state is resource.state else revision
    return replace(resource, uid=old.uid if old else _uid(seed), state_revision=since)


def _stamped_group(group: Group, old: Group | None, revision: int, seed: str) -> Group:
    members = {
        name: _stamped_resource(member, old.members.get(name) if old else None, revision, f"{seed}/{name}")
        for name, member in group.members.items()
    }
    since = old.instances_revision if old and old.instances == group.instances else revision
    return replace(group, members=members, uid=old.uid if old else _uid(seed), instances_revision=since)


def _tables(texts: Mapping[str, str]) -> dict[str, Any]:
    return merge({name: Document(name, text) for name, text in texts.items()}, (), Findings())


def _leaves(table: Mapping[str, Any], path: Path) -> Iterator[tuple[Path, object]]:
    for key, value in table.items():
        yield (*path, key), {} if isinstance(value, dict) else value
        if isinstance(value, dict):
            yield from _leaves(value, (*path, key))


def _comments(texts: Mapping[str, str]) -> set[str]:
    return {line.partition("#")[2].strip() for text in texts.values() for line in text.split("\n") if "#" in line}
