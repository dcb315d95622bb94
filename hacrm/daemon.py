"""The manager daemon: a standby until it is elected."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from hacore.config.distribution.apply import offer_at_start
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import newest_format
from hacore.records.events import Event, Level
from hacore.records.locks import Candidate
from hacore.store.base import Delete, Put, StoreError
from hacore.waiting import first
from hacrm.fencing.executor import FenceExecutor
from hacrm.fencing.policy import FenceId
from hacrm.fencing.seams import Fencer
from hacrm.leader.election import Election
from hacrm.leader.eligibility import Ineligible, LocalIdentity, read_local_identity, why_ineligible
from hacrm.leader.loop import LeaderLoop
from hacrm.leader.upkeep import keep_informed, tend_store
from hacrm.liveness.delisting import until_delisted
from hacrm.liveness.expiry import end_expired_epochs
from hacrm.liveness.grants import Grants
from hacrm.liveness.roll_call import RollCall
from hacrm.store_view import StoreView
from hacrm.two_hosts.keeper import Keeper
from hacrm.two_hosts.seams import Member

RETRY = 1.0
MEMBERSHIP_INTERVAL = 3.0


class ManagerDaemon:
    """Runs one host's manager.

    Every eligible manager follows the store, ends expired epochs and answers grant requests. Only the elected one
    decides and fences, and both stop as soon as it learns that it has lost the election.
    """

    def __init__(
        self,
        host: Host,
        fencer: Fencer,
        metrics: Callable[[], Mapping[str, float]] = dict,
        member: Member | None = None,
    ) -> None:
        """`metrics` gives the numbers last published for autoscaling. `member` is for a host that is one of two."""
        self._host = host
        self._fencer = fencer
        self._metrics = metrics
        self._stepped_down_for: set[FenceId] = set()
        self._stopping = asyncio.Event()
        self._candidacy = keys.CANDIDATES + host.config.name
        self._ineligible: Ineligible | None = None
        self._local_identity = LocalIdentity()
        self.view = StoreView(host)
        self.election = Election(host, self.view, self._may_be_elected)
        self._keeper = (
            None if member is None else Keeper(host, self.view, fencer, member, lambda: self._local_identity.is_removed)
        )

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> int:
        host, view = self._host, self.view
        host.machine.announce("starting")
        keeping = [] if self._keeper is None else [self._keeper.run()]
        await first(self._live(), view.run(), keep_informed(host, view, self._role), *keeping)
        return 0

    async def _live(self) -> None:
        await first(self._until_stopped(), self._while_member())
        await self._withdraw()
        if self._keeper is not None:
            await self._keeper.leave()
        elif self._ineligible is None:
            await until_delisted(self._host, self.view)

    async def _until_stopped(self) -> None:
        await self._stopping.wait()

    async def _while_member(self) -> None:
        """Does a manager's work whenever this host is eligible, and withdraws whenever it is not."""
        host, view, election = self._host, self.view, self.election
        while True:
            await self._until_eligibility(ineligible=False)
            await first(
                self._until_eligibility(ineligible=True),
                self._campaign(),
                self._stand(),
                self._hear_grant_requests(),
                tend_store(host, view, election),
                end_expired_epochs(host, view, lambda: election.elected),
            )
            await self._withdraw()

    async def _until_eligibility(self, *, ineligible: bool) -> None:
        """Returns once the host is ineligible, or once it is eligible, whichever is asked for."""
        host = self._host
        while True:
            self._local_identity = await host.machine.offload(lambda: read_local_identity(host, at_work=ineligible))
            before, self._ineligible = self._ineligible, why_ineligible(host, self.view, self._local_identity)
            if self._ineligible not in (None, before):
                host.log(Event("standby", f"this manager {self._role()}", host.config.name, level=Level.ERROR))
            if (self._ineligible is not None) == ineligible:
                return
            await self.view.changed.until(lambda: ineligible and not self._may_take_part(), MEMBERSHIP_INTERVAL)

    def _may_take_part(self) -> bool:
        """Checks eligibility afresh before an action, since the first read of the store may rule this host out."""
        return why_ineligible(self._host, self.view, self._local_identity) is None

    def _may_be_elected(self) -> bool:
        return self._may_take_part() and (self._keeper is None or self._keeper.may_decide)

    async def _withdraw(self) -> None:
        if self.election.elected:
            await self.election.resign()
        if self._ineligible is None or self._ineligible.withdraws:
            with suppress(StoreError):
                await self._host.store.commit([], [Delete(self._candidacy)], RETRY)

    async def _campaign(self) -> None:
        name, election = self._host.config.name, self.election
        while True:
            revision = await election.win()
            self._host.log(Event("elected", f"{name} is the manager", node=name))
            self.view.changed.notify()
            why = await first(election.keep(), self._lead(revision))
            self._host.log(Event("standby", f"{name} is no longer the manager: {why}", node=name))
            if election.elected:
                await election.resign()
                await asyncio.sleep(self.view.config.cluster.lock_timeout)

    async def _lead(self, elected_at: int) -> str | None:
        """Decides and fences until it is cancelled, or until it returns the reason why it must step down."""
        host, view, guard = self._host, self.view, self.election.guard
        await view.mirror.reach(elected_at)
        fencing = FenceExecutor(host, view, self._fencer, guard, self._stepped_down_for, self._keeper)
        roll_call = RollCall(host, view, guard, self.election.deposed)
        loop = LeaderLoop(host, view, fencing, guard, self._metrics)
        return await first(loop.run(), fencing.run(), fencing.until_step_down(), roll_call.run())

    async def _stand(self) -> None:
        """Offers the local config to a store that has none, and keeps this manager on the list of candidates."""
        host, view = self._host, self.view
        address = host.config.peers.listen if host.peers and host.config.peers else None

        def candidacy() -> bytes:
            no_failover = self._keeper.no_failover if self._keeper else ""
            return host.format.encode(Candidate(address, newest_format(), no_failover, self._keeper is not None))

        def unlisted() -> bool:
            entry = view.mirror.entries.get(self._candidacy)
            return view.readable and (entry is None or entry.value != candidacy())

        offered = False
        while True:
            with suppress(StoreError):
                if not offered:
                    await view.changed.until(lambda: view.readable and self._may_take_part())
                    await offer_at_start(host)
                    offered = True
                await view.changed.until(lambda: unlisted() and self._may_take_part())
                guard, pin = host.format.pin()
                await host.store.commit([guard], [Put(self._candidacy, candidacy()), pin])
            await asyncio.sleep(RETRY)

    async def _hear_grant_requests(self) -> None:
        if self._host.peers is None or self._keeper is not None:
            await asyncio.Event().wait()
        else:
            grants = Grants(self._host, self.view)
            await first(grants.run(), self._host.peers.serve(grants.answer))

    def _role(self) -> str:
        if self._ineligible is not None:
            return f"takes no part: {self._ineligible.why}"
        if self.election.elected:
            return "the elected manager"
        role, leader = "standby" if self.election.eligible else "not selected by cluster.managers", self.view.leader
        return f"{role}; the manager is {leader.node}" if leader else f"{role}; there is no manager"
