"""The elected manager pings the standbys over `[peers]`, so that nodes stop relying on one that would not answer.

The pings cost the store nothing, and try the very channel that an outage needs. Safety never rests on them: they only
choose who is listed.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from hacore.host.seams import Host, Peers
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.locks import PING, Absences, Candidate
from hacore.store.base import Guard, Put, StoreError
from hacrm.store_view import StoreView

MISSES = 4  # Misses are counted, and not timed, so that a stall of the elected manager drops nobody.
FIRST_PROBATION = 2
LONGEST_PROBATION = 32
FORGIVEN_AFTER = 300  # After this many answers in a row, earlier absences no longer count.
PER_ROUND = 8  # With more standbys than this the rounds are further apart, so that the idle cost stays the same.


@dataclass
class Attendance:
    """Tracks one standby's answers. Each time that it goes missing, it must answer for twice as long to count again."""

    missing: bool = False
    heard: bool = False  # It has answered at some time, so the channel to it works.
    misses: int = 0  # This counts misses in a row, and `answers` counts answers in a row.
    answers: int = 0
    probation: int = FIRST_PROBATION  # It takes this many answers to end the next absence, or the present one.

    @property
    def suspect(self) -> bool:
        return self.misses > 0 and not self.missing

    def note(self, *, answered: bool) -> None:
        if not answered:
            self.misses, self.answers = self.misses + 1, 0
            self.missing |= self.misses >= MISSES
            return
        self.misses, self.answers, self.heard = 0, self.answers + 1, True
        if self.missing and self.answers >= self.probation:
            self.missing, self.probation = False, min(2 * self.probation, LONGEST_PROBATION)
        elif self.answers >= FORGIVEN_AFTER:
            self.probation = FIRST_PROBATION


class RollCall:
    """Finds out which standbys answer, for one term of the elected manager.

    It goes on from the absences in the store, so a change of manager lists nobody who was known to be missing.
    """

    def __init__(self, host: Host, view: StoreView, leader_guard: Guard, deposed: str | None) -> None:
        """`deposed` is the manager whose silence ended the last term. One miss is enough for it."""
        self._host = host
        self._view = view
        self._leader_guard = leader_guard
        self._standbys: dict[str, tuple[int, str]] = {}  # These are each candidacy's revision and address.
        self._attendance: dict[str, Attendance] = {}
        self._follow_candidates()
        known = self._stored() or Absences()
        for name in self._attendance:
            if name in (*known.silent, *known.unreached):
                self._attendance[name] = Attendance(missing=True, heard=name in known.silent)
            elif name == deposed:
                self._attendance[name] = Attendance(heard=True, misses=MISSES - 1)

    async def run(self) -> None:
        clock, next_round = self._host.clock, 0.0
        while True:
            began, lock_timeout = clock.now(), self._view.config.cluster.lock_timeout
            self._follow_candidates()
            due = [name for name, each in self._attendance.items() if began >= next_round or each.suspect]
            if began >= next_round:
                next_round = began + lock_timeout / 4 * max(1.0, len(due) / PER_ROUND)
            if (peers := self._host.peers) is not None:
                # A node waits just as long for a grant.
                await asyncio.gather(*(self._ping(peers, name, lock_timeout / 8) for name in due))
            await self._publish(lock_timeout / 4)
            suspects = any(each.suspect for each in self._attendance.values())
            await asyncio.sleep((began + lock_timeout / 8 if suspects else next_round) - clock.now() + 1e-6)

    async def _ping(self, peers: Peers, name: str, timeout: float) -> None:
        view, answered = self._view, await peers.ask(self._standbys[name][1], PING, timeout)
        # While the store is silent too, it may be this manager that is cut off. No list can change then anyway.
        if answered or self._host.clock.now() - view.detector.last_commit < view.config.cluster.lock_timeout / 4:
            self._attendance[name].note(answered=answered)

    def _stored(self) -> Absences | None:
        """Returns None if the record is damaged."""
        entry = self._view.mirror.entries.get(keys.ABSENCES)
        with suppress(Damaged):
            return Absences() if entry is None else decode(entry.value, Absences)
        return None

    async def _publish(self, timeout: float) -> None:
        missing = {name: each.heard for name, each in self._attendance.items() if each.missing}
        absences = Absences(
            silent=tuple(name for name, heard in missing.items() if heard),
            unreached=tuple(name for name, heard in missing.items() if not heard),
        )
        if self._view.readable and absences != self._stored():
            write = Put(keys.ABSENCES, self._host.format.encode(absences))
            with suppress(StoreError):  # The next round tries again.
                await self._host.store.commit([self._leader_guard], [write], timeout)

    def _follow_candidates(self) -> None:
        """A standby that has written its candidacy anew is alive, and starts afresh."""
        view, standbys = self._view, {}
        for name, entry in sorted(view.candidacies.items()) if self._host.peers else ():
            if name == self._host.config.name or not view.may_manage(name):
                continue
            if (known := self._standbys.get(name)) is not None and known[0] == entry.revision:
                standbys[name] = known
                continue
            with suppress(Damaged):
                if address := decode(entry.value, Candidate).address:
                    standbys[name], self._attendance[name] = (entry.revision, address), Attendance()
        self._standbys, self._attendance = standbys, {name: self._attendance[name] for name in standbys}
