"""Keeps each group at its count of instances, and rolls a changed template through them."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from itertools import count

import msgspec
from msgspec.structs import replace

from hacore.config.model import Group
from hacore.records import keys
from hacore.records.events import Level
from hacore.records.groups import GroupRecord, Instance, Phase, Trial
from hacore.records.requests import Answer, Scale
from hacore.store.limits import too_large
from hacrm.decide.draft import Draft
from hacrm.decide.groups import instances
from hacrm.decide.requests.refusal import RequestRefused
from hacrm.decide.resource.causes import Condition
from hacrm.decide.resource.copies import keeps_values

Instances = dict[int, Instance]


class InstanceIndex:
    """Every group's instances, with this round's changes."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.groups: defaultdict[str, Instances] = defaultdict(dict)
        for key, instance in draft.state.instances.items():
            name, _, index = key.partition("/")
            if index.isdecimal():
                self.groups[name][int(index)] = instance

    def of(self, name: str, *phases: Phase) -> Instances:
        return dict(sorted(item for item in self.groups[name].items() if not phases or item[1].phase in phases))

    def staying(self, name: str) -> Instances:
        return self.of(name, Phase.LIVE, Phase.NEW, Phase.ROLLING)

    def put(self, name: str, index: int, instance: Instance | None) -> None:
        self.draft.other_records[f"{keys.INSTANCES}{name}/{index}"] = instance
        if instance is None:
            del self.groups[name][index]
        else:
            self.groups[name][index] = instance

    @cached_property
    def taken(self) -> set[str]:
        """The values of every group, since an edit may move one between pools. One freed in this round counts."""
        return {value for instance in self.draft.state.instances.values() for value in instance.values.values()}

    @cached_property
    def _ordered(self) -> defaultdict[str, list[str]]:
        draft, found = self.draft, defaultdict(list)
        for name in (*draft.state.orders, *draft.changed_orders):
            if "/" in name and draft.orders(name):
                found[name.rpartition("/")[0]].append(name)
        return found

    def may_run(self, name: str, index: int) -> list[str]:
        """Returns its members that are not confirmed stopped, including those that only an earlier template had."""
        return self._ordered[f"{name}/{index}"]

    def is_tombstone(self, name: str, index: int) -> bool:
        """Only forgotten members are left of it. It keeps its index and values, and is no longer waited for."""
        instance = self.groups[name].get(index)
        if instance is None or instance.phase is not Phase.LEAVING:
            return False
        left = self.may_run(name, index)
        return bool(left) and all(self.draft.record(member).lifetime.forgotten for member in left)

    def counted(self, name: str) -> Instances:
        return {index: each for index, each in self.groups[name].items() if not self.is_tombstone(name, index)}

    def stuck(self, name: str, index: int) -> str:
        return instances.stuck_member(self.draft, self.may_run(name, index))


class SteadyGroups:
    """The groups whose review reads no resource, so that only a change of their record or the catalog matters."""

    def __init__(self) -> None:
        self._catalog: object = None
        self._names: set[str] = set()
        self._records: dict[str, GroupRecord] = {}

    def others(self, draft: Draft) -> list[str]:
        """Returns the groups that need a review."""
        state = draft.state
        if draft.catalog is not self._catalog:
            self._catalog, self._records = draft.catalog, {}
            self._names = {*state.config.groups, *InstanceIndex(draft).groups}
        return sorted(
            name
            for name in self._names.union(state.groups)
            if self._records.get(name, ()) is not state.groups.get(name) or keys.GROUPS + name in draft.other_records
        )

    def note(self, instance_index: InstanceIndex, name: str, group: Group) -> None:
        """Call this after the group's review."""
        draft = instance_index.draft
        record = draft.state.groups.get(name)
        if record is None or keys.GROUPS + name in draft.other_records or draft.directive.disarmed:
            return
        plain = all(
            each.phase is Phase.LIVE and each.values.keys() <= group.pools.keys()
            for each in instance_index.groups[name].values()
        )
        if plain and record.settled and not (record.obstacle or record.halted or record.trials):
            self._records[name] = record


