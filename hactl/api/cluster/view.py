"""The service's copy of the cluster. Reading is answered from it, so no number of viewers adds to the store's load."""

import asyncio
from collections.abc import Callable
from copy import copy
from dataclasses import fields
from typing import NoReturn

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus, status_of
from hacore.config.model import Config
from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local import last_known
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.nodes import NodeState
from hacore.store.base import StoreError, get
from hacore.store.mirror import Changes, Mirror
from hacore.waiting import Signal
from hactl.api.contract.documents import Silence
from hactl.cli.errors import unreachable
from hactl.client.liveness import silence_limit
from hactl.client.reading import RETRY_FOR, TICK, catch_up_config
from hactl.commands.status import stale_status

KEPT_FOR = 60.0  # Certificates come nearer to their end, although nothing in the store changes.


class ClusterView:
    """Follows the store's live records, and knows when each node and the manager were last heard."""

    def __init__(self, host: Host, on_config: Callable[[], object]) -> None:
        self.changed = Signal()  # A heartbeat is no change.
        self.version = 0
        self.mirror = Mirror(host.store, keys.LIVE, self._take)
        self._host = host
        self._on_config = on_config
        self._damaged: ConfigHead | None = (
            None  # Its config cannot be read, and to try again would only load the store.
        )
        self._state = State(format=host.format)
        self._values: dict[str, bytes] = {}
        self._heard: dict[str, float] = {}
        self._last_commit = host.clock.now()
        self._problem: StoreError | None = None
        self._status: tuple[object, ClusterStatus] | None = None
        self._new_head = Signal()

    async def run(self) -> NoReturn:
        """Loads each new config, and notices a store that has gone quiet. The mirror runs beside this."""
        outage = LogOnce(self._host, "api-store", patience=RETRY_FOR)
        while True:
            try:
                await self._load_config()
                await self._check_contact()
                self._problem = None
            except StoreError as error:
                self._problem = error
            if problem := self.problem:
                self.changed.notify()
                outage.note(f"{unreachable(problem)} What is shown is marked as stale, and nothing can be changed.")
            else:
                outage.clear("The store is back.")
            await self._new_head.wait(TICK)

    @property
    def problem(self) -> StoreError | None:
        """Says why the copy may be out of date."""
        return self.mirror.error or self._problem

    async def loaded(self) -> None:
        """Waits for a config that was just committed, since only that tells what has to be blanked."""
        await self.changed.until(lambda: self.problem or (self.mirror.loaded and self._has_config()))

    def status(self) -> ClusterStatus:
        """Returns the same object while nothing has changed. Raises StoreError if nothing at all is known."""
        now, problem = self._host.clock.now(), self.problem
        silent = now - self._heard.get(keys.LEADER, now) >= silence_limit(self._state)
        basis = (self.version, silent, str(problem), now // KEPT_FOR)
        if self._status is None or self._status[0] != basis:
            self._status = basis, self._status_now(problem, silent=silent)
        return self._status[1]

    @property
    def state(self) -> State:
        """The state as it last was, which the caller must not change."""
        return self._state

    def own_state(self) -> State:
        """Returns a current state that the caller may use up, also in another thread. Raises StoreError."""
        if self.problem or not self.mirror.loaded:
            raise self.problem or StoreError("it has not answered yet")
        own = copy(self._state)
        for field in fields(own):
            if isinstance(table := getattr(own, field.name), dict):
                setattr(own, field.name, dict(table))
        own.format = copy(own.format)
        return own

    def silences(self) -> dict[str, Silence]:
        found = {}
        for name, record in self._state.nodes.items():
            if record.state is NodeState.UNKNOWN and (heard := self._heard.get(keys.LOCKS + name)) is not None:
                lock, quiet = self._state.locks.get(name), self._host.clock.now() - heard
                promise = lock.terms.promise if lock else None
                found[name] = Silence(round(quiet, 1), None if promise is None else round(max(promise - quiet, 0), 1))
        return found

    def _has_config(self) -> bool:
        head = self._state.head
        return head == self._state.config_head or (head is not None and head == self._damaged)

    async def _load_config(self) -> None:
        while not self._has_config():
            state, head = self._state, self._state.head
            if head is None:  # The store was wiped.
                state.use_config(None, Config())
            await catch_up_config(self._host, state)
            self._damaged = head if state.config_head is None else None
            self._on_config()
            self._note_change()

    def _status_now(self, problem: StoreError | None, *, silent: bool) -> ClusterStatus:
        host = self._host
        if problem is None and self.mirror.loaded:
            return status_of(self._state, name=host.config.cluster, silent=silent, now=host.clock.wall())
        problem = problem or StoreError("it has not answered yet")
        if not self.mirror.loaded:
            if (known := last_known.read(host)) is None:
                raise problem
            self._state = known
        return stale_status(host, self._state, problem)

    async def _check_contact(self) -> None:
        """Heartbeats never pause. If none arrives, either every daemon is dead or the watch is."""
        if self.mirror.error or self._host.clock.now() - self._last_commit < silence_limit(self._state):
            return
        leader = await get(self._host.store, keys.LEADER, RETRY_FOR)
        if leader is not None and leader.revision > self.mirror.revision:
            await asyncio.sleep(TICK)
            if leader.revision > self.mirror.revision:
                raise StoreError("its changes no longer arrive")

    def _take(self, changes: Changes) -> None:
        if self._state.format is not self._host.format:  # So far it was what the manager last knew.
            self._state = State(format=self._host.format)
        state, changed = self._state, not changes
        self._last_commit = self._host.clock.now()
        for key, entry in changes:
            if entry is not None and self._values.get(key) == entry.value:
                state.revisions[key] = entry.revision
            else:
                state.apply(key, entry)
                changed |= not key.startswith(keys.USAGE)
                if entry is None:
                    self._values.pop(key, None)
                else:
                    self._values[key] = entry.value
            if key == keys.LEADER or key.startswith(keys.LOCKS):
                self._note_heartbeat(key)
            elif key == keys.CONFIG:
                self._new_head.notify()
        if changed:
            self._note_change()

    def _note_heartbeat(self, key: str) -> None:
        lock = self._state.locks.get(key.removeprefix(keys.LOCKS))
        # The mark of a fence is the manager's write, and no sign of life.
        if key not in self._heard or lock is None or lock.fence_mark is None:
            self._heard[key] = self._last_commit

    def _note_change(self) -> None:
        self.version += 1
        self.changed.notify()
