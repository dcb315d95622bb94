"""What the manager would make of a config, up to the point where it asks the solver. `hactl plan` shows the result.

A dry run repeats the manager's own steps on a private `State`, and supposes that the nodes do as they are told: each
stop succeeds, and a copy that is watched under a new name is seen. It has no rule of its own about what runs where.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.config.model import Config, Resource, Wanted
from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.orders import Action, Report, Status
from hacore.records.requests import Answer, Command
from hacore.store.base import Entry
from hacrm.decide.draft import Draft
from hacrm.decide.groups import instances
from hacrm.decide.groups.review import InstanceIndex, record_of, review_groups
from hacrm.decide.planning.node_infos import node_infos_of
from hacrm.decide.planning.planner import Planner
from hacrm.decide.planning.problem import problem_of
from hacrm.decide.replicas.standings import goes_by_score, is_role
from hacrm.decide.requests import dispatch
from hacrm.decide.resource import dependencies, found, targets
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.observe import observe
from hacrm.decide.resource.stops import review_stops
from hacrm.decide.resource.transitions.election import term_begun
from hacrm.decide.resource.transitions.placement import target_set
from hacrm.placement.model import Problem

# The longest chain takes about six rounds: a group leaves, its members stop, its values are freed, a new group takes
# them, and its members find and adopt what was left running.
MAX_ROUNDS = 12


class DryRun(NamedTuple):
    """The problem that the solver would be given, and what the manager would do apart from the solver's steps."""

    problem: Problem
    adopted: Mapping[str, str]  # Each of these is taken over on the node where it already runs.
    left_running: Mapping[str, str]  # Each of these has left the config while ignored, and stays on that node.
    stopped: Mapping[str, str]  # The copy of each of these is stopped, for this reason.
    blocked: Mapping[str, str]  # Each of these cannot start, for this reason, and is not in the problem.


def dry_run(state: State, config: Config) -> DryRun:
    """Takes `state` forward as if `config` had been committed. Afterwards it no longer mirrors the store."""
    run = _Rounds(state)
    if config is not state.config:
        state.use_config(state.config_head, config)
    for _ in range(MAX_ROUNDS):
        if not run.next_round():
            break
    return run.result()


def suppose_request(state: State, command: Command) -> Answer:
    """Answers the command as the manager would, and notes in `state` what it sets in motion. No order is given."""
    draft, planner = Draft(state, state.manager_state.time), Planner()
    planner.see_node_infos(draft, node_infos_of(draft))
    planner.see_workloads(draft, sorted({*state.catalog.resources, *state.resources}))
    planner.advance(Draft(state, draft.now))  # Its answers use the last plan's reasons.
    answer = dispatch.answer(draft, planner, command)
    review_stops(draft, answer.resources)
    _store(draft)
    return answer


def first_state(config: Config) -> State:
    """Returns the state of a new cluster that has this config and its groups' instances, and no nodes yet."""
    state = State(config=config)
    draft = Draft(state, 0.0)
    review_groups(draft, {})
    _store(draft)
    return state


def due_stops(state: State, leaving: Collection[str]) -> dict[str, str]:
    """Returns the resources that have to stop if those in `leaving` stop on their nodes, each with its reason."""
    draft = Draft(state, state.manager_state.time)
    for name in leaving:
        draft.change_placement(name, target_set, None, "")
    review_stops(draft, leaving)
    records = state.resources | draft.changed_records
    return {name: record.stop.reason for name, record in records.items() if record.stop.reason and name in state.orders}


