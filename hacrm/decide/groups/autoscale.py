"""Changes a group's count by the mean of its metric over a window."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import floor, isfinite

from hacore.cluster.measured import MEASURED, is_measured
from hacore.config.model import Autoscale, Group, Ocf, Wanted
from hacore.config.quantities import format_duration
from hacore.frozen import Frozen
from hacore.records.groups import Instance, Phase
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from hacrm.decide.groups import instances, review

SAMPLES_PER_WINDOW = 10
TICK = 1.0  # Every group samples on a multiple of this, so any number of groups share the same rounds.


class Sample(Frozen, frozen=True):
    time: float
    value: float
    whole: bool  # Every instance has contributed.


Window = tuple[Sample, ...]


def autoscale(draft: Draft, windows: Mapping[str, Window], published: Mapping[str, float]) -> dict[str, Window]:
    """Returns the windows to go on with. A gap in the data, or any change of a group, starts a fresh one."""
    if draft.manager_state.stopped or draft.manager_state.disarm or holding_back(draft):
        return {}
    instance_index, result = None, {}
    for name, group in draft.state.config.groups.items():
        rule, window = group.autoscale, windows.get(name, ())
        if rule is None or not _is_steady(draft, name, group):
            continue
        if window and draft.now < _next_sample(rule, window[-1].time):
            result[name] = window
            continue
        instance_index = instance_index or review.InstanceIndex(draft)
        if sample := _sample(draft, rule, instance_index.of(name, Phase.LIVE).values(), published):
            result[name] = _judge(draft, name, group, rule, _trimmed((*window, sample), draft.now - rule.window))
    return result


def next_sample(draft: Draft) -> float | None:
    rules = (group.autoscale for group in draft.state.config.groups.values() if group.autoscale)
    return min((_next_sample(rule, draft.now) for rule in rules), default=None)


def _next_sample(rule: Autoscale, after: float) -> float:
    interval = TICK * max(floor(rule.window / SAMPLES_PER_WINDOW / TICK), 1)
    return (floor(after / interval) + 1) * interval


def _is_steady(draft: Draft, name: str, group: Group) -> bool:
    """An instance that will not stop must not keep the others from following the load."""
    record = review.record_of(draft, name, group)
    if record.settled or not record.obstacle or record.halted:
        return record.settled and record == draft.state.groups.get(name)
    phases = [each.phase for each in review.InstanceIndex(draft).staying(name).values()]
    return phases == [Phase.LIVE] * record.count


def _judge(draft: Draft, name: str, group: Group, rule: Autoscale, window: Window) -> Window:
    record = review.record_of(draft, name, group)
    if window[0].time > draft.now - rule.window or draft.now < record.cooldown_until:
        return window
    mean = _mean(window)
    if _beyond(mean, rule.above) > 0 and record.count < group.max:
        size, bound = min(record.count + rule.step, group.max), f"above {rule.above:.10g}"
    elif _beyond(mean, rule.below) < 0 and record.count > group.min and all(each.whole for each in window):
        size, bound = max(record.count - rule.step, group.min, _ignored(draft, name)), f"below {rule.below:.10g}"
        if size >= record.count:
            return window
    else:
        return window
    value = f"{round(mean, 4) if abs(mean) < 1000 else round(mean):.10g}"
    cause = f"{rule.metric} has been {value} on average for {format_duration(rule.window)}, which is {bound}"
    draft.tell("autoscale", f"{name} goes from {record.count} to {size} instances: {cause}")
    review.resize(draft, name, group, size)
    return ()


def _ignored(draft: Draft, name: str) -> int:
    """Counts the instances with an ignored member. A scale-in takes them last, and only an operator's takes them."""
    staying = review.InstanceIndex(draft).staying(name).values()
    return sum(any(instances.is_ignored(draft, member) for member in each.members) for each in staying)


def _beyond(mean: float, bound: float) -> float:
    """A metric that sits right on its bound must not cross it by a rounding error."""
    return 0.0 if abs(mean - bound) <= 1e-9 * abs(bound) else mean - bound


def _trimmed(window: Window, since: float) -> Window:
    """Keeps the last sample from before the window's start, because it shows that the window is full."""
    older = sum(sample.time <= since for sample in window)
    return window[max(older - 1, 0) :]


def _mean(window: Window) -> float:
    span = window[-1].time - window[0].time
    if not span:
        return window[-1].value
    mean = sum(later.value * ((later.time - earlier.time) / span) for earlier, later in pairwise(window))
    return mean if isfinite(mean) else window[-1].value


def _sample(draft: Draft, rule: Autoscale, live: Iterable[Instance], published: Mapping[str, float]) -> Sample | None:
    if rule.metric not in MEASURED:
        value = published.get(rule.metric)
        return None if value is None or not isfinite(value) else Sample(draft.now, value, whole=True)
    measured = [_measure(draft, instance, rule) for instance in live]
    known = [value for value in measured if value is not None]
    return Sample(draft.now, sum(known) / len(known), whole=len(known) == len(measured)) if known else None


def _measure(draft: Draft, instance: Instance, rule: Autoscale) -> float | None:
    """Returns None unless every member that counts has been measured."""
    values = []
    for member in instance.members:
        if not is_measured(member, rule) or member.state is not Wanted.STARTED:
            continue
        main = draft.main(member.name)
        usage = draft.state.usage.get(main.node) if main is not None and draft.reachable(main) else None
        if usage is not None and member.name in usage.resources:
            values.append(float(getattr(usage.resources[member.name], rule.metric)))
        elif not isinstance(member.run, Ocf):  # No host can tell which processes belong to an OCF resource.
            return None
    return sum(values) if values else None
