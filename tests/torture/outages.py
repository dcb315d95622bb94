"""Reports every outage that no fault explains: a copy that ended for no reason, or a resource that came back late.

It uses none of the product's code, and knows no lab. Some fault is nearly always active, which alone explains nothing.
The faults are first turned into the times in which each node could not renew its lock, by docs/safety.md. A copy's end
is then explained only by its own node, by a cause that names it, or by a tie to a resource whose end is explained.
"""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
from math import inf
from typing import NamedTuple

TICK = 1.0  # a copy's last timestamp may be this much older than its end
HAND_OVER = 30.0  # a restart of halrm lengthens its lock by so much


class Copy(NamedTuple):
    resource: str
    node: str
    first: float
    last: float
    word: str  # its last: "stopped" if it was asked to end, "migrated" if it went on elsewhere; else it was cut short


class Kind(StrEnum):
    # These name nodes. They last until the part is at work again, not just until it is started.
    OFF = "power cut"
    RESET = "reset"  # by its watchdog, which needs a reason itself
    FENCED = "fence"  # likewise. One that an operator asked for is OFF
    FROZEN = "frozen host"
    NODE = "halrm or its watchdog daemon is away"
    HAND_OVER = "restart of halrm"  # The lock is lengthened first, so this costs it only a node that is cut off.
    MANAGER = "hacrm is away"
    MEMBER = "etcd member is away"
    DRAIN = "maintenance or shutdown"
    CUT = "cut"  # between the first node and each of the others. Both TCP and a grant need both ways
    # These name resources.
    KILLED = "killed"  # or made to fail, on the given node if there is one
    ASKED = "asked"  # an operator or a config change moves, restarts or removes it
    HELD = "held"  # it is to be stopped, or must wait for an operator
    UNFIT = "unfit"  # it may not start on the given nodes. This explains no end
    # These name nothing.
    NO_STORE = "etcd has no leader"
    DISARMED = "disarmed"  # from when every node, or the given one, has heard of it, until `arm` is typed
    PAUSED = "nothing is recovered"  # from when `disarm` is typed, until the cluster is armed
    # These are the cluster's own word, and explain no end.
    SENT = "sent"  # the manager ordered these resources to this node, which explains a delay if that was then lost
    ELECTED = "elected"  # this node's manager. With none of these, any manager may have been
    LISTED = "listed"  # the first node's lock names the managers of the others. With none of these, it names all


POWER = (Kind.OFF, Kind.RESET, Kind.FENCED)


class Cause(NamedTuple):
    kind: Kind
    first: float
    last: float
    nodes: Sequence[str] = ()
    resources: Sequence[str] = ()


class Terms(NamedTuple):
    """The cluster. Every node runs a manager."""

    nodes: Sequence[str]
    members: Sequence[str]  # of etcd
    lock_timeout: float  # the shortest that the run uses
    promise: float  # the longest
    peers: bool
    settle: float  # from the end of a fault until a heartbeat lands: an election, and a new connection
    slack: float  # what a recovery may take beyond the docs' time: stops, starts and a busy machine


class Tie(NamedTuple):
    # "together", "apart" or "nodes". With "requires", "after" and "beside", the first resource follows the others, and
    # with "beside" any one of them will do. "not exclusive" ones outlive their node's lock.
    kind: str
    resources: Sequence[str]
    strict: bool = True
    nodes: Sequence[str] = ()  # for "nodes": where they must run, or would like to
    zones: Mapping[str, str] = {}  # for "apart" by topology: each node's
    first: float = -inf  # when the rule was in the config
    last: float = inf


ALONE = ("nodes", "not exclusive")  # These tie no resource to another.


class Finding(NamedTuple):
    when: float
    kind: str  # "stop", "power" or "late"
    text: str

    def __str__(self):
        return f"{clock(self.when)} {self.text}"


def clock(when):
    return f"{time.strftime('%T', time.localtime(when))}.{int(when % 1 * 1000):03}"


def unexplained(copies, causes, ties, terms, end, since=-inf):
    """The findings after `since`, in order. A copy whose last timestamp is within TICK of `end` still runs."""
    run = Run(copies, causes, ties, terms, end, since - 3 * terms.promise)
    findings = [*run.needless_power_offs(), *run.needless_stops(), *run.late_recoveries()]
    return sorted(finding for finding in findings if finding.when >= since)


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


