"""Checks that no value of a pool is held by two instances, or is freed while something that was given it runs."""

from contextlib import suppress

from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.groups import Instance
from hacore.store.base import Batch
from hactl.sim.history import Fault
from hactl.sim.world.world import World


class PoolWatch:
    """Checks the pools at every commit. `_instances` holds the instances as of the last commit that changed one."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._instances: dict[str, Instance] = {}
        self._revision = 0
        # A store that was restored or wiped forgets what runs. The main invariant covers that case.
        self._rewound = False

    def on_commit(self, batch: Batch) -> None:
        self._rewound |= batch.revision <= self._revision
        self._revision = batch.revision
        if not any(key.startswith(keys.INSTANCES) for key, _ in batch.changes):
            return
        before, self._instances = self._instances, {}
        for key, entry in self._world.etcd.core.read(keys.INSTANCES).entries.items():
            with suppress(Damaged):
                self._instances[key.removeprefix(keys.INSTANCES)] = decode(entry.value, Instance)
        self._check_unique()
        for name, instance in before.items():
            if not self._rewound and (name not in self._instances or self._instances[name].uid != instance.uid):
                self._check_stopped(name, instance)

    def _check_unique(self) -> None:
        holders: dict[str, str] = {}
        for name, instance in self._instances.items():
            for value in instance.values.values():
                if holders.setdefault(value, name) != name:
                    self._fail(f"{holders[value]} and {name} both hold {value}")

    def _check_stopped(self, name: str, instance: Instance) -> None:
        for member in instance.members:
            for copy in self._world.copies.of(member.name):
                if not copy.by_hand:
                    self._fail(f"the values of {name} are freed while {member.name} runs on {copy.host}")

    def _fail(self, what: str) -> None:
        self._world.history.fail(Fault.INVARIANT, f"The invariant is broken: {what}.")


def watch_pools(world: World) -> None:
    world.etcd.core.listeners.append(PoolWatch(world).on_commit)
