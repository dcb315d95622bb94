"""One round of deciding: changes and the time go in, commits come out. No I/O, clock or randomness.

What it remembers between rounds only saves work. A new decider, given the same store, carries on.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.config.model import Config, Wanted
from hacore.frozen import Frozen
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.events import Event, Level
from hacore.records.requests import Answer
from hacore.records.resources import ResourceState
from hacore.store.base import Entry
from hacrm.decide.cluster import directive, formats, generations
from hacrm.decide.commits import Commit, commits_of
from hacrm.decide.dirty_set import DirtySet
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts
from hacrm.decide.groups import review
from hacrm.decide.groups.autoscale import Window, autoscale, next_sample
from hacrm.decide.node import newcomers, states
from hacrm.decide.node.condemn import condemn_nodes
from hacrm.decide.planning.node_infos import node_infos_of
from hacrm.decide.planning.planner import Planner
from hacrm.decide.requests import dispatch, removal
from hacrm.decide.resource import copies, dependencies, failures, lifetime, orders, probes, stalled, targets
from hacrm.decide.resource.describe import Outlook, describe
from hacrm.decide.resource.halts import end_halts, review_halts
from hacrm.decide.resource.migration import is_migrating

IN_TRANSIT = (ResourceState.STARTING, ResourceState.STOPPING, ResourceState.MIGRATING)
MAX_NAMED_PROBES = 1000
SOON = 0.25


class Decision(Frozen, frozen=True):
    commits: list[Commit]
    wake_at: float | None  # cluster time


class Decider:
    def __init__(self) -> None:
        self.state = State()
        self._values: dict[str, bytes] = {}
        self._windows: dict[str, Window] = {}
        self.forget()

    def forget(self) -> None:
        """The last decision may not have been committed."""
        self._dirty = DirtySet()
        self._planner = Planner()
        self._busy: set[str] = set()
        self._migrating: set[str] = set()
        self._stuck: set[str] = set()
        self._probing: dict[str, int] = {}  # to the round that each waits for
        self._silent: list[str] = []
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
        draft = Draft(self.state, facts.now)
        self._review_cluster(draft, facts)
        self._dirty.everything |= bool(draft.manager_state.uncommitted)  # what was left out is still to be done
        self._recall_probed(draft)
        names = self._observe(draft, self._dirty.take(self.state, draft.now))
        names |= self._take_request(draft, facts)
        names |= self._plan(draft)
        self._act(draft, names)
        wake_at = self._conclude(draft, facts)
        return Decision(commits_of(draft, facts.wall), wake_at)

    def _review_cluster(self, draft: Draft, facts: Facts) -> None:
        if generations.enter_generation(draft, facts):
            self._forget_probes(draft)
        self._planner.stale = self._planner.stale or self._dirty.everything
        self._review_damage(draft)
        held_back = directive.holding_back(draft)
        self._review_nodes(draft, facts)
        self._dirty.everything = self._dirty.everything or held_back != directive.holding_back(draft)

    def _forget_probes(self, draft: Draft) -> None:
        self._dirty.everything = True
        for name in self.state.resources:
            draft.update(name, probed="", round=None)

    def _recall_probed(self, draft: Draft) -> None:
        """Those whose round of probes is complete, or is now held up by other nodes than before."""
        done = probes.round_done_by_all(draft)
        silent = [node for node in draft.node_names() if draft.live_lock(node) and not draft.responsive(node)]
        self._dirty.resources.update(
            name for name, due in self._probing.items() if due <= done or silent != self._silent
        )
        self._silent = silent

    def _review_nodes(self, draft: Draft, facts: Facts) -> None:
        for name in draft.node_names():
            states.review_node(draft, name, facts)
        awaited, limits = draft.manager_state.awaited, draft.directive.newcomers
        directive.review_cluster(draft)
        if awaited and not draft.manager_state.awaited:
            self._forget_probes(draft)  # a node that was awaited may have sent a guest to one that had probed already
        if limits != draft.directive.newcomers:
            self._dirty.nodes.update(limits, draft.directive.newcomers)
        self._dirty.nodes.update(draft.changed_nodes)
        self._planner.see_node_infos(node_infos_of(draft))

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
        """Take in what has happened to these resources."""
        names = [name for name in names if keys.INSTANCES + name.rpartition("/")[0] not in self.state.damaged]
        claims, done = self._dirty.claims, probes.round_done_by_all(draft)
        for name in names:
            claims.note(draft, name)
        for name in names:
            if (resource := draft.resource(name)) is None:
                lifetime.review_removed(draft, name)
                copies.review_copies(draft, name, claims)
            else:
                lifetime.review_identity(draft, resource)
                copies.review_copies(draft, name, claims)
                orders.adopt_found(draft, resource)
                probes.review_probes(draft, resource, claims, done)
                failures.review_failures(draft, resource)
            targets.review_target(draft, name, self._planner.node_infos)
            stalled.review_move(draft, name)
        for name in names:
            resource = draft.resource(name)
            if resource is not None and not draft.orders(name) and dependencies.hopeless_requirement(draft, resource):
                targets.call_off(draft, name, "what it requires is not running")
        observed = {*names, *review_halts(draft, names)}
        self._planner.see_workloads(draft, sorted(observed))
        return observed

    def _take_request(self, draft: Draft, facts: Facts) -> set[str]:
        """One a round, the oldest first, so that each is judged by what the one before it did."""
        state = self.state
        ripe = [each for each, request in state.requests.items() if dispatch.is_ripe(draft, request.command)]
        if not ripe:
            return set()
        oldest = min(ripe, key=lambda each: (state.revisions[keys.REQUESTS + each], each))
        request, mode = state.requests[oldest], (draft.manager_state.stopped, draft.directive.disarmed)
        told = len(draft.events)
        answer = draft.answers[oldest] = dispatch.answer(draft, self._planner, request.command)
        if not answer.accepted:
            return set()
        draft.events.insert(
            told, Event("command", f"{answer.text}{request.author and f' (asked by {request.author})'}")
        )
        self._review_nodes(draft, facts)
        if mode != (draft.manager_state.stopped, draft.directive.disarmed):
            return self._observe(draft, sorted({*draft.catalog.resources, *state.resources}))
        self._dirty.resources.update(answer.resources)
        return self._observe(draft, self._dirty.take(state, draft.now))

    def _plan(self, draft: Draft) -> set[str]:
        if directive.holding_back(draft):
            self._planner.stale = True
            return set()
        touched = self._planner.advance(draft)
        return {*touched, *review_halts(draft, touched)}

    def _act(self, draft: Draft, names: set[str]) -> None:
        dirty, planner = self._dirty, self._planner
        traffic = orders.OtherResources(dirty.claims, self._migrating, planner.planned)
        for name in sorted(names, key=lambda name: (-getattr(draft.resource(name), "priority", 0), name)):
            waits_for = orders.give_orders(draft, name, traffic)
            dirty.claims.note(draft, name)
            gone = lifetime.bury(draft, name)
            if not gone:
                describe(draft, name, self._outlook(draft, name, waits_for))
            self._file(draft, name, blocked=bool(waits_for), gone=gone)
        end_halts(draft, names)
        planner.see_workloads(draft, sorted(names))

    def _outlook(self, draft: Draft, name: str, waits_for: str) -> Outlook:
        planner, resource = self._planner, draft.resource(name)
        rival = None if resource is None else self._dirty.claims.rival_of(draft, resource)
        return Outlook(waits_for, planner.planned.get(name, ""), planner.reasons.get(name, ""), rival)

    def _file(self, draft: Draft, name: str, *, blocked: bool, gone: bool) -> None:
        record, resource = draft.record(name), draft.resource(name)
        managed = resource is not None and draft.wanted(name) is not Wanted.IGNORED and not draft.directive.disarmed
        blocked = blocked or copies.is_given_away(draft, name)
        for group, member in (
            (self._dirty.blocked, blocked or (managed and not record.probed and record.round is None)),
            (self._busy, record.state in IN_TRANSIT or (record.pending and record.state is not ResourceState.STARTED)),
            (self._migrating, is_migrating(draft, name)),
            (self._stuck, draft.stuck(name) is not None),
        ):
            (group.add if member and not gone else group.discard)(name)
        self._probing.pop(name, None)
        if record.round is not None and not gone:
            self._probing[name] = record.round
        times = (
            failures.next_expiry(draft, resource) if resource is not None else None,
            record.held.until if record.held else None,
            record.backoff.until if record.backoff else None,
        )
        self._dirty.timers.pop(name, None)
        if due := [time for time in times if time is not None and time > draft.now and not gone]:
            self._dirty.timers[name] = min(due)

    def _conclude(self, draft: Draft, facts: Facts) -> float | None:
        """What follows from all resources together. Returns when to decide again if nothing happens."""
        planner = self._planner
        times = [draft.manager_state.join_until, draft.manager_state.strangers_until, *self._dirty.timers.values()]
        self._call_for_probes(draft)
        condemn_nodes(draft, self._stuck)
        removal.review_removals(draft)
        formats.review_format(draft)
        times += self._review_groups(draft, facts)
        times += [record.clone_until for record in map(draft.node, draft.node_names()) if record.clone]
        active = not directive.holding_back(draft)
        quiet = not self._busy and not (active and (planner.planned or planner.stale))
        if quiet and draft.manager_state.disarm and not draft.directive.disarmed and not newcomers.owners(draft):
            draft.directive = replace(draft.directive, disarmed=draft.manager_state.disarm)
            draft.tell(
                "disarmed",
                f"the cluster is disarmed ({draft.manager_state.disarm}): nothing is recovered",
                Level.WARNING,
            )
            self._act(draft, self._observe(draft, sorted({*draft.catalog.resources, *self.state.resources})))
        elif quiet and active:
            moved, check_at = planner.balance(draft)
            self._act(draft, {*moved, *review_halts(draft, moved)})
            times.append(check_at)
        moving = active and bool(planner.planned or planner.stale)
        head = self.state.config_head
        draft.manager_state = replace(draft.manager_state, moving=moving, config_revision=head.revision if head else 0)
        if (active and planner.stale) or self.state.requests.keys() - draft.answers.keys():
            times.append(draft.now + SOON)
        return min((time for time in times if time is not None), default=None)

    def _review_groups(self, draft: Draft, facts: Facts) -> list[float | None]:
        """Returns when the next trial ends, and the next samples are due."""
        self._windows = autoscale(draft, self._windows, facts.metrics)
        return [review.review_groups(draft), next_sample(draft)]

    def _call_for_probes(self, draft: Draft) -> None:
        current = self.state.directive.round
        if max(self._probing.values(), default=0) > current:
            named = tuple(sorted(self._probing)) if len(self._probing) <= MAX_NAMED_PROBES else None
            draft.directive = replace(draft.directive, round=current + 1, probe=named)
