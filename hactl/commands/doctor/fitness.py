"""These pure checks say which node is unfit for what, as the nodes themselves report it."""

from collections.abc import Iterator

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus
from hacore.records.orders import NO_RUN_DIR, NODE_CHECK, UNEXPLAINED
from hactl.commands.doctor.finding import CheckResult, fine, problem
from hactl.wording import listed


def installation(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    """Every node has probed every resource, and so knows which units, agents, domains and links it lacks."""
    lacks = [each for each in _unfit(status) if not each[1].startswith((NODE_CHECK, NO_RUN_DIR))]
    for node, why, names in lacks:
        fix = f"Set it up on {node}, or keep it off that node with a strict node-affinity rule."
        if why == UNEXPLAINED:
            why, fix = "there are too many to give each a reason", f"Mend what else is found on {node} first."
        yield problem(f"{listed(names)} cannot run on {node}: {why}", fix)
    if not lacks and state.probe_rounds and state.catalog.resources:
        yield fine("No node reports a missing unit, agent, domain or link.")


def node_checks(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    failing = [each for each in _unfit(status) if each[1].startswith(NODE_CHECK)]
    for node, why, names in failing:
        fix = f"Mend what the node_check tests on {node}. The node is fit again as soon as one passes."
        yield problem(f"{node} is unfit for {listed(names)}: {why}", fix)
    if not failing and state.probe_rounds and any(each.node_check for each in state.catalog.resources.values()):
        yield fine("No node reports a failing node check.")


def run_dirs(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    for name, node in status.nodes.items():
        if node.run_dir_problem:
            yield problem(
                f"{name} cannot write to its run_dir, so it starts and restarts nothing: {node.run_dir_problem}",
                f"Make room there on {name}, without deleting hacrm's own files. The node notices that by itself.",
            )


def _unfit(status: ClusterStatus) -> Iterator[tuple[str, str, list[str]]]:
    """Yields each node's reasons, with the resources that each is given for."""
    for name, node in status.nodes.items():
        for why, names in node.unfit_by_reason().items():
            yield name, why, names
