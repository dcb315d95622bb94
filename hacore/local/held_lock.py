"""The rule for how long a node may run resources. It does no I/O, and every program that asks goes by it."""

from math import inf

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.records.locks import Lock, Terms


class HeldLock(Frozen, frozen=True):
    """A node's own view of its lock, in one epoch.

    While a change of terms is unconfirmed, the store may hold either the old or the new ones, so the stricter side of
    every term holds. Once `over` is set, nothing renews the epoch.
    """

    lock: Lock  # This is known to be committed.
    revision: int  # This is the revision of the last commit that is known.
    renewed: float  # This is when the last successful heartbeat, or the last granted request for time, was sent.
    proposed: Lock | None = None  # This change may or may not be committed.
    over: str = ""  # This says why the epoch is over. Once it is set, it stays.
    committed: float = 0.0  # This is when the last successful heartbeat was sent. A grant does not move it.

    @property
    def _terms(self) -> tuple[Terms, ...]:
        return (self.lock.terms,) if self.proposed is None else (self.lock.terms, self.proposed.terms)

    @property
    def lock_timeout(self) -> float:
        if self.proposed is None:  # This is the usual case, and every heartbeat asks dozens of times.
            return self.lock.terms.lock_timeout
        return min(terms.lock_timeout for terms in self._terms)

    @property
    def stop_grace(self) -> float:
        if self.proposed is None:
            return self.lock.terms.stop_grace
        return min(terms.stop_grace for terms in self._terms)

    @property
    def watchdog(self) -> float | None:
        """Returns the longest watchdog timeout that the promise allows for, or None if there is no promise."""
        if self.proposed is None:
            return self.lock.terms.watchdog
        return min((terms.watchdog for terms in self._terms if terms.watchdog is not None), default=None)

    @property
    def armed(self) -> bool:
        return self.lock.terms.armed or (self.proposed is not None and self.proposed.terms.armed)

    @property
    def until(self) -> float:
        """Returns the time at which the lock lapses. The lock of a node that makes no promise never does."""
        return inf if self.watchdog is None else self.renewed + self.lock_timeout

    @property
    def deadline(self) -> float | None:
        """Returns the time by which everything must have stopped, or else the watchdog resets the host."""
        return None if self.watchdog is None else self.until + self.stop_grace

    @property
    def limit(self) -> float:
        """Returns for how long after the last heartbeat grants count."""
        return min((terms.limit for terms in self._terms if terms.limit is not None), default=inf)

    @property
    def managers(self) -> list[str]:
        """Returns the addresses of the managers that must all grant a request for more time.

        If either the committed or the proposed list is empty, any manager may end the epoch. Then no grant counts, and
        this returns no address.
        """
        # Where two managers give one address, its answer would pass for both.
        if not all(0 < len(terms.grantors) == len(set(terms.grantors.values())) for terms in self._terms):
            return []
        return sorted({address for terms in self._terms for address in terms.grantors.values()})


def checked(held_lock: HeldLock, now: float) -> HeldLock:
    """Returns the held lock, marked as over if it has lapsed by now."""
    if held_lock.over or now < held_lock.until:
        return held_lock
    return replace(held_lock, over=f"no heartbeat has succeeded for {now - held_lock.renewed:.1f}s")


def renewed(held_lock: HeldLock, sent: float, now: float) -> HeldLock:
    """Extends the lock from the time at which the heartbeat was sent, unless it lapsed before the answer came."""
    held_lock = checked(held_lock, now)
    if held_lock.over:
        return held_lock
    return replace(held_lock, renewed=max(held_lock.renewed, sent), committed=max(held_lock.committed, sent))


def granted(held_lock: HeldLock, asked: float, now: float) -> HeldLock:
    """Extends the lock as a heartbeat that was sent at `asked` would, but not beyond the limit of either list."""
    held_lock = checked(held_lock, now)
    counts_from = min(asked, held_lock.committed + held_lock.limit)
    return held_lock if held_lock.over or counts_from <= held_lock.renewed else replace(held_lock, renewed=counts_from)


def confirmed(held_lock: HeldLock, lock: Lock, revision: int, now: float) -> HeldLock:
    """Records that the store holds `lock`. A proposal stays open until it is seen there, since it may commit late."""
    held_lock = checked(held_lock, now)
    proposed = None if lock == held_lock.proposed else held_lock.proposed
    return replace(held_lock, lock=lock, revision=revision, proposed=proposed)


def proposing(held_lock: HeldLock, wanted: Lock, now: float) -> HeldLock:
    """Proposes the wanted lock under a new number, or returns the held lock unchanged if that has to wait.

    Only one change is open at a time. It is proposed only right after a heartbeat, because shorter terms hold at once,
    and must not end the epoch on the spot.
    """
    if held_lock.proposed is not None or wanted == held_lock.lock:
        return held_lock
    if now - held_lock.renewed > min(wanted.terms.lock_timeout, held_lock.lock_timeout) / 4:
        return held_lock
    terms = replace(wanted.terms, number=held_lock.lock.terms.number + 1)
    return replace(held_lock, proposed=replace(wanted, terms=terms))
