"""Five lab hosts and 60 resources under a seeded stream of faults, in rounds. After each, everything must run again."""

import argparse
import io
import json
import random
import sys
import time
from contextlib import ExitStack, redirect_stdout
from math import inf
from pathlib import Path

from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hacore.store.base import StoreError
from tests.lab import isolation
from tests.lab.host import PATIENCE
from tests.torture import cluster, verdict
from tests.torture.evidence import gather
from tests.torture.full_lab import FullLab
from tests.torture.full_torturer import FullTorturer
from tests.torture.priority import favour_daemons
from tests.torture.stream import blows

ROUND = 100  # faults
GAP = 0.8  # between blows, in the mean
SHAPE = {"hosts": 5, "members": 5, "timings": cluster.TIMINGS, "tls": True, "peers": True}


def torture(lab, torturer, seed, faults, seconds=inf, after_round=lambda: None):
    """It ends early if no time is left after `seconds`, and raises if the cluster does not recover."""
    began = time.monotonic()
    stream, pace = blows(seed, [host.name for host in lab.hosts], torturer.weights), random.Random(seed)
    favour_daemons(lab)
    for host in lab.hosts:
        (host.etc / "cluster.toml").write_text(torturer.config(0))
        host.power_on()
    recover(lab, torturer)
    while torturer.faults < faults and time.monotonic() < began + seconds:
        goal = min(torturer.faults + ROUND, faults)
        while torturer.faults < goal and time.monotonic() < began + seconds:
            torturer.wait(pace.expovariate(1 / GAP) if torturer.land(next(stream)) else 0.02)
        torturer.wait_out()
        took = recover(lab, torturer)
        print(f"{time.monotonic() - began:5.0f} s: {torturer.faults} faults; all ran again in {took:.1f} s", flush=True)
        after_round()


def recover(lab, torturer):
    """An operator takes back `stop` and `maintenance`."""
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


def main(name, description, faults, torturer_for):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=faults)
    parser.add_argument("--seconds", type=float, default=inf, help="land no more faults after so long")
    options = parser.parse_args()
    isolation.enter()
    logs, evidence = (Path(f"build/{name}-{options.seed}.{suffix}") for suffix in ("log", "json"))
    logs.parent.mkdir(exist_ok=True)
    print(f"Seed {options.seed}. The hosts' logs will be in {logs}, and the evidence in {evidence}.", flush=True)

    def save():
        evidence.write_text(json.dumps(gather(lab, torturer)))
        logs.write_text(lab.story() + "\n")

    with ExitStack() as stack:
        lab = FullLab(**SHAPE)
        quietly = stack.enter_context(ExitStack())
        stack.enter_context(lab)
        stack.callback(lambda: quietly.enter_context(redirect_stdout(io.StringIO())))  # the story is too long to print
        torturer = torturer_for(lab, options.faults)
        stack.callback(torturer.lookout.close)
        stack.callback(save)
        torture(lab, torturer, options.seed, options.faults, options.seconds, save)
    sys.exit(verdict.report(json.loads(evidence.read_text())))


if __name__ == "__main__":
    main("torture", __doc__, 1000, lambda lab, _: FullTorturer(lab))
