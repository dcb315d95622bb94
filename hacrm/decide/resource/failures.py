"""The failure budget: restarts on one node, then other nodes, then `error`."""

from hacore.cluster.catalog import digest_of
from hacore.config.model import Resource, Wanted
from hacore.records.events import Level
from hacore.records.orders import Action, Report, Status
from hacore.records.resources import NodeFailure
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.resource import targets

FAILED = (Status.FAILED, Status.STOP_FAILED)


def review_failures(draft: Draft, resource: Resource) -> None:
    name, record = resource.name, draft.record(resource.name)
    if (record.failures or record.restarts) and record.definition != digest_of(resource):
        forgive(draft, name)  # a mended definition gets a fresh budget
    if draft.wanted(name) is Wanted.STOPPED:
        forgive(draft, name)
        return
    _expire(draft, resource)
    main = draft.copy(name, Action.START, Action.ADOPT)
    if main is None or main.report is None or draft.wanted(name) is Wanted.IGNORED or draft.directive.disarmed:
        return
    order, counted = draft.record(name).counted
    counted = counted if order == main.order.id else 0
    total = main.report.restarts + (main.status in FAILED)
    if total <= counted:
        return
    draft.update(name, counted=(main.order.id, total))
    if main.status in FAILED:
        _count(draft, resource, main, main.report)
    else:
        text = f"{name} failed on {main.node}, and is restarted there: {main.detail}"
        draft.tell("restart", text, Level.WARNING, node=main.node, resource=name)


def forgive(draft: Draft, name: str) -> None:
    draft.update(name, failures=(), restarts=(), given_up=False, backoff=None)


def next_expiry(draft: Draft, resource: Resource) -> float | None:
    record = draft.record(resource.name)
    if not record.failures:
        return None
    return record.failures[-1 if record.given_up else 0].time + resource.failure_window


def _expire(draft: Draft, resource: Resource) -> None:
    record, since = draft.record(resource.name), draft.now - resource.failure_window
    if not record.failures and not record.restarts:
        return
    recent = tuple(failure for failure in record.failures if failure.time > since)
    if not (record.given_up and recent):
        restarts = tuple(time for time in record.restarts if time > since)
        draft.update(resource.name, failures=recent, restarts=restarts, given_up=False)


def _count(draft: Draft, resource: Resource, main: Copy, report: Report) -> None:
    name, record = resource.name, draft.record(resource.name)
    draft.tell("failed", f"{name} failed on {main.node}: {report.detail}", Level.WARNING, node=main.node, resource=name)
    if record.target != main.node or main.order.resource.run != resource.run:
        return  # it is on its way elsewhere already, or is being replaced
    draft.update(name, definition=digest_of(resource))
    if not report.spent and len(record.restarts) + report.restarts < resource.max_restart:
        draft.update(name, restarts=(*record.restarts, draft.now))
        return
    failures = (*record.failures, NodeFailure(main.node, draft.now, report.detail))
    if record.asked is not None:
        draft.update(name, move_failure=f"it failed on {main.node}: {report.detail}")
    targets.aim(draft, name, None, f"it failed on {main.node}")
    draft.update(name, failures=failures, restarts=(), given_up=len(failures) > resource.max_relocate)
