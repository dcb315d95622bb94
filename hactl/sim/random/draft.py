"""A scenario while it is being made up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from hactl.sim.scenario.model import Table

T = TypeVar("T")


@dataclass
class ScenarioDraft:
    random: Random
    hosts: list[str]
    config: Table = field(default_factory=dict)  # as at time 0
    sim: Table = field(default_factory=dict)
    resources: dict[str, Table] = field(default_factory=dict)  # as of the newest step
    steps: list[tuple[float, Table]] = field(default_factory=list)  # each with its time, in any order
    now: float = 0.0

    # What the end of the history has to undo or allow for.
    remedies: dict[str, None] = field(default_factory=dict)  # hactl commands
    upset: dict[str, None] = field(default_factory=dict)  # resources that may have been given up on
    unpromised: bool = False  # something may run that no promise covers
    spared: set[str] = field(default_factory=set)  # hosts that must come back: resources or removed hosts wait for them
    removed: set[str] = field(default_factory=set)  # resources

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

    def while_(self) -> float:
        """How long a fault lasts: a blink, about as long as a lock or a promise, or well past both."""
        least, most = self.pick(((0.0, 1.0), (1.0, 6.0), (3.0, 11.0), (7.0, 18.0), (14.0, 26.0)))
        return self.random.uniform(least, most)

    def do(self, *lines: str, after: float = 0.0) -> None:
        self.steps.append((self.now + after, {"do": list(lines)}))

    def for_a_while(self, fault: Sequence[str], cure: Sequence[str]) -> None:
        self.do(*fault)
        self.do(*cure, after=self.while_())

    def change(self, *, set: Table | None = None, unset: Sequence[str] = ()) -> None:
        self.steps.append((self.now, ({"set": set} if set else {}) | ({"unset": list(unset)} if unset else {})))


Part = Callable[[ScenarioDraft], None]
