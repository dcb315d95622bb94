"""Publishes the cores and memory that guests are defined with, for those whose config leaves them out."""

from contextlib import suppress

from hacore.config.model import Vm
from hacore.records import keys
from hacore.records.nodes import Sizes
from hacore.store.base import Put, StoreError
from halrm.executor.context import EpochContext
from halrm.executor.usage import heaviest

ATTEMPT = 1.0


async def publish_sizes(context: EpochContext, stored: Sizes) -> Sizes:
    """Returns what the store holds now. A guest that libvirt cannot tell of at the moment keeps its last size."""
    resources = context.view.state.catalog.resources
    unsized = {
        name: each for name, each in resources.items() if isinstance(each.run, Vm) and not (each.cpu and each.memory)
    }
    if not unsized:
        return stored
    known = stored.resources | await context.agent.size(unsized)
    sizes = Sizes(heaviest({name: size for name, size in known.items() if name in unsized}))
    if sizes != stored:
        with suppress(StoreError):
            value = context.host.format.encode(sizes)
            await context.host.store.commit([], [Put(keys.SIZES + context.host.config.name, value)], ATTEMPT)
            return sizes
    return stored
