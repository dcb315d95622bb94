"""What a simulated replica holds."""

from collections.abc import Iterable

from hacore.frozen import Frozen

TICK = 0.1  # The client writes this often, and a follower is one write behind.


class Writes(Frozen, frozen=True):
    """What a replica holds. Each promotion begins a lineage, and each pair is a lineage and its number of writes."""

    lineages: tuple[tuple[int, int], ...] = ()

    @property
    def position(self) -> tuple[int, int]:
        return self.lineages[-1][0] if self.lineages else 0, sum(count for _, count in self.lineages)

    def with_one_more(self) -> "Writes":
        *earlier, (lineage, count) = self.lineages
        return Writes((*earlier, (lineage, count + 1)))

    def lacks(self, other: "Writes") -> int:
        """Counts the writes that only the other holds."""
        own = dict(self.lineages)
        return sum(max(0, count - own.get(lineage, 0)) for lineage, count in other.lineages)


NO_WRITES = Writes()


def union(several: Iterable[Writes]) -> Writes:
    """Returns the writes that any of them holds. That need not be a history that a replica could have."""
    counts: dict[int, int] = {}
    for writes in several:
        for lineage, count in writes.lineages:
            counts[lineage] = max(count, counts.get(lineage, 0))
    return Writes(tuple(counts.items()))


def common(first: Writes, second: Writes) -> Writes:
    counts = dict(second.lineages)
    return Writes(tuple((lineage, min(count, counts.get(lineage, 0))) for lineage, count in first.lineages))
