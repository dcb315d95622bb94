"""These pure checks say whether a replicated resource has its replicas, and whether they follow its primary."""

from collections.abc import Iterator, Sequence

from hacore.cluster.addresses import address_for
from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus
from hacore.config.model import Wanted
from hacore.config.replicas import replica_name
from hactl.commands.doctor.finding import CheckResult, fine, problem, warning
from hactl.wording import listed


def replicas(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    for name, each in status.replicated.items():
        wanted = [one for one in state.catalog.replicas[name] if status.resources[one].wanted is Wanted.STARTED]
        if status.cluster.stopped or not wanted:
            continue
        fix = f"`hactl explain {name}` says what stands in the way on each node."
        if not each.started:
            yield problem(f"No replica of {name} is started.", fix)
        elif isinstance(each.replicas, int) and len(each.started) < each.replicas:
            yield warning(f"{name} is to have {each.replicas} replicas, and runs only on {listed(each.started)}.", fix)
        elif each.primary is None:
            yield fine(f"{name} runs on {listed(each.started)}.")
        commands = state.catalog.resources[wanted[0]].primary
        if commands and commands.has_follow:
            yield from _addresses(state, name, each.started)
        if (role := each.primary) is None or role.node is None:
            continue
        for node, why in role.not_following.items():
            yield warning(
                f"{replica_name(name, node)} could not take over from the primary: {why.rstrip('.')}.",
                f"Mend its replication; `journalctl -u halrm` on {node} says more.",
            )
        if role.problem:
            yield warning(f"The primary of {name} has a problem: {role.problem}.", f"Mend that on {role.node}.")
        if able := role.could_take_over:
            yield fine(f"The primary of {name} is on {role.node}, and {listed(able)} could take over.")
        elif role.sync:
            yield problem(f"If {role.node} is lost now, {name} stays down: no standby is known to have its data.", fix)


def _addresses(state: State, name: str, nodes: Sequence[str]) -> Iterator[CheckResult]:
    for node in nodes:
        enrolment = state.enrolments.get(node)
        if enrolment and enrolment.loopback and not all(address_for(state, node, other) for other in nodes):
            yield warning(
                f"{node} reaches the store from {enrolment.address}, so replicas of {name} on other hosts get only "
                "its name to follow.",
                f"Set `address` under [nodes.{node}].",
            )
