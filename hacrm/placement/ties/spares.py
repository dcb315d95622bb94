"""Which replicas are spare: they are not to run, and that is no fault."""

from collections import Counter
from collections.abc import Container, Mapping

from hacrm.placement.model import UP, Access, Mobility, Replica, Workload
from hacrm.placement.ties.options import Options


def spares_of(options: Options, placement: Mapping[str, str | None], unplaced: Container[str]) -> dict[str, str]:
    """Returns each spare replica with the reason. Those in `unplaced` have found no room, so others stand in."""
    chooser = _Chooser(options, placement, unplaced)
    for name in options.families:
        chooser.choose(name)
    return chooser.spare


class _Chooser:
    """Takes each replicated resource after those that it runs beside."""

    def __init__(self, options: Options, placement: Mapping[str, str | None], unplaced: Container[str]) -> None:
        self._options = options
        self._indexed = options.indexed
        self._placement = placement
        self._unplaced = unplaced
        self._done: set[str] = set()
        self._residents = Counter(each.node for each in options.workloads.values())
        self.spare: dict[str, str] = {}

    def choose(self, name: str) -> None:
        if name in self._done:
            return
        self._done.add(name)
        allowed = []
        for workload in self._options.families[name].values():
            if workload.replica is None or workload.mobility is Mobility.LINGERING:
                continue
            if why := self._why_not_there(workload, workload.replica):
                self.spare[workload.name] = why
            else:
                allowed.append((workload, workload.replica))
        if allowed and (count := allowed[0][1].count) is not None:
            ranked = sorted(allowed, key=lambda each: self._rank(*each))
            chosen = ", ".join(sorted(replica.node for _, replica in ranked[:count]))
            for workload, _ in ranked[count:]:
                self.spare[workload.name] = f"{name} has replicas = {count}, which are on {chosen}"

    def _why_not_there(self, workload: Workload, replica: Replica) -> str:
        node = self._indexed.number[replica.node]
        info, runs = self._indexed.node_infos[node], workload.mobility in UP
        if runs and info.access is Access.CLOSED:
            return ""
        # A fault of the node that nobody has asked to be emptied is no reason to stop what works.
        if not info.takes(exclusive=workload.exclusive) and not (runs and info.faulty):
            return f"{info.name} {info.why}"
        for rule in self._indexed.unit_of[workload.name].node_rules:
            # A rule that allows no node at all may have lost its attributes. Like any resource, a replica then stays.
            if rule.strict and not rule.listed >> node & 1 and (rule.listed or not runs):
                return f"rule {rule.name} does not allow it on {info.name}"
        for anchor in workload.beside:
            if anchor in self._options.families:
                self.choose(anchor)
                below = self._options.families[anchor].get(info.name)
                if below is not None and below.name in self.spare:
                    return f"it runs beside {anchor}, which is not to run on {info.name}"
            elif (elsewhere := self._placement.get(anchor)) not in (None, info.name):
                return f"it runs beside {anchor}, which is on {elsewhere}"
        return ""

    def _rank(self, workload: Workload, replica: Replica) -> tuple[object, ...]:
        """The least comes first. Data counts most, and no preference stops a replica that runs."""
        indexed, options = self._indexed, self._options
        node, followers = indexed.number[replica.node], options.followers.get(replica.of, ())
        runs = workload.mobility in UP and replica.seniority > 0
        rules = indexed.unit_of[workload.name].node_rules
        fit = runs or workload.name not in indexed.node_infos[node].unfit
        return (
            workload.name in self._unplaced or not fit or self._lacks_an_anchor(workload, replica),
            not replica.elected,
            not replica.needed,
            not runs,
            not any(each.node == replica.node and each.mobility in UP for each in followers),
            replica.seniority,
            workload.node is None,
            bool(workload.avoid),
            -sum(options.usable(each) >> node & 1 for each in followers),
            -sum(score for rule in rules for score, nodes in rule.scores.items() if nodes >> node & 1),
            workload.last is None,
            0 if workload.node else self._residents[replica.node] + indexed.ballast[node].count,
            replica.node,
        )

    def _lacks_an_anchor(self, workload: Workload, replica: Replica) -> bool:
        families = (self._options.families.get(name) for name in workload.beside)
        below = (family.get(replica.node) for family in families if family is not None)
        return workload.mobility not in UP and any(each is None or each.name in self._unplaced for each in below)
