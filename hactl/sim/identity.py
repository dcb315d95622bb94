"""Reinstalling, cloning and joining hosts, and what an operator does to get them back into the cluster."""

from collections.abc import Iterator

from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.cluster.tombstones import is_removed
from hacore.local import membership as memberships
from hacore.local.membership import Exclusion, Invitation, Membership
from hacore.records.codec import decode, encode
from hacore.records.nodes import Removal
from hactl.sim.world.host import SimHost
from hactl.sim.world.world import World

CLONE = "-clone"  # A clone's name is the original's with this suffix.
MAC_PREFIX = "52:54:01"


def reinstall(world: World, host: SimHost) -> None:
    """Wipes the host. It keeps only its name and its MAC address, and joins with a new bundle."""
    host.power_off("is reinstalled")
    host.disk.files, host.disk.durable = {}, {}
    world.data.wipe(host.name)
    join(world, host)
    host.power_on()


def join(world: World, host: SimHost) -> None:
    """Joins the host with an invitation from another host that has been a node, and is up if any such host is."""
    others = sorted((each for each in world.hosts.values() if each is not host), key=lambda each: not each.up)
    known = next((each for each in map(_membership, others) if each is not None and not each.excluded), None)
    invitation = Invitation() if known is None else memberships.invitation_from(known)
    marker = encode(invitation, 1)  # Every version reads the first format.
    host.disk.write(f"{host.config.state_dir}/{memberships.JOINED}", marker, durable=True)


def power_on(world: World, host: SimHost) -> None:
    """A host that comes to a cluster for the first time has been invited to it."""
    if not host.powered and _membership(host) is None and any(map(_membership, world.hosts.values())):
        join(world, host)
    host.power_on()


def boot_clone(world: World, original: SimHost) -> None:
    """Boots a clone, which has the original's disk, a MAC address of its own, and no store member."""
    if (name := original.name + CLONE) in world.hosts:
        return
    facts = replace(original.facts, mac=MAC_PREFIX + (original.facts.mac or "")[len(MAC_PREFIX) :])
    clone = world.hosts[name] = SimHost(world, name, facts)
    clone.config, clone.disk.durable = original.config, dict(original.disk.durable)
    clone.disk.lose_power()
    clone.power_on()


def scrap_clones(world: World, originals: tuple[str, ...]) -> None:
    for name in originals:
        if (clone := world.hosts.pop(name + CLONE, None)) is not None:
            clone.power_off("is scrapped")
            clone.kill_processes()


def readmit(world: World) -> Iterator[str]:
    """Take the next step that the cluster's messages ask for. Yields the command lines among them."""
    state = world.observer.state()
    for name in world.scenario.hosts:
        host, record = world.hosts[name], state.nodes.get(name)
        known, enrolment = _membership(host), state.enrolments.get(name)
        replaced = host.up and known is not None and enrolment is not None and enrolment.uid != known.uid
        if replaced or (record is not None and record.removal is Removal.DRAINING):
            yield f"hactl node remove {name} --force"
        elif _is_waited_for(state, host, known):
            if world.copies.on(name):
                host.power_off()
                host.power_on(world.scenario.boot_time)
            yield f"hactl node confirm-off {name}"
        elif known is not None and known.excluded is Exclusion.CLONE:
            host.disk.write(_path(host), encode(replace(known, excluded=None)), durable=True)
        elif known is not None and (known.excluded or _is_of_another_cluster(state, known)):
            join(world, host)


def _is_of_another_cluster(state: State, known: Membership) -> bool:
    return state.identity is not None and known.identity is not None and not state.identity.continues(known.identity)


def _is_waited_for(state: State, host: SimHost, known: Membership | None) -> bool:
    """Returns whether the cluster waits for a host that will not report by itself."""
    removed = known is not None and known.excluded is Exclusion.REMOVED
    lock = state.locks.get(host.name)
    if is_removed(state, host.name):
        return not host.up or lock is None or lock.ended is not None or lock.epoch not in host.ids
    return host.name in state.manager_state.awaited and (host.wrecked or removed)


def _path(host: SimHost) -> str:
    return f"{host.config.state_dir}/{memberships.FILE}"


def _membership(host: SimHost) -> Membership | None:
    data = host.disk.files.get(_path(host))
    return None if data is None else decode(data, Membership)
