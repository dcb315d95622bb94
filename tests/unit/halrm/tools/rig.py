"""A store with three live nodes, and the stand-ins' service for any of them."""

import shlex

from hacore.cluster.attributes import labels_of
from hacore.cluster.state import State
from hacore.config.node import NodeConfig, StoreConfig
from hacore.host.files import DiskFiles
from hacore.host.machine import LinuxMachine
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.locks import Lock, Terms
from hacore.records.nodes import Enrolment
from hacore.store.base import Put, StoreError
from hacore.store.memory import MemoryStore
from halrm.tools.service import ToolService

NODES = ("alpha", "beta", "Gamma")


class Clock:
    time = 100.0

    def now(self):
        return self.time

    wall = now


class Link:
    """One node's way to the store. A commit that is `delayed` fails, and can be let through later."""

    def __init__(self, store):
        self.store, self.cut, self.delayed, self.commits, self.reads = store, False, None, 0, 0

    async def read(self, prefix, timeout=5.0):
        self.reads += 1
        if self.cut:
            raise StoreError("cut")
        return await self.store.read(prefix)

    async def commit(self, guards, writes, timeout=5.0):
        if self.delayed is not None:
            self.delayed.append((guards, writes))
        if self.cut or self.delayed is not None:
            raise StoreError("cut")
        self.commits += 1
        return await self.store.commit(guards, writes)


class Node:
    def __init__(self, rig, name):
        self.name, self.link, self.events, self.cut_off = name, Link(rig.store), [], False
        config = NodeConfig(name, StoreConfig(), run_dir=str(rig.folder / name))
        self.host = Host(config, self.link, rig.clock, DiskFiles(), LinuxMachine(config), self.events.append)
        self.restart()

    def restart(self):
        self.service = ToolService(self.host, lambda: self.cut_off)

    def variables(self, resource=None):
        return {"HA_RESOURCE": resource or f"db@{self.name}", "OCF_RESOURCE_INSTANCE": "db"}

    async def __call__(self, line, status=0, resource=None, **variables):
        """Returns the output, or the errors of a call that is to fail."""
        tool, *arguments = shlex.split(line)
        found, out, errors = await self.service.answer(tool, arguments, self.variables(resource) | variables)
        assert found == status, errors
        return errors if status else out

    async def flush(self):
        await self.service.outbox.flush()

    async def store(self, line):
        await self(line)
        await self.flush()

    @property
    def log(self):
        return "\n".join(event.text for event in self.events)


class Rig:
    def __init__(self, folder):
        self.folder, self.store, self.clock = folder, MemoryStore(), Clock()
        self.alpha, self.beta = Node(self, "alpha"), Node(self, "beta")

    async def boot(self):
        for name in NODES:
            await self.put(keys.ENROLMENTS + name, Enrolment(f"uid-{name}", (0,), 1, 4))
            await self.lock(name)
        return self

    async def put(self, key, record):
        await self.store.commit([], [Put(key, encode(record))])

    async def lock(self, name, epoch="first", boot="first", **more):
        await self.put(keys.LOCKS + name, Lock(epoch, "generation", Terms(0, 8, 2, 2), boot, **more))

    async def state(self):
        return State.of((await self.store.read(keys.LIVE)).entries)

    async def labels(self, node):
        return labels_of(await self.state(), node)