def review_groups(
    draft: Draft, conditions: Mapping[str, Condition], steady: SteadyGroups | None = None
) -> float | None:
    """Returns when the next trial ends."""
    steady = steady or SteadyGroups()
    if not (names := steady.others(draft)):
        return None
    state, instance_index, trials = draft.state, InstanceIndex(draft), list[Trial]()
    for name in names:
        if any(key.startswith(f"{keys.INSTANCES}{name}/") for key in state.damaged):
            continue
        group = state.config.groups.get(name)
        _wind_down(instance_index, name, group)
        if group is not None:
            _Review(instance_index, name, group, conditions).run()
            trials += record_of(draft, name, group).trials.values()
            steady.note(instance_index, name, group)
        elif not instance_index.groups[name]:
            draft.other_records[keys.GROUPS + name] = None
    return min((trial.until for trial in trials if trial.until > draft.now), default=None)


def record_of(draft: Draft, name: str, group: Group) -> GroupRecord:
    record = draft.other_records.get(keys.GROUPS + name) or draft.state.groups.get(name)
    if not isinstance(record, GroupRecord) or record.uid != group.uid:
        lost = keys.GROUPS + name in draft.state.damaged  # That is no reason to stop anything.
        size = len(InstanceIndex(draft).staying(name)) if lost else group.instances
        record = GroupRecord(group.uid, size, group.instances_revision)
    if record.instances_revision != group.instances_revision:
        record = replace(record, count=group.instances, instances_revision=group.instances_revision, rolled_back="")
    size = min(max(record.count, group.min), group.max)
    return record if size == record.count else replace(record, count=size)


def resize(draft: Draft, name: str, group: Group, size: int, rolled_back: str = "") -> None:
    cooldown = draft.now + group.autoscale.cooldown if group.autoscale else 0.0
    head = draft.state.config_head
    draft.other_records[keys.GROUPS + name] = replace(
        record_of(draft, name, group),
        count=size,
        cooldown_until=cooldown,
        rolled_back=rolled_back,
        rolled_back_under=head.revision if head and rolled_back else 0,
        settled=False,
    )


def scale(draft: Draft, command: Scale) -> Answer:
    name, group = command.group, draft.state.config.groups[command.group]
    if not group.min <= command.count <= group.max:
        raise RequestRefused(
            f"{name} may have {group.min} to {group.max} instances; "
            f"for {command.count}, change `min` or `max` under [groups.{name}] and run `hactl apply`"
        )
    if draft.manager_state.stopped and command.count > record_of(draft, name, group).count:
        raise RequestRefused("the cluster is stopped; run `hactl cluster start` first")
    resize(draft, name, group, command.count)
    return Answer(True, f"{name} is to have {command.count} instance{'' if command.count == 1 else 's'}")


def _wind_down(instance_index: InstanceIndex, name: str, group: Group | None) -> None:
    draft = instance_index.draft
    for index, instance in instance_index.of(name).items():
        if instance.phase is Phase.LEAVING:
            if not instance_index.may_run(name, index):
                instance_index.put(name, index, None)
            elif (rest := instances.without_forgotten(draft, instance)) != instance:
                instance_index.put(name, index, rest)
        elif group is None or instance.group_uid != group.uid:
            # Like any resource, a member that is ignored when it leaves the config is not stopped.
            managed = tuple(member for member in instance.members if not instances.is_ignored(draft, member))
            instance_index.put(name, index, instances.leaving(replace(instance, members=managed)))
            draft.tell("scaled", f"{name}: instance {index} is removed, since its group has left the config")


