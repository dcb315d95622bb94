"""Holds back the orders of OCF replicas and their roles until their step, and puts each step into the replicas' orders.

All that a later round needs is in those orders and their reports, so a new manager carries on.
"""

from collections import defaultdict
from collections.abc import Container, Iterable

from msgspec.structs import replace

from hacore.config.model import Ocf, Resource, Role
from hacore.config.replicas import ROLE_SUFFIX, configured_name, node_of_replica, replica_name, role_name
from hacore.records.events import Level
from hacore.records.notices import DEAF, Notice, Operation, Stage
from hacore.records.orders import Action
from hacrm.decide.draft import Draft
from hacrm.decide.replicas.notices.scene import replica_copies, scene_of
from hacrm.decide.replicas.notices.steps import Scene, awaited_by, deadline_of, next_notice
from hacrm.decide.resource.causes import Wait, WaitCause

_OF_A_ROLE = {Action.START: Operation.PROMOTE, Action.STOP: Operation.DEMOTE}
_OF_A_REPLICA = {Action.START: Operation.START, Action.STOP: Operation.STOP}


def is_notified(draft: Draft, resource: Resource) -> bool:
    """Whether this is a replica or a role whose agent takes notifications, or has not yet said that it does not."""
    if not _is_ocf_part(resource):
        return False
    reports = [copy.report for copy in replica_copies(draft, configured_name(resource.name)) if copy.report]
    return not reports or any(report.notified != DEAF for report in reports)


class Gates:
    """It lasts for one pass over the resources. An order that waits here asks again in every round."""

    def __init__(self, draft: Draft, spare: Container[str]) -> None:
        self._draft = draft
        self._spare = spare
        self._notices: dict[str, Notice | None] = {}
        self._asked: dict[str, dict[Operation, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.timers: dict[str, float] = {}  # A step is given up at this time, unless the replica is looked at before.

    def wait_for(self, resource: Resource, action: Action, node: str) -> Wait | None:
        """Asks whether an order that is otherwise ready may be given."""
        if not is_notified(self._draft, resource) or not self._draft.responsive(node):
            return None
        service = configured_name(resource.name)
        operation = (_OF_A_ROLE if isinstance(resource.run, Role) else _OF_A_REPLICA)[action]
        notice, asked = self._notice(service), self._asked[service][operation]
        if notice and notice.operation is operation and node in _admitted(notice):
            asked.discard(node)
            return None
        if resource.name not in self._draft.refused:
            asked.add(node)
        awaited = awaited_by(notice, scene_of(self._draft, resource, {}, self._spare)) if notice else ()
        if notice is None or not awaited:
            return Wait(WaitCause.NOTIFICATION, "its agent's notifications")
        return Wait(WaitCause.NOTIFICATION, f"{_step_of(notice)} on {', '.join(awaited)}")

    def advance(self, names: Iterable[str]) -> set[str]:
        """Takes the steps that are due for the resources with these parts. Returns the parts to look at again."""
        again = set()
        for service, resource in self._services(names).items():
            before = self._notice(service)
            self._take_steps(service, resource)
            if (notice := self._notice(service)) is None:
                continue
            for copy in replica_copies(self._draft, service):
                if copy.order.notice != notice:
                    self._draft.set_order(copy.node, replace(copy.order, notice=notice))
            if notice != before:
                again |= self._askers(service)
                del self._asked[service]
        return again

    def _take_steps(self, service: str, resource: Resource) -> None:
        draft = self._draft
        ready = {operation: tuple(sorted(nodes)) for operation, nodes in self._asked[service].items() if nodes}
        last = self._notice(service)
        if last is not None and last.stage in (Stage.OVER, Stage.FAILED) and not is_notified(draft, resource):
            return
        scene = scene_of(draft, resource, ready, self._spare)
        while notice := next_notice(last, scene, draft.manager_state.serial + 1):
            draft.next_serial()
            if last is not None:
                self._tell_of_late(service, last, scene)
            last = self._notices[service] = notice
            if any(node in _admitted(notice) for node in ready.get(notice.operation, ())):
                return  # Its orders have yet to be given.
        if last and (awaited := awaited_by(last, scene)) and (deadline := deadline_of(last, scene)):
            self.timers[replica_name(service, awaited[0])] = deadline

    def _tell_of_late(self, service: str, step: Notice, scene: Scene) -> None:
        for node in awaited_by(step, scene):
            text = f"{service} goes on without waiting any longer for {_step_of(step)} on {node}"
            self._draft.tell("not-waited-for", text, Level.WARNING, node=node, resource=replica_name(service, node))

    def _notice(self, service: str) -> Notice | None:
        if service not in self._notices:
            names = (replica_name(service, node) for node in self._draft.node_names())
            orders = (order for name in names for order in self._draft.state.orders.get(name, {}).values())
            changed = (copy.order for copy in replica_copies(self._draft, service))
            notices = [order.notice for order in (*orders, *changed) if order.notice]
            self._notices[service] = max(notices, key=lambda notice: notice.number, default=None)
        return self._notices[service]

    def _services(self, names: Iterable[str]) -> dict[str, Resource]:
        draft, services = self._draft, {}
        for name in sorted(name for name in names if "@" in name or name.endswith(ROLE_SUFFIX)):
            resource = draft.resource(name) or next((order.resource for order in draft.orders(name).values()), None)
            if resource is not None and _is_ocf_part(resource):
                services[configured_name(name)] = resource
        return services

    def _askers(self, service: str) -> set[str]:
        return {
            role_name(service) if operation in _OF_A_ROLE.values() else replica_name(service, node)
            for operation, nodes in self._asked[service].items()
            for node in nodes
        }


def _is_ocf_part(resource: Resource) -> bool:
    if isinstance(resource.run, Role):
        return isinstance(resource.run.service, Ocf) and resource.primary is not None and resource.primary.by_agent
    return isinstance(resource.run, Ocf) and node_of_replica(resource.name) is not None


def _admitted(notice: Notice) -> tuple[str, ...]:
    return notice.transition.of(notice.operation) if notice.stage is Stage.ACT else ()


def _step_of(notice: Notice) -> str:
    if notice.stage is Stage.ACT:
        return f"the agent's {notice.operation}"
    return f"the notification {notice.stage}-{notice.operation}"
