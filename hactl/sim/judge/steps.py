"""The checks at the end of a step."""

from collections.abc import Iterator, Sequence

from hacore.cluster.state import State
from hacore.cluster.status import resource_status
from hacore.config.model import Scheduler
from hacore.records.nodes import NodeState, Use
from hactl.sim.history import Happening, HappeningKind
from hactl.sim.scenario.model import STOPPED, ScenarioStep, capacity_of
from hactl.sim.world.world import World


def unmet(
    world: World, step: ScenarioStep, events: Sequence[Happening], exits: Sequence[int | None], lost: int
) -> Iterator[str]:
    """The events, the exits and the lost writes are this step's own."""
    state = world.observer.state()
    for name, allowed in step.expect.items():
        copies = world.copies.named(name)
        where = sorted(copy.host for copy in copies) or [STOPPED]
        if len({copy.resource.name for copy in copies}) < len(copies) or not set(where) <= set(allowed):
            wanted = " or ".join(each if each == STOPPED else f"on {each}" for each in allowed)
            found = f"runs on {' and '.join(where)}" if copies else "is stopped"
            yield f"{name} should be {wanted}, but it {found}. {belief(state, name)}"
    for name, count in step.copies.items():
        if (running := len(world.copies.named(name))) != count:
            yield f"{name} should run on {count} of the hosts, but it runs on {running}. {belief(state, name)}"
    for written, wanted in step.states.items():
        for name in state.catalog.replicas.get(written, (written,)):
            if resource_status(state, name).state != wanted:
                yield f"{name} should be shown as {wanted}. {belief(state, name)}"
    if step.lost_writes is not None and lost > step.lost_writes:
        yield f"At most {step.lost_writes} writes should be lost, but {lost} were."
    if step.exits is not None and tuple(exits) != step.exits:
        found = ", ".join("still running" if each is None else str(each) for each in exits)
        yield f"The exit statuses should be {list(step.exits)}, but they are [{found}]."
    resets = sorted({event.node for event in events if event.kind is HappeningKind.RESET})
    if step.resets is not None and resets != sorted(set(step.resets)):
        yield f"A watchdog should have reset {_hosts(step.resets)}, but it reset {_hosts(resets)}."
    moves = sum(event.kind in (HappeningKind.START, HappeningKind.MIGRATE) and not event.by_hand for event in events)
    if step.moves is not None and moves > step.moves:
        yield f"There should be at most {step.moves} starts and migrations, but there were {moves}."
    if step.imbalance is not None and (measured := imbalance(world, state)) > step.imbalance + 1e-9:
        yield f"The imbalance should be at most {step.imbalance:g}, but it is {measured:.3f}."


def belief(state: State, name: str) -> str:
    if replicas := state.catalog.replicas.get(name):
        return " ".join(f"{each}: {belief(state, each)}" for each in replicas)
    if name not in state.resources and name not in state.catalog.resources:
        return "The cluster has no such resource."
    status = resource_status(state, name)
    where, why = f" on {status.node}" if status.node else "", f": {status.reason}" if status.reason else ""
    return f"The cluster says that it is {status.state}{where}{why.rstrip('.')}."


def imbalance(world: World, state: State) -> float:
    from statistics import fmean, pstdev  # Few scenarios need it, and it is slow to load.

    online = [name for name, node in state.nodes.items() if node.state is NodeState.ONLINE and name in world.network.up]
    loads = [_load(world, state, name) for name in online]
    return pstdev(loads) / fmean(loads) if any(loads) else 0.0


def _load(world: World, state: State, host: str) -> float:
    copies, scheduler = world.copies.on(host), state.config.cluster.scheduler
    if scheduler is Scheduler.BASIC:
        return len(copies)
    if scheduler is Scheduler.STATIC:
        declared = [state.catalog.resources.get(copy.resource.name, copy.resource) for copy in copies]
        uses = [Use(resource.cpu, resource.memory) for resource in declared]
    else:
        uses = [world.usage.get(copy.resource.name, Use()) for copy in copies]
    cpu, memory = capacity_of(state.config, host)
    return (sum(use.cpu for use in uses) / (cpu or 1) + sum(use.memory for use in uses) / (memory or 1)) / 2


def _hosts(names: Sequence[str]) -> str:
    return " and ".join(names) or "no host"
