"""Wording that the client and the commands share."""

from collections.abc import Iterable


def listed(names: Iterable[str], most: int = 6) -> str:
    every = list(names)
    if len(every) > most:
        return f"{', '.join(every[: most - 1])} and {len(every) - most + 1} more"
    return " and ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))
