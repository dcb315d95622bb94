"""Keeps the workloads between plans, and knows which of them are at rest.

A linked set is at rest if all of it runs, on open nodes, and no amount of room would make the solver move any of it.
It then counts only as ballast, until one of its workloads, rules or nodes changes. To wake too much costs only time.
"""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from hacore.cluster.catalog import PlacementRule
from hacore.config.model import NodeAffinity, Settings
from hacore.config.selectors import matches
from hacrm.placement.instalments import Instalments
from hacrm.placement.model import NO_BALLAST, Ballast, MoveRefusal, NodeInfo, Plan, Problem, Step, Workload
from hacrm.placement.moves import check_move
from hacrm.placement.resting.dead_end import DeadEnd
from hacrm.placement.resting.links import Key, LinkedSet, RuleIndex, linked_sets, links_of
from hacrm.placement.resting.queues import Queues
from hacrm.placement.resting.verdict import Judged, NeedsWhole, Partial

Amend = Callable[[Problem], Problem]


class Ledger:
    def __init__(self) -> None:
        self.workloads: dict[str, Workload] = {}
        self.node_infos: Mapping[str, NodeInfo] = {}
        self.unjudged = 0  # So many changes of workloads have come since the solver last looked.
        self.residents: dict[str, dict[str, Workload]] = {}  # Those at rest go by node, and then by name.
        self._settings = Settings()
        self._rules = RuleIndex({})
        self._bans: Mapping[str, NodeAffinity] = {}
        self._awake: set[str] = set()
        self._sets: dict[str, LinkedSet] | None = None  # Those that are awake form these, unless that has changed.
        self._resting: dict[Key, LinkedSet] = {}
        self._uneasy: set[str] = set()  # These are at rest, and a change of any node may concern them.
        self._spare: dict[str, str] = {}  # These replicas are at rest without a node, for that reason.
        self._ballast: dict[str, Ballast] = {}
        self._queues = Queues()
        self._instalments = Instalments()
        self.begun, self.more = 0, False  # The last plan was such an `Instalment`.
        self._dead_end: DeadEnd | None = None

    # Changes

    def put(self, name: str, workload: Workload | None) -> None:
        self.wake((name,))
        self.unjudged += 1
        if workload is None or name not in self.workloads or links_of(workload) != links_of(self.workloads[name]):
            self._sets = None
        if workload is None:
            del self.workloads[name]
            self._awake.remove(name)
            self._dead_end = None
        else:
            self.workloads[name] = workload
            self._awake.add(name)

    def use_rules(
        self, rules: Mapping[str, PlacementRule], bans: Mapping[str, NodeAffinity], settings: Settings
    ) -> None:
        if rules is not self._rules.rules or settings is not self._settings:
            self._wake_all()
            self._rules, self._settings = RuleIndex(rules), settings
        if bans != self._bans:
            changed = [key for key in {*bans, *self._bans} if bans.get(key) != self._bans.get(key)]
            self.wake(name for key in changed for name in (bans.get(key) or self._bans[key]).resources)
            self._bans, self._dead_end = bans, None

    def use_nodes(self, node_infos: Mapping[str, NodeInfo], readers: Mapping[str, set[str]]) -> None:
        """`readers` maps each label to the resources of the rules that read it."""
        before, self.node_infos = self.node_infos, node_infos
        if before.keys() != node_infos.keys():
            self._wake_all()
            return
        for name, new in node_infos.items():
            if (old := before[name]) is new or old == new:
                continue
            if old.unwatched != new.unwatched:
                self._wake_all()
            elif replace(old, labels=new.labels) != new:
                self.wake([*self.residents.get(name, ()), *self._uneasy, *self._queues.behind])
                self._dead_end = None
            else:
                self._relabel(name, old.labels, new.labels, readers)

    def _relabel(
        self, node: str, old: Mapping[str, str], new: Mapping[str, str], readers: Mapping[str, set[str]]
    ) -> None:
        for label in [label for label in {*old, *new} if old.get(label) != new.get(label)]:
            selectors = (selector for selector, _ in self._rules.selectors.get(label, ()))
            if label in self._rules.topologies or any(matches(each, old) != matches(each, new) for each in selectors):
                self.wake(readers.get(label, set()).intersection([*self.residents.get(node, ()), *self._uneasy]))
                if self._dead_end and not self._dead_end.holds_with(node, new, label, self._rules):
                    self._dead_end = None

    def wake(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if self._queues.behind and (queued := self._queues.dissolve(key)):
                self._awake.update(queued)
                self._sets = None
            if (linked := self._resting.get(key)) is None:
                continue
            for each in linked.keys:
                del self._resting[each]
            self._awake.update(linked.names)
            self._sets = None
            self._uneasy.difference_update(linked.names)
            for name in linked.names:
                if (node := self.workloads[name].node) is None:
                    del self._spare[name]
                else:
                    self._ballast[node] = self._ballast[node].plus(self.residents[node].pop(name), -1)

    def _wake_all(self) -> None:
        self._awake, self._uneasy, self._dead_end = set(self.workloads), set(), None
        self._resting, self._spare, self._ballast, self.residents = {}, {}, {}, {}
        self._sets, self._queues = None, Queues()

    # Problems

    def awake(self) -> list[Workload]:
        return [self.workloads[name] for name in self._awake]

    def whole(self) -> Problem:
        rules = {**self._bans, **self._rules.rules} if self._bans else self._rules.rules
        workloads = tuple(self.workloads[name] for name in sorted(self.workloads))
        return Problem(tuple(self.node_infos.values()), workloads, rules, self._settings)

    def part(self) -> Problem:
        """Returns the problem with ballast in place of what is at rest."""
        self._awake_sets()
        if self._is_all_awake():
            return self.whole()
        names = sorted(self._awake)
        return Problem(
            tuple(self.node_infos.values()),
            tuple(self.workloads[name] for name in names),
            {**self._bans, **self._rules.among(names)},
            self._settings,
            dict(self._ballast),
        )

    def _awake_sets(self) -> dict[str, LinkedSet]:
        if self._sets is None:
            self._wake_linked(self.awake())
            self._sets = linked_sets(self._rules.keys_of(self.workloads[name] for name in sorted(self._awake)))
        return self._sets

    def _wake_linked(self, workloads: Iterable[Workload]) -> None:
        if not self._is_all_awake():
            keys = (key for _, key in self._rules.keys_of(workloads))
            self.wake([key for key in keys if key in self._resting or key in self._queues.first_of])

    def _is_all_awake(self) -> bool:
        return not (self._resting or self._queues.behind)

    # Plans

    def solve(self, amend: Amend) -> Plan:
        """Returns the plan for the whole problem, but its `placement` may leave out what is at rest.

        `amend` adds to a problem what the workloads do not say themselves.
        """
        self.begun, self.more = 0, False
        solution: Judged | None = None if self._instalments.paused or self._is_all_awake() else self._partial(amend)
        sets = self._awake_sets()
        if solution is None:
            made: list[Judged] = []

            def judged(problem: Problem) -> Judged:
                made.append(Judged(problem, sets))
                return made[0]

            plan, self.begun, self.more = self._instalments.next(amend(self.whole()), judged)
            moved = (name for name, node in plan.placement.items() if node != self.workloads[name].node)
            told = (name for name, why in plan.reasons.items() if why != self._spare.get(name))
            self.wake([*moved, *told, *(name for step in plan.steps for name in step.resources)])
            if self.more or not made:  # A plan in instalments says nothing of what may rest.
                self._dead_end = None
                return plan
            solution = made[0]
            # A search that was cut short may get further from where its own steps lead.
            self._dead_end = solution.dead_end() if plan.exact or not plan.steps else None
        else:
            plan = solution.plan()
            reasons = {**self._spare, **self._queues.reasons(plan), **plan.reasons}
            plan = replace(plan, reasons=reasons, spare=plan.spare.union(self._spare))
        self._put_to_rest(solution, plan, sets)
        return plan

    def tidy(self, amend: Amend) -> None:
        """Puts to rest what has arrived since the last plan, so that the next change does not pay for that."""
        self.unjudged = 0
        if (solution := self._partial(amend)) is not None:
            self._put_to_rest(solution, solution.plan(), self._awake_sets())

    def _partial(self, amend: Amend) -> Partial | None:
        """If it returns None, no queue is left."""
        try:
            solution = Partial(amend(self.part()), self._awake_sets(), self._dead_end, self._queues)
        except NeedsWhole:
            if not self._queues.behind:
                return None
            self.wake(list(self._queues.behind))
            return self._partial(amend)
        self._dead_end = solution.still_dead
        return solution

    def check_move(
        self, resource: str, node: str, supposed: Mapping[str, Workload], amend: Amend
    ) -> Step | MoveRefusal:
        """Judges the move as if the `supposed` workloads were in the problem."""
        changed = {name: each for name, each in supposed.items() if each != self.workloads.get(name)}

        def supposing(problem: Problem) -> Problem:
            workloads = {workload.name: workload for workload in problem.workloads} | changed
            rules = {**self._bans, **self._rules.among(workloads)}
            return replace(amend(problem), workloads=tuple(workloads[each] for each in sorted(workloads)), rules=rules)

        def partial(problem: Problem) -> Partial:
            return Partial(problem, linked_sets(self._rules.keys_of(problem.workloads)), self._dead_end, self._queues)

        self.wake((resource, *changed))
        self._wake_linked(changed.values())
        try:
            return check_move(supposing(self.part()), resource, node, partial)
        except NeedsWhole:
            return check_move(supposing(self.whole()), resource, node)

    def _put_to_rest(self, solution: Judged, plan: Plan, sets: Mapping[str, LinkedSet]) -> None:
        self.unjudged = 0
        restless = solution.restless.union(name for step in plan.steps for name in step.resources)
        restless.update(plan.reasons.keys() - plan.spare)
        for name in sets:
            node = self.workloads[name].node
            if plan.placement[name] != node or (node is None) != (name in plan.spare):
                restless.add(name)
        for linked in set(sets.values()) - {sets[name] for name in restless if name in sets}:
            self._resting.update(dict.fromkeys(linked.keys, linked))
            self._awake.difference_update(linked.names)
            self._sets = None
            for name in linked.names:
                workload = self.workloads[name]
                if name in solution.wishful or workload.replica or workload.beside or workload.requires_any:
                    self._uneasy.add(name)
                if (node := workload.node) is None:
                    self._spare[name] = plan.reasons[name]
                else:
                    self.residents.setdefault(node, {})[name] = workload
                    self._ballast[node] = self._ballast.get(node, NO_BALLAST).plus(workload, 1)
        if queued := list(self._queues.form(solution.indexed, plan, sets)):
            self._awake.difference_update(queued)
            self._sets = None
