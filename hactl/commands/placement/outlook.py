"""What `hactl plan` starts from."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from hacore.config.model import NodeEntry, Resource, Vm, Wanted
from hacrm.placement.model import Access, Mobility, NodeInfo, Problem, Purpose, Workload
from hactl.sim.scenario.model import Scenario, capacity_of, first_catalog

INEXACT = "The search ran out of steps. This placement is valid, but a better one may exist."


class PlanInput(NamedTuple):
    problem: Problem
    running: Mapping[str, str]  # where resources are now, whether they are meant to run or not
    idle: Mapping[str, str]  # the resources that are not to be placed, and why
    changed: tuple[str, ...] = ()  # the resources that will run differently
    warnings: tuple[str, ...] = ()


def workload_of(resource: Resource, node: str | None) -> Workload:
    return Workload(
        resource.name,
        Purpose.STAY if node else Purpose.START,
        Mobility.RUNNING if node else Mobility.NONE,
        node,
        live=isinstance(resource.run, Vm),
        priority=resource.priority,
        failback=resource.failback,
        cpu=resource.cpu,
        memory=resource.memory,
        requires=resource.requires,
    )


def outlook_of(scenario: Scenario) -> PlanInput:
    """As the scenario begins. Its steps play no part."""
    config = scenario.config
    catalog = first_catalog(config)
    wanted = {name: scenario.wishes.get(name, resource.state) for name, resource in catalog.resources.items()}
    ignored = {name for name in wanted if wanted[name] is Wanted.IGNORED}
    workloads, idle = [], {}
    for name, resource in catalog.resources.items():
        node = scenario.running.get(name)
        lacking = next((each for each in resource.requires if wanted.get(each) is Wanted.STOPPED), None)
        if wanted[name] is Wanted.STARTED and lacking:
            idle[name] = f"it requires {lacking}, which is not running"
        elif wanted[name] is Wanted.STARTED:
            workload = workload_of(resource, node)
            if ignored:
                workload = replace(workload, requires=tuple(each for each in workload.requires if each not in ignored))
            workloads.append(workload)
        elif name in ignored and node:
            workloads.append(replace(workload_of(resource, node), mobility=Mobility.LINGERING))
        else:
            idle[name] = f"its state is {wanted[name]}"
    node_infos = tuple(_node_info(scenario, host) for host in sorted(scenario.hosts))
    return PlanInput(Problem(node_infos, tuple(workloads), catalog.rules, config.cluster), scenario.running, idle)


def _node_info(scenario: Scenario, host: str) -> NodeInfo:
    access, why = _access(scenario, host)
    labels = scenario.config.nodes.get(host, NodeEntry()).labels
    unfit = {
        name: "it is not installed"
        for name, each in scenario.faults.items()
        if each.missing and each.on in (None, host)
    }
    return NodeInfo(host, access, why, labels, *capacity_of(scenario.config, host), unfit=unfit)


def _access(scenario: Scenario, host: str) -> tuple[Access, str]:
    if host in scenario.off:
        return Access.CLOSED, "is offline"
    return (Access.DRAINING, "is in maintenance") if host in scenario.maintenance else (Access.OPEN, "")
