"""A scenario while it is being made up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from hactl.sim.scenario.model import Table

T = TypeVar("T")


@dataclass
class ScenarioDraft:
    """A scenario that is being generated. Every choice comes from `random`, so one seed always gives one scenario."""

    seed: int
    random: Random
    hosts: list[str]
    config: Table = field(default_factory=dict)  # This is the config at time 0.
    sim: Table = field(default_factory=dict)
    resources: dict[str, Table] = field(default_factory=dict)  # These are the resources as of the newest step.
    # Each step has its time, and they may be in any order.
    steps: list[tuple[float, Table]] = field(default_factory=list)
    now: float = 0.0
    calm_until: float = 0.0  # No host is lost before this, since the cluster has yet to find what runs there.

    # The end of the history has to undo or allow for the following.
    remedies: dict[str, None] = field(default_factory=dict)  # These hactl commands undo what the incidents did.
    unprotected: bool = False  # Something may run that no promise covers.
    # These hosts must come back, because resources or removed hosts wait for them.
    spared: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)  # These resources have left the config.

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, choices: Sequence[T]) -> T:
        return self.random.choice(choices)

    def some(self, choices: Sequence[T], least: int, most: int) -> list[T]:
        return self.random.sample(choices, min(len(choices), self.random.randint(least, most)))

    def host(self) -> str:
        return self.pick(self.hosts)

    def resource(self) -> str:
        return self.pick(list(self.resources))

    def fault_duration(self) -> float:
        """Draws how long a fault lasts: a moment, about as long as a lock or a promise, or well past both."""
        least, most = self.pick(((0.0, 1.0), (1.0, 6.0), (3.0, 11.0), (7.0, 18.0), (14.0, 26.0)))
        return self.random.uniform(least, most)

    def do(self, *lines: str, after: float = 0.0) -> None:
        self.steps.append((self.now + after, {"do": list(lines)}))

    def for_a_while(self, fault: Sequence[str], cure: Sequence[str]) -> None:
        self.do(*fault)
        self.do(*cure, after=self.fault_duration())

    def change(self, *, set: Table | None = None, unset: Sequence[str] = ()) -> None:
        self.steps.append((self.now, ({"set": set} if set else {}) | ({"unset": list(unset)} if unset else {})))


Part = Callable[[ScenarioDraft], None]
