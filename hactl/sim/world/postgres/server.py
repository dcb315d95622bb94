"""One host's PostgreSQL: its data, which outlasts stops, and what its running server does."""

from dataclasses import dataclass, field

from hacore.frozen import Frozen
from hactl.sim.world.copies import RunningCopy
from hactl.sim.world.writes import NO_WRITES, Writes

WRITE_SIZE = 2**14  # Each write takes so many bytes of WAL, so a standby exceeds the default `max_lag` in 6.4 s.


class Timeline(Frozen, frozen=True):
    """What one promotion began. Two promotions may pick the same number, so `Writes` names each by an id instead."""

    number: int
    fork: int  # So many writes came before it.


@dataclass(eq=False)
class Primacy:
    """One spell of a server as a primary."""

    role: RunningCopy
    listed: tuple[str, ...]  # A commit waits for one of these standbys, or for none if there are none.
    admits: bool = False  # Standbys can connect.
    led: bool = False
    # Each earlier list may still confirm commits until its time.
    fading: list[tuple[tuple[str, ...], float]] = field(default_factory=list)
    acknowledged: Writes = NO_WRITES  # The client has been told that these are safe.
    acknowledged_at: float = -1.0


@dataclass(eq=False)
class Server:
    """A server without writes has no data directory."""

    host: str
    writes: Writes = NO_WRITES
    lineage: int = 0
    terms: dict[int, int] = field(default_factory=dict)  # It knows the term of the timelines with these ids.
    wiped: list[Writes] = field(default_factory=list)  # It had these each time that it lost its data.
    replica: RunningCopy | None = None
    primacy: Primacy | None = None
    source: str | None = None
    lagging: bool = False
    garbled: bool = False

    @property
    def has_data(self) -> bool:
        return bool(self.writes.lineages)

    @property
    def answers(self) -> bool:
        return self.replica is not None and not self.replica.hung

    @property
    def count(self) -> int:
        return self.writes.position[1]

    @property
    def term(self) -> int:
        return next((self.terms[each] for each, _ in reversed(self.writes.lineages) if each in self.terms), 0)

    def has_diverged_from(self, primary: "Server") -> bool:
        timelines = dict(primary.writes.lineages)
        return any(count > timelines.get(each, -1) for each, count in self.writes.lineages)

    def lose_data(self) -> None:
        if self.has_data:
            self.wiped.append(self.writes)
        self.writes, self.lineage, self.terms, self.source = NO_WRITES, 0, {}, None
