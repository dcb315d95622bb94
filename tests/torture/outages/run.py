"""A run's copies, causes and ties, for looking up."""

from collections import defaultdict
from math import inf

from tests.torture.outages.reach import Reach
from tests.torture.outages.words import TICK, Copy, Kind


class Run:
    def __init__(self, copies, causes, ties, terms, end):
        self.terms, self.end, self._ties = terms, end, ties
        self.reach = Reach([cause for cause in causes if not cause.resources], terms)
        self._causes = defaultdict(list)
        for cause in causes:
            for name in cause.resources or cause.nodes[: 1 if cause.kind is Kind.LISTED else None] or [None]:
                self._causes[cause.kind, name].append(cause)
        self.copies = defaultdict(list)
        for copy in sorted(copies, key=lambda copy: copy.first):
            self.copies[copy.resource].append(Copy(copy.resource, copy.node, copy.first, copy.last, copy.word))
        self.ended = [copy for own in self.copies.values() for copy in own if copy.last < end - TICK]

    def causes(self, kind, name, first=-inf, last=inf):
        return [cause for cause in self._causes[kind, name] if cause.first <= last and first <= cause.last]

    def disarmed(self, node, first, last):
        spans = [*self._causes[Kind.DISARMED, None], *self._causes[Kind.DISARMED, node]]
        return any(span.first < first and last < span.last for span in spans)

    def ties(self, name, when):
        return [t for t in self._ties if name in t.resources and t.first <= when <= t.last + self.terms.promise]

    def during(self, name, first, last):
        return [copy for copy in self.copies[name] if copy.first <= last and first <= copy.last]
