"""What follows a failure: restarts on the same node, then other nodes, then `error`, which `retries.py` ends.

The node restarts a resource by itself while it may. Otherwise it reports the failure, and `stops.py` has the copy
stopped. If a restart is left, the resource keeps its target and starts there again. If not, it loses its target, and
the solver picks another node, one on which it has not failed if there is any.
"""

from hacore.cluster.catalog import digest_of
from hacore.config.model import Resource, Wanted
from hacore.records.events import Level
from hacore.records.orders import Action, Report
from hacore.records.resources import NodeFailure
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.replicas.standings import goes_by_score, is_role, replica_on
from hacrm.decide.resource import dependencies, retries
from hacrm.decide.resource.shunning import shun
from hacrm.decide.resource.transitions.election import promotion_vetoed
from hacrm.decide.resource.transitions.failures import (
    failures_counted,
    failures_forgiven,
    node_spent,
    restart_spent,
    window_moved,
)
from hacrm.decide.resource.transitions.placement import backoff_cleared, failed_on, move_called_off

MAX_VETOES = 3


def review_failures(draft: Draft, resource: Resource) -> None:
    name, failures = resource.name, draft.record(resource.name).failures
    if draft.wanted(name) is Wanted.STOPPED:
        forgive(draft, name)
        return
    if failures.nodes or failures.restarts or failures.shunned:
        if failures.definition != digest_of(resource):
            forgive(draft, name)  # A mended definition gets a fresh budget.
        draft.change_failures(name, window_moved, draft.now - resource.failure_window)
    _count_new_failures(draft, resource)
    if failures.given_up or failures.retries:
        retries.review_retries(draft, resource)
        draft.change_failures(name, window_moved, draft.now - resource.failure_window)


def _count_new_failures(draft: Draft, resource: Resource) -> None:
    name, failures = resource.name, draft.record(resource.name).failures
    main = draft.copy(name, Action.START, Action.ADOPT)
    if main is None or main.report is None or draft.wanted(name) is Wanted.IGNORED or draft.directive.disarmed:
        return
    counted = failures.counted.failures if failures.counted.order == main.order.id else 0
    total = main.report.restarts + main.has_failed
    if total <= counted:
        return
    draft.change_failures(name, failures_counted, main.order.id, total)
    if main.has_failed and is_role(resource) and _is_excused(draft, resource, main):
        draft.tell(
            "failed", f"{name} failed on {main.node}: {main.detail}", Level.WARNING, node=main.node, resource=name
        )
    elif main.has_failed and main.report.unfit:
        _leave_unfit(draft, name, main)
    elif main.has_failed:
        _spend_budget(draft, resource, main, main.report)
    else:
        text = f"{name} failed on {main.node}, and is restarted there: {main.detail}"
        draft.tell("restart", text, Level.WARNING, node=main.node, resource=name)


def _is_excused(draft: Draft, role: Resource, main: Copy) -> bool:
    """A role spends no budget if its replica is at fault, or if an OCF agent vetoes the choice a few times in a row."""
    below, election = draft.main(replica_on(role, main.node)), draft.election(role.name)
    if (main.report is not None and main.report.unfit) or below is None or below.has_failed:
        return True
    if not goes_by_score(role) or election.term == main.order.id or election.vetoes >= MAX_VETOES:
        return False
    draft.change_election(role.name, promotion_vetoed)
    return True


def forgive(draft: Draft, name: str) -> None:
    draft.change_failures(name, failures_forgiven)
    draft.change_placement(name, backoff_cleared)


def next_expiry(draft: Draft, resource: Resource) -> float | None:
    """Returns when the budget next grows back, a retry is due, or a node is no longer shunned."""
    failures = draft.record(resource.name).failures
    if not failures.nodes and not failures.shunned:
        return None
    times = [each.until for each in failures.shunned]
    if (retry := retries.next_change(resource, failures)) is not None:
        times.append(retry)
    elif failures.nodes:
        times.append(failures.nodes[0].time + resource.failure_window)
    return min((time for time in times if time > draft.now), default=None)


def _leave_unfit(draft: Draft, name: str, main: Copy) -> None:
    """That is the node's fault, so it spends no budget. The planner keeps it off the node until that is fit."""
    why = f"{main.node} is unfit for it: {main.detail}"
    draft.tell(
        "unfit", f"{name} cannot run on {main.node}: {main.detail}", Level.WARNING, node=main.node, resource=name
    )
    if draft.placement(name).target == main.node:
        draft.change_placement(name, move_called_off, None, why)


def _spend_budget(draft: Draft, resource: Resource, main: Copy, report: Report) -> None:
    name, record, digest = resource.name, draft.record(resource.name), digest_of(resource)
    draft.tell("failed", f"{name} failed on {main.node}: {report.detail}", Level.WARNING, node=main.node, resource=name)
    if record.placement.target != main.node or main.order.resource.run != resource.run:
        return  # It is on its way elsewhere already, or is being replaced.
    if not report.spent and len(record.failures.restarts) + report.restarts < resource.max_restart:
        draft.change_failures(name, restart_spent, digest, draft.now)
        return
    failure = NodeFailure(main.node, draft.now, report.detail, draft.wall)
    draft.change_failures(name, node_spent, digest, failure, resource.max_relocate)
    shun(draft, resource, main.node)
    if draft.record(name).failures.given_up or not dependencies.holds_in_place(draft, name):
        draft.change_placement(name, failed_on, main.node, report.detail)
