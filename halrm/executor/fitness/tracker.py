"""Joins what is known of this node's fitness, and keeps the probe round in step with it."""

import asyncio
from collections.abc import Mapping
from math import inf

from hacore.cluster.barred import barred_from
from hacore.cluster.catalog import Catalog
from hacore.config.model import Ip, Resource, Run
from hacore.host.seams import Host
from hacore.records.events import Event, Level
from hacore.records.orders import NO_RUN_DIR, NODE_CHECK, ProbeRound, Status
from hacore.waiting import Signal, first
from halrm.cluster_view import ClusterView
from halrm.executor import actions
from halrm.executor.fitness.findings import Findings
from halrm.executor.fitness.links import Links
from halrm.executor.fitness.node_checks import NodeChecks
from halrm.executor.fitness.own_labels import OwnLabels
from halrm.executor.reporter import Reporter
from halrm.run_dir.journal import Journal
from halrm.seams import Agent, Presence, ProbeResult

SETTLE = 1.0  # Other nodes may notice the end of a shared fault this much later, beyond the period of their check.
GATHER = 0.005  # Changes that come together are worked out together.
MARGIN = 0.001
MOST_NAMED = 5


class Fitness:
    """Says for which resources this node is unfit, wavering or newly fit. It alone puts the probe round.

    The sources are the node checks, the links, what probes find missing, and `run_dir`. Nothing is put before the
    epoch's first round of probes is complete. After that, each change is put at once, whatever the prober is doing.
    """

    def __init__(self, host: Host, agent: Agent, journal: Journal, view: ClusterView, reporter: Reporter) -> None:
        self._host = host
        self._agent = agent
        self._journal = journal
        self._view = view
        self._reporter = reporter
        self._checks = NodeChecks(agent, host.clock, self._outdate)
        self._links = Links(agent, host.clock, self._outdate)
        self._labels = OwnLabels(host, view, journal.holder.token, self._follow_labels)
        self._catalog: Catalog | None = None
        self._barred: set[str] = set()
        self._unchecked: set[str] = set()  # These have a node check, which does not run here because they are barred.
        self._delays: dict[str, float] = {}  # This has each `failback_delay` that is not 0.
        self._round: int | None = None
        self._began = -inf  # The first round was complete at this time, unless an earlier daemon completed it.
        self._unfit: dict[str, str] = {}
        self._urgent: set[str] = set()  # These come first if the list is cut short, since the node has had them.
        self._fit_since: dict[str, float] = {}
        self._wavering_until: dict[str, float] = {}
        self._expires = inf
        self._published = Signal()
        self.missing: dict[str, str] = {}  # A probe has found that this host lacks what these resources need.
        # An earlier definition of each of these runs here, and the host lacks what the one given needs.
        self.missing_for_edit: dict[str, tuple[Run, str]] = {}
        self.changed = Signal()
        reporter.on_report = self._note_report

    async def run(self) -> None:
        await first(
            self._checks.run(),
            self._links.run(),
            self._labels.run(),
            self._follow_view(),
            self._follow_run_dir(),
            self._keep_published(),
        )

    async def complete_round(self, number: int) -> None:
        """Marks a round of probes as complete, once new checks have had a moment to answer."""
        self._follow_catalog()
        if number != self._round:
            await self._links.caught_up()
            await self._first_results(None)
            if self._round is None:
                self._began = self._host.clock.now()
            self._round = number
            self._publish()
            self.changed.notify()

    def note_probe(self, name: str, result: ProbeResult) -> None:
        why = actions.describe(result) if result.presence is Presence.UNFIT else None
        if why != self.missing.get(name):
            if why is None:
                del self.missing[name]
            else:
                self.missing[name] = why
            self._outdate()

    def note_edits(self, missing: dict[str, tuple[Run, str]]) -> None:
        if missing != self.missing_for_edit:
            self.missing_for_edit = missing
            self._outdate()

    def is_edited(self, name: str) -> bool:
        """Tells whether the node holds an earlier definition of it. Fitness is always that for the newest."""
        entry, resource = self._journal.entries.get(name), self._view.state.catalog.resources.get(name)
        return entry is not None and resource is not None and entry.order.resource.run != resource.run

    def _note_report(self, name: str) -> None:
        """Is told of each report, since a node that runs a resource is given the benefit of some doubts."""
        barred_check = name in self._barred and self._catalog and self._catalog.resources[name].node_check
        if barred_check or name in self._unfit or self._checks.is_unproven(name) or self._journal.problem:
            self._outdate()

    def why_unfit(self, name: str) -> str:
        return "" if name not in self._unfit or self.is_edited(name) else self._unfit[name]

    def is_listed(self, name: str) -> bool:
        """Tells whether the manager is told that the node is unfit for it. A very long list is cut short."""
        return name in self._reporter.probe_round.unfit

    async def objection(self, name: str) -> str:
        """Returns why the resource must not be started here now, or an empty string."""
        await self._first_results(name)
        if name in self._unfit or self._checks.is_unproven(name):
            await self._up_to_date()
        return self.why_unfit(name)

    async def ailment(self, resource: Resource) -> str:
        """Returns what is wrong with the node for this resource right now, even if it is not unfit yet."""
        if self.is_edited(resource.name):
            return ""
        return (
            self.why_unfit(resource.name)
            or self._checks.problem(resource.name)
            or await self._links.fault_of(resource)
            or await actions.node_check(self._agent, resource)
        )

    async def excuse(self, resource: Resource, lacking: str) -> str:
        """Returns the unfitness that accounts for a failure, if one does. The probe round then lists it.

        `lacking` is what a probe has just found missing, if anything.
        """
        if self.is_edited(resource.name):
            return ""
        if why := await self._links.fault_of(resource):
            self._links.confirm(resource.name, why)
            self._outdate()
        elif lacking:
            self.note_probe(resource.name, ProbeResult(Presence.UNFIT, lacking))
        await self._up_to_date()
        return why or self.missing.get(resource.name) or self.why_unfit(resource.name)

    def _outdate(self) -> None:
        self._expires = -inf
        self.changed.notify()

    async def _up_to_date(self) -> None:
        """Waits for pending changes to be put. Thousands of workers may ask at once, and share one pass."""
        if self._round is not None and self._expires == -inf:
            await self._published.wait()

    async def _first_results(self, name: str | None) -> None:
        if wait := self._checks.first_results_in(name):
            await self.changed.until(lambda: not self._checks.first_results_in(name), wait + MARGIN)

    async def _follow_view(self) -> None:
        await self._reporter.loaded.wait()
        while True:
            self._follow_catalog()
            await self._view.changed.wait()

    async def _follow_run_dir(self) -> None:
        while True:
            await self._journal.problem_changed.wait()
            self._outdate()

    async def _keep_published(self) -> None:
        while True:
            left = inf if self._round is None else self._expires - self._host.clock.now()
            if left > 0:
                await self.changed.wait(None if left == inf else left + MARGIN)
            else:
                await asyncio.sleep(GATHER)
                self._publish()

    def _follow_catalog(self) -> None:
        if not self._view.ready or (catalog := self._view.state.catalog) is self._catalog:
            return
        earlier, self._catalog, resources = self._catalog, catalog, catalog.resources
        self._barred = barred_from(self._view.state, self._host.config.name, self._labels.get())
        self._delays = {name: each.failback_delay for name, each in resources.items() if each.failback_delay}
        self._fit_since = {name: time for name, time in self._fit_since.items() if name in resources}
        self._links.follow(resources.values())
        self._choose_checks(resources, anew=True)
        if earlier is None and self._reporter.probe_round.round is not None:
            self._inherit(self._reporter.probe_round, resources)
        self._outdate()

    def _follow_labels(self) -> None:
        state = self._view.state
        if state.catalog is not self._catalog:
            return  # The new catalog is about to be followed.
        if (barred := barred_from(state, self._host.config.name, self._labels.get())) != self._barred:
            self._barred = barred
            self._outdate()

    def _choose_checks(self, resources: Mapping[str, Resource], *, anew: bool) -> None:
        unchecked = {name for name in self._barred if resources[name].node_check and not self._runs(name)}
        if anew or unchecked != self._unchecked:
            self._unchecked = unchecked
            self._checks.follow(each for name, each in resources.items() if name not in unchecked)

    def _inherit(self, stored: ProbeRound, resources: Mapping[str, Resource]) -> None:
        """Carries on from an earlier daemon. Each unfitness stands until its source has looked again."""
        now = self._host.clock.now()
        self._round = stored.round
        self._unfit = {name: why for name, why in stored.unfit.items() if name in resources}
        # A round that was asked for meanwhile may be for resources that the earlier daemon never saw.
        current = stored.round == self._view.state.directive.round
        by_check = {name: why for name, why in self._unfit.items() if why != NO_RUN_DIR}
        self._checks.inherit(by_check, {*stored.unfit, *stored.wavering} if current else resources)
        for name, why in by_check.items():
            if why.startswith(NODE_CHECK):
                continue
            if isinstance(resources[name].run, Ip):
                self._links.confirm(name, why)
            elif self.is_edited(name):
                self.missing_for_edit[name] = resources[name].run, why
            elif not self._runs(name):
                self.missing.setdefault(name, why)
        self._fit_since = dict.fromkeys(stored.newly_fit, now)
        self._wavering_until = {name: now + self._checks.period(name) + SETTLE for name in stored.wavering}

    def _runs(self, name: str) -> bool:
        report = self._reporter.reports.get(name)
        return report is not None and report.status in (Status.RUNNING, Status.UNKNOWN)

    def _publish(self) -> None:
        resources = self._catalog.resources if self._catalog else {}
        self._choose_checks(resources, anew=False)
        findings = self._findings(resources)
        unfit = {name: why for name, why in findings.unfit.items() if name in resources}
        self._note_changes(unfit, findings.now)
        self._wavering_until = {name: end for name, end in self._wavering_until.items() if findings.lasts_until(end)}
        # When a rule lets a resource come here, the manager knows that before this node has run its check.
        wavering = ({*findings.wavering, *self._wavering_until, *self._unchecked} & resources.keys()) - unfit.keys()
        newly_fit = [
            name
            for name, delay in self._delays.items()
            if name not in unfit and findings.lasts_until(self._fit_since.get(name, self._began) + delay)
        ]
        self._urgent = {name for name in unfit if name in self._urgent or name in self._journal.entries}
        listed = {name: unfit[name] for name in sorted(unfit, key=lambda name: (name not in self._urgent, name))}
        epoch = self._reporter.probe_round.epoch
        self._reporter.put_probe_round(
            ProbeRound(epoch, self._round, listed, tuple(sorted(wavering)), tuple(sorted(newly_fit)))
        )
        self._expires = findings.expires
        self._published.notify()

    def _findings(self, resources: Mapping[str, Resource]) -> Findings:
        findings = Findings(self._host.clock.now())
        self._links.add_to(findings, self._runs)
        edits = self.missing_for_edit.items()
        current = {name: why for name, (run, why) in edits if name in resources and resources[name].run == run}
        findings.unfit = current | self.missing | findings.unfit
        self._checks.add_to(findings, self._runs)
        if self._journal.problem:  # What runs needs no file until it fails, so it is not moved for this.
            findings.unfit = {name: NO_RUN_DIR for name in resources if not self._runs(name)} | findings.unfit
        return findings

    def _note_changes(self, unfit: dict[str, str], now: float) -> None:
        lost, regained = sorted(unfit.keys() - self._unfit.keys()), sorted(self._unfit.keys() - unfit.keys())
        self._unfit = unfit
        for name in regained:
            self._fit_since[name] = now
            self._wavering_until[name] = now + self._checks.period(name) + SETTLE
        if lost := [name for name in lost if name not in self._barred]:
            why = unfit[lost[0]] if len({unfit[name] for name in lost}) == 1 else f"{lost[0]}: {unfit[lost[0]]}"
            self._log("unfit", f"this node is unfit for {_named(lost)}: {why}", Level.WARNING)
        known = self._catalog.resources if self._catalog else {}
        if regained := [name for name in regained if name in known and name not in self._barred]:
            self._log("fit", f"this node is fit again for {_named(regained)}", Level.INFO)

    def _log(self, kind: str, text: str, level: Level) -> None:
        self._host.log(Event(kind, text, node=self._host.config.name, level=level))


def _named(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")
