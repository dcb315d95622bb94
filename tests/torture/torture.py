"""Five lab hosts and 60 resources under a seeded stream of faults, in rounds. After each, everything must run again."""

import argparse
import io
import itertools
import json
import random
import sys
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hacore.store.base import StoreError
from tests.lab import isolation
from tests.lab.host import PATIENCE
from tests.torture import checker, cluster, diary, outages, verdict
from tests.torture.full_lab import FullLab
from tests.torture.full_torturer import FullTorturer
from tests.torture.priority import favour_daemons
from tests.torture.stream import PLANNED, blows

ROUND = 50  # faults
GAP = 0.8  # between blows, in the mean
SHAPE = {"hosts": 5, "members": 5, "timings": cluster.TIMINGS, "tls": True, "peers": True}


def torture(lab, torturer, seed, faults, seconds, judge):
    """`judge` is called after each round, and raises if the run is to end. No blow lands after `seconds`."""
    began = time.monotonic()
    stream, pace = blows(seed, [host.name for host in lab.hosts], torturer.weights), random.Random(seed)
    favour_daemons(lab)
    for host in lab.hosts:
        (host.etc / "cluster.toml").write_text(torturer.config(0))
        host.power_on()
    recover(lab, torturer)
    for goal in itertools.chain(range(ROUND, faults, ROUND), [faults]):
        try:
            while torturer.faults < goal and time.monotonic() < began + seconds:
                torturer.wait(pace.expovariate(1 / GAP) if torturer.land(next(stream)) else 0.02)
            torturer.wait_out()
            took = recover(lab, torturer)
        finally:
            judge()
        print(f"{time.monotonic() - began:5.0f} s: {torturer.faults} faults; all ran again in {took:.1f} s", flush=True)
        assert torturer.faults >= goal, f"only {torturer.faults} faults had landed after {seconds:g} s"


class Judge:
    """Saves the hosts' logs and the evidence after each round, and prints what is newly wrong."""

    def __init__(self, lab, torturer, path, keep_going):
        self.wrong = []
        self._lab, self._torturer, self._path, self._keep_going = lab, torturer, path, keep_going
        self._since = 0.0

    def __call__(self):
        evidence = diary.gather(self._lab, self._torturer)
        self._path.with_suffix(".json").write_text(json.dumps(evidence))
        self._path.write_text(self._lab.story() + "\n")
        for finding in verdict.findings(evidence, self._since):
            if finding not in self.wrong:
                self.wrong.append(finding)
                print(finding, flush=True)
        self._since = evidence["end"] - 2 * outages.TICK
        assert self._keep_going or not self.wrong, "this round went wrong; --keep-going would have gone on"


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
            missing = list(amiss(lab, state, asked, torturer.resources))
        if not missing:
            return time.monotonic() - began
        assert time.monotonic() < began + PATIENCE, "\n".join(["the cluster did not recover:", *missing])


def take_back_wishes(host, state):
    if stopped := [name for name, record in state.resources.items() if record.lifetime.wish]:
        host.note(host.hactl("start", *stopped, "--no-wait", status=None).strip())
    for name in (name for name, node in state.nodes.items() if node.maintenance):
        host.note(host.hactl("node", "maintenance", name, "off", "--no-wait", status=None).strip())


def amiss(lab, state, since, resources):
    for host in lab.hosts:
        node, lock = state.nodes.get(host.name), state.locks.get(host.name)
        if not (node and node.state is NodeState.ONLINE and lock and lock.ended is None):
            yield f"{host}: {node}, {lock}"
    alive = {copy.resource: copy.node for copy in lab.witness.copies() if copy.word == "alive" and copy.last > since}
    if len(state.instances) < cluster.INSTANCES:
        yield f"the group has only these instances: {list(state.instances)}"
    for name in [*resources, *(f"{instance}/app" for instance in state.instances)]:
        record = state.resources.get(name)
        if not (record and record.status.state is ResourceState.STARTED and alive.get(name) == record.status.node):
            yield f"{name} runs on {alive.get(name)}: {record}"


def summary(lab, torturer):
    copies = lab.witness.copies()
    takeovers = checker.takeovers(copies)
    for kind, count in torturer.landed.most_common():
        yield f"{count:6} {kind}{' (not counted as a fault)' * (kind in PLANNED)}"
    yield f"{torturer.faults} faults, {len(copies)} starts, {len(takeovers)} of them in place of a lost copy elsewhere."
    migrations, promotions = sum(c.word == "migrated" for c in copies), sum(c.resource == cluster.ROLE for c in copies)
    resets, fences = sum(len(h.resets) for h in lab.hosts), sum(h.log().count("is told: off") for h in lab.hosts)
    yield f"{migrations} live migrations, {promotions} promotions, {resets} resets and {fences} fences."


def main(name, description, faults, torturer_for):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=faults)
    parser.add_argument("--seconds", type=float, help="fail if the faults have not landed by then (default: 4 each)")
    parser.add_argument("--keep-going", action="store_true", help="go on after a round with findings")
    options = parser.parse_args()
    isolation.enter()
    logs = Path(f"build/{name}-{options.seed}.log")
    logs.parent.mkdir(exist_ok=True)
    print(f"Seed {options.seed}. The hosts' logs will be in {logs}, and the evidence beside them.", flush=True)
    with ExitStack() as stack:
        lab = FullLab(**SHAPE)
        quietly = stack.enter_context(ExitStack())
        stack.enter_context(lab)
        stack.callback(lambda: quietly.enter_context(redirect_stdout(io.StringIO())))  # the story is too long to print
        stack.callback(lambda: logs.write_text(lab.story() + "\n"))
        torturer = torturer_for(lab, options.faults)
        stack.callback(torturer.lookout.close)
        judge = Judge(lab, torturer, logs, options.keep_going)
        torture(lab, torturer, options.seed, options.faults, options.seconds or PATIENCE + 4 * options.faults, judge)
        print(*summary(lab, torturer), sep="\n", flush=True)
    if judge.wrong:
        sys.exit(f"{len(judge.wrong)} findings, above.")
    print("No overlap, no stale primary, and no reset, fence or outage that a fault does not explain.")


if __name__ == "__main__":
    main("torture", __doc__, 1000, lambda lab, _: FullTorturer(lab))
