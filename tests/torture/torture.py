"""Five lab hosts and 50 resources under a seeded stream of faults, in rounds. After each, everything must run again."""

import argparse
import io
import itertools
import random
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hacore.store.base import StoreError
from tests.lab import isolation
from tests.lab.host import PATIENCE
from tests.lab.lab import Lab
from tests.torture import checker, cluster
from tests.torture.priority import favour_daemons
from tests.torture.stream import PLANNED, blows
from tests.torture.torturer import Torturer

ROUND = 50  # faults
GAP = 0.8  # between blows, in the mean
SHAPE = {"hosts": 5, "members": 5, "timings": cluster.TIMINGS, "tls": True, "peers": True}


def torture(lab, seed, faults, seconds):
    """Stops at the first round that goes wrong. No blow lands after `seconds`."""
    began, torturer = time.monotonic(), Torturer(lab)
    stream, pace = blows(seed, [host.name for host in lab.hosts]), random.Random(seed)
    favour_daemons(lab)
    for host in lab.hosts:
        (host.etc / "cluster.toml").write_text(cluster.text(lab.witness, 0))
        host.power_on()
    recover(lab, torturer)
    for goal in itertools.chain(range(ROUND, faults, ROUND), [faults]):
        while torturer.faults < goal and time.monotonic() < began + seconds:
            torturer.wait(pace.expovariate(1 / GAP) if torturer.land(next(stream)) else 0.02)
        torturer.wait_out()
        judge(lab, torturer)
        took = recover(lab, torturer)
        judge(lab, torturer)
        print(f"{time.monotonic() - began:5.0f} s: {torturer.faults} faults; all ran again in {took:.1f} s", flush=True)
        assert torturer.faults >= goal, f"only {torturer.faults} faults had landed after {seconds:g} s"
    return torturer


def judge(lab, torturer):
    wrong = checker.verdicts(lab.witness.copies(), {host.name: host.resets for host in lab.hosts}, torturer.hangs)
    assert not wrong, "\n".join(wrong)


def recover(lab, torturer):
    """The only help that the cluster gets is that an operator takes back `stop` and `maintenance`."""
    began = time.monotonic()
    while True:
        asked = time.time()
        torturer.wait(0.5)
        try:
            state = lab.read_state()
        except StoreError as error:
            missing = [str(error)]
        else:
            take_back_wishes(lab.hosts[0], state)
            missing = list(amiss(lab, state, asked))
        if not missing:
            return time.monotonic() - began
        assert time.monotonic() < began + PATIENCE, "\n".join(["the cluster did not recover:", *missing])


def take_back_wishes(host, state):
    if stopped := [name for name, record in state.resources.items() if record.lifetime.wish]:
        host.note(host.hactl("start", *stopped, "--no-wait", status=None).strip())
    for name in (name for name, node in state.nodes.items() if node.maintenance):
        host.note(host.hactl("node", "maintenance", name, "off", "--no-wait", status=None).strip())


def amiss(lab, state, since):
    for host in lab.hosts:
        node, lock = state.nodes.get(host.name), state.locks.get(host.name)
        if not (node and node.state is NodeState.ONLINE and lock and lock.ended is None):
            yield f"{host}: {node}, {lock}"
    alive = {copy.resource: copy.node for copy in lab.witness.copies() if copy.word == "alive" and copy.last > since}
    if len(state.instances) < cluster.INSTANCES:
        yield f"the group has only these instances: {list(state.instances)}"
    for name in [*cluster.SERVICES, *(f"{instance}/app" for instance in state.instances)]:
        record = state.resources.get(name)
        if not (record and record.status.state is ResourceState.STARTED and alive.get(name) == record.status.node):
            yield f"{name} runs on {alive.get(name)}: {record}"


def summary(lab, torturer):
    copies = lab.witness.copies()
    takeovers = checker.takeovers(copies)
    for kind, count in torturer.landed.most_common():
        yield f"{count:6} {kind}{' (not counted as a fault)' * (kind in PLANNED)}"
    yield f"{torturer.faults} faults, {len(copies)} starts, {len(takeovers)} of them in place of a lost copy elsewhere."
    yield f"No overlap. {sum(len(host.resets) for host in lab.hosts)} resets, all of hung hosts. Everything runs."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seconds", type=float, help="fail if the faults have not landed by then (default: 4 each)")
    options = parser.parse_args()
    isolation.enter()
    logs = Path(f"build/torture-{options.seed}.log")
    logs.parent.mkdir(exist_ok=True)
    print(f"Seed {options.seed}. The hosts' logs will be in {logs}.", flush=True)
    with ExitStack() as stack:
        lab = Lab(**SHAPE)
        quietly = stack.enter_context(ExitStack())
        stack.enter_context(lab)
        stack.callback(lambda: quietly.enter_context(redirect_stdout(io.StringIO())))  # the story is too long to print
        stack.callback(lambda: logs.write_text(lab.story() + "\n"))
        torturer = torture(lab, options.seed, options.faults, options.seconds or PATIENCE + 4 * options.faults)
        lines = list(summary(lab, torturer))
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
