"""Turns the evidence of a run into the causes and ties of `outages`. It uses none of the product's code."""

from collections import defaultdict
from itertools import pairwise

from tests.torture import cluster
from tests.torture.outages import TICK, Cause, Kind, Terms, Tie
from tests.torture.outages.reach import Spans

REQUEST = 4.0  # from typing a command until it has expired: its start-up, and its timeout
NOTICE = 2 * cluster.TIMINGS.election  # etcd's wait for its leader is random, up to twice its timeout
ELECTION = NOTICE + cluster.TIMINGS.election  # Then comes the vote.
HAS_LEADER = "its etcd member has a leader"
AWAY = {"halrm": Kind.NODE, "halrm-watchdog": Kind.NODE, "hacrm": Kind.MANAGER, "etcd": Kind.MEMBER}


class Diary:
    def __init__(self, evidence):
        self.end, self.nodes, self.notes = evidence["end"], evidence["nodes"], evidence["notes"]
        self._evidence = evidence
        self._facts = _facts(evidence["samples"], self.end)
        self._by_node = {node: [(when, text) for when, on, text in self.notes if on == node] for node in self.nodes}
        self._instances = sorted({f"{name}/app" for (name,), *_ in self._facts["instance"]})
        longest = cluster.TIMINGS._replace(lock_timeout=cluster.TIMINGS.lock_timeout + 1)
        self.terms = Terms(self.nodes, self.nodes, cluster.TIMINGS.lock_timeout, longest.promise, True, 1.0, 3.0)
        self.causes = [*self._faults(), *self._commands(), *self._wishes(), *self._edits(), *self._orders()]
        self.causes += [Cause(Kind.NO_STORE, when - ELECTION, when) for when in evidence["elections"]]
        self.ties = list(self._ties())

    def spans(self, fact):
        """Each one's words; when it was last seen not to hold, first seen to hold, and seen not to hold again."""
        return self._facts[fact]

    def on_release(self, when):
        return [
            n for n in self.nodes if self.next(n, 0, "it has the release") < when < self.next(n, 0, "it is upgraded")
        ]

    def next(self, node, after, *texts):
        return next((when for when, text in self._by_node[node] if when >= after and text in texts), self.end)

    def _faults(self):
        for when, node, text in self.notes:
            match text.split():
                case ["power", "off"] | ["reset"] | ["its", "BMC", "is", "told:", "off"]:
                    kind = {"power off": Kind.OFF, "reset": Kind.RESET}.get(text, Kind.FENCED)
                    yield Cause(kind, when - 0.1, self.next(node, when, "power on"), [node])
                case ["power", "on"]:
                    yield Cause(Kind.MEMBER, when, self.next(node, when, HAS_LEADER), [node])
                    for daemon in ("halrm", "halrm-watchdog", "hacrm"):
                        yield Cause(AWAY[daemon], when, self.next(node, when, f"{daemon} is up"), [node])
                case ["freeze"]:
                    yield Cause(Kind.FROZEN, when, self.next(node, when, "thaw", "power on"), [node])
                case ["cut:", *links]:
                    mended = self.next(node, when, f"mended: {' '.join(links)}")
                    yield from (Cause(Kind.CUT, when, mended, link.split(">")) for link in links)
                case ["SIGSTOP", "to", daemon]:
                    resumed = self.next(node, when, f"SIGCONT to {daemon}", "power on")
                    if self._was_loading(node, daemon, when):
                        resumed = self.next(node, resumed, f"{daemon} is up")
                    yield Cause(AWAY[daemon], when, resumed, [node])
                case ["SIGKILL", "to", "etcd"]:
                    yield Cause(Kind.MEMBER, when, self.next(node, when, HAS_LEADER), [node])
                case ["its", "etcd", "member", "has", "no", "leader"]:
                    # A majority that is in touch may still elect nobody, if the member in its middle lags.
                    yield Cause(Kind.MEMBER, when - NOTICE, self.next(node, when, HAS_LEADER), [node])
                case ["SIGKILL", "to", name] if name not in AWAY:
                    # The role and its replica are one process.
                    both = [cluster.ROLE, f"{cluster.REPLICATED}@{node}"]
                    yield Cause(Kind.KILLED, when, when, [node], both if name in both else [name])
                case ["SIGKILL", "to", daemon] | ["SIGTERM", "to", "hacrm" as daemon]:
                    yield Cause(AWAY[daemon], when, self.next(node, when, f"{daemon} is up"), [node])
                case ["SIGUSR2" | "SIGTERM" as name, "to", "halrm"]:
                    kind = Kind.HAND_OVER if name == "SIGUSR2" else Kind.DRAIN
                    yield Cause(kind, when, self.next(node, when, "halrm is up"), [node])

    def _was_loading(self, node, daemon, when):
        words = "power on", f"SIGKILL to {daemon}", f"{daemon} is up"
        return daemon != "etcd" and [t for at, t in self._by_node[node] if at < when and t in words][-1] != words[-1]

    def _commands(self):
        """The move of a guest is missing, since a live migration is no outage."""
        for when, _, text in self.notes:
            match text.split():
                case ["hactl", "move" | "stop", name, *_] if name not in cluster.GUESTS:
                    yield Cause(Kind.ASKED, when, when + REQUEST, resources=[name])
                case ["hactl", "promote", *_]:
                    yield Cause(Kind.ASKED, when, when + REQUEST, resources=[cluster.ROLE])

    def _wishes(self):
        for (node,), before, _, after in self.spans("maintenance"):
            yield Cause(Kind.DRAIN, before, after, [node])
        for (name,), before, _, after in self.spans("stopped"):
            yield Cause(Kind.HELD, before, after, resources=[name])
        for (name,), _, _, after in self.spans("instance"):
            if after < self.end:
                back = min(
                    (seen for words, _, seen, _ in self.spans("instance") if words == [name] and seen > after),
                    default=self.end,
                )
                yield Cause(Kind.HELD, self._scaled(after), back, resources=[f"{name}/app"])
        for (node,), _, seen, _ in self.spans("disarmed"):
            asked = max(when for when, _, text in self.notes if text.startswith("hactl disarm") and when < seen)
            arm = next((when for when, _, text in self.notes if text == "hactl arm" and when > asked), self.end)
            if seen < arm:
                yield Cause(Kind.DISARMED, seen, arm, [node])
        yield from (Cause(Kind.PAUSED, first, last) for first, last in self._pauses().spans)

    def _pauses(self):
        """A node makes no promise until it has heard of the arming."""
        disarmed = Spans((before, after) for _, before, _, after in self.spans("disarming"))
        unheard = [
            (before, after) for _, before, seen, after in self.spans("no promise") if disarmed.within(before, seen)
        ]
        return Spans(disarmed.spans + unheard)

    def _scaled(self, before):
        """When the group was last asked to change."""
        asks = [
            when for when, _, text in self.notes if when < before and text.startswith(("hactl scale", "hactl apply"))
        ]
        return min([when for when in asks if when > before - 2 * self.terms.promise], default=before)

    def _configs(self):
        return [(self._evidence["outlines"][digest], *times) for (digest,), *times in self.spans("config")]

    def _edits(self):
        configs = self._configs()
        for (old, *_), (new, before, seen, _) in pairwise(configs):
            edited = [name for name, env in new["env"].items() if old["env"].get(name, env) != env]
            for name in edited:
                taken_up = self._taken_up(name, before, seen)
                yield Cause(Kind.ASKED, before, seen, resources=[name])
                yield Cause(Kind.ASKED, taken_up - TICK, taken_up, resources=[name])
            defined = [name for name, env in new["env"].items() if old["env"].get(name, "none") != env]
            if defined:
                yield Cause(Kind.PROBED, before, self._old_copies_end(seen), resources=defined)
                yield from self._behind_removed_instances(defined, seen)
        names = {name for outline, *_ in configs for name in outline["env"]}
        for outline, before, _, after in configs:
            yield from (Cause(Kind.HELD, before, after, resources=[name]) for name in names - set(outline["env"]))

    def _taken_up(self, name, before, seen):
        """An edit waits for silent nodes, and then ends the copy of its day. If disarmed, all must promise first."""
        if pauses := self._pauses().within(before, seen):
            return pauses[-1][1]
        orders = [after for (of, *_), _, since, after in self.spans("order") if of == name and since < seen < after]
        return max([seen, *orders])

    def _old_copies_end(self, when):
        """The services share one command, so a new definition may be a new name for any that is out of date."""

        def definition(name, at):
            outlines = [outline for outline, _, seen, _ in self._configs() if seen <= at]
            return outlines[-1]["env"].get(name, "none") if outlines else None

        held = [(name, seen, after) for (name, *_), _, seen, after in self.spans("order") if seen < when < after]
        return max([when, *(after for name, seen, after in held if definition(name, seen) != definition(name, when))])

    def _behind_removed_instances(self, defined, when):
        """An instance that is removed has that command too, and holds up a first start until it has stopped."""
        starts = [(name, seen) for (name, _, action, _), _, seen, _ in self.spans("order") if action == "start"]
        gone = {(f"{name}/app", after) for (name,), _, _, after in self.spans("instance") if after < self.end}
        for (name, _, action, _), before, _, after in self.spans("order"):
            if action == "stop" and when < after and any(of == name and abs(end - after) < TICK for of, end in gone):
                ordered = {of for of, seen in starts if when < seen < after}
                if waiting := sorted(set(defined) - ordered):
                    yield Cause(Kind.PROBED, before, after, resources=waiting)

    def _orders(self):
        for (name, node, action, _), before, seen, after in self.spans("order"):
            if action in ("migrate", "receive") and self._epoch_ended(node, after):
                yield Cause(Kind.PROBED, after, after, resources=[name])
            if action in ("start", "adopt", "receive"):
                yield Cause(Kind.SENT, before, seen, [node], [name])
        yield from (Cause(Kind.ELECTED, before, after, words) for words, before, _, after in self.spans("manager"))
        for (node, *_, managers), before, _, after in self.spans("lock"):
            if managers:
                yield Cause(Kind.LISTED, before, after, [node, *managers.split()])

    def _epoch_ended(self, node, when):
        last_seen = {epoch: after for (on, epoch, *_), _, _, after in self.spans("lock") if on == node}
        return any(abs(after - when) < TICK for after in last_seen.values())

    def _ties(self):
        replicas = [f"{cluster.REPLICATED}@{node}" for node in self.nodes]
        yield from [Tie("requires", ["s21", "s20"]), Tie("after", ["s22", "s20"])]
        yield from [Tie("beside", [cluster.ROLE, *replicas]), Tie("beside", [cluster.ADDRESS, cluster.ROLE])]
        yield from [Tie("not exclusive", replicas), Tie("apart", self._instances, strict=False)]
        yield from [Tie("stubborn", cluster.STUBBORN), Tie("role", [cluster.ROLE, *replicas])]
        yield from (Tie("nodes", [name], nodes=[name.partition("@")[2]]) for name in replicas)
        configs = self._configs()
        always = [rule for rule in configs[0][0]["rules"] if all(rule in each["rules"] for each, *_ in configs)]
        yield from (tie for rule in always for tie in self._ties_of(rule))
        for outline, before, _, after in configs:
            for rule in (rule for rule in outline["rules"] if rule not in always):
                yield from (tie._replace(first=before, last=after) for tie in self._ties_of(rule))

    def _ties_of(self, rule):
        names, zones = rule["resources"], dict(zip(self.nodes, cluster.ZONES, strict=True))
        if rule["type"] == "stack":
            yield Tie("together", names)
            yield from (Tie("requires", [later, earlier]) for earlier, later in pairwise(names))
        elif rule["type"] == "node-affinity":
            nodes = rule.get("nodes") or [
                node for node, zone in zones.items() if zone in rule["selector"].split("(")[1]
            ]
            yield Tie("nodes", names, rule["strict"], nodes)
        else:
            kind = "together" if rule["affinity"] == "positive" else "apart"
            yield Tie(kind, names, rule["strict"], zones=zones if "topology" in rule else {})


def _facts(samples, end):
    spans, held, before = defaultdict(list), {}, 0.0
    for sample in samples:
        for fact in sample["gone"]:
            held.pop(tuple(fact))[3] = sample["answered"]
        for fact in sample["new"]:
            held[tuple(fact)] = span = [list(fact[1:]), before, sample["answered"], end]
            spans[fact[0]].append(span)
        before = sample["asked"]
    return spans
