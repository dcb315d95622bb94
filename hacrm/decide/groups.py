"""Keeps each group at its count of instances, and rolls a changed template through them."""

from collections.abc import Mapping
from hashlib import sha256
from itertools import count

import msgspec
from msgspec.structs import replace

from hacore.config.groups import render
from hacore.config.model import Group, Wanted
from hacore.records import keys
from hacore.records.events import Level
from hacore.records.groups import GroupRecord, Instance, Phase
from hacore.records.requests import Answer, Scale
from hacrm.decide import dependencies
from hacrm.decide.cluster import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.refusal import Refused

Instances = dict[int, Instance]


def review_groups(draft: Draft, unplaced: Mapping[str, str]) -> None:
    """`unplaced` says why resources have no node. A changed instance reaches the catalog in the next round."""
    state = draft.state
    for name in sorted({*state.config.groups, *state.groups, *(key.partition("/")[0] for key in state.instances)}):
        if any(key.startswith(f"{keys.INSTANCES}{name}/") for key in state.damaged):
            continue
        group, instances = state.config.groups.get(name), instances_of(draft, name)
        for index, instance in instances.items():
            if instance.phase is Phase.LEAVING:
                _release(draft, name, index)
            elif group is None or instance.group_uid != group.uid:
                _retire(draft, name, index, instance)
        if group is not None:
            _review_group(draft, name, group, unplaced)
        elif not instances:
            draft.other_records[keys.GROUPS + name] = None


def instances_of(draft: Draft, name: str) -> Instances:
    prefix = f"{name}/"
    found = ((key.removeprefix(prefix), each) for key, each in _all_instances(draft).items() if key.startswith(prefix))
    return dict(sorted((int(index), each) for index, each in found if index.isdecimal()))


def record_of(draft: Draft, name: str, group: Group) -> GroupRecord:
    record = draft.other_records.get(keys.GROUPS + name) or draft.state.groups.get(name)
    if not isinstance(record, GroupRecord) or record.uid != group.uid:
        return GroupRecord(group.uid, group.instances, group.instances_revision)
    if record.instances_revision != group.instances_revision:
        record = replace(record, count=group.instances, instances_revision=group.instances_revision, problem="")
    return replace(record, count=min(max(record.count, group.min), group.max))


def resize(draft: Draft, name: str, group: Group, size: int, problem: str = "") -> None:
    cooldown = draft.now + group.autoscale.cooldown if group.autoscale else 0.0
    record = replace(record_of(draft, name, group), count=size, cooldown_until=cooldown, problem=problem, settled=False)
    draft.other_records[keys.GROUPS + name] = record


def scale(draft: Draft, command: Scale) -> Answer:
    name, group = command.group, draft.state.config.groups[command.group]
    if not group.min <= command.count <= group.max:
        raise Refused(
            f"{name} may have {group.min} to {group.max} instances; "
            f"for {command.count}, change `min` or `max` under [groups.{name}] and run `hactl apply`"
        )
    resize(draft, name, group, command.count)
    return Answer(True, f"{name} is to have {command.count} instance{'' if command.count == 1 else 's'}")


def _review_group(draft: Draft, name: str, group: Group, unplaced: Mapping[str, str]) -> None:
    template = sha256(msgspec.json.encode(group.members)).hexdigest()[:12]
    problem = None
    if not draft.directive.disarmed:
        _confirm_new(draft, name, group, unplaced)
        _match_count(draft, name, group, template)
        problem = _roll(draft, name, group, template, unplaced)
    instances, record = instances_of(draft, name).values(), record_of(draft, name, group)
    steady = all(each.phase is Phase.LIVE and each.template == template for each in instances)
    record = replace(record, settled=steady and len(instances) == record.count)
    if problem is not None and problem != record.problem:
        record = replace(record, problem=problem)
        if problem:
            draft.tell("group-halted", f"{name}: {problem}", Level.ERROR)
    draft.other_records[keys.GROUPS + name] = record
    if record == draft.state.groups.get(name):
        del draft.other_records[keys.GROUPS + name]


def _confirm_new(draft: Draft, name: str, group: Group, unplaced: Mapping[str, str]) -> None:
    for index, instance in instances_of(draft, name).items():
        if instance.phase is not Phase.NEW:
            continue
        size = record_of(draft, name, group).count
        failure = _failure_of(draft, instance, unplaced)
        if _is_up(draft, instance) or (failure and size <= group.min):
            _put(draft, name, index, replace(instance, phase=Phase.LIVE))
        elif failure:
            problem = f"instance {index} could not start, and was rolled back: {failure}"
            draft.tell("rolled-back", f"{name}: {problem}", Level.ERROR)
            _retire(draft, name, index, instance)
            resize(draft, name, group, size - 1, problem)


def _match_count(draft: Draft, name: str, group: Group, template: str) -> None:
    instances, size = instances_of(draft, name), record_of(draft, name, group).count
    staying = [index for index, instance in instances.items() if instance.phase is not Phase.LEAVING]
    for index in sorted(staying, key=lambda index: (_is_healthy(draft, instances[index]), -index))[: -size or None]:
        draft.tell("scaled", f"{name}: instance {index} is removed")
        _retire(draft, name, index, instances[index])
    # The instances that a group begins with are no scale-out: they wait like any resource, and are not rolled back.
    known = draft.state.groups.get(name)
    phase = Phase.NEW if known is not None and known.uid == group.uid else Phase.LIVE
    indexes, taken = (index for index in count() if index not in instances), _values_in_use(draft)
    for _ in range(min(size - len(staying), group.max - len(instances))):
        if (values := _with_values(group, {}, taken)) is None:
            return
        index = next(indexes)
        blank = Instance(f"{group.uid}-{draft.ledger.step + 1}-{index}", values, (), phase, group.uid)
        _put(draft, name, index, _rendered(name, group, index, blank, template))
        held = "".join(f", {pool} {value}" for pool, value in values.items())
        draft.tell("scaled", f"{name}: instance {index} is added{held}")


