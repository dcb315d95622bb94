"""From what PostgreSQL's primary says over time, to what the manager has to know of its standbys. Pure."""

from hacore.records.replication import Lead, Sending
from halrm.seams import Senders

STALL = 3.0  # A standby that is behind, and gets no further for this long, is no longer waited for.
LAG_REPORTS = 2.0  # Each new figure costs a write to the store, so they are this far apart, and are rounded.
LEAST_LAG = 2**16


class Standbys:
    """What the primary has seen of its standbys in one term."""

    def __init__(self, term: int, now: float) -> None:
        self._term = term
        self._connecting_until = now + STALL
        self._flushed: dict[str, int] = {}  # It keeps a standby that has gone, whose lag then grows.
        self._moved: dict[str, float] = {}  # Each one last got further, or had everything, at this time.
        self._lags: dict[str, int] = {}
        self._lags_due = now
        self._barrier = 0, 0  # The list with this serial was in force by this place in the WAL.
        self._proved = 0

    def report(self, lead: Lead, senders: Senders, now: float) -> Sending:
        end = senders.position[-1]
        for node, flushed in senders.flushed.items():
            if flushed >= end or flushed != self._flushed.get(node):
                self._moved[node] = now
        if now >= self._lags_due or senders.flushed.keys() - self._lags.keys():
            self._lags = {
                node: _rounded(end - each) for node, each in sorted((self._flushed | senders.flushed).items())
            }
            self._lags_due = now + LAG_REPORTS
        self._flushed |= senders.flushed
        self._prove(lead, senders)
        streaming = tuple(sorted(node for node in senders.flushed if now - self._moved[node] < STALL))
        if streaming:
            self._connecting_until = now
        known = streaming if now >= self._connecting_until else None
        origin = senders.position[:-1]
        return Sending(
            self._term, origin, senders.fork, self._proved, known, self._lags, senders.restart, senders.problem
        )

    def _prove(self, lead: Lead, senders: Senders) -> None:
        """Commits from before the list may be on none of its standbys, until one has the WAL up to the barrier."""
        if not senders.in_force:
            self._barrier, self._proved = (0, 0), 0
            return
        if self._barrier[0] != lead.serial:
            self._barrier = lead.serial, senders.position[-1]
        if any(senders.flushed.get(node, -1) >= self._barrier[1] for node in lead.listed):
            self._proved = lead.serial


def _rounded(lag: int) -> int:
    """Rounds up to a power of two, so that no standby seems nearer than it is by more than `LEAST_LAG`."""
    return 0 if lag < LEAST_LAG else 1 << (lag - 1).bit_length()
