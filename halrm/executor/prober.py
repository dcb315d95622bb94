"""Probes the resources for which this node has no order: under a new epoch, when asked, and now and then."""

import asyncio
from collections.abc import Iterable, Mapping

from hacore.cluster.catalog import claim_of
from hacore.config.model import Ip, Resource, SystemdUnit
from hacore.config.replicas import role_name
from hacore.records.nodes import Sizes
from hacore.records.orders import Report, Status
from hacore.waiting import first
from halrm.executor import actions
from halrm.executor.context import EpochContext
from halrm.executor.dispatcher import Dispatcher
from halrm.executor.sizes import publish_sizes
from halrm.executor.worker import SEEN
from halrm.seams import Presence, ProbeResult

SWEEP = 30.0  # Everything is probed this often, to find copies that were started by hand.
RECHECK = 5.0
LOOK_FOR_PRIMARY = 2.0
REST = 10  # The prober rests this many times as long as its last round took.
WAIT_FOR_RETIREMENT = 2.0


class Prober:
    """Finds copies that this node has no order for, and resources that cannot run here.

    It reports on no resource that had a worker during the probe, since the result may be older than that worker's. It
    marks a round as complete only after it has put that round's reports.
    """

    def __init__(self, context: EpochContext, dispatcher: Dispatcher) -> None:
        self._context = context
        self._dispatcher = dispatcher
        self._round: int | None = None
        self._known: tuple[Mapping[str, Resource], list[Resource]] | None = None

    async def run(self) -> None:
        await first(self._keep_probing(), self._keep_agent_informed(), self._look_for_primaries())

    async def _look_for_primaries(self) -> None:
        """Finds a replica that was promoted by hand. It takes writes, so the next sweep would be too late."""
        context, view, workers = self._context, self._context.view, self._dispatcher.workers
        looked: dict[str, float] = {}
        await self._dispatcher.informed.wait()
        while True:
            await view.changed.until(lambda: view.ready and view.state.catalog.replicas)
            await asyncio.sleep(LOOK_FOR_PRIMARY)
            catalog, now = view.state.catalog, context.host.clock.now()
            roles = {
                role.name: role
                for name in catalog.replicas
                if (role := catalog.resources.get(role_name(name))) and role.name not in workers
                if context.pairs.of(role).replica_entry and now >= looked.get(role.name, 0.0) + _rest_of(role)
            }
            turns = {name: context.pairs.of(role).turns for name, role in roles.items()}
            results = await context.pairs.probe_many(roles) if roles else {}
            for name, role in roles.items():
                looked[name] = now
                if name not in workers and turns[name] == context.pairs.of(role).turns:
                    self._record(name, results.get(name, ProbeResult(Presence.STOPPED)), asked=False)
                    context.changed.notify()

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
            await context.fitness.complete_round(self._round)
            self._dispatcher.probed.set()
            wake_at = min(sweep_at, self._after_a_rest(began, RECHECK)) if self._doubtful() else sweep_at
            pause = max(wake_at - context.host.clock.now(), 0) + 0.01
            await first(
                view.changed.until(lambda: view.state.directive.round != self._round, pause), self._new_recheck_due()
            )

    async def _new_recheck_due(self) -> None:
        """Returns a while after a worker has found something missing, which this prober has to look for again."""
        fitness = self._context.fitness
        known = set(fitness.missing)
        await fitness.changed.until(lambda: not known.issuperset(fitness.missing))
        await asyncio.sleep(RECHECK)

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
            names = dict.fromkeys([*catalog, *context.reporter.reports, *context.fitness.missing])
        await self._probe_edits(catalog)
        dispatcher.touched = set(dispatcher.workers)
        names = [name for name in names if name not in dispatcher.touched]
        # What another resource holds here is that one's copy, which the promise covers. It is probed again after that.
        held = {claim_of(entry.order.resource) for entry in context.journal.entries.values()} - {None}
        wanted = {name: catalog[name] for name in names if name in catalog}
        results = await context.pairs.probe_many(
            {name: each for name, each in wanted.items() if not held or claim_of(each) not in held}
        )
        for name in names:
            if name not in dispatcher.touched and (
                name in results or name in context.reporter.reports or name in context.fitness.missing
            ):
                self._record(name, results.get(name, ProbeResult(Presence.STOPPED)), asked=asked)

    async def _probe_edits(self, catalog: Mapping[str, Resource]) -> None:
        """Finds out whether this host lacks what a new definition needs, before the old copy is stopped for it.

        Any other answer may be about the old copy, and is ignored. An address's link is followed as it changes.
        """
        context = self._context
        edited = {
            name: catalog[name]
            for name in context.journal.entries
            if name in catalog and context.fitness.is_edited(name) and not isinstance(catalog[name].run, Ip)
        }
        results = await context.agent.probe_many(edited) if edited else {}
        context.fitness.note_edits(
            {name: (edited[name].run, each.detail) for name, each in results.items() if each.presence is Presence.UNFIT}
        )

    def _doubtful(self) -> list[str]:
        reports = self._context.reporter.reports.items()
        unsure = (name for name, each in reports if not each.order and each.status is Status.UNKNOWN)
        return [*self._context.fitness.missing, *self._context.fitness.missing_for_edit, *unsure]

    def _none_retiring(self) -> bool:
        reports = self._context.reporter.reports
        return not any(name in reports and reports[name].status is Status.STOPPED for name in self._dispatcher.workers)

    def _record(self, name: str, result: ProbeResult, *, asked: bool) -> None:
        if result.presence is Presence.UNKNOWN and not asked:
            return
        resource = self._context.view.state.catalog.resources.get(name)
        # What an address lacks is its link, which is followed as it changes. This result may be older than that.
        is_address = resource is not None and isinstance(resource.run, Ip)
        self._context.fitness.note_probe(name, ProbeResult(Presence.STOPPED) if is_address else result)
        status = SEEN[result.presence]
        found = Report(self._context.renewer.epoch, 0, status, result.detail)
        self._context.reporter.put(name, None if status is Status.STOPPED else found)


def _rest_of(role: Resource) -> float:
    """An OCF agent's monitor is costly, and runs no more often than the config says."""
    return actions.monitor_timing(role).interval if role.primary and role.primary.by_agent else 0.0
