"""Follows the links of the addresses, whether or not those are up."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from typing import NamedTuple

from hacore.config.model import Ip, Resource
from hacore.host.seams import Clock
from hacore.waiting import Signal, first
from halrm.executor.fitness.findings import Findings
from halrm.seams import Agent

PATIENCE = 2.0  # A fault that is over within this time makes no node unfit.
ANSWER_TIME = 2.0


class _Fault(NamedTuple):
    why: str
    since: float
    from_the_start: bool  # The link has never been seen to work.


class Links:
    """Knows which addresses have a link fault, and since when. It looks only when there is news, or when asked.

    Nothing else may call the agent's `link_faults`, since `links_changed` counts from the last call.
    """

    def __init__(self, agent: Agent, clock: Clock, changed: Callable[[], None]) -> None:
        self._agent = agent
        self._clock = clock
        self._changed = changed
        self._signal = Signal()
        self._addresses: dict[str, Resource] = {}
        self._seen: dict[str, Resource] = {}  # The last look was at these.
        self._faults: dict[str, _Fault] = {}
        self._asked = self._answered = 0  # These count the requests for a look.

    def follow(self, resources: Iterable[Resource]) -> None:
        addresses = {each.name: each for each in resources if isinstance(each.run, Ip)}
        if addresses != self._addresses:
            self._addresses = addresses
            self._ask()

    def confirm(self, name: str, why: str) -> None:
        """Has the address's fault count as unfit from now on, however young it is."""
        if name in self._addresses:
            if name not in self._faults:
                self._ask()
            self._faults[name] = _Fault(why, -inf, from_the_start=False)

    async def fault_of(self, resource: Resource) -> str:
        """Looks afresh, and returns what is wrong with the resource's link. Callers at the same time share one look."""
        if not isinstance(resource.run, Ip):
            return ""
        self._addresses.setdefault(resource.name, resource)  # Without the store, the node may not know the config.
        self._ask()
        await self.caught_up()
        return self._faults[resource.name].why if resource.name in self._faults else ""

    async def caught_up(self) -> None:
        asked = self._asked
        await self._signal.until(lambda: self._answered >= asked, ANSWER_TIME)

    def add_to(self, findings: Findings, runs: Callable[[str], bool]) -> None:
        for name, fault in self._faults.items():
            if (runs(name) or not fault.from_the_start) and findings.lasts_until(fault.since + PATIENCE):
                findings.wavering.add(name)
            else:
                findings.unfit.setdefault(name, fault.why)

    async def run(self) -> None:
        while True:
            asked = self._signal.until(lambda: self._asked > self._answered)
            await (first(asked, self._agent.links_changed()) if self._addresses else asked)
            await self._look()

    def _ask(self) -> None:
        self._asked += 1
        self._signal.notify()

    async def _look(self) -> None:
        asked, addresses, found = self._asked, dict(self._addresses), None
        while found is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_TIME):
                    found = await self._agent.link_faults(addresses)
        faults = {}
        for name, why in found.items():
            new = name not in self._seen or self._seen[name].run != addresses[name].run
            faults[name] = self._faults.get(name, _Fault(why, self._clock.now(), new))._replace(why=why)
        if faults != self._faults:
            self._faults = faults
            self._changed()
        self._seen, self._answered = addresses, asked
        self._signal.notify()
