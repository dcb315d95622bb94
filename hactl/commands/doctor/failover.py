"""Asks the manager's own solver what each node's loss would leave down."""

from collections.abc import Iterator

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus, why_no_failover
from hacrm.decide.planning.problem import problem_of
from hacrm.placement.whatif import left_down
from hactl.commands.doctor.finding import CheckResult, fine, problem
from hactl.wording import listed


def failover(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    if not status.cluster.armed or any(why_no_failover(state)):
        return  # No node takes anything now, and `arming` or `two-hosts` reports that.
    safe = []
    for node, down in left_down(problem_of(state, state.manager_state.time)):
        if not down:
            safe.append(node)
            continue
        first, why = next(iter(down.items()))
        yield problem(
            f"If {node} is lost, {listed(down)} would stay down ({first}: {why.rstrip('.')}).",
            f"Add a node or capacity, or loosen a strict rule. `hactl plan --fail {node}` shows it all.",
        )
    if safe:
        yield fine(f"Everything runs again after the loss of {'any one of ' * (len(safe) > 1)}{listed(safe)}.")
