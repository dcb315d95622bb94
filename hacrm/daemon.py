"""The manager daemon: a standby until it is elected."""

import asyncio
from contextlib import suppress

from hacore import lastknown
from hacore.config.apply import offer_at_start
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.events import Event, Level
from hacore.records.locks import Candidate
from hacore.store.base import Delete, Put, StoreError
from hacore.trouble import Trouble
from hacore.waiting import first
from hacrm.election import Election
from hacrm.expiry import end_expired_epochs
from hacrm.fencing import Fencing
from hacrm.governor import Governor
from hacrm.grants import Grants
from hacrm.seams import Fencer
from hacrm.view import View

TEND_INTERVAL = 30.0
UPKEEP = 2.0
RETRY = 1.0


class Daemon:
    def __init__(self, host: Host, fencer: Fencer) -> None:
        self._host = host
        self._fencer = fencer
        self._view = View(host)
        self._election = Election(host, self._view)
        self._stopping = asyncio.Event()
        self._candidacy = keys.CANDIDATES + host.config.name

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> int:
        host, view = self._host, self._view
        host.machine.announce("starting")
        await first(
            self._until_stopped(),
            view.run(),
            self._campaign(),
            self._stand(),
            self._hear_pleas(),
            self._upkeep(),
            end_expired_epochs(host, view, lambda: self._election.elected),
        )
        if self._election.elected:
            await self._election.resign()
        with suppress(StoreError):
            await host.store.commit([], [Delete(self._candidacy)], RETRY)
        return 0

    async def _until_stopped(self) -> None:
        await self._stopping.wait()

    async def _campaign(self) -> None:
        host, view, election = self._host, self._view, self._election
        while True:
            revision = await election.win()
            self._log("elected", f"{host.config.name} is the manager")
            view.changed.notify()
            why = await first(election.keep(), self._govern(revision))
            election.elected = False
            self._log("standby", f"{host.config.name} is no longer the manager: {why}")

    async def _govern(self, elected_at: int) -> None:
        host, view, epoch = self._host, self._view, self._election.guard
        await view.mirror.reach(elected_at)
        fencing = Fencing(host, view, self._fencer, epoch)
        await first(Governor(host, view, fencing, epoch, host.log).run(), fencing.run(), self._tend())

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(TEND_INTERVAL)
            with suppress(StoreError):
                for text in await self._host.store.tend():
                    self._log("store", text, Level.WARNING)

    async def _stand(self) -> None:
        """Offer the local config to a store that has none, and keep this manager on the list."""
        host, view = self._host, self._view
        value = encode(Candidate(host.config.peers.listen if host.peers and host.config.peers else None))

        def listed() -> bool:
            return self._candidacy in view.mirror.entries and view.mirror.entries[self._candidacy].value == value

        offered = False
        while True:
            await view.changed.until(lambda: view.mirror.loaded and not (offered and listed()))  # noqa: B023
            with suppress(StoreError):
                if not listed():
                    await host.store.commit([], [Put(self._candidacy, value)])
                if not offered:
                    await offer_at_start(host)
                    offered = True
            await asyncio.sleep(RETRY)

    async def _hear_pleas(self) -> None:
        if self._host.peers is None:
            await asyncio.Event().wait()
            return
        grants = Grants(self._host, self._view)
        await first(grants.run(), self._host.peers.serve(grants.answer))

    async def _upkeep(self) -> None:
        """Say how things stand: to the service manager, to the log, and to `hactl status` during an outage."""
        host, view = self._host, self._view
        outage, saved = Trouble(host, "store", patience=UPKEEP), True
        while True:
            away = view.mirror.error is not None
            if away:
                outage.note(f"cannot follow the store: {view.mirror.error}")
            else:
                outage.clear("the store is back")
            if away != saved and view.mirror.loaded:
                saved = await self._keep_last_known(away=away)
            host.machine.announce(outage.text or self._role())
            await asyncio.sleep(UPKEEP)

    async def _keep_last_known(self, *, away: bool) -> bool:
        host, entries, config = self._host, dict(self._view.mirror.entries), self._view.config
        with suppress(OSError):
            await host.machine.offload(
                lambda: lastknown.write(host, entries, config) if away else lastknown.remove(host)
            )
        return away

    def _role(self) -> str:
        if self._election.elected:
            return "the elected manager"
        leader = self._view.leader
        role = "standby" if self._election.eligible else "not selected by cluster.managers"
        return f"{role}; the manager is {leader.node}" if leader else f"{role}; there is no manager"

    def _log(self, kind: str, text: str, level: Level = Level.INFO) -> None:
        self._host.log(Event(kind, text, node=self._host.config.name, level=level))
