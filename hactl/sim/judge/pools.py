"""No value of a pool is ever held by two instances, or freed while something that was given it runs."""

from contextlib import suppress

from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.groups import Instance
from hacore.store.base import Batch
from hactl.sim.history import Fault
from hactl.sim.world.world import World


def watch_pools(world: World) -> None:
    instances: dict[str, Instance] = {}

    def on_commit(batch: Batch) -> None:
        changes = [(key, entry) for key, entry in batch.changes if key.startswith(keys.INSTANCES)]
        for key, entry in changes:
            name = key.removeprefix(keys.INSTANCES)
            before = instances.pop(name, None)
            with suppress(Damaged):
                if entry is not None:
                    instances[name] = decode(entry.value, Instance)
            if before is not None and (name not in instances or instances[name].uid != before.uid):
                _check_stopped(world, name, before)
        if changes:
            _check_unique(world, instances)

    world.etcd.core.listeners.append(on_commit)


def _check_unique(world: World, instances: dict[str, Instance]) -> None:
    holders: dict[str, str] = {}
    for name, instance in instances.items():
        for value in instance.values.values():
            if holders.setdefault(value, name) != name:
                world.history.fail(
                    Fault.INVARIANT, f"The invariant is broken: {holders[value]} and {name} hold {value}."
                )


def _check_stopped(world: World, name: str, instance: Instance) -> None:
    for member in instance.members:
        for copy in world.copies.of(member.name):
            if not copy.by_hand:
                text = (
                    f"The invariant is broken: the values of {name} are freed while {member.name} runs on {copy.host}."
                )
                world.history.fail(Fault.INVARIANT, text)
