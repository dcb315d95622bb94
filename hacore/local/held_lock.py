"""For how long a node may run resources. Pure."""

from math import inf

from msgspec.structs import replace

from hacore.frozen import Frozen
from hacore.records.locks import Lock, Terms


class HeldLock(Frozen, frozen=True):
    """A node's own view of its epoch. While a change is unconfirmed, the stricter side of every term holds."""

    lock: Lock  # known to be committed
    revision: int  # of the last commit known
    renewed: float  # when the last heartbeat that succeeded, or plea that was granted, was sent
    proposed: Lock | None = None  # may or may not be committed
    over: str = ""  # why. Once set, it stays

    @property
    def _terms(self) -> tuple[Terms, ...]:
        return (self.lock.terms,) if self.proposed is None else (self.lock.terms, self.proposed.terms)

    @property
    def lock_timeout(self) -> float:
        return min(terms.lock_timeout for terms in self._terms)

    @property
    def stop_grace(self) -> float:
        return min(terms.stop_grace for terms in self._terms)

    @property
    def watchdog(self) -> float | None:
        """The longest timeout that the promise allows for. None if there is no promise."""
        return min((terms.watchdog for terms in self._terms if terms.watchdog is not None), default=None)

    @property
    def until(self) -> float:
        return inf if self.watchdog is None else self.renewed + self.lock_timeout

    @property
    def deadline(self) -> float | None:
        return None if self.watchdog is None else self.until + self.stop_grace

    @property
    def managers(self) -> list[str]:
        """The addresses that must all grant a plea. If either list is empty, any manager may end the epoch."""
        # Where two managers give one address, its answer would pass for both.
        if not all(0 < len(terms.managers) == len(set(terms.managers.values())) for terms in self._terms):
            return []
        return sorted({address for terms in self._terms for address in terms.managers.values()})


def checked(held_lock: HeldLock, now: float) -> HeldLock:
    if held_lock.over or now < held_lock.until:
        return held_lock
    return replace(held_lock, over=f"no heartbeat has succeeded for {now - held_lock.renewed:.1f}s")


def renewed(held_lock: HeldLock, sent: float, now: float) -> HeldLock:
    held_lock = checked(held_lock, now)
    return held_lock if held_lock.over else replace(held_lock, renewed=max(held_lock.renewed, sent))


def confirmed(held_lock: HeldLock, lock: Lock, revision: int, now: float) -> HeldLock:
    held_lock = checked(held_lock, now)
    proposed = None if lock == held_lock.proposed else held_lock.proposed
    return replace(held_lock, lock=lock, revision=revision, proposed=proposed)


def proposing(held_lock: HeldLock, wanted: Lock, now: float) -> HeldLock:
    """One change at a time, and only right after a heartbeat: shorter terms must not end the epoch on the spot."""
    if held_lock.proposed is not None or wanted == held_lock.lock:
        return held_lock
    if now - held_lock.renewed > min(wanted.terms.lock_timeout, held_lock.lock_timeout) / 4:
        return held_lock
    terms = replace(wanted.terms, number=held_lock.lock.terms.number + 1)
    return replace(held_lock, proposed=replace(wanted, terms=terms))
