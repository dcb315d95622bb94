"""What follows a failure: restarts on the same node, then other nodes, then `error`.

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
from hacrm.decide.resource.transitions.failures import (
    failures_counted,
    failures_forgiven,
    node_spent,
    restart_spent,
    window_moved,
)
from hacrm.decide.resource.transitions.placement import backoff_cleared, failed_on


def review_failures(draft: Draft, resource: Resource) -> None:
    name, failures = resource.name, draft.record(resource.name).failures
    if draft.wanted(name) is Wanted.STOPPED:
        forgive(draft, name)
        return
    if failures.nodes or failures.restarts:
        if failures.definition != digest_of(resource):
            forgive(draft, name)  # A mended definition gets a fresh budget.
        draft.change_failures(name, window_moved, draft.now - resource.failure_window)
    main = draft.copy(name, Action.START, Action.ADOPT)
    if main is None or main.report is None or draft.wanted(name) is Wanted.IGNORED or draft.directive.disarmed:
        return
    counted = failures.counted.failures if failures.counted.order == main.order.id else 0
    total = main.report.restarts + main.has_failed
    if total <= counted:
        return
    draft.change_failures(name, failures_counted, main.order.id, total)
    if main.has_failed:
        _spend_budget(draft, resource, main, main.report)
    else:
        text = f"{name} failed on {main.node}, and is restarted there: {main.detail}"
        draft.tell("restart", text, Level.WARNING, node=main.node, resource=name)


def forgive(draft: Draft, name: str) -> None:
    draft.change_failures(name, failures_forgiven)
    draft.change_placement(name, backoff_cleared)


def next_expiry(draft: Draft, resource: Resource) -> float | None:
    """Returns when the budget next grows back."""
    failures = draft.record(resource.name).failures
    if not failures.nodes:
        return None
    return failures.nodes[-1 if failures.given_up else 0].time + resource.failure_window


def _spend_budget(draft: Draft, resource: Resource, main: Copy, report: Report) -> None:
    name, record, digest = resource.name, draft.record(resource.name), digest_of(resource)
    draft.tell("failed", f"{name} failed on {main.node}: {report.detail}", Level.WARNING, node=main.node, resource=name)
    if record.placement.target != main.node or main.order.resource.run != resource.run:
        return  # It is on its way elsewhere already, or is being replaced.
    if not report.spent and len(record.failures.restarts) + report.restarts < resource.max_restart:
        draft.change_failures(name, restart_spent, digest, draft.now)
        return
    failure = NodeFailure(main.node, draft.now, report.detail)
    draft.change_failures(name, node_spent, digest, failure, resource.max_relocate)
    draft.change_placement(name, failed_on, main.node, report.detail)
