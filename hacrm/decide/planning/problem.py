"""From the cluster's state to a placement problem."""

from collections.abc import Mapping
from operator import attrgetter

from msgspec.structs import replace

from hacore.cluster.bans import ban_rules
from hacore.cluster.state import State
from hacore.config.model import Resource, Scheduler, Vm, Wanted
from hacore.records.orders import Action, Order
from hacore.records.resources import ResourceRecord
from hacrm.decide.draft import MIGRATES, RUNS, Copy, Draft
from hacrm.decide.planning.node_infos import node_infos_of
from hacrm.decide.replicas.limits import limits_of, replica_facts
from hacrm.decide.replicas.standings import is_role
from hacrm.decide.resource import dependencies, shunning
from hacrm.decide.resource.migration import backs_off
from hacrm.decide.resource.probes import is_probed
from hacrm.placement.model import Access, Mobility, NodeInfo, Problem, Purpose, Workload

_ACTION = attrgetter("action")


def problem_of(state: State, now: float) -> Problem:
    """For a look ahead: what is only waiting for its probes counts as ready to start."""
    draft = Draft(state, now)
    node_infos = node_infos_of(draft)
    names = {**draft.catalog.resources, **state.orders}  # A set's order would be slower to read and to sort.
    workloads = [workload_of(draft, name, node_infos, probes_matter=False) for name in names]
    problem = Problem(
        tuple(node_infos.values()),
        tuple(sorted(filter(None, workloads), key=attrgetter("name"))),
        {**bans, **draft.catalog.rules} if (bans := ban_rules(state)) else draft.catalog.rules,
        draft.settings,
    )
    return amended(draft, problem, shunning.wariness(draft, state.resources), {})


def with_started(problem: Problem, state: State, resource: Resource) -> Problem:
    """Returns the problem as it would be if the resource were started now. A copy that lingers counts as running."""
    node = next((workload.node for workload in problem.workloads if workload.name == resource.name), None)
    purpose, mobility = (Purpose.STAY, Mobility.RUNNING) if node else (Purpose.START, Mobility.NONE)
    draft, name = Draft(state, state.manager_state.time), resource.name
    started = _workload(draft, resource, draft.record(name), draft.orders(name), purpose, mobility, node)
    return replace(problem, workloads=(*(each for each in problem.workloads if each.name != resource.name), started))


def amended(
    draft: Draft, problem: Problem, wary: Mapping[str, set[str]], resting: Mapping[str, Mapping[str, Workload]]
) -> Problem:
    """Adds what no workload says by itself. `resting` has, by node, what the problem's ballast stands for."""
    if wary:
        workloads = (replace(w, wary=tuple(sorted(wary[w.name]))) if w.name in wary else w for w in problem.workloads)
        problem = replace(problem, workloads=tuple(workloads))
    return _with_use(draft, problem, resting) if draft.settings.scheduler is Scheduler.DYNAMIC else problem


def workload_of(
    draft: Draft, name: str, node_infos: Mapping[str, NodeInfo], *, probes_matter: bool = True
) -> Workload | None:
    workload = _without_limits(draft, name, node_infos, probes_matter)
    if workload is None or not workload.beside or (role := draft.resource(name)) is None or not is_role(role):
        return workload
    if workload.mobility is Mobility.RESERVED and draft.election(name).pinned:
        workload = replace(workload, mobility=Mobility.PINNED)
    return replace(workload, limits=tuple(limits_of(draft, role, looks_ahead=not probes_matter)))


def _without_limits(
    draft: Draft, name: str, node_infos: Mapping[str, NodeInfo], probes_matter: bool
) -> Workload | None:
    """This runs for every resource, so the record and the orders are looked up once and passed on."""
    resource, record, orders = draft.resource(name), draft.record(name), draft.orders(name)
    stuck, target = draft.stuck(name), record.placement.target
    if resource is None or stuck or not _is_to_be_placed(draft, resource, record, probes_matter):
        return _unplaceable(draft, name, stuck, node_infos)
    if target is None or target not in node_infos:
        mobility = Mobility.DISPLACED if record.placement.displaced else Mobility.NONE
        return _workload(draft, resource, record, orders, _purpose(record), mobility, None)
    order = orders.get(target)
    runs = order is not None and order.action in RUNS
    if node_infos[target].access is Access.CLOSED or _is_busy(draft, name, record, orders):
        mobility = Mobility.PINNED
    elif runs and probes_matter and not is_probed(draft, resource):
        # After an edit, or after arming, a move would stop this copy before another may start.
        mobility = Mobility.RUNNING if record.stop.due or node_infos[target].closing else Mobility.PINNED
    else:
        mobility = Mobility.RUNNING if runs else Mobility.RESERVED
    workload = _workload(draft, resource, record, orders, Purpose.STAY, mobility, target)
    return replace(workload, failback=False) if not runs and dependencies.holds_in_place(draft, name) else workload


