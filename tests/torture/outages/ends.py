"""Why each copy ended, and why each host was reset or fenced."""

from tests.torture.outages.words import POWER, TICK, Finding, Kind


class Ends:
    def __init__(self, run):
        self._run, self._terms = run, run.terms
        self.reasons = self._reasons()

    def findings(self):
        return [*self._needless_power_offs(), *self._needless_stops()]

    def _needless_stops(self):
        for copy in self._run.ended:
            if copy not in self.reasons:
                text = f"{copy.resource} ended on {copy.node} ({copy.word}), and nothing explains it"
                yield Finding(copy.last, "stop", text)

    def _needless_power_offs(self):
        for kind in (Kind.RESET, Kind.FENCED):
            for node in self._terms.nodes:
                for cause in self._run.causes(kind, node):
                    if not self._lost_lock(
                        node, cause.first - self._terms.promise + self._terms.lock_timeout, cause.first
                    ):
                        yield Finding(
                            cause.first, "power", f"{kind} of {node}, which could renew its lock or was disarmed"
                        )

    def _reasons(self):
        """A tie passes on only a reason that is already there, so two needless stops do not explain each other."""
        reasons = {copy: reason for copy in self._run.ended if (reason := self._own_reason(copy))}
        asked = [copy for copy in self._run.ended if self._may_have_been_asked(copy)]
        while more := {c: r for c in asked if c not in reasons and (r := self._tied_reason(c, reasons))}:
            reasons |= more
        return reasons

    def _own_reason(self, copy):
        name, node, when = copy.resource, copy.node, copy.last
        for kind in (*POWER, Kind.FROZEN):
            for cause in self._run.causes(kind, node, when - TICK, when + TICK):
                # What is frozen writes no timestamp, and ends only if the power goes meanwhile.
                if kind in POWER or any(self._run.causes(off, node, when, cause.last + TICK) for off in POWER):
                    return kind
        if any(
            node in (cause.nodes or [node]) for cause in self._run.causes(Kind.KILLED, name, when - TICK, when + TICK)
        ):
            return Kind.KILLED
        if copy.word == "migrated":
            return self._migration(copy)
        if self._needs_the_lock(copy) and self._lost_lock(node, max(when - self._terms.slack, copy.first - TICK), when):
            return "lost lock"
        if not self._may_have_been_asked(copy):
            return None
        if self._run.disarmed(node, when - self._terms.slack, when):
            return Kind.DRAIN if self._run.causes(Kind.DRAIN, node, when - self._terms.slack, when + TICK) else None
        # An order waits for a node or a manager that is away.
        since = max(copy.first - self._terms.slack, when - self._terms.promise - self._terms.slack)
        for kind, target in ((Kind.ASKED, name), (Kind.HELD, name), (Kind.DRAIN, node)):
            if self._run.causes(kind, target, since, when + TICK):
                return kind
        if self._foiled(copy) and (partner := self._partner_was_to_stop(copy)):
            return f"tied to {partner}, whose stop was called off"
        if self._restarted_in_place(copy) and not self._foiled(copy):
            return None
        return self._return(copy) or self._preference(copy)

    def _foiled(self, copy):
        """Whether another node was lost so shortly before that the manager could not know, or just after."""
        first, last = copy.last - self._terms.lock_timeout / 4 - TICK / 2, copy.last + TICK
        others = (spans for node, spans in self._run.reach.storeless.items() if node != copy.node)
        return any(since > first for spans in others for since, _ in spans.within(first, last))

    def _partner_was_to_stop(self, copy):
        """What requires a resource stops first, and cannot take that back if the plan then fails."""
        since = copy.last - self._terms.slack
        for tie in self._run.ties(copy.resource, copy.last):
            for name in tie.resources[1:] if tie.kind == "requires" and tie.resources[0] == copy.resource else ():
                cut = [other._replace(last=copy.last) for other in self._run.during(name, copy.last, copy.last)]
                asked = self._run.causes(Kind.ASKED, name, since, copy.last)
                if any(asked or self._return(other) or self._preference(other) for other in cut):
                    return name
        return None

    def _restarted_in_place(self, copy):
        """That is no move to a better node, unless it was sent to one meanwhile."""
        name, span = copy.resource, (copy.last, copy.last + TICK)
        back = any(other.first > copy.last and other.node == copy.node for other in self._run.during(name, *span))
        return back and all(cause.nodes[0] == copy.node for cause in self._run.causes(Kind.SENT, name, *span))

    def _needs_the_lock(self, copy):
        """What is exclusive does. So does the primary's replica, which is stopped if it cannot be demoted in time."""
        ties = self._run.ties(copy.resource, copy.last)
        roles = [tie.resources[0] for tie in ties if tie.kind == "role"]
        held = [role for name in roles for role in self._run.during(name, copy.last - TICK, copy.last)]
        return any(role.node == copy.node for role in held) or not any(tie.kind == "not exclusive" for tie in ties)

    def _may_have_been_asked(self, copy):
        """What the cluster plans begins with a clean stop. Only one that is ignored, or not heard, ends by force."""
        stubborn = any(tie.kind == "stubborn" for tie in self._run.ties(copy.resource, copy.last))
        frozen = self._run.causes(Kind.FROZEN, copy.node, copy.last - TICK, copy.last + TICK)
        return copy.word != "alive" or stubborn or bool(frozen)

    def _migration(self, copy):
        """It went on elsewhere at once, or a fault hit the hand-over."""
        name, when = copy.resource, copy.last
        if any(other.first > when and other.node != copy.node for other in self._run.during(name, when, when + TICK)):
            return "migration"
        targets = {cause.nodes[0] for cause in self._run.causes(Kind.SENT, name, when - self._terms.promise, when)}
        for target in targets - {copy.node}:
            cut = self._run.causes(Kind.CUT, copy.node, when - TICK, when + TICK)
            hit = [
                c for kind in (*POWER, Kind.FROZEN) for c in self._run.causes(kind, target, when - TICK, when + TICK)
            ]
            if hit or any({copy.node, target} <= set(cause.nodes) for cause in cut):
                return "broken migration"
        return None

    def _lost_lock(self, node, since, when):
        """Whether it had been silent for lock_timeout at some time in between.

        Its last renewal may be a quarter of that older than the fault: a grant's period, or a heartbeat's and a retry.
        """
        needed = 0.75 * self._terms.lock_timeout
        for first, last in self._run.reach.silent[node].within(since, when):
            if min(last, when + TICK / 4) - first >= needed:
                return not self._run.disarmed(node, first, when)
        return False

    def _return(self, copy):
        """What a drain took away goes back, once."""
        away = {copy.node}
        stays = [other for other in self._run.copies[copy.resource] if other.first < copy.first]
        # One that was down when a drain began may have been starting there, with no timestamp yet.
        drains = [cause for node in self._terms.nodes for cause in self._run.causes(Kind.DRAIN, node, last=copy.first)]
        unseen = [cause for cause in drains if not self._run.during(copy.resource, cause.first, cause.first)]
        stays += [copy._replace(node=cause.nodes[0], first=cause.first, last=cause.first) for cause in unseen]
        for earlier in sorted(stays, key=lambda stay: -stay.last):
            drained = self._run.causes(
                Kind.DRAIN, earlier.node, earlier.last - self._terms.promise, earlier.last + TICK
            )
            if drained and earlier.node not in away and self._has_come(earlier.node, copy):
                return "return"
            away.add(earlier.node)
        return None

    def _has_come(self, node, copy):
        """Whether it may have been open to resources just before this copy ended."""
        first = copy.last - self._terms.slack
        # The order to stop may have waited for its own node.
        first = min(
            [first, *(since - TICK for since, _ in self._run.reach.storeless[copy.node].within(first, copy.last))]
        )
        closed = [c for kind in (*POWER, Kind.DRAIN) for c in self._run.causes(kind, node, first, copy.last)]
        return not any(cause.first <= first and copy.last + TICK <= cause.last for cause in closed)

    def _preference(self, copy):
        for tie in self._run.ties(copy.resource, copy.last):
            others = [name for name in tie.resources if name != copy.resource]
            near = [
                c.node
                for name in others
                for c in self._run.during(name, copy.last - self._terms.slack, copy.last + TICK)
            ]
            if tie.kind == "nodes" and copy.node not in tie.nodes and any(self._has_come(n, copy) for n in tie.nodes):
                return "failback"
            if tie.kind == "apart" and not tie.strict and any(tie.same_place(copy.node, node) for node in near):
                return "spreading"
            if tie.kind == "together" and not tie.strict and any(node != copy.node for node in near):
                return "gathering"
        return None

    def _tied_reason(self, copy, reasons):
        for tie in self._run.ties(copy.resource, copy.last):
            follows = tie.kind in ("requires", "beside") and tie.resources[0] == copy.resource
            if not follows and tie.kind not in ("together", "apart"):
                continue
            for name in (name for name in tie.resources if name != copy.resource):
                for other in self._run.copies[name]:
                    if tie.kind == "beside" and other.node != copy.node:
                        continue
                    # What is required stops after what requires it, and one that is down looks for a place.
                    if other in reasons and other.last - self._terms.slack <= copy.last:
                        back = next((later for later in self._run.copies[name] if later.first > other.first), None)
                        if self._passes_on(tie, copy, name, back):
                            return f"tied to {name}"
        return None

    def _passes_on(self, tie, copy, partner, back):
        """`back` is the partner's next copy."""
        if back and back.first + self._terms.slack < copy.last:
            return False
        if tie.kind == "apart":
            # It made way for the partner, unless its node was lost or drained before that could come.
            span = copy.last - self._terms.slack, copy.last + self._terms.promise
            places = [cause.nodes[0] for cause in self._run.causes(Kind.SENT, partner, *span)]
            places += [other.node for other in self._run.during(partner, *span)]
            away = self._run.reach.storeless[copy.node].within(copy.last, copy.last + TICK)
            lost = any(since > copy.last - TICK for since, _ in away)
            return lost or any(tie.same_place(copy.node, place) for place in places)
        # A partner that is restarted in place moves nothing.
        return tie.kind != "together" or back is None or back.node != copy.node or back.first > copy.last
