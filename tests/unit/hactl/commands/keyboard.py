"""Types commands at a simulated cluster, and waits until each has ended."""

import shlex
from contextlib import ExitStack, closing

import pytest

from hactl.sim.actions import perform
from hactl.sim.operator import Operator
from hactl.sim.scenario.model import DoLine
from hactl.sim.scenario.reader import parse_scenario
from hactl.sim.world.world import CLUSTER_FILE, World
from tests.unit.hactl.commands.running import conforming

PAIR = """
[resources.db]
type = "process"
command = ["db"]

[resources.web]
type = "process"
command = ["web"]
requires = ["db"]
"""
GUEST = '[resources.guest]\ntype = "vm"\ndomain = "guest"\n'
PINNED = '[rules.pin]\ntype = "node-affinity"\nresources = ["db"]\nnodes = ["c"]\nstrict = true\n'


class Keyboard:
    def __init__(self, world):
        self.world = world
        self._operator = Operator(world)

    def wait(self, seconds):
        self.world.scheduler.run_until(self.world.scheduler.now + seconds)
        assert not self.world.history.problems

    def do(self, *lines, wait=0):
        for line in lines:
            perform(self.world, self._operator, DoLine(line, tuple(line.split())))
        self.wait(wait)

    def begin(self, line):
        return self._operator.run(DoLine(line, ("hactl", *shlex.split(line))))

    def finish(self, invocation):
        for _ in range(20_000):
            if invocation.exit is not None:
                return invocation.exit, invocation.out.getvalue()
            self.wait(0.1)
        raise AssertionError(f"it never ends: {invocation.out.getvalue()}")

    def text(self, line):
        return self.finish(self.begin(line))

    def json(self, line, status=0):
        exited, text = self.text(f"{line} --json")
        assert exited == status, text
        return conforming(line.split(), text)

    def interrupt(self):
        self._operator.give_up()

    @property
    def events(self):
        """Every start, stop and migration so far, as in "stop db c"."""
        return [f"{each.kind} {each.resource} {each.node}" for each in self.world.history.events]

    def edit(self, text):
        self.world.operators_host().disk.write(CLUSTER_FILE, text.encode(), durable=True)

    @property
    def running(self):
        return {name: "".join(hosts) for name, hosts in self.world.copies.running().items() if hosts}


@pytest.fixture
def cluster():
    with ExitStack() as stack:

        def boot(config=PAIR, running='db = "c", web = "c"', faults=""):
            text = f'{config}\n[sim]\nhosts = ["a", "b", "c"]\nrunning = {{ {running} }}\n[sim.faults]\n{faults}'
            world = stack.enter_context(closing(World(parse_scenario("test.toml", text), 1)))
            world.boot()
            keyboard = Keyboard(world)
            keyboard.wait(20)
            return keyboard

        yield boot
