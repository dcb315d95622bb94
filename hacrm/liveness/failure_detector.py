"""Measures how long each node's lock has stood at one revision, by this manager's own clock. It does no I/O."""

from dataclasses import dataclass

from hacore.records.codec import Damaged, decode
from hacore.records.locks import DRIFT, Lock
from hacore.store.base import Entry


@dataclass
class LastHeartbeat:
    """Holds the newest revision of a node's lock that this manager has seen, and when it saw it."""

    lock: Lock
    entry: Entry
    since: float  # when this revision was first seen, or the node was last granted time
    heard: bool  # the lock has been written while this manager was watching
    silent: bool = False  # the store has gone on committing for half a `lock_timeout` without a newer revision
    ending: bool = False  # an end of this revision has been sent, and may commit at any time


class FailureDetector:
    """Keeps a timer for each node's lock.

    A timer never starts before the heartbeat was sent or the grant was asked for, so the promise that is counted from
    it never ends too early. No grant is given for an epoch that this manager may already have ended.
    """

    def __init__(self, now: float) -> None:
        self.heartbeats: dict[str, LastHeartbeat] = {}
        self.primed = False  # the first read is done
        self.last_commit = now  # when the store was last seen to commit
        self.back_at = now  # when it was first seen to do so after an outage

    def see_commit(self, now: float, lock_timeout: float) -> None:
        if now - self.last_commit > lock_timeout / 2:
            self.back_at = now
        self.last_commit = now

    def committing_since(self, now: float, lock_timeout: float) -> float:
        """Returns when the store last came back. While it stalls, that is not before now."""
        return now if now - self.last_commit > lock_timeout / 4 else self.back_at

    def see_lock(self, node: str, entry: Entry | None, now: float) -> bool:
        """Takes in a write to the node's lock. Returns False if it is an ordinary heartbeat, which is no news."""
        earlier = self.heartbeats.pop(node, None)
        if entry is None:
            return True
        if earlier is not None and earlier.entry.value == entry.value:
            self.heartbeats[node] = LastHeartbeat(earlier.lock, entry, now, heard=True)
            return earlier.silent or not earlier.heard
        try:
            lock = decode(entry.value, Lock)
        except Damaged:
            return True
        # A fence mark is not a sign of life: the promise still counts from the heartbeat that it replaced.
        marked = earlier is not None and lock.fence_mark == earlier.entry.revision
        self.heartbeats[node] = LastHeartbeat(lock, entry, earlier.since if earlier and marked else now, self.primed)
        return True

    def quiet_since(self, heartbeat: LastHeartbeat) -> float:
        """Returns when the node's silence began. Silence during an outage of the store does not count."""
        return max(heartbeat.since, self.back_at)

    def silent(self) -> frozenset[str]:
        for heartbeat in self.heartbeats.values():
            if self.last_commit - self.quiet_since(heartbeat) >= heartbeat.lock.terms.lock_timeout / 2:
                heartbeat.silent = True
        return frozenset(node for node, heartbeat in self.heartbeats.items() if heartbeat.silent)

    def overdue(self, lock_timeout: float) -> frozenset[str]:
        """Returns the nodes that have missed two heartbeats. They may be dead, long before they are called silent."""
        due = self.last_commit - lock_timeout / 4
        return frozenset(node for node, each in self.heartbeats.items() if each.since <= due and not each.lock.ended)

    def lapsed(self) -> frozenset[str]:
        """Returns the nodes that have been silent for their whole `lock_timeout`."""
        return frozenset(
            node
            for node, each in self.heartbeats.items()
            if each.silent and self.last_commit - self.quiet_since(each) >= each.lock.terms.lock_timeout
        )

    def knows_all(self, lock_timeout: float) -> bool:
        """Whether every lock is known to be alive, silent or ended.

        The cluster's `lock_timeout` limits the wait, even for a node that has lengthened its own while halrm restarts.
        """
        silent = self.silent()
        return all(
            each.heard
            or each.lock.ended
            or node in silent
            or self.last_commit - self.quiet_since(each) >= lock_timeout / 2
            for node, each in self.heartbeats.items()
        )

    def promise_ends(self, node: str, manager: str) -> float | None:
        """Returns when this manager may end the node's epoch by time, or None if it may not."""
        heartbeat = self.heartbeats[node]
        terms = heartbeat.lock.terms
        if heartbeat.lock.ended or terms.promise is None:
            return None
        if not terms.managers or manager in terms.grantors:
            return heartbeat.since + terms.promise
        # This manager is not asked, so it must allow for every grant that the others may give.
        return None if terms.limit is None else heartbeat.since + terms.limit * DRIFT + terms.promise

    def grant(self, node: str, epoch: str, now: float) -> bool:
        """Restarts the node's timer, unless its epoch may be over. Returns whether the time is granted."""
        heartbeat = self.heartbeats.get(node)
        if heartbeat is None:
            return True  # its timer starts when its lock is first seen, which is later still
        if heartbeat.lock.epoch == epoch and (heartbeat.lock.ended or heartbeat.ending or heartbeat.lock.fence_mark):
            return False
        heartbeat.since = now
        return True
