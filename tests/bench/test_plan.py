"""`hactl plan --from FILE --fail NODE` for 64 nodes and 10,000 resources: the whole process. Run it with `-s`."""

import json
import os
import subprocess
import sys
from statistics import median

from hacore.config.model import NodeAffinity
from hactl.sim.writer import to_toml
from tests.unit.placement.build import large_problem

RUNS = 5


def scenario_of(problem):
    def table(rule):
        if isinstance(rule, NodeAffinity):
            return {"type": "node-affinity", "resources": rule.resources, "nodes": rule.nodes, "strict": rule.strict}
        return {"type": "resource-affinity", "resources": rule.resources, "affinity": rule.affinity.value}

    sim = {"hosts": [site.name for site in problem.sites], "running": {item.name: item.node for item in problem.items}}
    resources = {item.name: {"type": "vm", "domain": item.name, "memory": "512MiB"} for item in problem.items}
    return to_toml(
        {"resources": resources, "rules": {name: table(rule) for name, rule in problem.rules.items()}, "sim": sim}
    )


def measured(argv):
    """Its document, its seconds of CPU, and its peak memory in MiB."""
    with subprocess.Popen([sys.executable, "-m", "hactl.main", *argv], stdout=subprocess.PIPE) as child:
        text = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0
    return json.loads(text), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def test_planning_one_nodes_loss(tmp_path):
    (file := tmp_path / "large.toml").write_text(scenario_of(large_problem(64, 10_000)))
    forecasts, seconds, memories = zip(
        *(measured(["plan", "--from", str(file), "--fail", "n003", "--json"]) for _ in range(RUNS)), strict=True
    )
    print(f"\nplan: {median(seconds):.2f} s of CPU ({min(seconds):.2f} to {max(seconds):.2f}), {max(memories):.0f} MiB")
    assert forecasts[0]["exact"] and not {None, "n003"} & set(forecasts[0]["placement"].values())
    assert median(seconds) < 2 and max(memories) < 250
