"""Turns the faults into the times in which each node could not renew its lock, or each manager not decide."""

from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise

from tests.torture.outages.words import POWER, Kind


class Spans:
    """A set of times."""

    def __init__(self, spans=()):
        self.spans = []
        for first, last in sorted(spans):
            if self.spans and first <= self.spans[-1][1]:
                self.spans[-1] = (self.spans[-1][0], max(last, self.spans[-1][1]))
            else:
                self.spans.append((first, last))

    def within(self, first, last):
        """The spans that touch this one, uncut."""
        low = bisect_right(self.spans, first, key=lambda span: span[1])
        return self.spans[low : bisect_right(self.spans, last, key=lambda span: span[0])]

    def end_of(self, when):
        """The first time from then on that is not in the set."""
        return max([when, *(last for _, last in self.within(when, when))])


class Reach:
    """When each node, and each manager, may have been unable to do its work."""

    def __init__(self, causes, terms):
        self._terms = terms
        silent, storeless, idle, gone = (defaultdict(list) for _ in range(4))
        for first, last, active in _stretches(causes):
            span = (first, last + terms.settle)
            down = _nodes(active, *POWER, Kind.FROZEN)
            hung, no_manager = down | _nodes(active, Kind.NODE), down | _nodes(active, Kind.MANAGER)
            cuts = {frozenset((c.nodes[0], other)) for c in active if c.kind is Kind.CUT for other in c.nodes[1:]}
            served, nobody = self._served(active, down, cuts)
            for node in terms.nodes:
                granted = terms.peers and nobody and not no_manager and not any(node in cut for cut in cuts)
                restarts = node in _nodes(active, Kind.HAND_OVER)
                if node in hung or not (node in served or (granted and not restarts)):
                    silent[node].append(span)
                if node in hung or restarts or node not in served:
                    storeless[node].append(span)
                if node in no_manager or node not in served:
                    idle[node].append(span)
                if node in no_manager:
                    gone[node].append(span)
        self.silent = {node: Spans(silent[node]) for node in terms.nodes}  # neither a heartbeat nor a grant
        self.storeless = {node: Spans(storeless[node]) for node in terms.nodes}  # no order and no report
        self.idle = {node: Spans(idle[node]) for node in terms.nodes}  # its manager
        self.gone = {node: Spans(gone[node]) for node in terms.nodes}  # its manager, and so perhaps its timers

    def _served(self, active, down, cuts):
        """The nodes that can commit whichever member leads, and whether none can lead."""

        def near(node):
            return {member for member in working if frozenset((node, member)) not in cuts}

        working = set(self._terms.members) - down - _nodes(active, Kind.MEMBER)
        leaders = [member for member in working if 2 * len(near(member)) > len(self._terms.members)]
        if not leaders or any(cause.kind is Kind.NO_STORE for cause in active):
            return set(), True
        return {node for node in self._terms.nodes if all(near(node) & near(leader) for leader in leaders)}, False


def _stretches(causes):
    """The times between two changes, each with the causes that are active in it."""
    waiting, active = sorted(causes, key=lambda cause: -cause.first), []
    for first, last in pairwise(sorted({when for cause in causes for when in (cause.first, cause.last)})):
        while waiting and waiting[-1].first <= first:
            active.append(waiting.pop())
        active = [cause for cause in active if cause.last > first]
        yield first, last, active


def _nodes(causes, *kinds):
    return {node for cause in causes if cause.kind in kinds for node in cause.nodes}
