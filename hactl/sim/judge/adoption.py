"""Decides when the cluster becomes responsible for a copy that was started by hand, or was allowed a second."""

from contextlib import suppress

from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.orders import Action, Order, Report, Status
from hacore.store.base import Batch
from hactl.sim.world.world import World


def watch_adoptions(world: World) -> None:
    """The cluster has adopted a copy once a node that was told to keep it reports that its promise covers it."""

    def on_commit(batch: Batch) -> None:
        for key, entry in batch.changes:
            if entry and key.startswith(keys.ORDERS) and b'"exclusive":false' in entry.value:
                for copy in world.copies.of(key.removeprefix(keys.ORDERS).partition("/")[2]):
                    copy.harmless = world.copies.any_uncovered = True
            elif entry and world.copies.any_uncovered and key.startswith(keys.REPORTS):
                with suppress(Damaged):
                    _reported(world, key.removeprefix(keys.REPORTS), decode(entry.value, Report))

    world.etcd.core.listeners.append(on_commit)


def _reported(world: World, place: str, report: Report) -> None:
    entry = world.etcd.core.entries.get(keys.ORDERS + place)
    if entry is None or report.status is not Status.RUNNING or not report.covered:
        return
    order = decode(entry.value, Order)
    copy = world.copies.find(place.partition("/")[0], order.resource)
    if copy and order.id == report.order and order.action in (Action.START, Action.ADOPT):
        world.copies.adopt(copy)
