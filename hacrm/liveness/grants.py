"""Gives a node more time while the store is away, if this manager cannot commit either."""

import asyncio
from math import inf

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.locks import PING, GrantRequest
from hacore.store.base import Put, StoreError
from hacore.waiting import Signal
from hacrm.store_view import StoreView


class Grants:
    """Answers the nodes that ask for more time.

    It grants time only while its own latest trial commit has failed, and it restarts the node's timer before it
    answers. A node that alone is cut off from the store therefore gets no grant.
    """

    def __init__(self, host: Host, view: StoreView) -> None:
        self._host = host
        self._view = view
        self._signal = Signal()
        self._asked = -inf
        self._failing = False
        self._outage_log = LogOnce(host, "outage")

    def answer(self, request: GrantRequest) -> bool:
        if request == PING:
            return True
        now = self._asked = self._host.clock.now()
        self._signal.notify()
        if not self._failing or not self._view.detector.grant(request.node, request.epoch, now):
            return False
        self._outage_log.note("the store takes no commits; nodes that reach every manager are granted time, and run on")
        return True

    async def run(self) -> None:
        """Makes trial commits for as long as nodes are asking."""
        host = self._host
        while True:
            lock_timeout = self._view.config.cluster.lock_timeout
            if host.clock.now() - self._asked > lock_timeout:
                self._failing = False
                await self._signal.wait()
            try:
                await host.store.commit([], [Put(keys.CANARIES + host.config.name, b"")], lock_timeout / 10)
            except StoreError:
                self._failing = True
            else:
                self._failing = False
                self._outage_log.clear("the store takes commits again")
            await asyncio.sleep(lock_timeout / 10)
