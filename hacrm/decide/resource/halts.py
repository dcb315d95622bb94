"""Whether a running copy has to stop, and why."""

from collections.abc import Iterable

from hacore.config.model import Resource, Vm, Wanted
from hacore.records.orders import Action, Status
from hacrm.decide.draft import Copy, Draft
from hacrm.decide.resource import dependencies
from hacrm.decide.resource.failures import FAILED


def review_halts(draft: Draft, names: Iterable[str]) -> list[str]:
    """A halt passes on to what requires the resource. Returns those that it reached."""
    queue, reached = list(names), []
    while queue:
        name = queue.pop()
        before = draft.record(name).halt
        draft.update(name, halt=_why_halt(draft, name))
        if bool(before) != bool(draft.record(name).halt):
            followers = draft.catalog.followers.get(name, [])
            queue += followers
            reached += followers
    return reached


def end_halts(draft: Draft, names: Iterable[str]) -> None:
    """Once the stop is ordered. Left to the next round, it would cost a commit in the middle of every move."""
    for name in sorted(names):
        if draft.copy(name, Action.STOP) is not None and draft.main(name) is None:
            draft.update(name, halt="")


def moves_live(draft: Draft, resource: Resource) -> bool:
    record = draft.record(resource.name)
    return isinstance(resource.run, Vm) and record.target is not None and not record.offline


def migrating_partner(draft: Draft, name: str) -> str | None:
    """A unit's guests go first, so that a failed migration costs the rest no downtime. Not if they require the rest."""
    target = draft.record(name).target
    if target is None or dependencies.is_required(draft, name):
        return None
    for partner in dependencies.unit_of(draft, name):
        resource, record, main = draft.resource(partner), draft.record(partner), draft.main(partner)
        if resource is None or main is None or record.target != target or main.node == target:
            continue
        if moves_live(draft, resource) and not record.halt and draft.reachable(main):
            return partner
    return None


def _why_halt(draft: Draft, name: str) -> str:
    main, resource = draft.main(name), draft.resource(name)
    if main is None or draft.directive.disarmed or draft.wanted(name) is Wanted.IGNORED:
        return ""
    if resource is None or resource.uid != main.order.resource.uid:
        return "it was removed from the config"
    if draft.wanted(name) is Wanted.STOPPED:
        return _who_stopped(draft, resource)
    if resource.run != main.order.resource.run:
        return "its definition has changed"
    return _trouble(draft, resource, main) or _move(draft, resource, main)


def _who_stopped(draft: Draft, resource: Resource) -> str:
    if draft.own_wanted(resource.name) is Wanted.STARTED:
        return "the cluster is stopped"
    if resource.state_revision < 0:
        return "its instance is being removed"
    return "the config says so" if resource.state is Wanted.STOPPED else "an operator stopped it"


def _trouble(draft: Draft, resource: Resource, main: Copy) -> str:
    if main.action is not Action.MIGRATE and main.status in FAILED:
        return f"it failed: {main.detail}"
    if main.action is Action.ADOPT and main.status is Status.STOPPED:
        return "it turned out not to be running"
    down = next(
        (name for name in dependencies.requirements(draft, resource) if dependencies.is_down(draft, name)), None
    )
    return f"it requires {down}, which is stopped or stopping" if down else ""


def _move(draft: Draft, resource: Resource, main: Copy) -> str:
    record = draft.record(resource.name)
    if record.target == main.node or moves_live(draft, resource) or migrating_partner(draft, resource.name):
        return ""
    if record.target is None:
        return record.why or "it has no place here"
    return f"it moves to {record.target}: {record.why}"
