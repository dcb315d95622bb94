"""Probes the resources for which this node has no order: under a new epoch, when asked, and now and then."""

from collections.abc import Iterable, Mapping
from itertools import islice

from hacore.cluster.catalog import claim_of
from hacore.config.model import Resource, SystemdUnit
from hacore.records.nodes import Sizes
from hacore.records.orders import ProbeRound, Report, Status
from hacore.waiting import first
from halrm.executor.context import EpochContext
from halrm.executor.dispatcher import Dispatcher
from halrm.executor.sizes import publish_sizes
from halrm.executor.worker import SEEN
from halrm.seams import Presence, ProbeResult

SWEEP = 30.0  # Everything is probed this often, to find copies that were started by hand.
RECHECK = 5.0
REST = 10  # The prober rests this many times as long as its last round took.
WAIT_FOR_RETIREMENT = 2.0
MAX_UNFIT = 1000  # This is limited because the probe round is part of every commit of reports.
MAX_WHY = 200


class Prober:
    """Finds copies that this node has no order for, and resources that cannot run here.

    It reports on no resource that had a worker during the probe, since the result may be older than that worker's. It
    marks a round as complete only after it has put that round's reports.
    """

    def __init__(self, context: EpochContext, dispatcher: Dispatcher) -> None:
        self._context = context
        self._dispatcher = dispatcher
        self._round: int | None = None
        self._unfit: dict[str, str] = {}
        self._known: tuple[Mapping[str, Resource], list[Resource]] | None = None

    async def run(self) -> None:
        await first(self._keep_probing(), self._keep_agent_informed())

    async def _keep_agent_informed(self) -> None:
        """Passes on each change of the catalog at once, since the agent refuses a start that clashes with another."""
        view = self._context.view
        while True:
            if view.ready:
                self._inform_agent()
            await view.changed.wait()

    def _inform_agent(self) -> None:
        """Tells the agent which resources exist. A unit that has left the config counts while this node owns it.

        Its successor may share a part with it under another name, which only this host can see.
        """
        catalog = self._context.view.state.catalog.resources
        held = (entry.order.resource for entry in self._context.journal.entries.values())
        leaving = [
            each
            for each in held
            if isinstance(each.run, SystemdUnit) and (each.name not in catalog or catalog[each.name].run != each.run)
        ]
        if self._known is None or self._known[0] is not catalog or self._known[1] != leaving:
            self._known = catalog, leaving
            self._context.agent.know({f"{each.name} (leaving)": each for each in leaving} | dict(catalog))

    async def _keep_probing(self) -> None:
        context, view = self._context, self._context.view
        await context.reporter.loaded.wait()
        if context.reporter.probe_round.round is not None:
            self._dispatcher.probed.set()
            await self._dispatcher.informed.wait()
        sweep_at, sizes = 0.0, Sizes()
        while True:
            await view.changed.until(lambda: view.ready)
            directive, began = view.state.directive, context.host.clock.now()
            asked = directive.round != self._round
            # Only the newest directive is seen, but it names all that still wait.
            if self._round is None or (directive.probe is None if asked else began >= sweep_at):
                await self._probe_many(None, asked=asked)
                sweep_at = self._after_a_rest(began, SWEEP)
            else:
                await self._probe_many(directive.probe if asked else self._doubtful(), asked=asked)
            sizes = await publish_sizes(context, sizes)
            self._round = directive.round
            context.reporter.put_probe_round(
                ProbeRound(context.renewer.epoch, self._round, dict(islice(self._unfit.items(), MAX_UNFIT)))
            )
            self._dispatcher.probed.set()
            wake_at = min(sweep_at, self._after_a_rest(began, RECHECK)) if self._doubtful() else sweep_at
            pause = max(wake_at - context.host.clock.now(), 0) + 0.01
            await view.changed.until(lambda: view.state.directive.round != self._round, pause)

    def _after_a_rest(self, began: float, at_least: float) -> float:
        """Returns when to probe next. Probes that are slow, as those of many OCF agents are, come less often."""
        now = self._context.host.clock.now()
        return now + min(max(at_least, REST * (now - began)), REST * at_least)

    async def _probe_many(self, names: Iterable[str] | None, *, asked: bool) -> None:
        """Probes the named resources, or all of them if `names` is None, and reports what it finds.

        "Cannot tell" is reported only when a start depends on it, that is, when the manager has `asked` for the probe.
        """
        context, dispatcher = self._context, self._dispatcher
        if asked:
            await context.changed.until(self._none_retiring, WAIT_FOR_RETIREMENT)
        catalog = context.view.state.catalog.resources
        self._inform_agent()
        if names is None:
            names = dict.fromkeys([*catalog, *context.reporter.reports, *self._unfit])
        dispatcher.touched = set(dispatcher.workers)
        names = [name for name in names if name not in dispatcher.touched]
        # What another resource holds here is that one's copy, which the promise covers. It is probed again after that.
        held = {claim_of(entry.order.resource) for entry in context.journal.entries.values()} - {None}
        wanted = {name: catalog[name] for name in names if name in catalog}
        results = await context.agent.probe_many(
            {name: each for name, each in wanted.items() if claim_of(each) not in held}
        )
        for name in names:
            if name not in dispatcher.touched and (
                name in results or name in context.reporter.reports or name in self._unfit
            ):
                self._record(name, results.get(name, ProbeResult(Presence.STOPPED)), asked=asked)

    def _doubtful(self) -> list[str]:
        reports = self._context.reporter.reports.items()
        return [*self._unfit, *(name for name, each in reports if not each.order and each.status is Status.UNKNOWN)]

    def _none_retiring(self) -> bool:
        reports = self._context.reporter.reports
        return not any(name in reports and reports[name].status is Status.STOPPED for name in self._dispatcher.workers)

    def _record(self, name: str, result: ProbeResult, *, asked: bool) -> None:
        if result.presence is Presence.UNKNOWN and not asked:
            return
        if result.presence is Presence.UNFIT:
            self._unfit[name] = result.detail[:MAX_WHY]
        else:
            self._unfit.pop(name, None)
        status = SEEN[result.presence]
        found = Report(self._context.renewer.epoch, 0, status, result.detail)
        self._context.reporter.put(name, None if status is Status.STOPPED else found)
