"""Runs a config in the simulator: a cold start, the loss of the busiest node, and a stop of everything."""

import tomllib
from collections import Counter
from typing import NamedTuple

import tomli_w

from hacore.records.nodes import NodeState
from hactl.sim.actions import perform
from hactl.sim.history import Fault, HappeningKind
from hactl.sim.operator import Operator
from hactl.sim.preset import preset
from hactl.sim.scenario.model import DoLine, ScenarioStep
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.world.world import World
from tests.pacemaker.cib import PROMOTED
from tests.pacemaker.judge import Action, Copy

WITNESS = "hacrm-witness"  # It gives two nodes a majority, and runs nothing.
ACTION_TIME = 0.25  # Every start and stop takes this long, so that two which do not wait for each other overlap.
ROUNDING = 1e-4
QUIET = 3.0  # The cluster has settled once nothing has started or stopped for so long.
LONGEST = 300.0


class Phase(NamedTuple):
    title: str
    before: frozenset
    actions: list
    after: frozenset
    online: list  # These nodes should run what they can.


class Rehearsal:
    """`phases` is what happened, `problems` is what the simulator itself objects to, and `scenario()` replays it."""

    def __init__(self, cib, config):
        self.phases, self._steps = [], []
        self._document = _scenario(cib, tomllib.loads(config))
        self._world = world = World(parse_scenario("imported.toml", tomli_w.dumps(self._document)), 0)
        try:
            self._play(list(cib.nodes))
        finally:
            world.close()
        self.problems = [f"simulator: {problem.text}" for problem in world.history.problems]

    def scenario(self):
        return tomli_w.dumps(self._document | {"sim": self._document["sim"] | {"steps": self._steps}})

    def _play(self, nodes):
        world, operator = self._world, Operator(self._world)
        world.boot()
        preset(world)
        self._settle(
            "after the start", nodes, {}, lambda: world.scheduler.now > world.scenario.config.cluster.join_wait
        )
        load = Counter(copy.node for copy in self.phases[-1].after)
        if len(nodes) > 1 and load:
            lost = max(nodes, key=load.__getitem__)
            line, first = f"power {lost} off", len(world.history.events)
            perform(world, operator, DoLine(line, tuple(line.split())))
            left = [each for each in nodes if each != lost]
            self._settle(f"without {lost}", left, {"do": [line]}, lambda: self._is_offline(lost), first)
        if running := sorted({copy.name for copy in self.phases[-1].after}):
            edit = {"resources": {name: {"state": "stopped"} for name in running}}
            operator.edit(ScenarioStep(set=edit))
            self._settle("as everything stops", [], {"set": edit}, lambda: True)

    def _is_offline(self, node):
        return self._world.observer.state().nodes[node].state is NodeState.OFFLINE

    def _settle(self, title, online, step, has_begun, first=None):
        """Lets time pass until `has_begun()` is true, and then until all is quiet."""
        scheduler, events = self._world.scheduler, self._world.history.events
        start, seen, first = scheduler.now, None, len(events) if first is None else first
        while seen != len(events) and not scheduler.halted:
            if scheduler.now > start + LONGEST:
                self._world.history.fail(Fault.STUCK, f"it does not settle {title}")
                break
            seen = len(events) if has_begun() else None
            scheduler.run_until(scheduler.now + (1.0 if seen is None else QUIET))
        self._steps.append(step | {"wait": scheduler.now - start})
        actions = []
        for event in events[first:]:
            if event.kind in (HappeningKind.START, HappeningKind.STOP):
                began = event.time - ACTION_TIME + ROUNDING if event.time > start + ROUNDING else event.time
                up = event.kind is HappeningKind.START
                actions.append(Action(began, event.time, up, _copy(event.resource, event.node)))
        running = self._world.copies.running()
        after = frozenset(_copy(name, node) for name, nodes in running.items() for node in nodes)
        self.phases.append(Phase(title, self.phases[-1].after if self.phases else frozenset(), actions, after, online))


def _copy(name, node):
    return Copy(name.removesuffix("/primary").partition("@")[0], PROMOTED if name.endswith("/primary") else None, node)


def _scenario(cib, document):
    for name, node in cib.nodes.items():
        if node.seeded:  # A selector cannot tell a label from an attribute.
            document.setdefault("nodes", {}).setdefault(name, {}).setdefault("labels", {}).update(node.seeded)
    resources = document.get("resources", {})
    names = [*resources, *(f"{name}/primary" for name, each in resources.items() if each.get("primary"))]
    witnesses = [WITNESS] if len(cib.nodes) in (0, 2) else []
    faults = {name: {"start_time": ACTION_TIME, "stop_time": ACTION_TIME} for name in names}
    return document | {"sim": {"hosts": [*cib.nodes, *witnesses], "maintenance": witnesses, "faults": faults}}
