"""Changes a group's count by the mean of its metric over a window."""

from collections.abc import Mapping
from itertools import pairwise
from math import isfinite

from hacore.config.model import Autoscale, Group
from hacore.config.quantities import format_duration
from hacore.frozen import Frozen
from hacore.records.groups import Instance
from hacore.records.nodes import Use
from hacrm.decide import groups
from hacrm.decide.cluster import holding_back
from hacrm.decide.draft import Draft

SAMPLES_PER_WINDOW = 10
SHORTEST_INTERVAL = 0.2


class Sample(Frozen, frozen=True):
    time: float
    value: float
    whole: bool  # every instance has contributed


Window = tuple[Sample, ...]


def autoscale(draft: Draft, name: str, group: Group, window: Window, published: Mapping[str, float]) -> Window:
    """Returns the window to go on with. A gap in the data, or any change of the group, starts a fresh one."""
    rule, record = group.autoscale, groups.record_of(draft, name, group)
    if rule is None or not record.settled or draft.ledger.stopped or draft.ledger.disarm or holding_back(draft):
        return ()
    if window and draft.now - window[-1].time < interval_of(rule):
        return window
    if (sample := _sample(draft, name, rule, published)) is None:
        return ()
    window = _trimmed((*window, sample), draft.now - rule.window)
    if window[0].time > draft.now - rule.window or draft.now < record.cooldown_until:
        return window
    mean = _mean(window)
    if mean > rule.above and record.count < group.max:
        size, bound = min(record.count + rule.step, group.max), f"above {rule.above:g}"
    elif mean < rule.below and record.count > group.min and all(each.whole for each in window):
        size, bound = max(record.count - rule.step, group.min), f"below {rule.below:g}"
    else:
        return window
    cause = f"{rule.metric} has been {mean:.4g} on average for {format_duration(rule.window)}, which is {bound}"
    draft.tell("autoscale", f"{name} goes from {record.count} to {size} instances: {cause}")
    groups.resize(draft, name, group, size)
    return ()


def interval_of(rule: Autoscale) -> float:
    return max(rule.window / SAMPLES_PER_WINDOW, SHORTEST_INTERVAL)


def _trimmed(window: Window, since: float) -> Window:
    """Keep the last sample from before the window's start: it shows that the window is full."""
    older = sum(sample.time <= since for sample in window)
    return window[max(older - 1, 0) :]


def _mean(window: Window) -> float:
    span = window[-1].time - window[0].time
    if not span:
        return window[-1].value
    return sum(later.value * ((later.time - earlier.time) / span) for earlier, later in pairwise(window))


def _sample(draft: Draft, name: str, rule: Autoscale, published: Mapping[str, float]) -> Sample | None:
    if rule.metric not in Use.__struct_fields__:
        value = published.get(rule.metric)
        return None if value is None or not isfinite(value) else Sample(draft.now, value, whole=True)
    measured = [_measure(draft, instance, rule) for instance in groups.instances_of(draft, name).values()]
    known = [value for value in measured if value is not None]
    return Sample(draft.now, sum(known) / len(known), whole=len(known) == len(measured)) if known else None


def _measure(draft: Draft, instance: Instance, rule: Autoscale) -> float | None:
    values = []
    for member in instance.members:
        if rule.member not in (None, member.name.rpartition("/")[2]):
            continue
        main = draft.main(member.name)
        if main is None or not draft.reachable(main):
            return None
        usage = draft.state.usage.get(main.node)
        if usage is not None and member.name in usage.resources:
            values.append(float(getattr(usage.resources[member.name], rule.metric)))
    return sum(values) if values else None
