"""Keep etcd from filling up, and bring it back when it has."""

from collections.abc import Sequence
from contextlib import suppress

from hacore.store.base import StoreError
from hacore.store.etcd import wire
from hacore.store.etcd.client import Client, EtcdRefused
from hacore.store.etcd.gateway import Failed
from hacore.store.etcd.members import Member, call, members

KEEP = 1000  # A routine compaction leaves at least this many revisions.
SLACK = 2000  # This many more may pile up first, so an etcd that compacts by itself is left to do so.
CROWDED = 0.7  # At this share of the quota, room is made at once.
ROOMY = 0.9  # Below this share of the quota, the NOSPACE alarm may be cleared.
WASTEFUL = 0.75  # Defragmenting is worth a pause if at most this share of the file is in use.
TIMEOUT = 2.0
LONG_TIMEOUT = 60.0


class Upkeep:
    """Compacts and defragments etcd, and clears its NOSPACE alarm. It gives each warning once while that lasts."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._last_round: int | None = None  # This was the store's revision at the last call of `tend`.
        self._rescued_at: int | None = None  # This was the store's revision at the last attempt to make room.
        self._warned: set[str] = set()

    async def tend(self) -> list[str]:
        """Does one round of upkeep, and returns the sentences to log.

        It never raises StoreError, because the manager's own commits already report an unreachable store.
        """
        done: list[str] = []
        try:
            revision = await self._revision()
            found = await members(self._client, TIMEOUT)
        except StoreError:
            return done
        try:
            if _alarmed(found) or any(_share(member) >= CROWDED for member in found):
                found = await self._make_room(found, revision, done)
            else:
                await self._trim(revision)
            warnings = _warnings(found)
        except (StoreError, Failed) as error:
            warnings = {"failed": f"Could not tidy etcd's history: {error}."}
        self._last_round = revision
        news = [sentence for kind, sentence in warnings.items() if kind not in self._warned]
        self._warned = set(warnings)
        return done + news

    async def _trim(self, revision: int) -> None:
        """Compacts old history. Everything since the last round is kept, because a watch that resumes needs it."""
        target = min(revision - KEEP, self._last_round or revision)
        if target > SLACK and await self._holds(target - SLACK):
            await self._compact(target)

    async def _make_room(self, found: list[Member], revision: int, done: list[str]) -> list[Member]:
        """Compacts, defragments and clears the alarm. Other managers may do so too, so each step looks again."""
        if _alarmed(found) and revision == self._rescued_at and not _roomy(found):
            return found  # nothing was deleted since the last try, so another would free nothing
        await self._compact(revision)
        for turn in [member.id for member in sorted(found, key=lambda member: member.leads)]:
            found = await members(self._client, TIMEOUT)
            member = next((member for member in found if member.id == turn), None)
            if member and member.status and _should_defragment(member, found):
                await call(self._client, member.status.url, "maintenance/defragment", {}, dict, LONG_TIMEOUT)
                done.append(f"Defragmented etcd member {member.name}, at {_share(member):.0%} of its quota.")
        self._rescued_at = revision
        found = await members(self._client, TIMEOUT)
        if _alarmed(found) and _roomy(found):
            await self._clear_alarms(found)
            done.append("Cleared etcd's NOSPACE alarm: it takes writes again.")
            found = await members(self._client, TIMEOUT)
        return found

    async def _clear_alarms(self, found: Sequence[Member]) -> None:
        for member in found:
            if "NOSPACE" in member.alarms:
                request: wire.Request = {"action": "DEACTIVATE", "memberID": str(member.id), "alarm": "NOSPACE"}
                await self._client.ask("maintenance/alarm", request, wire.AlarmsReply, LONG_TIMEOUT)

    async def _revision(self, at: int = 0) -> int:
        request: wire.Request = {"key": self._client.root.encode(), "count_only": True, "revision": str(at)}
        return (await self._client.ask("kv/range", request, wire.Reply, TIMEOUT)).header.revision

    async def _holds(self, revision: int) -> bool:
        with suppress(EtcdRefused):
            await self._revision(at=revision)
            return True
        return False

    async def _compact(self, revision: int) -> None:
        request: wire.Request = {"revision": str(revision), "physical": True}
        try:
            await self._client.ask("kv/compaction", request, wire.Reply, LONG_TIMEOUT)
        except EtcdRefused as error:
            if "has been compacted" not in str(error):
                raise


def _should_defragment(member: Member, found: Sequence[Member]) -> bool:
    """Returns whether to defragment the member, which serves nothing meanwhile.

    Under the NOSPACE alarm that costs nothing. Otherwise it must free enough space, and be safe for the majority.
    """
    if member.status is None or _share(member) < CROWDED:
        return False
    if _alarmed(found):
        return True
    if member.status.in_use > WASTEFUL * member.status.size:
        return False
    voters = [other for other in found if not other.learner]
    serving = {other.id for other in voters if other.status and other.status.leader}
    if len(voters) < 3:
        return len(serving) == len(voters)  # none can be spared, but a short pause beats a full store
    return len(serving - {member.id}) > len(voters) // 2


def _share(member: Member) -> float:
    return member.status.size / member.status.quota if member.status else 0.0


def _alarmed(found: Sequence[Member]) -> bool:
    return any("NOSPACE" in member.alarms for member in found)


def _roomy(found: Sequence[Member]) -> bool:
    return all(_share(member) < ROOMY for member in found)


def _warnings(found: Sequence[Member]) -> dict[str, str]:
    """Returns the current warnings, keyed by kind so that each is logged once for as long as it lasts."""
    warnings = {}
    fullest = max(found, key=_share)
    state = f"member {fullest.name} is at {_share(fullest):.0%} of its quota"
    fix = "Raise etcd's quota-backend-bytes, or delete keys that are not needed."
    if _alarmed(found):
        warnings["full"] = f"etcd takes no writes (NOSPACE): {state} even without its history. {fix}"
    elif _share(fullest) >= CROWDED:
        down = ", ".join(member.name or f"{member.id:x}" for member in found if member.status is None)
        advice = f"It is not defragmented while a majority depends on it: bring back {down}." if down else fix
        warnings["crowded"] = f"etcd is filling up: {state}. {advice}"
    for member in found:
        if "CORRUPT" in member.alarms:
            warnings[f"corrupt {member.id}"] = f"etcd reports that member {member.name} is corrupt. Replace it."
    return warnings
