"""Reads from a draft how the replicas of one OCF resource stand."""

from collections.abc import Container, Mapping

from hacore.cluster.attributes import promotion_score
from hacore.config.model import Resource, Wanted
from hacore.config.replicas import configured_name, replica_name, role_name
from hacore.records.notices import Operation
from hacore.records.orders import Action, Status
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import RUNS, Copy, Draft
from hacrm.decide.replicas.notices.steps import Nodes, Scene
from hacrm.decide.resource.probes import is_probed

_THERE = (Status.RUNNING, Status.UNKNOWN, Status.FAILED)  # A copy that has failed is told too, until it is stopped.


def replica_copies(draft: Draft, service: str) -> list[Copy]:
    return [copy for node in draft.node_names() for copy in draft.copies(replica_name(service, node))]


def scene_of(draft: Draft, resource: Resource, ready: Mapping[Operation, Nodes], spare: Container[str]) -> Scene:
    """`resource` is any of the replicas, or their role. Those that are `spare` are no longer wanted on their nodes."""
    service = configured_name(resource.name)
    copies = [*replica_copies(draft, service), *draft.copies(role_name(service))]
    replicas = [copy for copy in replica_copies(draft, service) if _counts(draft, copy)]
    roles = [copy for copy in draft.copies(role_name(service)) if _counts(draft, copy)]
    there = [copy for copy in replicas if _is_there(copy)]
    to_stop = [copy for copy in there if _has_to_stop(draft, copy)]
    staying = tuple(copy.node for copy in there if copy.action in RUNS and copy not in to_stop)
    returning = tuple(copy.node for copy in to_stop if _returns(draft, copy, spare))
    failed = any(copy.has_failed for copy in roles)
    last = draft.election(role_name(service)).primary
    return Scene(
        draft.now,
        resource.start_timeout,
        resource.stop_timeout,
        nodes=tuple(draft.node_names()),
        heard={copy.node: copy.report.notified if copy.report else 0 for copy in there},
        owners=tuple(copy.node for copy in copies),
        role_owners=tuple(draft.orders(role_name(service))),
        calm=bool(copies) and _is_calm(draft, service, copies),
        up=staying,
        promoted=tuple(copy.node for copy in roles if _is_there(copy)),
        leading=tuple(copy.node for copy in roles if copy.action in RUNS and _is_there(copy) and not copy.has_failed),
        ready=ready,
        under_way={
            Operation.DEMOTE: _busy(draft, roles, Action.STOP),
            Operation.STOP: _busy(draft, replicas, Action.STOP),
            Operation.START: _busy(draft, replicas, Action.START),
            Operation.PROMOTE: _busy(draft, roles, Action.START),
        },
        to_stop=tuple(copy.node for copy in to_stop),
        to_return=returning,
        successor=_successor(draft, service, roles, staying + returning),
        superseded=tuple(copy.node for copy in roles if copy.has_failed and last not in (None, copy.node)),
        failing_over=Operation.PROMOTE in ready or (failed and Operation.DEMOTE in ready),
    )


def _is_calm(draft: Draft, service: str, copies: list[Copy]) -> bool:
    parts = filter(None, map(draft.resource, draft.catalog.parts(service)))
    running = all(copy.action in RUNS and copy.status is Status.RUNNING for copy in copies)
    return running and not holding_back(draft) and all(is_probed(draft, each) for each in parts)


def _counts(draft: Draft, copy: Copy) -> bool:
    return draft.reachable(copy) and draft.wanted(copy.order.resource.name) is not Wanted.IGNORED


def _is_there(copy: Copy) -> bool:
    """An order to adopt follows a report that it runs, so it counts before its own answer has come."""
    adopting = copy.action is Action.ADOPT and copy.status is Status.BUSY
    return adopting or (copy.action is not Action.STOP and copy.status in _THERE)


def _has_to_stop(draft: Draft, copy: Copy) -> bool:
    return copy.has_failed or draft.record(copy.order.resource.name).stop.due


def _returns(draft: Draft, copy: Copy, spare: Container[str]) -> bool:
    """A failed replica is tried again where it is, sooner or later. Some agents cannot stop it unless they are told."""
    name = copy.order.resource.name
    return draft.wanted(name) is Wanted.STARTED and (copy.has_failed or (copy.action in RUNS and name not in spare))


def _busy(draft: Draft, copies: list[Copy], action: Action) -> Nodes:
    return tuple(
        copy.node
        for copy in copies
        if copy.action is action
        and copy.status is Status.BUSY
        and (action is Action.STOP or not draft.record(copy.order.resource.name).stop.due)
    )


def _successor(draft: Draft, service: str, roles: list[Copy], candidates: Nodes) -> str | None:
    """This is only a forecast. The election comes after the demotion."""
    role = role_name(service)
    if draft.wanted(role) is not Wanted.STARTED or any(not _has_to_stop(draft, c) for c in roles if _is_there(c)):
        return None
    target = draft.placement(role).target
    if target in candidates and not any(copy.has_failed for copy in roles):
        return target
    scores = {node: promotion_score(draft.state, service, node) for node in candidates}
    eligible = {node: score for node, score in scores.items() if score is not None and score >= 0}
    return max(eligible, key=eligible.__getitem__, default=None)