class _Rounds:
    """The rounds of one dry run. A resource is looked at from the round in which the config first touches it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._now = state.manager_state.time
        self._before = state.catalog.resources
        self._first_order = state.manager_state.serial + 1
        self._claims = Claims()
        self._left_running: dict[str, str] = {}
        self._stopped: dict[str, str] = {}
        self._names = {name for name, record in state.resources.items() if record.stop.reason}
        self._names.update(
            name for name, orders in state.orders.items() for each in orders.values() if each.action is not Action.START
        )

    def next_round(self) -> bool:
        """Returns whether the round changed anything."""
        state, draft = self._state, Draft(self._state, self._now)
        resources = draft.catalog.resources
        known = {**resources, **state.orders}
        if resources is not self._before:
            self._names.update(name for name in known if resources.get(name) != self._before.get(name))
        self._names.update(name for name in known if draft.wanted(name) is not Wanted.STARTED)
        if self._names:  # Otherwise nothing is leaving or ignored, so no claim can be in the way.
            for name in {*state.orders, *self._claims.held}:
                self._claims.note(draft, name)
        self._observe(draft, sorted(self._names))
        self._names.update(review_stops(draft, sorted(self._names)))
        review_groups(draft, {})
        _finish_rolls(draft)
        for name in sorted(self._names):
            self._finish_stops(draft, name)
            self._answer_watches(draft, name)
            self._answer_adoption(draft, name)
        return _store(draft)

    def result(self) -> DryRun:
        draft, problem = Draft(self._state, self._now), problem_of(self._state, self._now)
        heirs = {name: heir.name for name in draft.catalog.replicas if (heir := draft.heir_of(name))}
        adopted, blocked = {heir: min(draft.orders(name)) for name, heir in heirs.items()}, {}
        for name, resource in draft.catalog.resources.items():
            main = draft.main(name) if name in self._names else None
            if main is not None and main.action is Action.ADOPT and main.order.id >= self._first_order:
                adopted[name] = main.node
            elif name not in self._state.orders and (why := self._why_blocked(draft, resource)):
                blocked[name] = why
        if left_out := {*blocked, *heirs}:
            problem = replace(problem, workloads=tuple(each for each in problem.workloads if each.name not in left_out))
        return DryRun(problem, adopted, self._left_running, self._stopped, blocked)

    def _observe(self, draft: Draft, names: Iterable[str]) -> None:
        node_infos = node_infos_of(draft)
        for name in names:
            nodes = draft.orders(name)
            observe(draft, name, self._claims, node_infos, None)
            if nodes and draft.is_left_running(name):
                self._left_running[name] = min(nodes)

    def _finish_stops(self, draft: Draft, name: str) -> None:
        """Withdraws the orders of copies that stop for good. One that restarts or moves is left to the solver."""
        if draft.directive.disarmed or draft.wanted(name) is Wanted.IGNORED:
            return
        if draft.stuck(name) or dependencies.stuck_dependent(draft, name):
            return
        found.stop_strays(draft, name)
        resource = draft.resource(name)
        stays_down = (
            resource is None
            or draft.wanted(name) is Wanted.STOPPED
            or dependencies.hopeless_requirement(draft, resource) is not None
            or any(
                all(draft.wanted(part) is Wanted.STOPPED for part in draft.catalog.parts(anchor))
                for anchor in resource.beside
            )
        )
        for copy in draft.copies(name):
            is_stray = copy.action is Action.STOP and copy.order.id >= self._first_order
            if stays_down or is_stray:
                draft.withdraw(name, copy.node)
        if self._state.orders.get(name) and not draft.orders(name):
            self._stopped[name] = draft.record(name).stop.reason
            targets.call_off(draft, name, "")

    def _answer_watches(self, draft: Draft, name: str) -> None:
        """Supposes that a node reports on a new `watch` order what it last said of that copy, under any name."""
        if (resource := draft.resource(name)) is None:
            return
        reports = self._state.reports
        for copy in draft.copies(name):
            if copy.action is Action.WATCH and copy.report is None and copy.order.id >= self._first_order:
                known_as = (name, *self._claims.rivals_of(draft, resource))
                said = (reports[each][copy.node].status for each in known_as if copy.node in reports.get(each, {}))
                report = Report(copy.order.epoch, copy.order.id, next(said, Status.RUNNING))
                reports[name] = {**reports.get(name, {}), copy.node: report}

    def _answer_adoption(self, draft: Draft, name: str) -> None:
        """Supposes that an adopted copy runs on. Until its node says so, no rule could move a role."""
        if (copy := draft.copy(name, Action.ADOPT)) and copy.order.id >= self._first_order:
            report = Report(copy.order.epoch, copy.order.id, Status.RUNNING)
            self._state.reports[name] = {**self._state.reports.get(name, {}), copy.node: report}
            role = copy.order.resource
            if is_role(role) and goes_by_score(role) and draft.election(name).term != copy.order.id:
                draft.change_election(name, term_begun, copy.node, copy.order.id)

    def _why_blocked(self, draft: Draft, resource: Resource) -> str:
        if draft.wanted(resource.name) is not Wanted.STARTED:
            return ""
        rival = self._claims.rival_of(draft, resource)
        if rival is None or draft.heir_of(rival.name):
            return ""
        if draft.is_left_running(rival.name) or draft.stuck(rival.name):
            return f"{rival.name} has to stop first: {rival.why}"
        return ""


def _finish_rolls(draft: Draft) -> None:
    """The manager gives a new template to one instance at a time. Unless that has halted, all of them get it."""
    if draft.directive.disarmed:
        return
    instance_index = InstanceIndex(draft)
    for name, group in draft.state.config.groups.items():
        record = record_of(draft, name, group)
        if record.settled or record.halted:
            continue
        for index, instance in instance_index.staying(name).items():
            if f"{keys.INSTANCES}{name}/{index}" in draft.other_records:
                continue  # This round has changed it already.
            values = instances.with_values(group, instance.values, instance_index.taken)
            if values is not None:
                new = instances.rendered(name, group, index, replace(instance, values=values), instance.template)
                if new != instance:
                    instance_index.put(name, index, new)


def _store(draft: Draft) -> bool:
    """Writes the draft's changes into its state, as a commit would. Returns whether there were any."""
    state = draft.state
    state.manager_state = draft.manager_state
    state.resources.update(draft.changed_records)
    state.nodes.update(draft.changed_nodes)
    for name, orders in draft.changed_orders.items():
        if orders:
            state.orders[name] = orders
        else:
            state.orders.pop(name, None)
    for key, record in draft.other_records.items():
        state.apply(key, None if record is None else Entry(encode(record), state.revisions.get(key, 0)))
    return bool(draft.changed_records or draft.changed_orders or draft.other_records)
