"""Asks the other host how it stands, and measures its silence."""

from math import inf

from hacore.host.seams import Host
from hacore.records.two_hosts import Statement
from hacrm.store_view import StoreView


class Contact:
    """Only an answer shows that the other host can be talked to, so a link that works one way is silence for both."""

    def __init__(self, host: Host, view: StoreView, address: str, name: str) -> None:
        self._host = host
        self._view = view
        self._address = address
        self._name = name
        # Silence counts only up to the end of the time that the last question had, so a stall of this process is none.
        self._quiet_since = self._listening_until = host.clock.now()
        self.unheard_since = host.clock.now()  # An earlier manager may have had an answer until it ended.
        self.halrm_heard = -inf
        self.last: Statement | None = None
        self.stranger = ""  # A host of this name answers at the other's address.

    async def ask(self, timeout: float) -> Statement | None:
        host = self._host
        assert host.peers is not None
        now = host.clock.now()
        self._quiet_since += max(0.0, now - self._listening_until)
        self._listening_until = now + timeout
        statement = await host.peers.question(self._address, timeout)
        if statement is None:
            return None
        self._quiet_since = host.clock.now()
        self.stranger = "" if statement.name == self._name else statement.name
        if self.stranger:
            return None
        self.unheard_since, self.last = self._quiet_since, statement
        return statement

    @property
    def unanswered(self) -> float:
        """Returns for how long questions have got no answer."""
        return max(0.0, min(self._host.clock.now(), self._listening_until) - self._quiet_since)

    @property
    def silence(self) -> float:
        """Returns for how long nothing at all has come. While the two are paired, each commit comes from both."""
        return min(self.unanswered, self._host.clock.now() - max(self._view.detector.last_commit, self.halrm_heard))
