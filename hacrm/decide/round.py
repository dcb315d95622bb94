"""One round of deciding: changes and the time go in, and commits come out. It has no I/O, clock or randomness.

`Decider._draft` lists the steps. What the decider remembers between rounds only saves work: a new one, given the same
store, carries on.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.config.model import Config
from hacore.config.replicas import node_of_replica
from hacore.frozen import Frozen
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.events import INTERNAL_ERROR, Event, Level
from hacore.records.requests import Answer
from hacore.store.base import Entry
from hacrm.decide.cluster import formats, generations
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.commits import Commit, commits_of
from hacrm.decide.dirty_set import DirtySet
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts
from hacrm.decide.groups import review
from hacrm.decide.groups.autoscale import Window, autoscale, next_sample
from hacrm.decide.invariants import Breach, breaches_of, why_refused
from hacrm.decide.node import newcomers
from hacrm.decide.node.attribute_changes import AttributeChanges
from hacrm.decide.node.condemn import condemn_nodes
from hacrm.decide.node.survey import NodeSurvey
from hacrm.decide.outlooks import outlook_of, schedule
from hacrm.decide.planning.planner import Planner
from hacrm.decide.replicas import election
from hacrm.decide.replicas.ballot import PlannerView
from hacrm.decide.replicas.notices.gates import Gates
from hacrm.decide.replicas.standings import role_over
from hacrm.decide.requests import dispatch, expiry, removal
from hacrm.decide.resource import copies, dependencies, edits, lifetime, orders, probes, stalled, targets
from hacrm.decide.resource.condition import condition_of
from hacrm.decide.resource.edits import Prospects
from hacrm.decide.resource.observe import observe
from hacrm.decide.resource.status import show_status
from hacrm.decide.resource.stops import clear_ordered_stops, review_stops
from hacrm.decide.resource.transitions.election import history_lost
from hacrm.decide.resource.transitions.failures import failures_forgiven
from hacrm.decide.resource.transitions.probes import probes_outdated
from hacrm.decide.resource_index import ResourceIndex

MAX_NAMED_PROBES = 1000
SOON = 0.25


class Decision(Frozen, frozen=True):
    commits: list[Commit]
    wake_at: float | None  # The next round is due at this cluster time, even if nothing changes.


class Decider:
    """Decides for the elected manager. `state` mirrors the store, and changes only through `take` and `use_config`.

    The caller commits each decision, or calls `forget` if it may not have been committed.
    """

    def __init__(self) -> None:
        self.state = State()
        self._values: dict[str, bytes] = {}
        self._windows: dict[str, Window] = {}
        self.forget()

    def forget(self) -> None:
        """Drops all that rests on earlier decisions, so that the next round looks at everything."""
        self._dirty = DirtySet()
        self._planner = Planner()
        self._attributes = AttributeChanges()
        self._nodes = NodeSurvey()
        self._groups = review.SteadyGroups()
        self._index = ResourceIndex()
        self._silent: list[str] = []
        self._lapsed: frozenset[str] = frozenset()
        self._told_damaged: set[str] = set()

    def take(self, changes: Iterable[tuple[str, Entry | None]]) -> None:
        for key, entry in changes:
            if entry is not None and self._values.get(key) == entry.value:
                self.state.revisions[key] = entry.revision
                continue
            if entry is None:
                self._values.pop(key, None)
            else:
                self._values[key] = entry.value
            self.state.apply(key, entry)
            self._dirty.note(key)
            if key.startswith(keys.USAGE):
                self._planner.see_use()

    def use_config(self, head: ConfigHead | None, config: Config) -> None:
        if head != self.state.config_head:
            self.state.use_config(head, config)
            self._dirty.everything = True

    def decide(self, facts: Facts) -> Decision:
        """If the draft breaks an invariant, the round is done again, with the resources concerned left as they are."""
        refused: dict[str, Breach] = {}
        windows, told_damaged = self._windows, set(self._told_damaged)
        draft, wake_at = self._draft(facts, refused)
        while breaches := breaches_of(draft):
            refused |= breaches
            self.forget()
            self._windows, self._told_damaged = windows, set(told_damaged)
            draft, wake_at = self._draft(facts, refused)
        refusal = why_refused(refused)
        if refusal and refusal not in self.state.manager_state.uncommitted:
            draft.tell(INTERNAL_ERROR, f"Internal error in the manager: {refusal}", Level.ERROR)
        return Decision(commits_of(draft, facts.wall, refusal), wake_at)

    def _draft(self, facts: Facts, refused: Mapping[str, Breach]) -> tuple[Draft, float | None]:
        draft = Draft(
            self.state, facts.now, refused, facts.wall, facts.lapsed, facts.overdue, facts.back_at, self._dirty.tallies
        )
        self._dirty.nodes.update(facts.lapsed ^ self._lapsed)
        self._lapsed = facts.lapsed
        self._review_cluster(draft, facts)
        self._dirty.everything |= bool(draft.manager_state.uncommitted)  # What was left out is still to be done.
        self._recall_probed(draft)
        names = self._observe(draft, self._dirty.take(self.state, draft.now))
        names |= self._take_request(draft, facts)
        while woken := self._dirty.woken_by(draft):
            names |= self._observe(draft, woken)
        names |= self._plan(draft)
        self._act(draft, names)
        return draft, self._conclude(draft, facts)

    def _review_cluster(self, draft: Draft, facts: Facts) -> None:
        if generations.enter_generation(draft, facts):
            self._forget_probes(draft)
            for name in self.state.resources:
                draft.change_election(name, history_lost)
                if node_of_replica(name) and role_over(draft, name):
                    draft.change_failures(name, failures_forgiven)  # It may have become the primary since.
        self._planner.stale = self._planner.stale or self._dirty.everything
        self._review_damage(draft)
        held_back = holding_back(draft)
        self._review_nodes(draft, facts)
        self._dirty.everything = self._dirty.everything or held_back != holding_back(draft)

    def _forget_probes(self, draft: Draft) -> None:
        self._dirty.everything = True
        for name in self.state.resources:
            draft.change_probes(name, probes_outdated)

    def _recall_probed(self, draft: Draft) -> None:
        """Marks the resources whose round of probes is complete, or is now held up by other nodes than before."""
        silent = probes.silent_nodes(draft)
        if self._silent and not silent:  # Those that swap what they hold have waited for this, with no round.
            holders = filter(None, map(draft.resource, self._dirty.claims.held))
            self._dirty.resources.update(each.name for each in holders if edits.is_outdated(draft, each))
        if probing := self._index.probing:
            done = probes.round_finished_by_all(draft)
            self._dirty.resources.update(name for name, due in probing.items() if due <= done or silent != self._silent)
        self._silent = silent

    def _review_nodes(self, draft: Draft, facts: Facts) -> None:
        awaited, limits = draft.manager_state.awaited, draft.directive.newcomers
        self._nodes.review(draft, facts)
        if awaited and not draft.manager_state.awaited:
            # A node that was awaited may have sent a guest to one that had probed already.
            self._forget_probes(draft)
        if limits != draft.directive.newcomers:
            self._dirty.nodes.update(limits, draft.directive.newcomers)
        self._dirty.nodes.update(draft.changed_nodes)
        self._dirty.resources.update(self._attributes.review(draft))
        self._planner.see_node_infos(draft, self._nodes.node_infos(draft))
        if holding_back(draft):
            self._planner.suspend()

    def _review_damage(self, draft: Draft) -> None:
        self._told_damaged &= self.state.damaged.keys()
        for key, why in sorted(self.state.damaged.items()):
            if key.startswith(keys.ORDERS):
                copies.replace_damaged(draft, key)
            elif key.startswith(keys.REQUESTS):
                draft.answers[key.removeprefix(keys.REQUESTS)] = Answer(
                    False, f"the manager cannot read this request: {why}"
                )
            if key not in self._told_damaged:
                self._told_damaged.add(key)
                draft.tell("damaged", f"the record {key} in the store cannot be read: {why}", Level.ERROR)

    def _observe(self, draft: Draft, names: Iterable[str]) -> set[str]:
        """Takes in what has happened to these resources. Returns them, and those that a due stop has reached."""
        names = [name for name in names if keys.INSTANCES + name.rpartition("/")[0] not in self.state.damaged]
        if not names:
            return set()
        claims, done = self._dirty.claims, probes.round_finished_by_all(draft)
        for name in names:
            claims.note(draft, name)
        for name in names:
            observe(draft, name, claims, self._planner.node_infos, done)
            stalled.review_move(draft, name)
        for name in names:
            resource = draft.resource(name)
            if resource is not None and not draft.orders(name) and dependencies.hopeless_requirement(draft, resource):
                targets.call_off(draft, name, "what it requires is not running")
        observed = {*names, *self._review_stops(draft, names)}
        self._planner.see_workloads(draft, sorted(observed))
        return observed

    def _review_stops(self, draft: Draft, names: Iterable[str]) -> list[str]:
        """A replica's stop bears on the election, and that on the role's stop. Returns what else was looked at."""
        planner, names = self._planner, list(names)
        prospects = Prospects(self._dirty.claims, planner.reasons, planner.spare)
        reached = review_stops(draft, names, prospects)
        view = PlannerView(planner.node_infos, planner.reasons, planner.spare)
        if parts := election.review_roles(draft, [*names, *reached], view):
            reached += [*parts, *review_stops(draft, parts, prospects)]
            election.review_roles(draft, parts, view)
        return reached

    def _take_request(self, draft: Draft, facts: Facts) -> set[str]:
        """Carries out one request a round, the oldest first, so that each is judged by what the one before it did."""
        state = self.state
        expiry.expire_requests(draft, facts)
        fresh = (each for each in state.requests if each not in draft.answers)
        ripe = [each for each in fresh if dispatch.is_ripe(draft, state.requests[each].command)]
        if not ripe:
            return set()
        oldest = min(ripe, key=lambda each: (state.revisions[keys.REQUESTS + each], each))
        request, mode = state.requests[oldest], (draft.manager_state.stopped, draft.directive.disarmed)
        told, draft.author = len(draft.events), request.shown_author
        answer = draft.answers[oldest] = dispatch.answer(draft, self._planner, request.command)
        if not answer.accepted:
            return set()
        draft.events.insert(told, Event("command", f"{answer.text}{draft.author and f' (asked by {draft.author})'}"))
        self._review_nodes(draft, facts)
        if mode != (draft.manager_state.stopped, draft.directive.disarmed):
            return self._observe(draft, sorted({*draft.catalog.resources, *state.resources}))
        self._dirty.resources.update(answer.resources)
        return self._observe(draft, self._dirty.take(state, draft.now))

    def _plan(self, draft: Draft) -> set[str]:
        if holding_back(draft):
            return set()
        touched = self._planner.advance(draft)
        return {*touched, *self._review_stops(draft, touched)}

    def _act(self, draft: Draft, names: set[str]) -> None:
        """An order that has waited for a step of the notifications is given in the round that takes the step."""
        gates = Gates(draft, self._planner.spare)
        self._give_orders(draft, names, gates)
        while again := gates.advance(names):
            self._give_orders(draft, again, gates)
        for name, time in gates.timers.items():
            self._dirty.timers[name] = min(time, self._dirty.timers.get(name, time))

    def _give_orders(self, draft: Draft, names: set[str], gates: Gates) -> None:
        """Gives each resource its next order, and then its status."""
        claims, planner = self._dirty.claims, self._planner
        others = orders.OtherResources(claims, self._index.migrating, planner.planned, gates)
        for name in sorted(names, key=lambda name: (-getattr(draft.resource(name), "priority", 0), name)):
            wait = orders.give_orders(draft, name, others)
            claims.note(draft, name)
            if lifetime.delete_if_gone(draft, name):
                self._index.drop(name)
                self._dirty.drop(name)
                continue
            outlook = outlook_of(draft, name, wait, planner, claims)
            condition = condition_of(draft, name, outlook)
            show_status(draft, name, condition, outlook)
            self._index.note(draft, name, condition)
            schedule(draft, name, wait, condition, self._dirty)
        clear_ordered_stops(draft, names)
        planner.see_workloads(draft, sorted(names))

    def _conclude(self, draft: Draft, facts: Facts) -> float | None:
        """Decides what follows from all resources together. Returns when to decide again if nothing happens."""
        planner = self._planner
        times = [draft.manager_state.join_until, draft.manager_state.strangers_until, *self._dirty.timers.values()]
        self._call_for_probes(draft)
        condemn_nodes(draft, self._index.stuck)
        removal.review_removals(draft)
        formats.review_format(draft)
        times += self._review_groups(draft, facts)
        times += [record.clone_until for record in map(draft.node, draft.node_names()) if record.clone]
        active = not holding_back(draft)
        quiet = not self._index.busy and not (active and (planner.planned or planner.stale))
        if quiet and draft.manager_state.disarm and not draft.directive.disarmed and not newcomers.owners(draft):
            draft.directive = replace(draft.directive, disarmed=draft.manager_state.disarm)
            draft.tell(
                "disarmed",
                f"the cluster is disarmed ({draft.manager_state.disarm}): nothing is recovered",
                Level.WARNING,
            )
            self._act(draft, self._observe(draft, sorted({*draft.catalog.resources, *self.state.resources})))
        elif quiet and active:
            planner.tidy(draft)
            moved, check_at = planner.balance(draft)
            self._act(draft, {*moved, *self._review_stops(draft, moved)})
            times.append(check_at)
        moving = active and bool(planner.planned or planner.stale)
        head = self.state.config_head
        if head is not None and head.user and head.revision > draft.manager_state.config_revision:
            draft.tell("command", f"config revision {head.revision}: {head.summary} (asked by {head.committer})")
        draft.manager_state = replace(draft.manager_state, moving=moving, config_revision=head.revision if head else 0)
        if (active and planner.stale) or self.state.requests.keys() - draft.answers.keys():
            times.append(draft.now + SOON)
        return min((time for time in times if time is not None), default=None)

    def _review_groups(self, draft: Draft, facts: Facts) -> list[float | None]:
        """Returns when the next trial ends, and the next samples are due."""
        self._windows = autoscale(draft, self._windows, facts.metrics)
        return [review.review_groups(draft, self._index.conditions, self._groups), next_sample(draft)]

    def _call_for_probes(self, draft: Draft) -> None:
        current = self.state.directive.round
        if max(self._index.probing.values(), default=0) > current:
            named = tuple(sorted(self._index.probing)) if len(self._index.probing) <= MAX_NAMED_PROBES else None
            draft.directive = replace(draft.directive, round=current + 1, probe=named)
