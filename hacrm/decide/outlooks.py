"""What the plan and the other resources mean for one resource's status, and when it has to be looked at again."""

from hacore.config.model import Wanted
from hacrm.decide.dirty_set import DirtySet
from hacrm.decide.draft import Draft
from hacrm.decide.planning.planner import Planner
from hacrm.decide.replicas import election
from hacrm.decide.replicas.limits import steady_from
from hacrm.decide.replicas.turns import kept_by
from hacrm.decide.resource import dependencies, failures, probes
from hacrm.decide.resource.causes import Cause, Condition, Wait, WaitCause
from hacrm.decide.resource.claims import Claims
from hacrm.decide.resource.condition import Outlook, condition_of

# No key of the resource's own shows when these end.
_WATCHED = frozenset(
    (
        Cause.EDIT_WAITS,
        Cause.EDIT_HALTED,
        Cause.AWAITS_TURN,
        Cause.HANDS_OVER,
        Cause.KEPT_UP,
        Cause.ELECTING,
        Cause.NO_WINNER,
    )
)
_BY_LAYER = (WaitCause.REQUIREMENT, WaitCause.DEPENDENT_STOPS, WaitCause.FOLLOWER_STOPS, WaitCause.PARTNER_LEAVES)


def outlook_of(draft: Draft, name: str, wait: Wait | None, planner: Planner, claims: Claims) -> Outlook:
    resource = draft.resource(name)
    rival = None if resource is None else claims.rival_of(draft, resource)
    outlook = Outlook(wait, planner.planned.get(name), planner.reasons.get(name) or None, rival)
    if name in planner.spare:
        follower = _keeper_of(draft, name, planner)
        return outlook._replace(spare=True, kept_by=follower, kept_for_good=_is_stranded(draft, follower, planner))
    if resource is None or not resource.beside or not outlook.misplaced or draft.orders(name):
        return outlook
    anchors = (each for whole in resource.beside for each in dependencies.any_of(draft, whole))
    conditions = (condition_of(draft, each, outlook_of(draft, each, None, planner, claims)) for each in anchors)
    return outlook._replace(anchor_coming=any(each.unsettled for each in conditions))


def _keeper_of(draft: Draft, name: str, planner: Planner) -> str | None:
    main = draft.main(name)
    return None if main is None else kept_by(draft, name, main.node, planner.reasons, planner.spare)


def _is_stranded(draft: Draft, follower: str | None, planner: Planner) -> bool:
    if follower is not None and follower in planner.spare:
        return _is_stranded(draft, _keeper_of(draft, follower, planner), planner)
    return follower is not None and follower in planner.reasons and not draft.election(follower).awaited


def schedule(draft: Draft, name: str, wait: Wait | None, condition: Condition, dirty: DirtySet) -> None:
    """Notes when to look at the resource again if none of its keys changes."""
    record, resource = draft.record(name), draft.resource(name)
    dirty.drop(name)
    managed = resource is not None and draft.wanted(name) is not Wanted.IGNORED and not draft.directive.disarmed
    unprobed = resource is not None and not probes.is_probed(draft, resource)
    cannot_probe_yet = managed and unprobed and record.probes.round is None
    watched = condition.cause in _WATCHED or (condition.cause is Cause.NO_NODE and resource and resource.beside)
    if cannot_probe_yet or watched or draft.is_left_running(name):
        dirty.blocked.add(name)
    elif wait:
        by_layer = (
            wait.cause in _BY_LAYER and dirty.tallies.leads(wait.subject) and name in draft.catalog.layers.stacked
        )
        (dirty.dozing if by_layer else dirty.blocked).add(name)
    times = (
        failures.next_expiry(draft, resource) if resource is not None else None,
        record.placement.held.until if record.placement.held else None,
        record.placement.backoff.until if record.placement.backoff else None,
        election.next_change(draft, resource) if resource is not None and resource.primary else None,
        steady_from(record.failures) if resource is not None and resource.replicas else None,
    )
    if due := [time for time in times if time is not None and time > draft.now]:
        dirty.timers[name] = min(due)
