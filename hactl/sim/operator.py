"""The simulated operator runs real hactl command lines, and edits the config."""

import io
from dataclasses import dataclass, field
from itertools import pairwise

import tomli
import tomli_w

from hacore.config.distribution.apply import apply_local
from hacore.config.distribution.refusals import ConfigRefused
from hacore.config.distribution.stored import load_files
from hacore.config.distribution.sync import follow
from hacore.config.mistakes import InvalidConfig
from hacore.host.seams import Host
from hacore.local import two_hosts
from hacore.local.two_hosts import Session
from hacore.records.cluster import ConfigHead
from hacore.records.codec import decode
from hactl import invoke
from hactl.cli.failure import Exit
from hactl.sim.engine.process import SimProcess
from hactl.sim.history import Fault, Voice
from hactl.sim.scenario.edits import edited
from hactl.sim.scenario.model import DoLine, ScenarioStep
from hactl.sim.scenario.names import stem_of
from hactl.sim.world.etcd import Reach, StoreHealth
from hactl.sim.world.observer import at_once
from hactl.sim.world.troubles import Trouble
from hactl.sim.world.world import CLUSTER_FILE, World

RETRY = 1.0


@dataclass
class Invocation:
    """One hactl command that a scenario has started. `exit` is None while it runs."""

    action: DoLine
    exit: int | None = None
    out: io.StringIO = field(default_factory=io.StringIO)


class Operator:
    """Runs a scenario's commands and config edits on a host that is up. Edits are applied in the order given."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._history = world.history
        self._processes: list[SimProcess] = []
        self._unapplied: list[ScenarioStep] = []

    def run(self, action: DoLine) -> Invocation:
        """Start a hactl command in the background."""
        invocation, host = Invocation(action), self._world.operators_host()
        if host is None:
            invocation.out.write("No host is up to run it on.")
            self._finished(invocation, "hactl", int(Exit.UNREACHABLE))
            return invocation
        if action.words[1:3] == ("node", "fence"):
            for word in action.words[3:]:
                self._world.troubles.begin(word, Trouble.CONDEMNED)
        elif action.words[1:3] == ("node", "remove"):
            self._world.data.replaced.update(action.words[3:])
            for word in action.words[3:] if "--force" in action.words else ():
                self._world.troubles.note(word, Trouble.LEAVING)
        elif action.words[1] == "promote" and "--accept-loss" in action.words:
            self._world.data.accepted.update(pairwise(stem_of(word) for word in action.words if word[:1] != "-"))
        source = f"{host.name} hactl"
        process = host.spawn(source)
        self._processes.append(process)
        main = invoke.run(action.words[1:], host.seams(process, "hactl"), invocation.out)
        process.run(main, lambda status: self._finished(invocation, source, status))
        return invocation

    def confirm_off(self) -> None:
        """Confirm off each node for which the cluster asks that, if the boot that it asks about is really gone."""
        state = self._world.observer.state()
        reasons = [record.reason for record in state.nodes.values()] + [
            each.status.reason for each in state.resources.values()
        ]
        for host in self._world.hosts.values():
            if host.up and (session := host.disk.files.get(f"{host.config.run_dir}/{two_hosts.FILE}")):
                reasons.append(decode(session, Session).obstacle)
        for name, host in self._world.hosts.items():
            line, lock = f"hactl node confirm-off {name}", state.locks.get(name)
            gone = not host.up or (lock is not None and lock.ended is None and lock.epoch not in host.ids)
            asks = [reason for reason in reasons if f"{line}`" in reason]
            if gone and any(host.wrecked or "lost for good" not in reason for reason in asks):
                self.run(DoLine(line, tuple(line.split())))

    def forgive(self) -> None:
        """Clear each resource whose retry waits for a node. No rest shortens its next pause, since it does not run."""
        for name, record in self._world.observer.state().resources.items():
            if record.failures.retries and not self._world.copies.of(name):
                self.run(DoLine(f"hactl clear {name}", ("hactl", "clear", name)))

    def give_up(self) -> None:
        """Interrupt the commands that still run."""
        for process in self._processes:
            process.kill()
        self._processes.clear()

    def edit(self, step: ScenarioStep) -> None:
        """Apply a step's `set` and `unset`: now, or as soon as the store takes changes."""
        self._unapplied.append(step)
        if len(self._unapplied) == 1 and not self._apply_or_retry():
            self._history.say(Voice.WARNING, "", "The config change waits until the store takes it.")

    def _finished(self, invocation: Invocation, source: str, status: int) -> None:
        invocation.exit = status
        self._history.say(Voice.HOST, source, f'"{invocation.action.line}" exits with status {status}')
        if text := invocation.out.getvalue().rstrip():
            self._history.say(Voice.LOG, source, text)

    def _apply_or_retry(self) -> bool:
        world, host = self._world, self._world.operators_host()
        if host is None or world.etcd.reach(host.name) is not Reach.FULL or world.etcd.health is not StoreHealth.ON:
            world.scheduler.after(RETRY, self._apply_or_retry)
            return False
        steps, self._unapplied = self._unapplied, []
        head = world.observer.state().head
        try:
            at_once(host, lambda seams: self._apply(seams, head, steps))
        except (InvalidConfig, ConfigRefused) as error:
            self._history.fail(Fault.CHECK, f"The config change was refused: {error}")
        except Exception as error:
            self._history.bug(f"{host.name} hactl", error)
        else:
            self._history.say(Voice.HOST, f"{host.name} hactl", "applies the config change")
        return True

    async def _apply(self, host: Host, head: ConfigHead | None, steps: list[ScenarioStep]) -> None:
        document = self._world.scenario.document
        if head is not None:
            await follow(host, head)
            document = tomli.loads((await load_files(host, head))["cluster.toml"])
        for step in steps:
            document = edited(document, step.set, step.unset)
        host.files.write(CLUSTER_FILE, tomli_w.dumps(document).encode(), durable=True)
        await apply_local(host, force=True)
