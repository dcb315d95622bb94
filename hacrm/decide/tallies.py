"""Asks a question of a whole layer of a stack at once, and keeps the answer up to date from round to round.

Every member of one layer requires every member of the one below. If each asked about all of those by itself, and again
whenever one of them changed, the work would grow with the cube of their number.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Generic, NamedTuple, TypeVar

from hacore.cluster.layers import Layer

Context = TypeVar("Context")


class Question(NamedTuple):
    test: Callable[..., object]  # It is given the context, a name and the `args`.
    args: tuple[Hashable, ...]
    backwards: bool


class _Tally:
    """The members of a layer that pass one test. Most who ask go by the first alone."""

    def __init__(self, layer: Layer, question: Question) -> None:
        self.layer = layer
        self.question = question
        self.changed = set(layer.names)  # These have to take the test again.
        self.passed: set[str] = set()
        self.in_order: list[str] = []
        self.read_on = False  # Somebody has looked past the first.

    def refresh(self, context: object) -> bool:
        """Returns whether those who have asked might now decide otherwise."""
        (test, args, backwards), changed, first = self.question, self.changed, self.in_order[:1]
        self.changed = set()
        if turned := {name for name in changed if bool(test(context, name, *args)) != (name in self.passed)}:
            self.passed ^= turned
            self.in_order = sorted(self.passed, key=self.layer.position.__getitem__, reverse=backwards)
        return self.read_on or first != self.in_order[:1] or not changed.isdisjoint(first)


class Tallies(Generic[Context]):
    """It has to hear of every change that a test could see."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._tallies: dict[tuple[Layer, Question], _Tally] = {}
        self._watching: dict[str, list[_Tally]] = {}
        self._circumstances: object = None
        self._turned = False

    def note(self, name: str) -> None:
        for tally in self._watching.get(name, ()):
            tally.changed.add(name)

    def note_all(self) -> None:
        for tally in self._tallies.values():
            tally.changed.update(tally.layer.names)

    def note_circumstances(self, circumstances: object) -> None:
        if circumstances != self._circumstances:
            self._circumstances = circumstances
            self.note_all()

    def passing(self, context: Context, layers: list[Layer], question: Question) -> Iterator[str]:
        for layer in layers:
            if not layer.shared:
                yield from (name for name in layer.names if question.test(context, name, *question.args))
                continue
            if (tally := self._tallies.get((layer, question))) is None:
                tally = self._new(context, layer, question)
            elif tally.changed:
                self._turned |= tally.refresh(context)
            if names := tally.in_order:
                yield names[0]
                tally.read_on = True
                yield from names[1:]

    def _new(self, context: Context, layer: Layer, question: Question) -> _Tally:
        tally = self._tallies[layer, question] = _Tally(layer, question)
        for name in layer.names:
            self._watching.setdefault(name, []).append(tally)
        tally.refresh(context)
        return tally

    def leads(self, name: str) -> bool:
        """Whether it is the first of some answer, so that `have_turned` tells of any change of it."""
        return any(name in tally.in_order[:1] for tally in self._watching.get(name, ()))

    def have_turned(self, context: Context) -> bool:
        """Whether any answer has changed since this was last asked."""
        turns = [tally.refresh(context) for tally in self._tallies.values() if tally.changed]
        turned, self._turned = self._turned or any(turns), False
        return turned