def _is_to_be_placed(draft: Draft, resource: Resource, record: ResourceRecord, probes_matter: bool) -> bool:
    name = resource.name
    if draft.wanted(name) is not Wanted.STARTED or record.failures.given_up or record.placement.held:
        return False
    if resource.requires and dependencies.hopeless_requirement(draft, resource):
        return False
    if record.stop.due and dependencies.stuck_dependent(draft, name):
        return False
    if record.placement.target is not None:
        return True
    return draft.copy(name, Action.WATCH) is None and (not probes_matter or is_probed(draft, resource))


def _is_busy(draft: Draft, name: str, record: ResourceRecord, orders: Mapping[str, Order]) -> bool:
    if record.placement.requested is not None or (record.placement.backoff is not None and backs_off(draft, name)):
        return True
    return not MIGRATES.isdisjoint(map(_ACTION, orders.values()))


def _purpose(record: ResourceRecord) -> Purpose:
    if record.placement.recovering:
        return Purpose.RECOVER
    return Purpose.RETRY if record.failures.nodes else Purpose.START


def _unplaceable(draft: Draft, name: str, stuck: Copy | None, node_infos: Mapping[str, NodeInfo]) -> Workload | None:
    """What is not to be placed may still take room, or bind rules."""
    resource, record, orders = draft.resource(name), draft.record(name), draft.orders(name)
    if not orders and record.placement.held is None:
        return None
    anchor = next((copy.node for copy in (draft.main(name), stuck) if copy is not None), min(orders, default=None))
    if anchor is None and record.placement.held is not None and resource is not None:
        anchor = record.placement.held.node  # It keeps its room and its rules there.
    if anchor is None or anchor not in node_infos:
        return None
    mobility = Mobility.LINGERING if draft.wanted(name) is Wanted.IGNORED else Mobility.PINNED
    if mobility is Mobility.PINNED and record.placement.target in node_infos and not stuck:
        anchor = record.placement.target or anchor
    workload = _workload(draft, resource or orders[anchor].resource, record, orders, Purpose.STAY, mobility, anchor)
    return replace(workload, stuck=True) if stuck else workload


def _workload(
    draft: Draft,
    resource: Resource,
    record: ResourceRecord,
    orders: Mapping[str, Order],
    purpose: Purpose,
    mobility: Mobility,
    node: str | None,
) -> Workload:
    name, failures = resource.name, record.failures
    is_guest, cpu, memory = isinstance(resource.run, Vm), resource.cpu, resource.memory
    sizes = draft.state.sizes
    if is_guest and sizes and (defined := [each.resources[name] for each in sizes.values() if name in each.resources]):
        cpu, memory = cpu or max(size.cpu for size in defined), memory or max(size.memory for size in defined)
    # A copy that is still stopping takes room, even on the node that is reserved for its next start.
    stays = node in orders and mobility is not Mobility.RESERVED
    # With one more keyword, Python would build a dict for this call, which then takes twice as long.
    workload = Workload(
        name,
        purpose,
        mobility,
        node,
        leaving=tuple(sorted(orders.keys() - {node} if stays else orders)) if len(orders) > stays else (),
        live=is_guest and resource.live_migration,
        priority=resource.priority,
        failback=resource.failback,
        cpu=cpu,
        memory=memory,
        requires=resource.requires and dependencies.requirements(draft, resource),
        last=record.placement.last if node is None or mobility is Mobility.RESERVED else None,
        home=record.placement.home,
        avoid=shunning.avoided(failures, draft.now) if failures.nodes or failures.shunned else (),
        rebalance=resource.rebalance,
        exclusive=resource.exclusive,
        insisted=record.placement.target if record.placement.insisted else None,
    )
    if resource.replicas or resource.beside or (resource.requires and draft.catalog.replicas):
        return _with_replication(draft, resource, workload)
    return workload


def _with_replication(draft: Draft, resource: Resource, workload: Workload) -> Workload:
    replicated = draft.catalog.replicas
    return replace(
        workload,
        replica=replica_facts(draft, resource) if resource.replicas else None,
        beside=resource.beside,
        requires=tuple(each for each in workload.requires if each not in replicated),
        requires_any=tuple(each for each in workload.requires if each in replicated),
    )


def _with_use(draft: Draft, problem: Problem, resting: Mapping[str, Mapping[str, Workload]]) -> Problem:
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
    ballast = {}
    for node, declared in problem.ballast.items():
        uses = [used.get(name, workload) for name, workload in resting.get(node, {}).items()]
        millicores = sum([round(use.cpu * 1000) for use in uses])
        ballast[node] = replace(declared, used_cpu=millicores, used_memory=sum([use.memory for use in uses]))
    return replace(problem, node_infos=tuple(node_infos), workloads=tuple(workloads), ballast=ballast)
