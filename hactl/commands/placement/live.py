"""The live cluster, as it would be under this host's config files."""

from collections.abc import Iterator

from msgspec.structs import replace

from hacore.cluster.catalog import digest_of
from hacore.cluster.state import State
from hacore.cluster.status import node_names, resource_status
from hacore.config.distribution import stored
from hacore.config.distribution.changes import stamped
from hacore.config.distribution.local import Local, read_local
from hacore.config.distribution.refusals import ConfigRefused, refuse_reverting
from hacore.config.distribution.sync import FileState, file_state_of
from hacore.config.model import Config, Wanted
from hacore.config.reader import parse
from hacore.config.templates.rendering import render, render_in_order
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged
from hacore.records.groups import Instance, Phase
from hacrm.decide.planning.problem import problem_of
from hactl.cli.call import Call
from hactl.client.reading import patiently, read_state
from hactl.commands.placement.outlook import PlanInput


async def live_outlook(call: Call) -> PlanInput:
    host = await call.host()
    state = await read_state(host)
    before = state.catalog.resources
    local = await host.machine.offload(lambda: read_local(host))
    head = state.config_head
    edited, warning = await patiently(host, lambda: _judge_files(host, local, head))
    if edited:
        checked = await host.machine.offload(lambda: parse(local.texts, nodes=node_names(state) or None))
        config = stamped(checked.config, state.config, head.revision + 1 if head else 1, "plan")
        state.instances = dict(_instances(state, config))
        state.use_config(head, config)
        call.out.line(f"With the edits in {host.config.directory}, which are not applied yet:\n")
    after = state.catalog.resources
    changed = tuple(
        name
        for name, resource in after.items()
        if name in before and before[name] is not resource and digest_of(before[name]) != digest_of(resource)
    )
    return _outlook(state, changed)._replace(warnings=(warning,) if warning else ())


async def _judge_files(host: Host, local: Local, head: ConfigHead | None) -> tuple[bool, str]:
    """Whether they hold edits to plan with, and a warning if `apply` would not commit them."""
    if head is None or not local.texts or local.digest == head.digest:
        return head is None and bool(local.texts), ""
    try:
        standing = file_state_of(local, head, await stored.history(host))
        if standing is FileState.BEHIND:
            fate = "replace them" if host.config.sync_files else "refuse them"
            return False, (
                f"The files in {host.config.directory} are older than revision {head.revision}, and `hactl apply` "
                f"would {fate}. This plan is for revision {head.revision}."
            )
        await refuse_reverting(host, local, standing, head)
    except ConfigRefused as refused:
        return True, f"`hactl apply` would be refused, so this plan is for `--force`. {refused.reason}"
    except Damaged as error:
        return True, f"`hactl apply` would be refused, so this plan is for `--force`. A record is damaged: {error}."
    return True, ""


def _outlook(state: State, changed: tuple[str, ...]) -> PlanInput:
    problem = problem_of(state, state.manager_state.time)
    statuses = {name: resource_status(state, name) for name in sorted({*state.catalog.resources, *state.resources})}
    running = {name: status.node for name, status in statuses.items() if status.node and name in state.orders}
    idle = {}
    for name, status in statuses.items():
        if status.type is None:
            idle[name] = "it has left the config"
        elif status.wanted is Wanted.STOPPED or (state.manager_state.stopped and status.wanted is Wanted.STARTED):
            idle[name] = "it is meant to be stopped"
    # What is to be stopped holds its node only until then.
    workloads = tuple(workload for workload in problem.workloads if workload.name not in idle)
    placed = {workload.name for workload in workloads}
    for name, status in statuses.items():
        if name not in placed and name not in idle:
            idle[name] = status.reason or f"it is {status.state}"
    return PlanInput(replace(problem, workloads=workloads), running, idle, changed)


def _instances(state: State, config: Config) -> Iterator[tuple[str, Instance]]:
    """Each group keeps its instances, unless the edit changes their number. Those that are leaving go on doing so."""
    leaving = {key: each for key, each in state.instances.items() if each.phase is Phase.LEAVING}
    yield from leaving.items()
    for name, group in config.groups.items():
        kept = sorted(
            int(key.partition("/")[2])
            for key in state.instances.keys() - leaving.keys()
            if key.partition("/")[0] == name
        )
        earlier = state.config.groups.get(name)
        count = len(kept) if earlier and earlier.instances == group.instances else group.instances
        count = max(group.min, min(group.max, count))
        free = (each for each in range(count + len(leaving)) if f"{name}/{each}" not in state.instances)
        for index in [*kept, *free][:count]:
            old = state.instances.get(f"{name}/{index}")
            if old and old.values.keys() >= group.pools.keys():
                yield f"{name}/{index}", replace(old, members=render(name, group, index, old.values))
            else:
                yield f"{name}/{index}", Instance("", {}, render_in_order(name, group, index))