class _Review:
    """Takes one group through one round: it shrinks, confirms new instances, grows, and rolls, in that order."""

    def __init__(
        self, instance_index: InstanceIndex, name: str, group: Group, conditions: Mapping[str, Condition]
    ) -> None:
        self._instance_index = instance_index
        self._conditions = conditions
        self._draft = instance_index.draft
        self._name = name
        self._group = group
        self._template = sha256(msgspec.json.encode(group.members)).hexdigest()[:12]
        self._trials: dict[str, Trial] = {}

    @property
    def _record(self) -> GroupRecord:
        return record_of(self._draft, self._name, self._group)

    def run(self) -> None:
        draft, name, record = self._draft, self._name, self._record
        if not draft.directive.disarmed:
            self._shrink()
            self._review_trials()
            self._confirm_new()
            lack, halt = self._grow(), self._roll()
            obstacle = halt or self._stuck() or lack
            if obstacle and not record.obstacle:
                draft.tell("group-halted", f"{name}: {obstacle}", Level.ERROR)
            record = replace(self._record, obstacle=obstacle, halted=self._template if halt else "")
        present = self._instance_index.counted(name)
        steady = all(self._is_steady(index, each) for index, each in present.items())
        record = draft.other_records[keys.GROUPS + name] = replace(
            record, settled=steady and len(present) == record.count, trials=self._trials
        )
        if record == draft.state.groups.get(name):
            del draft.other_records[keys.GROUPS + name]

    def _is_steady(self, index: int, instance: Instance) -> bool:
        """Members that were rendered in this round are not acted on until the next."""
        stored = self._draft.state.instances.get(f"{self._name}/{index}")
        taken_up = stored is not None and stored.members == instance.members
        return taken_up and instance.phase is Phase.LIVE and instance.template == self._template

    def _shrink(self) -> None:
        draft, staying = self._draft, self._instance_index.staying(self._name)
        if (surplus := len(staying) - self._record.count) <= 0:
            return
        # Somebody may be at work on an ignored one.
        ignored = {index: any(instances.is_ignored(draft, m) for m in each.members) for index, each in staying.items()}
        healthy = {index: instances.is_healthy(draft, each) for index, each in staying.items()}
        for index in sorted(staying, key=lambda index: (ignored[index], healthy[index], -index))[:surplus]:
            why = "" if healthy[index] else ", since it is not healthy"
            draft.tell("scaled", f"{self._name}: instance {index} is removed{why}")
            self._instance_index.put(self._name, index, instances.leaving(staying[index]))

    def _review_trials(self) -> None:
        earlier = self._record.trials
        for instance in self._instance_index.of(self._name, Phase.NEW, Phase.ROLLING).values():
            if trial := instances.trial_of(self._draft, instance, earlier.get(instance.uid)):
                self._trials[instance.uid] = trial

    def _has_stayed_up(self, instance: Instance) -> bool:
        return instance.uid in self._trials and self._trials[instance.uid].until <= self._draft.now

    def _promote(self, index: int, instance: Instance) -> None:
        self._trials.pop(instance.uid, None)
        self._instance_index.put(self._name, index, replace(instance, phase=Phase.LIVE))

    def _failure_of(self, instance: Instance) -> str:
        return instances.failure_of(self._draft, instance, self._conditions)

    def _confirm_new(self) -> None:
        draft, name = self._draft, self._name
        for index, instance in reversed(self._instance_index.of(name, Phase.NEW).items()):
            size, failure = self._record.count, self._failure_of(instance)
            if self._has_stayed_up(instance) or (failure and size <= self._group.min):
                self._promote(index, instance)
            elif failure:
                text = f"instance {index} could not start, and was rolled back: {failure}"
                draft.tell("rolled-back", f"{name}: {text}", Level.ERROR)
                resize(draft, name, self._group, size - 1, text)
                self._instance_index.put(name, index, instances.leaving(instance))

    def _grow(self) -> str:
        """Adds instances up to the count. Returns why it cannot, unless that passes by itself."""
        draft, instance_index, name, group = self._draft, self._instance_index, self._name, self._group
        present = instance_index.groups[name]
        # The instances that a group begins with are no scale-out: they wait like any resource, and are not rolled back.
        known = draft.state.groups.get(name)
        phase = Phase.NEW if known is not None and known.uid == group.uid else Phase.LIVE
        indexes = (index for index in count() if index not in present)
        for _ in range(min(self._record.count - len(instance_index.staying(name)), group.max - len(present))):
            if (values := instances.with_values(group, {}, instance_index.taken)) is None:
                return self._lack("an instance cannot be added")
            index = next(indexes)
            blank = Instance(f"{group.uid}-{draft.manager_state.step + 1}-{index}", values, (), phase, group.uid)
            new = instances.rendered(name, group, index, blank, self._template)
            if why := too_large(new):
                return f"an instance cannot be added: {why}"
            instance_index.put(name, index, new)
            held = "".join(f", {pool} {value}" for pool, value in values.items())
            draft.tell("scaled", f"{name}: instance {index} is added{held}")
        return self._crowded()

    def _crowded(self) -> str:
        """A tombstone keeps its place under `max`, since the config is checked, and pools are cut, for that many."""
        instance_index, name = self._instance_index, self._name
        if len(instance_index.counted(name)) >= self._record.count:
            return ""
        kept = ", ".join(
            f"{name}/{index}" for index in instance_index.of(name) if instance_index.is_tombstone(name, index)
        )
        return (
            kept and f"an instance cannot be added: `max` includes {kept}, which may still run. Stop it, or raise `max`"
        )

    def _lack(self, what: str) -> str:
        draft, wanted = self._draft, {value for pool in self._group.pools.values() for value in pool}
        holders = {
            key: each for key, each in draft.state.instances.items() if not wanted.isdisjoint(each.values.values())
        }
        if any(each.phase is Phase.LEAVING and not self._lingers(key) for key, each in holders.items()):
            return ""
        return f"{what}: a pool has no free value. Its values are held by {', '.join(sorted(holders))}"

    def _lingers(self, key: str) -> bool:
        name, _, index = key.partition("/")
        instance_index = self._instance_index
        if not index.isdecimal():
            return False
        ignored = any(keeps_values(self._draft, member) for member in instance_index.may_run(name, int(index)))
        return ignored or bool(instance_index.stuck(name, int(index)) or instance_index.is_tombstone(name, int(index)))

    def _stuck(self) -> str:
        for index in self._instance_index.of(self._name, Phase.LEAVING):
            if stuck := self._instance_index.stuck(self._name, index):
                return f"instance {index} cannot be removed, and keeps its values: {stuck}"
        return ""

    def _roll(self) -> str:
        """Gives the new template to one instance at a time. Returns why that has halted, if it has."""
        busy, halt = self._follow_roll()
        staying = self._instance_index.staying(self._name)
        # One that an earlier roll left behind goes first, and need not wait for itself.
        for index in sorted(staying, key=lambda index: staying[index].phase is not Phase.ROLLING):
            instance = staying[index]
            if instance.template == self._template:
                self._shed_values(index, instance)
                continue
            if (values := instances.with_values(self._group, instance.values, self._instance_index.taken)) is None:
                return halt or self._lack(f"the new template cannot reach instance {index}")
            new = instances.rendered(self._name, self._group, index, replace(instance, values=values), self._template)
            if why := too_large(new):
                return halt or f"the new template cannot reach instance {index}: {why}"
            if {m.name: m.run for m in new.members} == {m.name: m.run for m in instance.members}:
                self._instance_index.put(self._name, index, new)
                busy = busy or new.phase is Phase.ROLLING
            elif not busy:
                phase, busy = Phase.NEW if new.phase is Phase.NEW else Phase.ROLLING, True
                self._instance_index.put(self._name, index, replace(new, phase=phase))
                self._draft.tell("rolling", f"{self._name}: instance {index} is restarted under the new template")
        return halt

    def _follow_roll(self) -> tuple[bool, str]:
        """Whether the next instance has to wait for its turn, and if that is for a failure, which."""
        draft, record, staying = self._draft, self._record, self._instance_index.staying(self._name)
        current = {index: each for index, each in staying.items() if each.template == self._template}
        halted = record.obstacle if record.halted == self._template else ""
        for index, instance in current.items():
            if instance.phase is not Phase.ROLLING:
                continue
            if self._has_stayed_up(instance):
                self._promote(index, instance)
            elif failure := self._failure_of(instance):
                fix = "Mend it, or run `hactl config rollback`"
                return True, f"the new template has halted at instance {index}: {failure.rstrip('.')}. {fix}"
            else:
                return True, ""
        # Scaling the failed instance away does not make the template any better, nor does one that is up for a moment.
        proven = (each for index, each in self._instance_index.of(self._name, Phase.LIVE).items() if index in current)
        if halted and len(current) < len(staying) and not any(instances.is_up(draft, each) for each in proven):
            return True, halted
        return any(each.phase is Phase.NEW for each in current.values()), ""

    def _shed_values(self, index: int, instance: Instance) -> None:
        """Gives up the values of pools that have left the config, once nothing that was given them may run."""
        pools = self._group.pools
        if instance.values.keys() <= pools.keys() or not instances.is_up(self._draft, instance):
            return
        if {member.name for member in instance.members}.issuperset(self._instance_index.may_run(self._name, index)):
            values = {pool: value for pool, value in instance.values.items() if pool in pools}
            self._instance_index.put(self._name, index, replace(instance, values=values))
