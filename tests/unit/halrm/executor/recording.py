"""Ways to look into, and to change, a simulated cluster."""

import tomllib

from hacore.cluster.state import State
from hacore.records import keys
from hacore.records.codec import decode
from hacore.records.orders import ProbeRound
from hacore.store.base import Put
from hactl.sim.scenario.model import ScenarioStep
from hactl.sim.scenario.verbs import parse_action


def round_of(cluster, host):
    return cluster.state().probe_rounds[host]


def record_rounds(cluster, host):
    """Returns a list that gains the probe round, and the reports beside it, of each commit that the host makes."""
    commits, commit, key = [], cluster.core.commit, keys.PROBE_ROUNDS + host

    def recording(guards, writes):
        revision = commit(guards, writes)
        if revision and (values := [each.value for each in writes if isinstance(each, Put) and each.key == key]):
            reports = State.of(cluster.core.read(f"{keys.REPORTS}{host}/").entries).reports
            commits.append((decode(values[0], ProbeRound), {name: each[host] for name, each in reports.items()}))
        return revision

    cluster.core.commit = recording
    return commits


def edit(cluster, text, wait=5, unset=()):
    cluster.operator.edit(ScenarioStep(wait=0, set=tomllib.loads(text), unset=tuple(unset)))
    cluster.do(wait=wait)


def ask(cluster, command, wait):
    """Runs a hactl command that may outlast the wait."""
    cluster.operator.run(parse_action(f"hactl {command}", str, str))
    cluster.do(wait=wait)


def starts(cluster):
    return [each for each in cluster.upsets() if each.kind == "start"]


def pinned(*names):
    return f'[rules.pin]\ntype = "node-affinity"\nresources = {list(names)}\nnodes = ["alpha"]\nstrict = true\n'


def process(name, more=""):
    return f'[resources.{name}]\ntype = "process"\ncommand = ["serve", "{name}"]\n{more}\n'
