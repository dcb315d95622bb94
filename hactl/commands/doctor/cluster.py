"""These pure checks look at what the store says about the cluster."""

from collections.abc import Iterator

from hacore.cluster.roster import why_gathering
from hacore.cluster.state import State
from hacore.cluster.status import RESET_COMMAND, ClusterStatus, live_locks, why_no_failover, without_a_watchdog
from hacore.config.model import Vm
from hacore.config.quantities import format_duration
from hacore.records.locks import Terms
from hacore.records.nodes import NodeState
from hacore.records.resources import ResourceState
from hactl.client.goals import describe
from hactl.commands.doctor.finding import CheckResult, fine, problem, warning
from hactl.wording import listed

GUEST_LOCK_TIMEOUT = 30.0
GUEST_STOP_GRACE = 20.0


def manager(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    if status.cluster.manager_problem:
        fix = "Start hacrm on the hosts; `journalctl -u hacrm` says why it is not running."
        yield problem(f"Nothing is recovered: {status.cluster.manager_problem}.", fix)
        return
    up = [
        name
        for name in sorted(state.candidates)
        if name in state.directive.managers or name not in status.nodes or _is_up(status, name)
    ]
    silent = [name for name in up if name in _absent(state, state.absences.silent)]
    for name in silent:
        yield warning(
            f"The manager on {name} has stopped answering, so it may not take over. No node relies on it in an outage.",
            f"Run `systemctl restart hacrm` on {name}; if that does not help, check the network.",
        )
    standbys = [name for name in up if name != status.cluster.manager and name not in silent]
    if standbys:
        yield fine(f"The manager is on {status.cluster.manager}, and {listed(standbys)} can take over.")
    elif len(status.nodes) > 1:
        yield problem(
            f"Only {status.cluster.manager} runs a manager, so nothing would recover from its loss.",
            "Start hacrm on another host that cluster.managers allows.",
        )


def _absent(state: State, names: tuple[str, ...]) -> list[str]:
    """Leaves out those that are elected or listed, since a manager of an older version keeps no record of absences."""
    present = {*state.directive.managers, state.leader and state.leader.node}
    return [name for name in names if name in state.candidates and name not in present]


def _is_up(status: ClusterStatus, name: str) -> bool:
    return status.nodes[name].state in (NodeState.ONLINE, NodeState.MAINTENANCE)


def arming(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    if status.cluster.disarm:
        yield problem("The cluster is disarmed, so nothing is recovered.", "Run `hactl arm` when the work is done.")
    else:
        yield fine("The cluster is armed.")
    if status.cluster.stopped:
        yield warning("The cluster is stopped.", "Run `hactl cluster start`.")
    if awaited := status.cluster.awaited:
        yield problem(
            f"Nothing starts until {listed(awaited)} can say what runs there, because {why_gathering(state)}.",
            "Start halrm there, or check that the power is off and run `hactl node confirm-off NODE`.",
        )


def nodes(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    for name, node in status.nodes.items():
        text = f"{name} is {'in ' * (node.state is NodeState.MAINTENANCE)}{node.state}"
        text += f": {node.reason.rstrip('.')}." if node.reason else "."
        if node.state is NodeState.UNKNOWN:
            yield problem(text, f"Check its power, its network and `systemctl status halrm` on {name}.")
        elif node.state is NodeState.OFFLINE:
            yield warning(text, f"Start halrm on {name}, or run `hactl node remove {name}` if it is gone for good.")
        elif node.state is NodeState.MAINTENANCE:
            yield warning(text, f"Run `hactl node maintenance {name} off` when the work is done.")
        if node.clone:
            yield problem(node.clone, "Switch the clone off, or give it another name, address and MAC address.")
    if not status.nodes:
        yield problem("No node has enrolled.", "Start halrm on each host.")
    elif all(node.state is NodeState.ONLINE for node in status.nodes.values()):
        yield fine(f"Every node is online: {listed(status.nodes)}.")
    if len(versions := sorted({node.version for node in status.nodes.values() if node.version})) > 1:
        yield warning(f"The nodes run versions {listed(versions)} of hacrm.", "Finish the upgrade.")


def tombstones(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    for each in status.tombstones:
        text = f"The {each.kind} {each.name} was removed by force, and is not gone yet: {each.waits_for}."
        yield warning(text, "Its name and what it holds are blocked until then; `hactl status` lists them.")


def watchdogs(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    up = {name: node for name, node in status.nodes.items() if _is_up(status, name)}
    resources = state.catalog.resources.values()
    needed = not resources or any(each.exclusive for each in resources)
    for name, node in up.items():
        if node.watchdog_problem:
            yield (problem if needed else warning)(
                f"{name} has no working watchdog, so {without_a_watchdog(state)}: {node.watchdog_problem}",
                f"Mend that on {name}; `journalctl -u halrm-watchdog` there says more.",
            )
    working = {name: node.watchdog for name, node in up.items() if node.watchdog and not node.watchdog_problem}
    if soft := [name for name, device in working.items() if device == RESET_COMMAND]:
        yield warning(
            f"The watchdog of {listed(soft)} is a reset_command, which does not survive a kernel hang.",
            "Outside containers and trials, use watchdog.device in node.toml instead.",
        )
    if real := [name for name in working if name not in soft]:
        yield fine(f"A watchdog device guards {listed(real)}.")


def fence_devices(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    fitted = [name for name, node in status.nodes.items() if node.fence_device]
    for name in fitted:
        if why := status.nodes[name].fence_problem:
            fix = f"Check nodes.{name}.fence in the config, and that every manager's host reaches the device."
            yield problem(f"The fence device of {name} does not work: {why}", fix)
    if working := [name for name in fitted if not status.nodes[name].fence_problem]:
        yield fine(f"No fault is known in the fence device of {listed(working)}.")
    if not fitted:
        yield fine("There are no fence devices, so a failover waits for the lost node's promise to run out.")
    elif bare := [name for name in status.nodes if name not in fitted]:
        yield warning(f"There is no fence device for {listed(bare)}.", "Add one under [nodes] for a faster failover.")


def two_hosts(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    reasons = list(why_no_failover(state))
    for why in reasons:
        yield problem(f"Nothing would fail over, because {why}.", "Mend that. Until then, what runs goes on running.")
    if not reasons and sum(_is_up(status, name) for name in status.nodes) == 2:
        yield fine("Both hosts hold the store, and each can fence the other.")


def peers(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    for name in _absent(state, state.absences.unreached):
        if name in status.nodes and _is_up(status, name):
            yield warning(
                f"The manager on {name} has never answered the elected one at {state.candidates[name].address}.",
                "Open that UDP port between the hosts, and check that peers.key_file is the same on all of them. "
                f"If hacrm hangs on {name}, restart it.",
            )
    at_risk: dict[tuple[float | None, str, str], list[str]] = {}
    locks = {name: lock for name, lock in live_locks(state).items() if name in status.nodes and _is_up(status, name)}
    for name, lock in locks.items():
        if lock.terms.promise is None and status.cluster.disarm:
            continue
        if obstacle := _why_no_grants(state, status, name, lock.terms):
            at_risk.setdefault((None, *obstacle), []).append(name)
        elif lock.terms.limit is not None:
            why = f"they rely on {listed(lock.terms.grantors)} alone, and the other managers must be able to take over"
            fix = "Bring the other managers back."
            at_risk.setdefault((lock.terms.limit + lock.terms.lock_timeout, why, fix), []).append(name)
    for (seconds, why, fix), names in at_risk.items():
        span = "lock_timeout" if seconds is None else format_duration(seconds)
        text = f"If the store is away for longer than {span}, the resources on {listed(names)} are stopped: {why}."
        yield warning(text, fix)
    if locks and not at_risk:
        yield fine("Every node can ride out an outage of the store.")


def _why_no_grants(state: State, status: ClusterStatus, node: str, terms: Terms) -> tuple[str, str] | None:
    """Returns why the node would be granted no time in an outage, and the fix."""
    if not terms.grantors:
        if node in state.directive.newcomers:
            return "not every host has written them down yet", "Start halrm on the hosts that `hactl status` names."
        if state.directive.managers or not all(each.address for each in state.candidates.values()):
            return "they list no manager", "Set [peers] in every host's node.toml to ride out an outage of the store."
        return "too few managers answer", "Start hacrm on another host, and see that [peers] reaches it."
    if len(set(terms.grantors.values())) < len(terms.grantors):
        return "two managers have the same address", "Give peers.listen each host's own address."
    if gone := [name for name in terms.grantors if not _would_grant(state, status, name)]:
        fix = f"Start or restart hacrm on {listed(gone)}. An elected manager takes it off the lists within seconds."
        return f"they rely on the manager on {listed(gone)}, which does not answer", fix
    return None


def _would_grant(state: State, status: ClusterStatus, name: str) -> bool:
    if state.leader is not None and state.leader.node == name:
        return not status.cluster.manager_problem
    return name in state.candidates and name in state.directive.managers


def resources(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    fixes = {
        ResourceState.ERROR: "Mend the cause (`hactl events --resource {0}`), then run `hactl clear {0}`.",
        ResourceState.WAITING: "`hactl explain {0}` says what stands in the way on each node.",
        ResourceState.FENCE: "If its node is surely powered off, `hactl node confirm-off NODE` frees it.",
    }
    down = [name for name, resource in status.resources.items() if resource.state in fixes]
    for name in down:
        passing = name in state.resources and state.resources[name].status.pending
        yield (warning if passing else problem)(describe(state, name), fixes[status.resources[name].state].format(name))
    if ignored := [name for name, each in status.resources.items() if each.state is ResourceState.IGNORED]:
        yield warning(f"Ignored, and so not recovered: {listed(ignored)}.", "`hactl start` manages them again.")
    if status.resources and not down:
        yield fine("No resource is in error or waiting.")


def timings(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    settings = state.config.cluster
    guests = [name for name, resource in state.catalog.resources.items() if isinstance(resource.run, Vm)]
    if not guests:
        return
    if settings.lock_timeout >= GUEST_LOCK_TIMEOUT and settings.stop_grace >= GUEST_STOP_GRACE:
        yield fine("The timings leave virtual machines time to shut down.")
        return
    yield warning(
        f"The timings are tight for virtual machines ({listed(guests, 3)}): a node that is cut off for "
        f"{format_duration(settings.lock_timeout)} gives them {format_duration(settings.stop_grace)} to shut down, "
        "and then destroys them.",
        f"Set cluster.lock_timeout to {format_duration(GUEST_LOCK_TIMEOUT)} and cluster.stop_grace to "
        f"{format_duration(GUEST_STOP_GRACE)}, or more, if you can bear the slower failover.",
    )


def records(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    for key, why in status.damaged.items():
        fix = "If a newer hacrm wrote it, upgrade this host. Otherwise find what else writes to the store."
        yield problem(f"The record {key} cannot be read: {why}", fix)
    if state.head is None:
        yield problem("No config has been committed.", "Write cluster.toml, then run `hactl apply`.")
    elif state.config_head is None:
        yield problem(f"Config revision {state.head.revision} cannot be read.", "Run `hactl apply --force`.")
    else:
        yield fine(f"Config revision {state.head.revision} and every record can be read.")
