"""From the cluster's state to a placement problem."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hacore.config.model import Resource, Scheduler, Vm, Wanted
from hacore.records.orders import Action
from hacore.state import State
from hacrm.decide import dependencies
from hacrm.decide.draft import Draft
from hacrm.decide.migration import is_migrating
from hacrm.decide.probes import is_probed
from hacrm.decide.sites import must_empty, sites_of
from hacrm.placement.problem import Access, Grip, Item, Problem, Purpose, Site


def problem_of(state: State, now: float) -> Problem:
    """For a look ahead: what is only waiting for its probes counts as ready to start."""
    draft = Draft(state, now)
    sites = sites_of(draft)
    items = (item_of(draft, name, sites, probes_matter=False) for name in {*draft.catalog.resources, *state.orders})
    return assemble(draft, sites, (item for item in items if item is not None))


def assemble(draft: Draft, sites: Mapping[str, Site], items: Iterable[Item]) -> Problem:
    problem = Problem(
        tuple(sites.values()), tuple(sorted(items, key=lambda item: item.name)), draft.catalog.rules, draft.settings
    )
    return _with_use(draft, problem) if draft.settings.scheduler is Scheduler.DYNAMIC else problem


def item_of(draft: Draft, name: str, sites: Mapping[str, Site], *, probes_matter: bool = True) -> Item | None:
    resource, record, orders = draft.resource(name), draft.record(name), draft.orders(name)
    main, stuck = draft.main(name), draft.stuck(name)
    anchor = next((copy.node for copy in (main, stuck) if copy is not None), min(orders, default=None))
    if resource is not None and not stuck and _is_to_be_placed(draft, resource, probes_matter=probes_matter):
        return _placeable(draft, resource, sites)
    if anchor is None and record.held is not None and resource is not None:
        anchor = record.held.node  # it keeps its room and its rules there
    if anchor is None or anchor not in sites:
        return None
    grip = Grip.LINGERING if draft.wanted(name) is Wanted.IGNORED else Grip.PINNED
    if grip is Grip.PINNED and record.target in sites and not stuck:
        anchor = record.target or anchor
    item = _item(draft, resource or orders[anchor].resource, Purpose.STAY, grip, anchor)
    return replace(item, stuck=True) if stuck else item


def _is_to_be_placed(draft: Draft, resource: Resource, *, probes_matter: bool) -> bool:
    name, record = resource.name, draft.record(resource.name)
    if draft.wanted(name) is not Wanted.STARTED or record.given_up or record.held:
        return False
    if dependencies.hopeless_requirement(draft, resource) or (
        record.halt and dependencies.stuck_dependent(draft, name)
    ):
        return False
    if record.target is not None:
        return True
    return draft.copy(name, Action.WATCH) is None and (not probes_matter or is_probed(draft, resource))


def _placeable(draft: Draft, resource: Resource, sites: Mapping[str, Site]) -> Item:
    record, main = draft.record(resource.name), draft.main(resource.name)
    target = record.target
    if target is None or target not in sites:
        purpose = Purpose.RECOVER if record.lost else Purpose.RETRY if record.failures else Purpose.START
        return _item(draft, resource, purpose, Grip.DISPLACED if record.displaced else Grip.NONE, None)
    busy = record.asked is not None or is_migrating(draft, resource.name) or backs_off(draft, resource.name)
    if busy or sites[target].access is Access.CLOSED:
        grip = Grip.PINNED
    else:
        grip = Grip.RUNNING if main is not None and main.node == target else Grip.RESERVED
    return _item(draft, resource, Purpose.STAY, grip, target)


def backs_off(draft: Draft, name: str) -> bool:
    """After a failed migration it stays put for a while, unless its node cannot wait."""
    record = draft.record(name)
    if record.backoff is None or record.target is None or draft.now >= record.backoff.until or record.halt:
        return False
    return draft.main(name) is not None and not must_empty(draft, record.target)


def _item(draft: Draft, resource: Resource, purpose: Purpose, grip: Grip, node: str | None) -> Item:
    record = draft.record(resource.name)
    known = draft.state.sizes.values() if isinstance(resource.run, Vm) else ()
    defined = [sizes.resources[resource.name] for sizes in known if resource.name in sizes.resources]
    return Item(
        resource.name,
        purpose,
        grip,
        node,
        leaving=tuple(sorted(each for each in draft.orders(resource.name) if each != node)),
        live=isinstance(resource.run, Vm),
        priority=resource.priority,
        failback=resource.failback,
        cpu=resource.cpu or max((size.cpu for size in defined), default=0.0),
        memory=resource.memory or max((size.memory for size in defined), default=0),
        requires=dependencies.requirements(draft, resource),
        last=record.last if node is None else None,
        home=record.home,
        avoid=tuple(sorted({failure.node for failure in record.failures})),
    )


def _with_use(draft: Draft, problem: Problem) -> Problem:
    usage = {node: each for node, each in sorted(draft.state.usage.items()) if draft.responsive(node)}
    sites = []
    for site in problem.sites:
        if site.name in usage:
            host, ours = usage[site.name].host, usage[site.name].resources.values()
            cpu, memory = host.cpu - sum(use.cpu for use in ours), host.memory - sum(use.memory for use in ours)
            site = replace(site, other_cpu=max(cpu, 0.0), other_memory=max(memory, 0))
        sites.append(site)
    # A dead node's last sample is the best guess at what its resources will use elsewhere.
    samples = [*draft.state.usage.values(), *usage.values()]
    used = {name: use for sample in samples for name, use in sample.resources.items()}
    items = (
        replace(item, used_cpu=used[item.name].cpu, used_memory=used[item.name].memory) if item.name in used else item
        for item in problem.items
    )
    return replace(problem, sites=tuple(sites), items=tuple(items))
