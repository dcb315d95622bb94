"""Brings a node's reports to the store, in batches, so that a late commit can never undo a newer one."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.orders import UNEXPLAINED, ProbeRound, Report
from hacore.store.base import MAX_OPERATIONS, AtRevision, Delete, Put, StoreError, Write, get
from hacore.store.limits import first_part, json_size
from hacore.waiting import Signal

RETRY = 0.2
ATTEMPT = 2.0
MAX_DETAIL = 500
MAX_WHY = 200
MAX_ROUND_BYTES = 400_000  # This much fits in one commit beside a full batch of the longest reports.
MAX_EXPLAINED_BYTES = 60_000  # Further unfit resources get no reason, since the round is part of every commit.
MAX_UNEXPLAINED_BYTES = 240_000
BURST = 2  # A burst is this many commits in a row that left more to say.
GATHER = 0.05  # A burst pauses this long, since a commit costs etcd and every manager far more than a report does.
TIDY = 0.1  # Withdrawing a report can wait until the resource has started on its next node.
HEAD_START = 0.01  # A quick restart is over by then. A commit would take the processor from it, and be outdated.


class Reporter:
    """Holds this node's reports and its probe round for one epoch, and keeps the store in step with them.

    Every commit writes the probe round's key, and is guarded on that key's revision. So a commit that arrives late
    cannot undo a newer one.
    """

    def __init__(self, host: Host, epoch: str) -> None:
        self._store = host.store
        self._encode = host.format.encode
        self._prefix = f"{keys.REPORTS}{host.config.name}/"
        self._round_key = keys.PROBE_ROUNDS + host.config.name
        self._signal = Signal()
        self._dirty: dict[str, None] = {}
        # This is the round key's revision. It is None while a commit's outcome is unknown.
        self._revision: int | None = None
        self._stored = ProbeRound(epoch)
        self._holding = False
        self._in_doubt = False  # The last commit has failed, so the store may hold another round, or yet get one.
        self.probe_round = ProbeRound(epoch)
        self.reports: dict[str, Report] = {}
        self.notified: dict[str, int] = {}  # Every report on such a replica says this.
        self.loaded = asyncio.Event()
        self.on_report: Callable[[str], None] = lambda _: None  # It is told whose report has changed.
        # This stores what agents have written, which must not arrive after their reports. It may raise StoreError.
        self.before_commit: Callable[[], Awaitable[None]] | None = None

    def put(self, name: str, report: Report | None) -> None:
        if report is not None:
            report = replace(report, detail=report.detail[:MAX_DETAIL].encode(errors="replace").decode())
            if report.notified != (notified := self.notified.get(name, 0)):
                report = replace(report, notified=notified)
        if self.reports.get(name) == report:
            return
        if report is None:
            del self.reports[name]
        else:
            self.reports[name] = report
        self._dirty[name] = None
        self._signal.notify()
        self.on_report(name)

    def give_way(self) -> None:
        """Has the next commit wait a moment for a restart."""
        self._holding = True

    def put_notified(self, name: str, number: int) -> None:
        self.notified[name] = number
        self.put(name, self.reports.get(name))

    def put_probe_round(self, probe_round: ProbeRound) -> None:
        """Queues the probe round.

        Its number reaches the store with, or after, every report that was put before it. What it says of fitness goes
        with the very next commit.
        """
        self.probe_round = _within_limits(probe_round)
        self._signal.notify()

    async def run(self) -> None:
        streak = 0
        while True:
            try:
                if self._revision is None:
                    self._revision = await self._compare()
                if self._dirty or self._has_news():
                    if not self._has_news():
                        await self._signal.until(self._has_news, TIDY)
                    if self._holding:
                        await asyncio.sleep(HEAD_START)
                        self._holding = False
                    if self.before_commit is not None:
                        await self.before_commit()
                    await self._commit(self._revision)
                    streak = streak + 1 if self._dirty else 0
                    if streak >= BURST and len(self._dirty) < MAX_OPERATIONS:
                        await asyncio.sleep(GATHER)
                else:
                    await self._signal.wait()
            except StoreError:
                await asyncio.sleep(RETRY)

    def _has_news(self) -> bool:
        return self._in_doubt or self.probe_round != self._stored or any(name in self.reports for name in self._dirty)

    async def _commit(self, revision: int) -> None:
        names = list(self._dirty)[: MAX_OPERATIONS - 1]
        writes: list[Write] = []
        for name in names:
            del self._dirty[name]
            report = self.reports.get(name)
            writes.append(
                Delete(self._prefix + name) if report is None else Put(self._prefix + name, self._encode(report))
            )
        probe_round = replace(self.probe_round, round=self._stored.round) if self._dirty else self.probe_round
        writes.append(Put(self._round_key, self._encode(probe_round)))
        self._revision = None
        # After any failure these reports are sent again. If this commit is only late, the next one must outdate it.
        try:
            self._revision = await self._store.commit([AtRevision(self._round_key, revision)], writes, ATTEMPT)
        finally:
            self._in_doubt = self._revision is None
            if self._in_doubt:
                self._dirty.update(dict.fromkeys(names))
        if self._revision is not None:
            self._stored = probe_round

    async def _compare(self) -> int:
        """Finds what differs from the store, and returns the revision of the probe round's key.

        The first time, it takes over what an earlier daemon reported in this epoch.
        """
        marker = await get(self._store, self._round_key, ATTEMPT)
        entries = (await self._store.read(self._prefix, ATTEMPT)).entries
        stored = {key.removeprefix(self._prefix): entry.value for key, entry in sorted(entries.items())}
        if not self.loaded.is_set():
            self._inherit(None if marker is None else marker.value, stored)
        for name in [*stored, *self.reports]:
            if name not in self.reports or stored.get(name) != self._encode(self.reports[name]):
                self._dirty[name] = None
        return 0 if marker is None else marker.revision

    def _inherit(self, marker: bytes | None, stored: dict[str, bytes]) -> None:
        with suppress(Damaged):
            if marker is not None and (probe_round := decode(marker, ProbeRound)).epoch == self.probe_round.epoch:
                self._stored = self.probe_round = probe_round
        for name, value in stored.items():
            with suppress(Damaged):
                if (report := decode(value, Report)).epoch == self.probe_round.epoch:
                    self.reports.setdefault(name, report)
                    if report.notified:
                        self.notified[name] = report.notified
        self.loaded.set()


def _within_limits(probe_round: ProbeRound) -> ProbeRound:
    """Cuts the lists short. An unfit resource that is left out is refused its start here, and then goes elsewhere."""
    reasons = [(name, why[:MAX_WHY].encode(errors="replace").decode()) for name, why in probe_round.unfit.items()]
    unfit = dict(first_part(reasons, MAX_EXPLAINED_BYTES))
    unfit |= first_part(((name, UNEXPLAINED) for name, _ in reasons[len(unfit) :]), MAX_UNEXPLAINED_BYTES)
    left = MAX_ROUND_BYTES - json_size(unfit)
    wavering = tuple(first_part(probe_round.wavering, left // 2 if probe_round.newly_fit else left))
    newly_fit = tuple(first_part(probe_round.newly_fit, left - json_size(wavering)))
    return replace(probe_round, unfit=unfit, wavering=wavering, newly_fit=newly_fit)
