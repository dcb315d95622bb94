"""Runs one scenario, step by step."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from hacore.cluster.status import ClusterStatus, status_of
from hacore.frozen import Frozen
from hactl.sim.actions import perform
from hactl.sim.history import Fault, Happening, RunHistory, RunProblem, Voice
from hactl.sim.judge.adoption import watch_adoptions
from hactl.sim.judge.elections import ElectionWatch
from hactl.sim.judge.pools import watch_pools
from hactl.sim.judge.postgres.commits import CommitWatch
from hactl.sim.judge.resets import ResetAudit
from hactl.sim.judge.settled import unsettled
from hactl.sim.judge.steps import unmet
from hactl.sim.operator import Invocation, Operator
from hactl.sim.preset import preset
from hactl.sim.scenario.model import Scenario, ScenarioStep
from hactl.sim.world.world import World

JUST_WAIT = ScenarioStep(wait=60.0)  # A scenario without steps gets this one.
# If hosts times resources exceeds this, the operator commits the config, so that not every manager parses it.
LARGE = 10_000
LOOK_EVERY = 2.0  # A cluster that is to settle is checked this often.
CALM_LOOKS = 3  # It counts as settled after this many good checks in a row.


class StepOutcome(msgspec.Struct):
    time: float
    running: dict[str, list[str]]
    exits: list[int | None]  # None stands for a command that is still running.
    status: ClusterStatus


class RunOutcome(msgspec.Struct):
    """The `--json` document of one scenario."""

    ok: bool
    file: str
    seed: int
    steps: list[StepOutcome]
    events: list[Happening]
    problems: list[RunProblem]


class Run(Frozen, frozen=True):
    """The result of running one scenario: its JSON document, and the history for the timeline."""

    outcome: RunOutcome
    history: RunHistory


def run_scenario(scenario: Scenario, seed: int | None = None) -> Run:
    seed = scenario.seed if seed is None else seed
    world = World(scenario, seed)
    steps: list[StepOutcome] = []
    with _rare_collections():
        try:
            steps.extend(_Player(world).play())
        except Exception as error:  # It is reported like a daemon's, so that a batch names the seed.
            world.history.bug("the simulator", error)
        finally:
            world.close()
    history = world.history
    return Run(RunOutcome(not history.problems, scenario.name, seed, steps, history.events, history.problems), history)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Makes garbage collection rare.

    Pending timers are many and long-lived, which makes the default thresholds costly. A first threshold below that of
    `hactl.main` would also set off a collection of everything that has been imported.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _Player:
    """Plays a scenario's steps in order on one world, and checks each step's expectations."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._history = world.history
        self._scheduler = world.scheduler
        self._operator = Operator(world)
        self._audit = ResetAudit(world) if world.scenario.audit_resets else None
        self._elections = ElectionWatch(world)
        CommitWatch(world)
        watch_adoptions(world)
        watch_pools(world)

    def play(self) -> Iterator[StepOutcome]:
        scenario = self._world.scenario
        self._world.boot()
        preset(self._world)
        if len(scenario.hosts) * len(scenario.config.resources) > LARGE:
            self._operator.edit(JUST_WAIT)
        for number, step in enumerate(scenario.steps or (JUST_WAIT,), 1):
            first_event, lost = len(self._history.events), self._world.data.lost
            exits = self._take(number, step)
            if self._scheduler.halted:
                break
            events = self._history.events[first_event:]
            problems = list(unmet(self._world, step, events, exits, self._world.data.lost - lost))
            for problem in problems:
                self._history.fail(Fault.CHECK, f"Step {number}: {problem}")
            if not problems and step.has_checks:
                self._history.say(Voice.PASSED, "", f"step {number} is as expected")
            yield self._outcome(exits)

    def _take(self, number: int, step: ScenarioStep) -> list[int | None]:
        """Act, and let the step's time pass. Returns the exit statuses of its commands, the first time round."""
        lines = ["change the config"] * bool(step.set or step.unset) + [action.line for action in step.do]
        self._history.say(Voice.STEP, f"step {number}", "; ".join(lines) or "wait")
        if step.set or step.unset:
            self._operator.edit(step)
        if self._audit:
            self._audit.note_config()
        invocations = self._act(step)
        end = self._scheduler.now + step.wait
        if step.settled:
            self._settle(number, step, end)
        else:
            self._scheduler.run_until(end)
        return [invocation.exit for invocation in invocations]

    def _act(self, step: ScenarioStep) -> list[Invocation]:
        """Commands come last, so that each is given a host which the step leaves in working order."""
        for action in step.do:
            if action.words[0] != "hactl":
                perform(self._world, self._operator, action)
        return [self._operator.run(action) for action in step.do if action.words[0] == "hactl"]

    def _settle(self, number: int, step: ScenarioStep, end: float) -> None:
        scheduler, calm, acted = self._scheduler, 0, self._scheduler.now
        while scheduler.now < end and calm < CALM_LOOKS and not scheduler.halted:
            if step.again and not calm and scheduler.now >= acted + step.again:
                self._history.say(Voice.STEP, f"step {number}", "once more")
                self._act(step)
                acted = scheduler.now
            events = len(self._history.events)
            scheduler.run_until(min(end, scheduler.now + LOOK_EVERY))
            quiet = len(self._history.events) == events and not any(unsettled(self._world, self._elections))
            calm = calm + 1 if quiet else 0
        if calm or scheduler.halted:
            return
        for problem in list(unsettled(self._world, self._elections)) or ["Resources keep starting and stopping."]:
            self._history.fail(Fault.STUCK, f"Step {number}: {problem}")

    def _outcome(self, exits: list[int | None]) -> StepOutcome:
        world = self._world
        running: dict[str, list[str]] = {name: [] for name in world.resources()} | world.copies.running()
        status = status_of(world.observer.state(), name="default")
        return StepOutcome(self._history.time, dict(sorted(running.items())), exits, status)
