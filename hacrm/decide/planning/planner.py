"""Asks the solver when something has changed, and begins the plan's steps as their turn comes.

The plan lives in memory only. The steps that have begun are the records' targets, so the next manager plans afresh.
"""

from collections.abc import Iterable, Mapping
from functools import partial

from msgspec.structs import replace

from hacore.cluster.bans import ban_rules
from hacrm.decide.draft import Draft
from hacrm.decide.planning.node_infos import must_empty
from hacrm.decide.planning.problem import amended, workload_of
from hacrm.decide.resource import shunning, targets
from hacrm.decide.resource.anchors import anchors_on
from hacrm.decide.resource.dependencies import dependents_above, unit_of
from hacrm.decide.resource.migration import moves_live
from hacrm.decide.resource.transitions.failures import node_changed
from hacrm.decide.resource.transitions.placement import (
    drained_from,
    home_forgotten,
    step_begun,
    target_set,
)
from hacrm.placement.balance import imbalance, rebalance
from hacrm.placement.model import Access, Mobility, MoveRefusal, NodeInfo, Plan, Problem, Readiness, Step, Workload
from hacrm.placement.resting.ledger import Amend, Ledger

UNTIDY = 64  # So many changes of workloads are left for the next plan to look at.


class Planner:
    """Holds the solver's last problem and plan. `stale` is set whenever the problem changes in a way not foreseen."""

    def __init__(self) -> None:
        self._ledger = Ledger()
        self._failed: set[str] = set()  # The failures of these may make others wary.
        self._wary: Mapping[str, set[str]] = {}
        self.reasons: Mapping[str, str] = {}
        self.spare: frozenset[str] = frozenset()
        self.planned: dict[str, str] = {}  # Each of these is to move to that node, and has not begun to.
        self.stale = True
        self._steps: dict[int, Step] = {}  # These steps are not finished.
        self._begun: set[int] = set()
        self._expected: dict[str, str | None] = {}  # Begun steps have sent resources to these nodes.
        self._partial = False  # Once its steps are finished, another plan may do more.
        self._unbalanced_since: float | None = None
        self._balance_checked = False

    @property
    def node_infos(self) -> Mapping[str, NodeInfo]:
        return self._ledger.node_infos

    @property
    def workloads(self) -> Mapping[str, Workload]:
        return self._ledger.workloads

    def see_node_infos(self, draft: Draft, node_infos: Mapping[str, NodeInfo]) -> None:
        if node_infos != self.node_infos:
            self._ledger.use_nodes(node_infos, draft.catalog.label_readers)
            self.stale = True

    def suspend(self) -> None:
        """No plan is made for now, and the last one must not stop a replica whose node has come back since."""
        self.stale, self.spare = True, frozenset()

    def see_use(self) -> None:
        self._balance_checked = False

    def see_workloads(self, draft: Draft, names: Iterable[str]) -> None:
        workloads, node_infos = self.workloads, self.node_infos
        for name in names:
            if shunning.makes_wary(draft.record(name).failures):
                self._failed.add(name)
            old, new = workloads.get(name), workload_of(draft, name, node_infos)
            if new == old:
                continue
            self._balance_checked = False
            self._ledger.put(name, new)
            if old is None or new is None or not self._foresaw(old, new):
                self.stale = True

    def _foresaw(self, old: Workload, new: Workload) -> bool:
        if new.name not in self._expected or new.node != self._expected[new.name]:
            return False
        return (new.avoid, new.replica, new.limits) == (old.avoid, old.replica, old.limits)

    def problem(self, draft: Draft) -> Problem:
        return self._brought_up_to_date(draft)(self._ledger.whole())

    def awake(self) -> Iterable[Workload]:
        """Returns the workloads that are not at rest, which include all that are pinned."""
        return self._ledger.awake()

    def check_move(self, draft: Draft, name: str, node: str, supposed: Mapping[str, Workload]) -> Step | MoveRefusal:
        """An operator's word outranks wariness, and goes by declared sizes."""
        amend = self._brought_up_to_date(draft)
        return self._ledger.check_move(
            name, node, supposed, lambda problem: replace(amend(problem), ballast=problem.ballast)
        )

    def tidy(self, draft: Draft) -> None:
        """Call this only while all is quiet."""
        if self._ledger.unjudged > UNTIDY:
            self._ledger.tidy(self._brought_up_to_date(draft))

    def _brought_up_to_date(self, draft: Draft) -> Amend:
        """Tells the ledger what it does not hear of as it happens. Returns what completes its problems."""
        ledger = self._ledger
        ledger.use_rules(draft.catalog.rules, ban_rules(draft.state), draft.settings)
        wary = shunning.wariness(draft, self._failed)
        self._failed = {name for name in self._failed if shunning.makes_wary(draft.record(name).failures)}
        ledger.wake([name for name in {*wary, *self._wary} if wary.get(name) != self._wary.get(name)])
        self._wary = wary
        return partial(amended, draft, wary=wary, resting=ledger.residents)

    def advance(self, draft: Draft) -> list[str]:
        """Returns the resources whose target or reason may have changed."""
        self._finish_steps(draft)
        touched = self._replan(draft) if self.stale else []
        for index, step in self._steps.items():
            if index in self._begun or any(earlier in self._steps for earlier in step.after):
                continue
            if step.node is not None or not self._needs_overdue_node(draft, index):
                self._begun.add(index)
                touched += self.begin(draft, step)
        return touched

    def _needs_overdue_node(self, draft: Draft, index: int) -> bool:
        """Whether the moves that this step makes way for may never be made."""
        if not draft.overdue:
            return False
        chain = {index}
        for later, step in self._steps.items():
            if not chain.isdisjoint(step.after):
                chain.add(later)
        names = {name for each in chain for name in self._steps[each].resources}
        live = {each.name for each in filter(None, map(draft.resource, names)) if moves_live(draft, each)}
        stopping = set(filter(draft.orders, names)) - live.difference(self._steps[index].resources)
        needed = names.union(*(dependents_above(draft, name) for name in stopping))
        nodes = {*map(self.planned.get, names), *(node for name in needed for node in draft.orders(name))}
        return not nodes.isdisjoint(draft.overdue)

    def begin(self, draft: Draft, step: Step) -> tuple[str, ...]:
        for name in step.resources:
            self._send(draft, name, step)
            self.planned.pop(name, None)
        what = ", ".join(step.resources)
        text = f"{what} is placed on {step.node}" if step.node else f"{what} is stopped to let other moves through"
        for name in step.resources:
            draft.tell(
                "placed", f"{text.replace(what, name, 1)}: {step.why}", node=step.node, resource=name, rule=step.rule
            )
        return step.resources

    def _send(self, draft: Draft, name: str, step: Step) -> None:
        source = draft.placement(name).target
        draft.change_placement(name, step_begun, step.node, step.why)
        draft.change_failures(name, node_changed)
        self._expected[name] = step.node
        if source is not None and source in self.node_infos and self.node_infos[source].access is Access.DRAINING:
            draft.change_placement(name, drained_from, source)

    def _finish_steps(self, draft: Draft) -> None:
        for index in sorted(self._begun):
            step = self._steps[index]
            if all(node == step.node for name in step.resources for node in draft.orders(name)):
                self._begun.remove(index)
                del self._steps[index]
                self.stale = self.stale or (self._partial and not self._steps)

    def _replan(self, draft: Draft) -> list[str]:
        plan = self._ledger.solve(self._brought_up_to_date(draft))
        reasons, begun, self.stale = plan.reasons, self._ledger.begun, self._ledger.more
        if self.stale:  # The next instalment may yet find a node, so it is too early to say that none fits.
            known = {*self.reasons, *plan.spare}
            reasons = {name: why for name, why in reasons.items() if name in known or self.workloads[name].node}
        touched = [name for name in {**self.reasons, **reasons} if self.reasons.get(name) != reasons.get(name)]
        touched += [*self.planned, *sorted(self.spare ^ plan.spare)]
        self.reasons, self.spare, self._expected = reasons, plan.spare, self._expected if begun else {}
        self._steps, self._begun = dict(enumerate(plan.steps)), set(range(begun))
        stepped = {name for step in plan.steps for name in step.resources}
        self.planned = {}
        for name, node in plan.placement.items():
            workload = self.workloads[name]
            if node is not None and node != workload.node:
                self.planned[name] = node
            if (node != workload.node or workload.home or workload.node in self.node_infos) and self._reconcile(
                draft, workload, plan
            ):
                touched.append(name)
        # The steps may also leave room for something that has none in this plan.
        unplaced = any(node is None and name not in plan.spare for name, node in plan.placement.items())
        self._partial = unplaced or any(name not in stepped for name in self.planned)
        return [*touched, *self.planned]

    def _reconcile(self, draft: Draft, workload: Workload, plan: Plan) -> bool:
        """Applies what the plan means for a resource apart from any step. Returns whether that changed anything."""
        name, node = workload.name, plan.placement.get(workload.name, workload.node)
        if workload.mobility is Mobility.RESERVED and node != workload.node:
            targets.call_off(draft, name, plan.reasons.get(name, "the plan has changed"))
            return True
        if workload.mobility is not Mobility.RUNNING or node != workload.node or node is None or workload.replica:
            return False
        if self.node_infos[node].access is Access.DRAINING and must_empty(draft, node):
            draft.change_placement(
                name, target_set, None, f"{node} {self.node_infos[node].why}, and no other node fits"
            )
            draft.change_placement(name, drained_from, node)
            return True
        if workload.home is not None and not self._may_yet_return(draft, name, self.node_infos.get(workload.home)):
            # It cannot go back now, and must not do so out of the blue weeks later.
            draft.change_placement(name, home_forgotten)
            return True
        return False

    def _may_yet_return(self, draft: Draft, name: str, home: NodeInfo | None) -> bool:
        """Whether its home is still away, or has yet to prove fit for its unit, as it has just after a boot."""
        if home is None or home.access is not Access.OPEN:
            return home is not None
        return any(
            each in home.wavering
            or each in home.newly_fit
            or (each in home.unfit and draft.catalog.resources[each].node_check is not None)
            or any(map(self._is_coming, anchors_on(draft, draft.catalog.resources[each], home.name)))
            for each in unit_of(draft, name)
        )

    def _is_coming(self, name: str) -> bool:
        replica = self.workloads[name].replica if name in self.workloads and name not in self.reasons else None
        return replica is not None and (replica.readiness is not Readiness.UP or replica.shaky)

    def balance(self, draft: Draft) -> tuple[tuple[str, ...], float | None]:
        """Call this only while all is quiet. Returns the resources that it moved, and when to ask again."""
        settings = draft.settings.rebalance
        due = None if self._unbalanced_since is None else self._unbalanced_since + settings.hold
        if not settings.enabled or (self._balance_checked and (due is None or draft.now < due)):
            return (), due if settings.enabled else None
        self._balance_checked = True
        amend = self._brought_up_to_date(draft)
        if imbalance(amend(self._ledger.part())) <= settings.threshold:
            self._unbalanced_since = None
        elif due is None:
            self._unbalanced_since = draft.now
            return (), draft.now + settings.hold
        elif draft.now < due:
            return (), due
        else:
            self._unbalanced_since = None
            if (step := rebalance(amend(self._ledger.whole()))) is not None:
                return self.begin(draft, step), None
        return (), None
