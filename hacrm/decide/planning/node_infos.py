"""The nodes, as placement sees them."""

from hacore.cluster.attributes import labels_in_rules
from hacore.config.model import NodeEntry, ShutdownPolicy
from hacore.records.locks import Leaving, Lock
from hacore.records.nodes import NodeState, Removal
from hacrm.decide.draft import Draft
from hacrm.decide.node import newcomers
from hacrm.decide.node.states import watchdog_problem
from hacrm.placement.model import Access, NodeInfo

NO_WATCHDOG = "has no working watchdog"


def node_infos_of(draft: Draft) -> dict[str, NodeInfo]:
    return {name: node_info_of(draft, name) for name in draft.node_names()}


def node_info_of(draft: Draft, name: str) -> NodeInfo:
    entry = draft.state.config.nodes.get(name, NodeEntry())
    enrolment, probed = draft.state.enrolments.get(name), draft.state.probe_rounds.get(name)
    (access, why), record, closing = _access(draft, name), draft.node(name), must_empty(draft, name)
    impaired = access is not Access.OPEN and draft.live_lock(name) is not None
    return NodeInfo(
        name,
        access,
        why,
        labels=labels_in_rules(draft.state, name),
        cpu=entry.cpu if entry.cpu is not None else enrolment.cpu if enrolment else 0.0,
        memory=entry.memory if entry.memory is not None else enrolment.memory if enrolment else 0,
        unfit=probed.unfit if probed else {},
        wavering=probed.wavering if probed else (),
        newly_fit=probed.newly_fit if probed else (),
        closing=closing,
        faulty=impaired and not (closing or record.maintenance or record.removal),
        promised=draft.has_promised(name) and not newcomers.outlasts_the_wait(draft, name),
        unwatched=why == NO_WATCHDOG,
    )


def _access(draft: Draft, name: str) -> tuple[Access, str]:
    record, lock = draft.node(name), draft.live_lock(name)
    if lock is None or not draft.responsive(name):
        return Access.CLOSED, "is silent" if record.state is NodeState.UNKNOWN else "is offline"
    if draft.finished_round(name) is None:
        return Access.CLOSED, "is still probing"
    if lock.leaving:
        return Access.DRAINING, "is shutting down"
    if record.removal:
        return Access.DRAINING, "is being removed"
    if record.condemned:
        return Access.DRAINING, "is to be fenced, after a failed stop"
    if record.maintenance:
        return Access.DRAINING, "is in maintenance"
    if watchdog_problem(draft, name):
        return Access.DRAINING, NO_WATCHDOG
    if not lock.terms.armed:
        return Access.CLOSED, "is disarmed"
    if newcomers.outlasts_the_wait(draft, name):
        if absent := newcomers.absent_writers(draft, name):
            return Access.DRAINING, f"has a longer promise than {absent[0]}, which has not written it down, allows for"
        return Access.CLOSED, "is still being written down by the other hosts"
    return Access.OPEN, ""


def must_empty(draft: Draft, name: str) -> bool:
    """Whether the node is going away, so that what cannot move off it has to stop."""
    lock = draft.live_lock(name)
    return lock is not None and (
        lock.leaving is not None or draft.node(name).condemned or draft.node(name).removal is Removal.DONE
    )


def policy_for(draft: Draft, lock: Lock) -> ShutdownPolicy | None:
    """Returns what becomes of a leaving node's resources, with `conditional` resolved."""
    if lock.leaving is None:
        return None
    if draft.settings.shutdown_policy is not ShutdownPolicy.CONDITIONAL:
        return draft.settings.shutdown_policy
    return ShutdownPolicy.FREEZE if lock.leaving is Leaving.REBOOT else ShutdownPolicy.FAILOVER
