"""Whether each resource came back as soon as docs/timings.md allows."""

from itertools import pairwise
from math import inf

from tests.torture.outages.reach import Spans
from tests.torture.outages.words import POWER, TICK, Finding, Kind, clock

HAND_OVER = 30.0  # a restart of halrm lengthens its lock by so much
ALONE = ("nodes", "not exclusive", "stubborn", "role")  # These make no resource wait for another.


class Delays:
    def __init__(self, run):
        self._run, self._terms = run, run.terms

    def findings(self):
        for copy in self._run.ended:
            back = next(
                (later.first for later in self._run.copies[copy.resource] if later.first > copy.first), self._run.end
            )
            if back - copy.last > self._terms.slack and (due := self._due(copy, back)):
                text = f"{copy.resource} was down for {back - copy.last:.1f} s, until {clock(back)}. It was due {due}"
                yield Finding(copy.last, "late", text)

    def _due(self, copy, back):
        """Words for when and where it had to run, if that was before `back`.

        It is due once a fit node and a manager have been there for a takeover and the slack, with nothing to wait for.
        """
        terms, partners = self._terms, self._partners(copy.resource, copy.last)
        takeover = terms.lock_timeout / 2
        # A standby keeps the same timers, so its takeover is no part of a promise.
        waits = [wait for name in partners for wait in self._waits(name, copy.last, back)]
        held = [(first, max(first, last - takeover)) for first, last in waits]
        held += [(c.first, c.last) for name in partners for c in self._run.causes(Kind.HELD, name, copy.last, back)]
        held += [(c.first, c.last) for c in self._run.causes(Kind.PAUSED, None, copy.last, back)]
        held += [(when, when) for when in self._managers_lost(copy.last, back)]
        for node in self._allowed(copy.resource, copy.last):
            unfit = self._unfit(copy.resource, node, copy.last, back)
            for manager in terms.nodes:
                idle = self._run.reach.idle[manager].within(copy.last, back)
                for (_, first), (last, _) in pairwise(
                    Spans([(-inf, copy.last), *held, *unfit, *idle, (back, inf)]).spans
                ):
                    if (due := first + takeover + terms.slack) < last:
                        return f"by {clock(due)}: {node} was fit, and {manager}'s manager had the store"
        return None

    def _managers_lost(self, first, last):
        known = any(self._run.causes(Kind.ELECTED, node) for node in self._terms.nodes)
        for node, idle in self._run.reach.idle.items():
            for when, _ in idle.within(first, last):
                if not known or self._run.causes(Kind.ELECTED, node, when - TICK, when + TICK):
                    yield when

    def _waits(self, name, first, last):
        """The times in which the manager may have had to wait for a node's word on it."""
        terms = self._terms
        had = [(copy.node, copy.last, copy.last) for copy in self._run.during(name, first - 2 * terms.promise, last)]
        yield from ((when, when) for _, when, _ in had)
        sent = self._run.causes(Kind.SENT, name, first - 2 * terms.promise, last)
        had += [(cause.nodes[0], cause.first, cause.last) for cause in sent]
        # An edit is probed on every node, and so is everything after arming.
        asked = self._run.causes(Kind.ASKED, name, first - terms.promise, last)
        asked += self._run.causes(Kind.PROBED, name, first - terms.promise, last)
        asked += [
            cause._replace(first=cause.last)
            for cause in self._run.causes(Kind.PAUSED, None, first - terms.promise, last)
        ]
        had += [(node, cause.first, cause.last) for cause in asked for node in terms.nodes]
        for node, since, until in had:
            for away, back in self._run.reach.storeless[node].within(since - TICK, until + terms.slack):
                yield max(away, since), self._answered(node, max(away, since), away, back)
            # A host that has booted again is in touch, but takes no order until its old epoch has been ended.
            for away, back in self._run.reach.storeless[node].within(since - HAND_OVER, since):
                if self._hand_overs(node, away, back) and (ended := self._answered(node, away, away, back)) > since:
                    yield since, ended

    def _answered(self, node, since, away, back):
        """When a node that was out of touch had reported, or else its epoch had been ended."""
        booted = any(self._run.causes(kind, node, away, back) for kind in POWER)
        silences = self._run.reach.silent[node].within(since, back)
        lapses = [first for first, last in silences if booted or last - first >= 0.9 * self._terms.lock_timeout]
        return self._expiry(node, max(lapses[-1], since), back) if lapses else back

    def _hand_overs(self, node, since, back):
        return [cause.first for cause in self._run.causes(Kind.HAND_OVER, node, since - self._terms.promise, back)]

    def _expiry(self, node, since, back):
        """When a listed manager had seen its last heartbeat for the whole promise, and could say so."""
        hand_overs = self._hand_overs(node, since, back)  # Each began with a heartbeat.
        promise, since = self._terms.promise + HAND_OVER * bool(hand_overs), max([since, *hand_overs])
        lists = [set(cause.nodes[1:]) for cause in self._run.causes(Kind.LISTED, node, since - TICK, since + TICK)]
        times = []
        for manager in set(self._terms.nodes).intersection(*lists):
            idle, seen = self._run.reach.idle[manager], since
            while True:
                seen = idle.end_of(seen)
                ended = idle.end_of(seen + promise)
                if not (absences := self._run.reach.gone[manager].within(seen, ended)):
                    break
                seen = absences[-1][1]
            times.append(ended)
        return min(times, default=since + promise)

    def _partners(self, name, when):
        """It, and all that strict ties make it wait for."""
        found, new = set(), {name}
        while new:
            found |= new
            ties = [tie for one in new for tie in self._run.ties(one, when) if tie.strict and tie.kind not in ALONE]
            new = {other for tie in ties for other in tie.resources} - found
        return found

    def _allowed(self, name, when):
        unit = {name}.union(*(t.resources for t in self._run.ties(name, when) if t.strict and t.kind == "together"))
        lists = [t.nodes for one in unit for t in self._run.ties(one, when) if t.strict and t.kind == "nodes"]
        return [node for node in self._terms.nodes if all(node in nodes for nodes in lists)]

    def _unfit(self, name, node, first, last):
        terms = self._terms
        spans = [(cause.first, cause.last) for cause in self._run.causes(Kind.DRAIN, node, first, last)]
        spans += [(c.first, c.last) for c in self._run.causes(Kind.UNFIT, name, first, last) if node in c.nodes]
        for since, until in self._run.reach.storeless[node].within(first - 2 * terms.promise - HAND_OVER, last):
            # A node that has lost its lock, or booted again, may have to wait until its old epoch has been ended.
            spans.append((since, max(until, self._answered(node, since, since, until))))
        for tie in self._run.ties(name, first):
            for other in (other for other in tie.resources if other != name and tie.strict):
                for copy in self._run.during(other, first - terms.promise, last):
                    if tie.kind == "apart" and tie.same_place(node, copy.node):
                        spans.append((copy.first - terms.slack, copy.last))
                    if tie.kind == "together" and node != copy.node:
                        spans.append((copy.first, copy.last))
            if tie.kind == "requires" and tie.resources[0] == name:
                spans += [gap for other in tie.resources[1:] for gap in _gaps(self._run.during(other, first, last))]
            if tie.kind == "beside" and tie.resources[0] == name:
                anchors = [copy for other in tie.resources[1:] for copy in self._run.during(other, first, last)]
                spans += _gaps([copy for copy in anchors if copy.node == node])
        return spans


def _gaps(copies):
    runs = [(-inf, -inf), *sorted((copy.first, copy.last) for copy in copies), (inf, inf)]
    return [(earlier[1], later[0]) for earlier, later in pairwise(runs)]