class Run:
    def __init__(self, copies, causes, ties, terms, end, since=-inf):
        self.terms, self.end, self.ties = terms, end, ties
        self.reach = Reach([cause for cause in causes if not cause.resources], terms)
        self._causes = defaultdict(list)
        for cause in causes:
            for name in cause.resources or cause.nodes[: 1 if cause.kind is Kind.LISTED else None] or [None]:
                self._causes[cause.kind, name].append(cause)
        self.copies = defaultdict(list)
        for copy in sorted(copies, key=lambda copy: copy.first):
            self.copies[copy.resource].append(Copy(copy.resource, copy.node, copy.first, copy.last, copy.word))
        self.ended = [copy for own in self.copies.values() for copy in own if since < copy.last < end - TICK]
        self.reasons = self._reasons()

    def causes(self, kind, name, first, last):
        return [cause for cause in self._causes[kind, name] if cause.first <= last and first <= cause.last]

    def needless_stops(self):
        for copy in self.ended:
            if copy not in self.reasons:
                text = f"{copy.resource} ended on {copy.node} ({copy.word}), and nothing explains it"
                yield Finding(copy.last, "stop", text)

    def needless_power_offs(self):
        for kind in (Kind.RESET, Kind.FENCED):
            for node in self.terms.nodes:
                for cause in self._causes[kind, node]:
                    if not self._lost_lock(
                        node, cause.first - self.terms.promise + self.terms.lock_timeout, cause.first
                    ):
                        yield Finding(
                            cause.first, "power", f"{kind} of {node}, which could renew its lock or was disarmed"
                        )

    def late_recoveries(self):
        for copy in self.ended:
            back = next((later.first for later in self.copies[copy.resource] if later.first > copy.first), self.end)
            if back - copy.last > self.terms.slack and (due := self._due(copy, back)):
                text = f"{copy.resource} was down for {back - copy.last:.1f} s, until {clock(back)}. It was due {due}"
                yield Finding(copy.last, "late", text)

    # Why a copy ended.

    def _reasons(self):
        """A tie passes on only a reason that is already there, so two needless stops do not explain each other."""
        reasons = {copy: reason for copy in self.ended if (reason := self._own_reason(copy))}
        while more := {c: r for c in self.ended if c not in reasons and (r := self._tied_reason(c, reasons))}:
            reasons |= more
        return reasons

    def _own_reason(self, copy):
        name, node, when = copy.resource, copy.node, copy.last
        for kind in (*POWER, Kind.FROZEN):
            for cause in self.causes(kind, node, when - TICK, when + TICK):
                # What is frozen writes no timestamp, and ends only if the power goes meanwhile.
                if kind in POWER or any(self.causes(off, node, when, cause.last + TICK) for off in POWER):
                    return kind
        if any(node in (cause.nodes or [node]) for cause in self.causes(Kind.KILLED, name, when - TICK, when + TICK)):
            return Kind.KILLED
        if copy.word == "migrated":
            return "migration"
        exclusive = not any(tie.kind == "not exclusive" for tie in self._ties(name, when))
        if exclusive and self._lost_lock(node, max(when - self.terms.slack, copy.first - TICK), when):
            return "lost lock"
        if self._disarmed(node, when - self.terms.slack, when):
            return Kind.DRAIN if self.causes(Kind.DRAIN, node, when - self.terms.slack, when) else None
        # An order waits for a node or a manager that is away.
        since = max(copy.first - self.terms.slack, when - self.terms.promise - self.terms.slack)
        for kind, target in ((Kind.ASKED, name), (Kind.HELD, name), (Kind.DRAIN, node)):
            if self.causes(kind, target, since, when + TICK):
                return kind
        return self._return(copy) or self._preference(copy)

    def _lost_lock(self, node, since, when):
        """Whether it had been silent for lock_timeout, less one heartbeat's period, at some time in between."""
        needed = 0.9 * self.terms.lock_timeout
        for first, last in self.reach.silent[node].within(since, when):
            if min(last, when + TICK / 4) - first >= needed:
                return not self._disarmed(node, first, when)
        return False

    def _disarmed(self, node, first, last):
        spans = [*self._causes[Kind.DISARMED, None], *self._causes[Kind.DISARMED, node]]
        return any(span.first < first and last < span.last for span in spans)

    def _return(self, copy):
        """What a drain took away goes back, once."""
        away = {copy.node}
        for earlier in reversed([other for other in self.copies[copy.resource] if other.first < copy.first]):
            drained = self.causes(Kind.DRAIN, earlier.node, earlier.last - self.terms.promise, earlier.last + TICK)
            if drained and earlier.node not in away and self._has_come(earlier.node, copy):
                return "return"
            away.add(earlier.node)
        return None

    def _has_come(self, node, copy):
        """Whether it may have been open to resources just before this copy ended."""
        first = copy.last - self.terms.slack
        # The order to stop may have waited for its own node.
        first = min([first, *(since - TICK for since, _ in self.reach.storeless[copy.node].within(first, copy.last))])
        closed = [c for kind in (*POWER, Kind.DRAIN) for c in self.causes(kind, node, first, copy.last)]
        return not any(cause.first <= first and copy.last + TICK <= cause.last for cause in closed)

    def _preference(self, copy):
        for tie in self._ties(copy.resource, copy.last):
            others = [name for name in tie.resources if name != copy.resource]
            near = [
                c.node for name in others for c in self._during(name, copy.last - self.terms.slack, copy.last + TICK)
            ]
            if tie.kind == "nodes" and copy.node not in tie.nodes and any(self._has_come(n, copy) for n in tie.nodes):
                return "failback"
            if tie.kind == "apart" and any(_same_place(tie, copy.node, node) for node in near):
                return "spreading"
            if tie.kind == "together" and not tie.strict and any(node != copy.node for node in near):
                return "gathering"
        return None

    def _tied_reason(self, copy, reasons):
        for tie in self._ties(copy.resource, copy.last):
            follows = tie.kind in ("requires", "beside") and tie.resources[0] == copy.resource
            if not follows and tie.kind not in ("together", "apart"):
                continue
            for name in (name for name in tie.resources if name != copy.resource):
                for other in self.copies[name]:
                    if tie.kind == "beside" and other.node != copy.node:
                        continue
                    # What is required stops after what requires it, and one that is down looks for a place.
                    if other in reasons and other.last - self.terms.slack <= copy.last:
                        back = next((later for later in self.copies[name] if later.first > other.first), None)
                        if self._passes_on(tie, copy, name, back):
                            return f"tied to {name}"
        return None

    def _passes_on(self, tie, copy, partner, back):
        """`back` is the partner's next copy."""
        if back and back.first + self.terms.slack < copy.last:
            return False
        if tie.kind == "apart":
            # It made way for the partner, unless its node was lost or drained before that could come.
            span = copy.last - self.terms.slack, copy.last + self.terms.promise
            places = [cause.nodes[0] for cause in self.causes(Kind.SENT, partner, *span)]
            places += [other.node for other in self._during(partner, *span)]
            lost = self.reach.storeless[copy.node].within(copy.last, copy.last + TICK)
            return bool(lost) or any(_same_place(tie, copy.node, place) for place in places)
        # A partner that is restarted in place moves nothing.
        return tie.kind != "together" or back is None or back.node != copy.node or back.first > copy.last

    def _ties(self, name, when):
        return [t for t in self.ties if name in t.resources and t.first <= when <= t.last + self.terms.promise]

    def _during(self, name, first, last):
        return [copy for copy in self.copies[name] if copy.first <= last and first <= copy.last]

    # How long it stayed down.

    def _due(self, copy, back):
        """Words for when and where it had to run, if that was before `back`.

        It is due once a fit node and a manager have been there for a takeover and the slack, with nothing to wait for.
        """
        terms, partners = self.terms, self._partners(copy.resource, copy.last)
        takeover = terms.lock_timeout / 2
        # A standby keeps the same timers, so its takeover is no part of a promise.
        waits = [wait for name in partners for wait in self._waits(name, copy.last, back)]
        held = [(first, max(first, last - takeover)) for first, last in waits]
        held += [(c.first, c.last) for name in partners for c in self.causes(Kind.HELD, name, copy.last, back)]
        held += [(c.first, c.last) for c in self.causes(Kind.PAUSED, None, copy.last, back)]
        held += [(when, when) for when in self._managers_lost(copy.last, back)]
        for node in self._allowed(copy.resource, copy.last):
            unfit = self._unfit(copy.resource, node, copy.last, back)
            for manager in terms.nodes:
                idle = self.reach.idle[manager].within(copy.last, back)
                for (_, first), (last, _) in pairwise(
                    Spans([(-inf, copy.last), *held, *unfit, *idle, (back, inf)]).spans
                ):
                    if (due := first + takeover + terms.slack) < last:
                        return f"by {clock(due)}: {node} was fit, and {manager}'s manager had the store"
        return None

    def _managers_lost(self, first, last):
        known = any(self._causes[Kind.ELECTED, node] for node in self.terms.nodes)
        for node, idle in self.reach.idle.items():
            for when, _ in idle.within(first, last):
                if not known or self.causes(Kind.ELECTED, node, when - TICK, when + TICK):
                    yield when

    def _waits(self, name, first, last):
        """The times in which the manager may have had to wait for a node's word on it."""
        terms = self.terms
        had = [(copy.node, copy.last, copy.last) for copy in self._during(name, first - 2 * terms.promise, last)]
        yield from ((when, when) for _, when, _ in had)
        sent = self.causes(Kind.SENT, name, first - 2 * terms.promise, last)
        had += [(cause.nodes[0], cause.first, cause.last) for cause in sent]
        # An edit is probed on every node, and so is everything after arming.
        asked = self.causes(Kind.ASKED, name, first - terms.promise, last)
        asked += [
            cause._replace(first=cause.last) for cause in self.causes(Kind.PAUSED, None, first - terms.promise, last)
        ]
        had += [(node, cause.first, cause.last) for cause in asked for node in terms.nodes]
        for node, since, until in had:
            for away, back in self.reach.storeless[node].within(since - TICK, until + terms.slack):
                yield max(away, since), self._answered(node, max(away, since), away, back)

    def _answered(self, node, since, away, back):
        """When a node that was out of touch had reported, or else its epoch had been ended."""
        booted = any(self.causes(kind, node, away, back) for kind in POWER)
        silences = self.reach.silent[node].within(since, back)
        lapses = [first for first, last in silences if booted or last - first >= 0.9 * self.terms.lock_timeout]
        return self._expiry(node, max(lapses[-1], since)) if lapses else back

    def _expiry(self, node, since):
        """When a listed manager had seen its last heartbeat for the whole promise, and could say so."""
        promise = self.terms.promise + HAND_OVER * bool(
            self.causes(Kind.HAND_OVER, node, since - self.terms.promise, since)
        )
        lists = [set(cause.nodes[1:]) for cause in self.causes(Kind.LISTED, node, since - TICK, since + TICK)]
        times = []
        for manager in set(self.terms.nodes).intersection(*lists):
            idle, seen = self.reach.idle[manager], since
            while True:
                seen = idle.end_of(seen)
                ended = idle.end_of(seen + promise)
                if not (absences := self.reach.gone[manager].within(seen, ended)):
                    break
                seen = absences[-1][1]
            times.append(ended)
        return min(times, default=since + promise)

    def _partners(self, name, when):
        """It, and all that strict ties make it wait for."""
        found, new = set(), {name}
        while new:
            found |= new
            ties = [tie for one in new for tie in self._ties(one, when) if tie.strict and tie.kind not in ALONE]
            new = {other for tie in ties for other in tie.resources} - found
        return found

    def _allowed(self, name, when):
        unit = {name}.union(*(t.resources for t in self._ties(name, when) if t.strict and t.kind == "together"))
        lists = [t.nodes for one in unit for t in self._ties(one, when) if t.strict and t.kind == "nodes"]
        return [node for node in self.terms.nodes if all(node in nodes for nodes in lists)]

    def _unfit(self, name, node, first, last):
        terms = self.terms
        spans = [(cause.first, cause.last) for cause in self.causes(Kind.DRAIN, node, first, last)]
        spans += [(c.first, c.last) for c in self.causes(Kind.UNFIT, name, first, last) if node in c.nodes]
        for since, until in self.reach.storeless[node].within(first - 2 * terms.promise, last):
            # A node that has lost its lock, or booted again, may have to wait until its old epoch has been ended.
            spans.append((since, max(until, self._answered(node, since, since, until))))
        for tie in self._ties(name, first):
            for other in (other for other in tie.resources if other != name and tie.strict):
                for copy in self._during(other, first - terms.promise, last):
                    if tie.kind == "apart" and _same_place(tie, node, copy.node):
                        spans.append((copy.first - terms.slack, copy.last))
                    if tie.kind == "together" and node != copy.node:
                        spans.append((copy.first, copy.last))
            if tie.kind == "requires" and tie.resources[0] == name:
                spans += [gap for other in tie.resources[1:] for gap in _gaps(self._during(other, first, last))]
            if tie.kind == "beside" and tie.resources[0] == name:
                anchors = [copy for other in tie.resources[1:] for copy in self._during(other, first, last)]
                spans += _gaps([copy for copy in anchors if copy.node == node])
        return spans


def _gaps(copies):
    runs = [(-inf, -inf), *sorted((copy.first, copy.last) for copy in copies), (inf, inf)]
    return [(earlier[1], later[0]) for earlier, later in pairwise(runs)]


def _same_place(tie, node, other):
    return tie.zones.get(node, node) == tie.zones.get(other, other)
