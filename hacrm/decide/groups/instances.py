"""One instance of a group: how it is made, how it fares, and how it is wound down."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from hacore.config.model import LEAVING_REVISION, Group, Resource, Wanted
from hacore.config.templates.rendering import render
from hacore.records.groups import Instance, Phase, Trial
from hacore.records.resources import ResourceState
from hacore.store.limits import too_large
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.resource import dependencies
from hacrm.decide.resource.causes import Cause, Condition
from hacrm.decide.resource.edits import is_outdated

TRIAL = 2.0  # A process without a check is up as soon as it is spawned, even if it exits at once.


def rendered(name: str, group: Group, index: int, instance: Instance, template: str) -> Instance:
    members = render(name, group, index, instance.values)
    own = (replace(member, uid=f"{instance.uid}-{member.name.rpartition('/')[2]}") for member in members)
    return replace(instance, members=tuple(own), template=template)


def with_values(group: Group, held: Mapping[str, str], taken: set[str]) -> dict[str, str] | None:
    """An instance keeps its values for life, even if a pool is renamed. From a new pool it takes the first free one."""
    values = dict(held)
    for pool, choices in group.pools.items():
        if pool in values:
            continue
        if former := next((each for each in values if each not in group.pools and values[each] in choices), None):
            values[pool] = values.pop(former)
        elif free := next((each for each in choices if each not in taken and each not in values.values()), None):
            values[pool] = free
        else:
            return None
    taken.update(values.values())
    return values


def leaving(instance: Instance) -> Instance:
    """Each member comes after those before it, so they stop in reverse. A changed `state_revision` ends every wish."""
    order = _start_order(instance.members)
    stopped = tuple(
        replace(member, state=Wanted.STOPPED, state_revision=LEAVING_REVISION) for member in instance.members
    )
    ordered = replace(instance, members=tuple(replace(member, after=_earlier(member, order)) for member in stopped))
    # Where that many names would not fit in the store, only their own `after` and `requires` order them.
    return replace(instance, phase=Phase.LEAVING, members=stopped if too_large(ordered) else ordered.members)


def without_forgotten(draft: Draft, instance: Instance) -> Instance:
    """Forgotten members leave the catalog like any removed resource, and hold up no other member's stop."""
    return replace(
        instance, members=tuple(each for each in instance.members if not draft.record(each.name).lifetime.forgotten)
    )


def _earlier(member: Resource, order: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*member.after, *order[: order.index(member.name)])))


def _start_order(members: Sequence[Resource]) -> list[str]:
    """Members start in the order in which they are written, as far as `after` and `requires` allow."""
    names = [member.name for member in members]
    sorter = TopologicalSorter({m.name: [each for each in m.requires + m.after if each in names] for m in members})
    order: list[str] = []
    ready: list[str] = []
    try:
        sorter.prepare()
    except CycleError:  # Only a record that was tampered with has a cycle.
        return names
    while ready := sorted((*ready, *sorter.get_ready()), key=names.index):
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return order


def is_up(draft: Draft, instance: Instance) -> bool:
    """Whether every member that should run does so, as it is defined now."""
    return _is_taken_up(draft, instance) and all(
        draft.own_wanted(member.name) is not Wanted.STARTED
        or (dependencies.is_up(draft, member.name) and not is_outdated(draft, member))
        for member in instance.members
    )


def trial_of(draft: Draft, instance: Instance, earlier: Trial | None) -> Trial | None:
    """A trial is the time for which a new instance has to stay up. It begins once it is up, and anew at any restart."""
    if not is_up(draft, instance):
        return None
    mains = (draft.main(member.name) for member in instance.members if draft.own_wanted(member.name) is Wanted.STARTED)
    runs = tuple((main.order.id, main.report.restarts if main.report else 0) for main in mains if main)
    if earlier is not None and earlier.runs == runs:
        return earlier
    return Trial(draft.now + (TRIAL if runs else 0.0), runs)


def is_healthy(draft: Draft, instance: Instance) -> bool:
    return all(dependencies.is_up(draft, member.name) for member in instance.members if member.state is Wanted.STARTED)


def is_ignored(draft: Draft, member: Resource) -> bool:
    return draft.own_wanted(member.name) is Wanted.IGNORED


def failure_of(draft: Draft, instance: Instance, conditions: Mapping[str, Condition]) -> str:
    """Returns why the instance will not come up by itself, or nothing for as long as it may."""
    if not _is_taken_up(draft, instance):
        return ""
    names = [member.name for member in instance.members]
    for name in names:
        if (failures := draft.record(name).failures).given_up or failures.retries:
            return f"{name} failed on {failures.nodes[-1].node}: {failures.nodes[-1].detail}"
    if is_up(draft, instance):
        return ""
    if stuck := stuck_member(draft, names):
        return stuck
    if _room_may_appear(draft) or any(name not in conditions or conditions[name].unsettled for name in names):
        return ""
    waiting = (
        name
        for name in names
        if conditions[name].state is ResourceState.WAITING or conditions[name].cause is Cause.EDIT_WAITS
    )
    return next((f"{name}: {draft.record(name).status.reason}" for name in waiting), "")


def stuck_member(draft: Draft, members: Iterable[str]) -> str:
    for name in members:
        if not draft.record(name).lifetime.forgotten and (stuck := draft.stuck(name)):
            return f"{name} will not stop on {stuck.node}: {stuck.detail}"
    return ""


def _is_taken_up(draft: Draft, instance: Instance) -> bool:
    """A changed instance reaches the catalog, and so the members' records, in the next round."""
    known = (draft.resource(member.name) for member in instance.members)
    return all(
        each is not None and (each.uid, each.run) == (member.uid, member.run)
        for each, member in zip(known, instance.members, strict=True)
    )


def _room_may_appear(draft: Draft) -> bool:
    """A node that is silent may yet come back, or be fenced."""
    silent = any(draft.live_lock(node) and not draft.responsive(node) for node in draft.node_names())
    return silent or draft.manager_state.moving or bool(holding_back(draft))