def _roll(draft: Draft, name: str, group: Group, template: str, unplaced: Mapping[str, str]) -> str | None:
    """One instance at a time. Returns why the roll has halted; empty if it goes on, and None if there is none."""
    instances = {index: each for index, each in instances_of(draft, name).items() if each.phase is not Phase.LEAVING}
    problem, turn_taken = None, False
    for index in sorted(instances, key=lambda index: (instances[index].phase is not Phase.ROLLING, index)):
        instance = instances[index]
        if instance.template != template:
            values = _with_values(group, instance.values, _values_in_use(draft))
            if values is None:
                return f"the new template cannot reach instance {index}: a pool has no free value"
            new = _rendered(name, group, index, replace(instance, values=values), template)
            restarts = [(m.name, m.run) for m in new.members] != [(m.name, m.run) for m in instance.members]
            if not restarts:
                _put(draft, name, index, new)
            elif not turn_taken:
                _put(draft, name, index, replace(new, phase=Phase.NEW if new.phase is Phase.NEW else Phase.ROLLING))
                draft.tell("rolling", f"{name}: instance {index} is restarted under the new template")
                problem, turn_taken = "", True
            turn_taken = turn_taken or instance.phase is Phase.ROLLING
        elif instance.phase is Phase.ROLLING and _is_up(draft, instance):
            _put(draft, name, index, replace(instance, phase=Phase.LIVE))
            problem = ""
        elif instance.phase is Phase.ROLLING:
            turn_taken = True
            if failure := _failure_of(draft, instance, unplaced):
                problem = (
                    f"the new template has halted at instance {index}: {failure}. Mend it, or roll the config back"
                )
    return problem


def _rendered(name: str, group: Group, index: int, instance: Instance, template: str) -> Instance:
    members = render(name, group, index, instance.values)
    own = (replace(member, uid=f"{instance.uid}-{member.name.rpartition('/')[2]}") for member in members)
    return replace(instance, members=tuple(own), template=template)


def _with_values(group: Group, held: Mapping[str, str], taken: set[str]) -> dict[str, str] | None:
    """An instance keeps its values for life, and takes the first free one of each pool that it lacks."""
    values = dict(held)
    for pool, choices in group.pools.items():
        if pool not in values:
            if (value := next((each for each in choices if each not in taken), None)) is None:
                return None
            values[pool] = value
            taken.add(value)
    return values


def _values_in_use(draft: Draft) -> set[str]:
    """By any group: an edit may have moved a value from one pool to another."""
    instances = [*draft.state.instances.values(), *_all_instances(draft).values()]
    return {value for instance in instances for value in instance.values.values()}


def _retire(draft: Draft, name: str, index: int, instance: Instance) -> None:
    """A changed `state_revision` ends every wish."""
    stopped = tuple(replace(member, state=Wanted.STOPPED, state_revision=-1) for member in instance.members)
    _put(draft, name, index, replace(instance, phase=Phase.LEAVING, members=stopped))


def _release(draft: Draft, name: str, index: int) -> None:
    prefix = f"{name}/{index}/"  # also members that an earlier template had
    if not any(draft.orders(each) for each in (*draft.state.orders, *draft.changed_orders) if each.startswith(prefix)):
        _put(draft, name, index, None)


def _is_up(draft: Draft, instance: Instance) -> bool:
    """Every member that should run does so, as it is defined now."""
    return all(
        draft.resource(member.name) is not None
        and draft.record(member.name).uid == member.uid
        and (draft.own_wanted(member.name) is not Wanted.STARTED or dependencies.is_up(draft, member.name))
        for member in instance.members
    )


def _is_healthy(draft: Draft, instance: Instance) -> bool:
    return all(dependencies.is_up(draft, member.name) for member in instance.members)


def _failure_of(draft: Draft, instance: Instance, unplaced: Mapping[str, str]) -> str:
    for member in instance.members:
        record = draft.record(member.name)
        if record.given_up:
            return f"{member.name} failed on {record.failures[-1].node}: {record.failures[-1].detail}"
        if stuck := draft.stuck(member.name):
            return f"{member.name} will not stop on {stuck.node}: {stuck.detail}"
    # A node that is silent may yet come back, or be fenced, and so make room.
    doubt = holding_back(draft) or any(draft.live_lock(n) and not draft.responsive(n) for n in draft.node_names())
    lacking = (m.name for m in instance.members if m.name in unplaced and not draft.record(m.name).target)
    return "" if doubt else next((f"{each}: {unplaced[each]}" for each in lacking), "")


def _all_instances(draft: Draft) -> dict[str, Instance]:
    changed = {key.removeprefix(keys.INSTANCES): each for key, each in draft.other_records.items()}
    merged = {**draft.state.instances, **changed}
    return {key: each for key, each in merged.items() if isinstance(each, Instance)}


def _put(draft: Draft, name: str, index: int, instance: Instance | None) -> None:
    draft.other_records[f"{keys.INSTANCES}{name}/{index}"] = instance
