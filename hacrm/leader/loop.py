"""The elected manager decides, commits the decision, and waits until it sees that commit in its copy of the store."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from hacore.collector import collector_paused
from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ManagerState
from hacore.records.codec import Damaged, decode
from hacore.records.events import Level
from hacore.store.base import AtRevision, Entry, Guard, Put, StoreError
from hacore.store.limits import BadCommit
from hacore.store.mirror import Changes
from hacore.waiting import Signal, first
from hacrm.decide.commits import MAX_TEXT, Commit
from hacrm.decide.facts import Facts, StoreMark
from hacrm.decide.round import Decider, Decision
from hacrm.fencing.executor import FenceExecutor
from hacrm.leader.store_marks import StoreMarks
from hacrm.store_view import StoreView

ATTEMPT = 2.0
RETRY = 0.05
HEARTBEATS = (keys.LOCKS, keys.LEADER)


class LeaderLoop:
    """Feeds the store's changes to the decider, and commits what it decides, for one term of the elected manager.

    One round runs at a time. Every commit is guarded on the election and on the revision of the manager's state. If a
    commit fails, the decider forgets that decision and decides again. A heartbeat causes a round only if it changes
    which nodes are silent, or was overdue in the last round.
    """

    def __init__(
        self,
        host: Host,
        view: StoreView,
        fencing: FenceExecutor,
        leader_guard: Guard,
        metrics: Callable[[], Mapping[str, float]],
    ) -> None:
        self._host = host
        self._view = view
        self._fencing = fencing
        self._leader_guard = leader_guard
        self._metrics = metrics
        self._decider = Decider()
        self._signal = Signal()
        self._changes: dict[str, Entry | None] = {}
        self._beats: dict[str, bytes | None] = {}
        self._due = True
        self._last_silent: tuple[frozenset[str], frozenset[str]] | None = None  # as in the last round
        self._overdue: frozenset[str] = frozenset()  # likewise
        self._stalled = LogOnce(host, "manager", patience=10.0)
        self._uncommitted = LogOnce(host, "manager")
        self._offset = self._cluster_time() - view.manager_state_seen  # cluster time minus this host's clock
        self._marks = StoreMarks(host.store, lambda: host.clock.now() + self._offset)

    def _cluster_time(self) -> float:
        with suppress(Damaged, KeyError):
            return decode(self._view.mirror.entries[keys.MANAGER_STATE].value, ManagerState).time
        return 0.0

    async def run(self) -> None:
        await first(self._rounds(), self._marks.run())

    async def _rounds(self) -> None:
        view = self._view
        # These two go together. A copy that was made any earlier could hold a key whose deletion nobody heard of.
        view.listeners.append(self._on_change)
        self._changes = dict(view.mirror.entries)
        self._fencing.on_news = lambda: self._on_change(())
        try:
            await self._signal.until(lambda: view.detector.knows_all(view.config.cluster.lock_timeout))
            while True:
                wake_at = await self._round() if view.ready else None
                wait = None if wake_at is None else wake_at - self._offset - self._host.clock.now() + 1e-6
                await self._signal.until(lambda: self._due and view.ready, None if wait is None else max(wait, 0))
        finally:
            view.listeners.remove(self._on_change)

    def _on_change(self, changes: Changes) -> None:
        due, beat = not changes, False
        for key, entry in changes:
            self._changes[key] = entry
            if key.startswith(HEARTBEATS):
                value = None if entry is None else entry.value
                due = due or self._beats.get(key) != value or key.removeprefix(keys.LOCKS) in self._overdue
                beat = beat or key == keys.LEADER
                self._beats[key] = value
            else:
                due = True
        if due or (beat and self._silence() != self._last_silent) or self._last_silent is None:
            self._due = True
            self._signal.notify()

    def _silence(self) -> tuple[frozenset[str], frozenset[str]]:
        """Returns the silent nodes, and those of them whose locks have lapsed."""
        silent = self._view.detector.silent()
        return silent, silent and self._view.detector.lapsed()

    async def _round(self) -> float | None:
        """Decides once and commits. Returns the cluster time at which to decide again even if nothing changes."""
        view, clock = self._view, self._host.clock
        changes, self._changes, self._due = self._changes, {}, False
        head, config = view.follower.head, view.config
        silent, lapsed = self._last_silent = self._silence()
        self._overdue = view.detector.overdue(config.cluster.lock_timeout)
        facts = Facts(
            clock.now() + self._offset,
            clock.wall(),
            silent,
            dict(self._fencing.problems),
            dict(self._fencing.tried),
            dict(self._metrics()),
            store_marks=self._marks.recent(),
            lapsed=lapsed,
            overdue=self._overdue,
            back_at=view.detector.committing_since(clock.now(), config.cluster.lock_timeout) + self._offset,
        )

        @collector_paused()
        def decide() -> Decision | str:
            self._decider.take(sorted(changes.items()))
            self._decider.use_config(head, config)
            return self._obstacle() or self._decider.decide(facts)

        decision = await self._host.machine.offload(decide)
        if isinstance(decision, str):
            self._stalled.note(f"the manager decides nothing: {decision}")
            return facts.now + 1
        self._stalled.clear()
        if not await self._commit(decision.commits):
            self._decider.forget()
            await self._next_commit_seen()
            self._due = True
        return decision.wake_at

    def _obstacle(self) -> str:
        state = self._decider.state
        # Damage to the identity must not cost a failover: the manager's state still names the generation.
        if state.identity is None and not (keys.IDENTITY in state.damaged and state.manager_state.generation):
            return "no halrm has started yet"
        if state.identity is not None and state.identity.restoring:
            return "`hactl restore` has not finished; if it was cut short, run it again"
        if state.config_head is None and (
            state.manager_state.config_revision or state.orders or keys.CONFIG in state.damaged
        ):
            return "the config is gone from the store, or damaged; run `hactl apply`"
        return ""

    async def _commit(self, commits: list[Commit]) -> bool:
        """Commits in order, and returns whether all took effect.

        Each commit is guarded on the manager's state, so of two that rest on the same state at most one takes effect.
        """
        revision: int | None = self._decider.state.revisions.get(keys.MANAGER_STATE, 0)
        for commit in commits:
            guards = [self._leader_guard, AtRevision(keys.MANAGER_STATE, revision or 0), *commit.guards]
            sent = self._host.clock.now() + self._offset
            try:
                revision = await self._host.store.commit(guards, commit.writes, ATTEMPT)
            except BadCommit as error:
                self._uncommitted.note(f"the manager cannot commit its decision: {error}", Level.ERROR)
                await self._publish(str(error)[:MAX_TEXT], revision or 0)
                return False
            except StoreError:
                return False
            if revision is None:
                return False
            self._marks.note(StoreMark(sent, revision - 1))
            for event in commit.events:
                self._host.log(event)
        if commits:
            await self._view.mirror.reach(revision or 0)
        self._uncommitted.clear()
        return True

    async def _publish(self, problem: str, revision: int) -> None:
        """Writes the problem into the manager's state, for `hactl status`. The next committed decision clears it."""
        await self._view.mirror.reach(revision)
        entry = self._view.mirror.entries.get(keys.MANAGER_STATE)
        with suppress(Damaged, StoreError):
            manager_state = ManagerState() if entry is None else decode(entry.value, ManagerState)
            if not manager_state.uncommitted:
                value = self._decider.state.format.encode(replace(manager_state, uncommitted=problem))
                guards = [self._leader_guard, AtRevision(keys.MANAGER_STATE, entry.revision if entry else 0)]
                await self._host.store.commit(guards, [Put(keys.MANAGER_STATE, value)], ATTEMPT)

    async def _next_commit_seen(self) -> None:
        """Deciding again is pointless until the store has been heard from."""
        await self._view.mirror.reach(self._view.mirror.revision + (not self._due))
        await self._signal.wait(RETRY)
