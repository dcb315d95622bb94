"""The parts of the service that its routes use."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

import msgspec

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus
from hacore.host.seams import Host
from hactl.api.cluster.censor import Censor, private_values
from hactl.api.cluster.changes import Changes
from hactl.api.cluster.live import Broadcast
from hactl.api.cluster.timeline import Timeline
from hactl.api.cluster.view import ClusterView
from hactl.api.contract.documents import ChangeStatus, Frame
from hactl.api.contract.roles import Role
from hactl.api.http.callers import Callers
from hactl.api.http.refusal import Refusal

T = TypeVar("T")

MOST_WAITING = 32
SHARED_DOCUMENTS = 8  # A status, two frames and all events, each with and without blanks.

Plug = Callable[[str, bool], None]  # This switches a node of the demo on or off.


class Service:
    def __init__(self, host: Host, plug: Plug | None = None) -> None:
        self.host = host
        self.plug = plug
        self.view = ClusterView(host, self._current_censor)
        self.timeline = Timeline(host.store, self.view.changed.notify)
        self.broadcast = Broadcast(self.view, self.timeline, host.clock)
        self.callers = Callers(host)
        self.changes = Changes(host, self.view, self.callers.mirror, self.callers.moved)
        self._worker = asyncio.Lock()
        self._waiting = 0
        self._catalog: object = None
        self._private: set[str] = set()
        self._censor = Censor(())
        self._encoded: list[tuple[object, bool, bytes]] = []

    def work(self) -> list[Coroutine[Any, Any, Any]]:
        """Returns what has to run for as long as the service does."""
        mirrors = (self.view.mirror, self.timeline.mirror, self.callers.mirror)
        return [
            *(mirror.run() for mirror in mirrors),
            self.view.run(),
            self.broadcast.run(),
            self.changes.end_earlier(),
        ]

    async def work_out(self, work: Callable[[State], T]) -> T:
        """Runs something slow on a state of its own. One runs at a time, so that viewers can use one core at most."""
        if self._waiting >= MOST_WAITING:
            raise Refusal(429, f"{MOST_WAITING} plans and explanations are waiting, which is the limit. Try again.")
        self._waiting += 1
        try:
            async with self._worker:
                await self.view.loaded()
                state = self.view.own_state()
                return await self.host.machine.offload(lambda: work(state))
        finally:
            self._waiting -= 1

    def encode(self, document: object, role: Role, sent: Sequence[str] = ()) -> bytes:
        """Returns JSON that this role may see. What many ask for at once is encoded once."""
        blanks = role is not Role.ADMIN
        if data := next((data for each, how, data in self._encoded if each is document and how == blanks), None):
            return data
        data = msgspec.json.encode(document)
        if blanks:
            sent = document.about if isinstance(document, ChangeStatus) else sent
            data = self._current_censor().json(data, " ".join(sent))
        if isinstance(document, ClusterStatus | Frame) or document is self.timeline.past():
            self._encoded = [*self._encoded[1 - SHARED_DOCUMENTS :], (document, blanks, data)]
        return data

    def _current_censor(self) -> Censor:
        """Old events may quote an earlier config, so a value stays private for as long as the service runs."""
        state = self.view.state
        if state.catalog is not self._catalog:
            self._catalog = state.catalog
            if not (values := private_values(state)) <= self._private:
                self._private |= values
                self._censor = Censor(self._private)
        return self._censor
