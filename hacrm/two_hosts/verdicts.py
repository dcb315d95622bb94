"""Writes to the store what only a host that is one of two can know: that an epoch has ended with its boot."""

from contextlib import suppress

from msgspec.structs import replace

from hacore.host.seams import Host
from hacore.local.two_hosts import Takeover
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, decode
from hacore.records.locks import Ending, Leader, Lock
from hacore.records.nodes import Enrolment
from hacore.store.base import AtRevision, Delete, Guard, Put, StoreError, Write, get
from hacrm.store_view import StoreView

ATTEMPT = 2.0


async def record_takeover(host: Host, other: str, takeover: Takeover) -> None:
    """Frees what the other host owned, if it is off, and unseats its manager. Raises StoreError.

    The other host can reach this store only once it has been invited, which comes after this. So whatever epoch is
    found here began before the power was off. That does not hold after `hactl prepare-third` there, so an epoch
    with no `boot` is left to its promise.
    """
    host.format.see(keys.FORMAT, await get(host.store, keys.FORMAT, ATTEMPT))
    while True:
        wanted = (keys.IDENTITY, keys.LOCKS + other, keys.LEADER)
        entries = {key: entry for key in wanted if (entry := await get(host.store, key, ATTEMPT))}
        guards: list[Guard] = [AtRevision(key, entries[key].revision if key in entries else 0) for key in wanted[:2]]
        writes = _changes(host, other, takeover, {key: entry.value for key, entry in entries.items()})
        if keys.LEADER in entries and Delete(keys.LEADER) in writes:
            guards.append(AtRevision(keys.LEADER, entries[keys.LEADER].revision))
        if not writes or await host.store.commit(guards, writes, ATTEMPT) is not None:
            return


def _changes(host: Host, other: str, takeover: Takeover, values: dict[str, bytes]) -> list[Write]:
    """A record that is absent or damaged is left to what the cluster does about that anyway."""
    writes: list[Write] = []
    with suppress(KeyError, Damaged):
        found = decode(values[keys.IDENTITY], Identity)
        if takeover.generation not in ("", found.generation):
            identity = Identity(found.uid, takeover.generation, found.number + 1, replaces=found.replaces, dated=True)
            writes.append(Put(keys.IDENTITY, host.format.encode(identity)))
    with suppress(KeyError, Damaged):
        lock = decode(values[keys.LOCKS + other], Lock)
        if takeover.ending is not None and lock.boot:
            ended = replace(lock, ended=takeover.ending, generation=takeover.generation or lock.generation)
            writes.append(Put(keys.LOCKS + other, host.format.encode(ended)))
    with suppress(KeyError, Damaged):
        if decode(values[keys.LEADER], Leader).node == other:
            writes.append(Delete(keys.LEADER))
    return writes


async def end_earlier_boot(host: Host, view: StoreView) -> None:
    """Ends this node's epoch if an earlier boot took it, since nothing of that boot can still run.

    A clone is in another boot too. It has another MAC address, or else it finds the lock still being renewed.
    """
    name = host.config.name
    heartbeat, enrolment = view.detector.heartbeats.get(name), view.mirror.entries.get(keys.ENROLMENTS + name)
    if heartbeat is None or enrolment is None:
        return
    lock = heartbeat.lock
    if lock.ended or lock.boot in ("", host.machine.boot_id()):
        return
    if view.detector.last_commit - view.detector.quiet_since(heartbeat) < view.config.cluster.lock_timeout / 4:
        return
    with suppress(StoreError, Damaged):
        if decode(enrolment.value, Enrolment).mac == (await host.machine.offload(host.machine.facts)).mac:
            key, ended = keys.LOCKS + name, host.format.encode(replace(lock, ended=Ending.REBOOTED))
            await host.store.commit([AtRevision(key, heartbeat.entry.revision)], [Put(key, ended)], ATTEMPT)
