"""From the cluster's state to a placement problem."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.config.model import Resource, Scheduler, Vm, Wanted
from hacore.records.orders import Action
from hacrm.decide.draft import RUNS, Draft
from hacrm.decide.planning.node_infos import node_infos_of
from hacrm.decide.resource import dependencies
from hacrm.decide.resource.migration import backs_off
from hacrm.decide.resource.phase import is_migrating
from hacrm.decide.resource.probes import is_probed
from hacrm.placement.model import Access, Mobility, NodeInfo, Problem, Purpose, Workload


def problem_of(state: State, now: float) -> Problem:
    """For a look ahead: what is only waiting for its probes counts as ready to start."""
    draft = Draft(state, now)
    node_infos = node_infos_of(draft)
    names = {**draft.catalog.resources, **state.orders}  # A set's order would be slower to read and to sort.
    workloads = (workload_of(draft, name, node_infos, probes_matter=False) for name in names)
    return assemble(draft, node_infos, (workload for workload in workloads if workload is not None))


def with_started(problem: Problem, state: State, resource: Resource) -> Problem:
    """Returns the problem as it would be if the resource were started now. A copy that lingers counts as running."""
    node = next((workload.node for workload in problem.workloads if workload.name == resource.name), None)
    purpose, mobility = (Purpose.STAY, Mobility.RUNNING) if node else (Purpose.START, Mobility.NONE)
    started = _workload(Draft(state, state.manager_state.time), resource, purpose, mobility, node)
    return replace(problem, workloads=(*(each for each in problem.workloads if each.name != resource.name), started))


def assemble(draft: Draft, node_infos: Mapping[str, NodeInfo], workloads: Iterable[Workload]) -> Problem:
    problem = Problem(
        tuple(node_infos.values()),
        tuple(sorted(workloads, key=lambda workload: workload.name)),
        draft.catalog.rules,
        draft.settings,
    )
    return _with_use(draft, problem) if draft.settings.scheduler is Scheduler.DYNAMIC else problem


def workload_of(
    draft: Draft, name: str, node_infos: Mapping[str, NodeInfo], *, probes_matter: bool = True
) -> Workload | None:
    resource, stuck = draft.resource(name), draft.stuck(name)
    if resource is not None and not stuck and _is_to_be_placed(draft, resource, probes_matter=probes_matter):
        return _placeable(draft, resource, node_infos)
    record, orders = draft.record(name), draft.orders(name)
    anchor = next((copy.node for copy in (draft.main(name), stuck) if copy is not None), min(orders, default=None))
    if anchor is None and record.placement.held is not None and resource is not None:
        anchor = record.placement.held.node  # It keeps its room and its rules there.
    if anchor is None or anchor not in node_infos:
        return None
    mobility = Mobility.LINGERING if draft.wanted(name) is Wanted.IGNORED else Mobility.PINNED
    if mobility is Mobility.PINNED and record.placement.target in node_infos and not stuck:
        anchor = record.placement.target or anchor
    workload = _workload(draft, resource or orders[anchor].resource, Purpose.STAY, mobility, anchor)
    return replace(workload, stuck=True) if stuck else workload


def _is_to_be_placed(draft: Draft, resource: Resource, *, probes_matter: bool) -> bool:
    name, record = resource.name, draft.record(resource.name)
    if draft.wanted(name) is not Wanted.STARTED or record.failures.given_up or record.placement.held:
        return False
    if dependencies.hopeless_requirement(draft, resource) or (
        record.stop.due and dependencies.stuck_dependent(draft, name)
    ):
        return False
    if record.placement.target is not None:
        return True
    return draft.copy(name, Action.WATCH) is None and (not probes_matter or is_probed(draft, resource))


def _placeable(draft: Draft, resource: Resource, node_infos: Mapping[str, NodeInfo]) -> Workload:
    record = draft.record(resource.name)
    target = record.placement.target
    if target is None or target not in node_infos:
        purpose = (
            Purpose.RECOVER
            if record.placement.recovering
            else Purpose.RETRY
            if record.failures.nodes
            else Purpose.START
        )
        return _workload(
            draft, resource, purpose, Mobility.DISPLACED if record.placement.displaced else Mobility.NONE, None
        )
    busy = (
        record.placement.requested is not None or is_migrating(draft, resource.name) or backs_off(draft, resource.name)
    )
    if busy or node_infos[target].access is Access.CLOSED:
        mobility = Mobility.PINNED
    else:
        order = draft.orders(resource.name).get(target)
        mobility = Mobility.RUNNING if order is not None and order.action in RUNS else Mobility.RESERVED
    return _workload(draft, resource, Purpose.STAY, mobility, target)


def _workload(draft: Draft, resource: Resource, purpose: Purpose, mobility: Mobility, node: str | None) -> Workload:
    name, record = resource.name, draft.record(resource.name)
    live, cpu, memory = isinstance(resource.run, Vm), resource.cpu, resource.memory
    if live and (defined := [each.resources[name] for each in draft.state.sizes.values() if name in each.resources]):
        cpu, memory = cpu or max(size.cpu for size in defined), memory or max(size.memory for size in defined)
    orders, failures = draft.orders(name), record.failures.nodes
    return Workload(
        name,
        purpose,
        mobility,
        node,
        leaving=tuple(sorted([each for each in orders if each != node])),
        live=live,
        priority=resource.priority,
        failback=resource.failback,
        cpu=cpu,
        memory=memory,
        requires=dependencies.requirements(draft, resource),
        last=record.placement.last if node is None else None,
        home=record.placement.home,
        avoid=tuple(sorted({failure.node for failure in failures})) if failures else (),
    )


def _with_use(draft: Draft, problem: Problem) -> Problem:
    usage = {node: each for node, each in sorted(draft.state.usage.items()) if draft.responsive(node)}
    node_infos = []
    for node_info in problem.node_infos:
        if node_info.name in usage:
            host, ours = usage[node_info.name].host, usage[node_info.name].resources.values()
            cpu, memory = host.cpu - sum(use.cpu for use in ours), host.memory - sum(use.memory for use in ours)
            node_info = replace(node_info, other_cpu=max(cpu, 0.0), other_memory=max(memory, 0))
        node_infos.append(node_info)
    # A dead node's last sample is the best guess at what its resources will use elsewhere.
    samples = [*draft.state.usage.values(), *usage.values()]
    used = {name: use for sample in samples for name, use in sample.resources.items()}
    workloads = (
        replace(workload, used_cpu=used[workload.name].cpu, used_memory=used[workload.name].memory)
        if workload.name in used
        else workload
        for workload in problem.workloads
    )
    return replace(problem, node_infos=tuple(node_infos), workloads=tuple(workloads))
