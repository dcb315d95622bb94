"""Runs the node checks, and counts their results."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from hacore.config.model import Check, Resource
from hacore.host.seams import Clock
from hacore.records.orders import NODE_CHECK
from hacore.waiting import Signal
from halrm.executor import actions
from halrm.executor.fitness.findings import Findings
from halrm.seams import Agent

FIRST_RESULT = 2.0  # A check's first result is awaited this long.
AT_ONCE = 8
TURN = 0.1  # A check that takes longer than this no longer counts among those, so one that hangs holds up no other.
NOT_PASSED = f"{NODE_CHECK} has not passed yet"

# A command is told its resource's name, so that is part of its key. Identical tests of other kinds run once for all.
_Key = tuple[Check, str]


@dataclass(eq=False)
class _Series:
    """The results of one check so far."""

    check: Check
    resource: Resource
    began: float
    passed: bool = False  # It has passed at least once.
    bad: int = 0  # This many results in a row were bad, counted up to `failures`.
    problem: str = ""  # This is the last of those that were counted, so a reason that varies costs no writes.
    took: float = 0.0  # The last bad one took this long.


class NodeChecks:
    """Keeps one task for each distinct node check. It takes no slot, and waits for nothing but node checks."""

    def __init__(self, agent: Agent, clock: Clock, changed: Callable[[], None]) -> None:
        self._agent = agent
        self._clock = clock
        self._changed = changed
        self._rearranged = Signal()
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._series: dict[_Key, _Series] = {}
        self._of: dict[str, _Series] = {}
        self._carried: dict[str, str] = {}  # An earlier daemon or check found these unfit. That holds until a pass.
        self._trusted: dict[str, Check] = {}  # These checks passed under an earlier daemon of this epoch.

    def follow(self, resources: Iterable[Resource]) -> None:
        """From now on, runs the node checks of these resources and no others."""
        earlier, earlier_of = self._series, self._of
        self._series, self._of = {}, {}
        for resource in resources:
            if (check := resource.node_check) is None:
                continue
            key = (check, resource.name if check.command else "")
            series = self._series.get(key) or earlier.get(key) or _Series(check, resource, self._clock.now())
            series.resource = resource
            self._series[key] = self._of[resource.name] = series
            old = earlier_of.get(resource.name, series)
            if old is not series and old.bad >= old.check.failures:
                self._carried[resource.name] = old.problem
        self._carried = {name: why for name, why in self._carried.items() if self.is_unproven(name)}
        self._rearranged.notify()

    def inherit(self, unfit: Mapping[str, str], doubtful: Collection[str]) -> None:
        """Carries on from an earlier daemon of this epoch, for which all other checks had passed."""
        self._carried = {name: why for name, why in unfit.items() if name in self._of}
        self._trusted = {name: series.check for name, series in self._of.items() if name not in doubtful}

    def is_unproven(self, name: str) -> bool:
        return name in self._of and not self._of[name].passed

    def problem(self, name: str) -> str:
        """Returns why the resource's last node check was bad, or an empty string."""
        return self._of[name].problem if name in self._of else ""

    def period(self, name: str) -> float:
        """Returns how much later another node may notice the end of the same fault."""
        return max(self._of[name].check.interval, self._of[name].took) if name in self._of else 0.0

    def first_results_in(self, name: str | None = None) -> float:
        """Returns how much longer the first result of this resource's check, or of every check, is awaited."""
        chosen = self._series.values() if name is None else [self._of[name]] if name in self._of else []
        ends = (each.began + FIRST_RESULT for each in chosen if not each.passed and not each.bad)
        return max(max(ends, default=0.0) - self._clock.now(), 0.0)

    def add_to(self, findings: Findings, runs: Callable[[str], bool]) -> None:
        for name, series in self._of.items():
            if series.bad >= series.check.failures:
                findings.unfit.setdefault(name, series.problem)
            elif not series.passed and name in self._carried:
                findings.unfit.setdefault(name, self._carried[name])
            elif series.passed or self._trusted.get(name) == series.check or runs(name):
                if series.bad:
                    findings.wavering.add(name)
            elif not series.bad and findings.lasts_until(series.began + FIRST_RESULT):
                findings.wavering.add(name)
            else:
                findings.unfit.setdefault(name, series.problem or NOT_PASSED)

    async def run(self) -> None:
        tasks: dict[_Series, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                earlier, tasks = tasks, {}
                for series in self._series.values():
                    tasks[series] = (
                        earlier.pop(series) if series in earlier else group.create_task(self._repeat(series))
                    )
                for task in earlier.values():
                    task.cancel()
                await self._rearranged.wait()

    async def _repeat(self, series: _Series) -> None:
        while True:
            began = self._clock.now()
            problem = await self._run_in_turn(series)
            took = self._clock.now() - began
            if not problem and (series.bad or not series.passed):
                series.passed, series.bad, series.problem = True, 0, ""
                self._changed()
            elif problem and series.bad < series.check.failures:
                series.bad, series.problem, series.took = series.bad + 1, problem, took
                self._changed()
            # The interval counts from the check's beginning, so a host that hangs is found as soon as one that refuses.
            await asyncio.sleep(max(series.check.interval - took, series.check.interval / 10))

    async def _run_in_turn(self, series: _Series) -> str:
        """If hundreds began together, they would use up each other's time limits, and every node would seem unfit."""
        await self._turns.acquire()
        with ExitStack() as turn:
            turn.callback(self._turns.release)
            turn.callback(asyncio.get_running_loop().call_later(TURN, turn.close).cancel)
            return await actions.node_check(self._agent, series.resource)
