"""Applies a step's `set` and `unset` to a config's tables."""

from hactl.sim.scenario.model import Table


def merged(document: Table, additions: Table) -> Table:
    result = dict(document)
    for key, value in additions.items():
        both_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_tables else value
    return result


def without(document: Table, path: str) -> Table | None:
    """Returns the document without the dotted path, or None if that names nothing.

    A name may itself hold dots, and a resource may be named alone.
    """
    result = _without(document, path)
    return _without(document, f"resources.{path}") if result is None else result


def _without(table: Table, path: str) -> Table | None:
    for key, value in table.items():
        for spelling in (key, f'"{key}"', f"'{key}'"):
            if path == spelling:
                return {other: kept for other, kept in table.items() if other != key}
            if isinstance(value, dict) and path.startswith(f"{spelling}."):
                inner = _without(value, path[len(spelling) + 1 :])
                if inner is not None:
                    return table | {key: inner}
    return None


def edited(document: Table, additions: Table, removals: tuple[str, ...]) -> Table:
    """Removals come first, so that one step can replace a table. What is already gone is passed over."""
    for path in removals:
        smaller = without(document, path)
        document = document if smaller is None else smaller
    return merged(document, additions)
