"""Publishes what the host and its resources use, as far as a scheduler or a group needs it."""

import asyncio

from hacore.cluster.measured import MEASURED, is_measured
from hacore.config.model import Autoscale, Config, Resource, Scheduler
from hacore.records import keys
from hacore.records.nodes import Usage, Use
from hacore.store.base import Put, StoreError
from hacore.store.limits import MAX_RECORD, first_part, json_size
from halrm.executor.context import EpochContext

SHORTEST_INTERVAL = 1.0
LONGEST_INTERVAL = 5.0
SAMPLES_PER_WINDOW = 3
NOTABLE = 0.05
SCHEDULERS_NOISE = {"cpu": 0.02, "memory": float(1 << 20)}


def noise_of(config: Config) -> dict[str, float]:
    """Returns, for each figure that is needed, the change that is too small to matter."""
    noise = dict(SCHEDULERS_NOISE) if _is_dynamic(config) else {}
    for rule in _rules(config):
        small = NOTABLE * (rule.below if rule.below > 0 else abs(rule.above))
        noise[rule.metric] = min(noise.get(rule.metric, small), small)
    return noise


def differs(old: Usage, new: Usage, noise: dict[str, float]) -> bool:
    """Tells whether the usage has changed enough to be worth a write. Samples must not wear out the store."""
    if old.resources.keys() != new.resources.keys():
        return True
    pairs = [(old.host, new.host), *((old.resources[name], use) for name, use in new.resources.items())]
    return any(
        abs(getattr(before, figure) - getattr(after, figure)) > max(NOTABLE * getattr(before, figure), small)
        for before, after in pairs
        for figure, small in noise.items()
    )


def heaviest(uses: dict[str, Use]) -> dict[str, Use]:
    """Returns as many of the heaviest resources as fit in one record."""
    if json_size(uses) <= MAX_RECORD:
        return uses
    return dict(first_part(sorted(uses.items(), key=lambda item: (-item[1].memory, -item[1].cpu)), MAX_RECORD))


async def publish_usage(context: EpochContext) -> None:
    host, view = context.host, context.view
    stored: Usage | None = None
    while True:
        await view.changed.until(lambda: noise_of(view.state.config))
        config = view.state.config
        owned = (entry.order.resource for entry in context.journal.entries.values())
        uses = await context.agent.use({each.name: each for each in owned if _is_needed(config, each)})
        usage = Usage(host.machine.use() if _is_dynamic(config) else Use(), heaviest(uses))
        if stored is None or differs(stored, usage, noise_of(config)):
            try:
                await host.store.commit([], [Put(keys.USAGE + host.config.name, host.format.encode(usage))])
                stored = usage
            except StoreError:
                stored = None  # The write may have been committed all the same.
        shortest = min((rule.window / SAMPLES_PER_WINDOW for rule in _rules(config)), default=LONGEST_INTERVAL)
        await asyncio.sleep(min(max(shortest, SHORTEST_INTERVAL), LONGEST_INTERVAL))


def _is_dynamic(config: Config) -> bool:
    return config.cluster.scheduler is Scheduler.DYNAMIC


def _rules(config: Config) -> list[Autoscale]:
    return [
        group.autoscale for group in config.groups.values() if group.autoscale and group.autoscale.metric in MEASURED
    ]


def _is_needed(config: Config, resource: Resource) -> bool:
    group = config.groups.get(resource.name.partition("/")[0]) if "/" in resource.name else None
    return _is_dynamic(config) or bool(group and group.autoscale and is_measured(resource, group.autoscale))
