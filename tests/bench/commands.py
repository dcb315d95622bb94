"""Whole processes: planning a node's loss, the simulator, and how soon `hactl` answers."""

import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from hacore.config.model import NodeAffinity
from hactl.sim.scenario.writer import to_toml
from tests.bench.cib import after_loss
from tests.bench.cluster import RUNS, names_of
from tests.lab.host import PRELOAD
from tests.unit.hacrm.placement.build import large_problem

NODES, RESOURCES, LOST = 64, 10_000, "n003"


def measured(argv, text):
    """Runs it with a file that holds the text. Gives what it printed last, and its CPU time and peak memory."""
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "input.toml")).write_text(text)
        for _ in range(RUNS):
            # A fresh parent: a child's peak memory begins at that of whoever forked it.
            command = ["time", "--format=%M", f"--output={folder}/peak", *argv, file]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
                printed = child.stdout.read()
                _, status, usage = os.wait4(child.pid, 0)
                child.returncode = os.waitstatus_to_exitcode(status)
            assert child.returncode == 0, printed[-2000:]
            samples["cpu"].append(usage.ru_utime + usage.ru_stime)
            samples["memory"].append(int(Path(folder, "peak").read_text()) / 1024)
    return printed, samples


def plan_with_hactl():
    printed, samples = measured(["hactl", "plan", "--fail", LOST, "--json", "--from"], _scenario(_problem()))
    forecast = json.loads(printed)
    assert forecast["exact"] and not {None, LOST} & set(forecast["placement"].values())
    return samples


def plan_with_crm_simulate():
    problem = _problem()
    with tempfile.NamedTemporaryFile() as graph:
        argv = ["crm_simulate", "--quiet", f"--save-graph={graph.name}", "--xml-file"]
        _, samples = measured(argv, after_loss(problem, LOST))
        actions = ElementTree.parse(graph.name).iterfind("synapse/action_set/rsc_op[@operation='start']/primitive")
    moved = {action.get("id") for action in actions} - {"fence"}
    lost = {item.name for item in problem.workloads if item.node == LOST}
    assert lost <= moved and len(moved) < 2 * len(lost), f"{len(lost)} were lost, and it would touch {len(moved)}"
    return samples


def ten_simulated_minutes():
    resources = {name: {"type": "process", "command": ["serve"]} for name in names_of(3)}
    steps = [{"wait": "1m"}, {"do": ["power node1 off"], "wait": "1m"}, {"do": ["power node1 on"], "wait": "8m"}]
    scenario = {"resources": resources, "sim": {"hosts": ["node1", "node2", "node3"], "steps": steps}}
    return measured(["hactl", "sim", "-q"], to_toml(scenario))[1]


def answers(cluster):
    """Wall time, on a host of a cluster with ten resources."""
    cluster.start(names_of(10))
    samples = defaultdict(list)

    def timed(argument):
        began = time.monotonic()
        cluster.hosts[0].run("hactl", argument, check=True)
        return time.monotonic() - began

    for argument in RUNS * ["status", "--help"]:
        samples[argument].append(timed(argument))
    cluster.hosts[0].stop(PRELOAD)
    return samples | {"status alone": [timed("status") for _ in range(RUNS)]}


def _problem():
    return large_problem(NODES, RESOURCES)


def _scenario(problem):
    def table(rule):
        if isinstance(rule, NodeAffinity):
            return {"type": "node-affinity", "resources": rule.resources, "nodes": rule.nodes, "strict": rule.strict}
        return {"type": "resource-affinity", "resources": rule.resources, "affinity": rule.affinity.value}

    sim = {
        "hosts": [node.name for node in problem.node_infos],
        "running": {item.name: item.node for item in problem.workloads},
    }
    resources = {item.name: {"type": "vm", "domain": item.name, "memory": "512MiB"} for item in problem.workloads}
    return to_toml(
        {"resources": resources, "rules": {name: table(rule) for name, rule in problem.rules.items()}, "sim": sim}
    )
