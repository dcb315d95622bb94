"""Who waits for whom, and who shares a node, while the links are being chosen."""

from collections import defaultdict
from collections.abc import Iterable, Mapping


class Waits:
    """The start order so far. The caller adds no link that would close a cycle."""

    def __init__(self) -> None:
        self._before: dict[str, set[str]] = defaultdict(set)
        self._awaited: set[str] = set()

    def add(self, follower: str, name: str) -> None:
        self._before[follower].add(name)
        self._awaited.add(name)

    def waits_for(self, follower: str, name: str) -> bool:
        """Whether it does so directly or through others."""
        return follower == name or (name in self._awaited and name in reached([follower], self._before))


class Units:
    """Disjoint sets of names."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def root(self, name: str) -> str:
        while (parent := self._parents.get(name, name)) != name:
            self._parents[name] = self._parents.get(parent, parent)
            name = parent
        return name

    def join(self, one: str, other: str) -> None:
        self._parents[self.root(one)] = self.root(other)


def reached(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Maps all that can be reached, the starts included, to the name from which it was."""
    found = {name: name for name in starts}
    for name in (queue := list(found)):
        for other in edges.get(name, ()):
            if other not in found:
                found[other] = name
                queue.append(other)
    return found
