"""Carries out the lines of a step's `do`."""

from msgspec.structs import replace

from hacore.config.model import Resource
from hacore.records.locks import Leaving
from hacore.records.nodes import Use
from hacore.store.base import StoreSnapshot
from hacore.store.memory import Core
from hactl.sim import identity
from hactl.sim.history import Fault, Voice
from hactl.sim.operator import Operator
from hactl.sim.scenario.model import DoLine, Noise
from hactl.sim.scenario.names import host_in, is_role, stem_of
from hactl.sim.world.copies import RunningCopy, replica_for
from hactl.sim.world.environment import CheckOutcome
from hactl.sim.world.etcd import StoreHealth
from hactl.sim.world.host import SimHost
from hactl.sim.world.postgres.databases import is_postgres
from hactl.sim.world.troubles import Trouble
from hactl.sim.world.watchdog import WatchdogDaemon
from hactl.sim.world.wiring import DeviceHealth
from hactl.sim.world.world import World
from hactl.sim.world.writes import Writes

# Each part that a scenario can delete has paths that begin like this, below run_dir.
_DELETED = {
    "run_dir": "",
    "journal": "halrm/",
    "holder": "halrm/holder.json",
    "permit": "halrm/permit.json",
    "charges": "halrm/charges/",
    "charge": "halrm/charges/",
    "deadline": "watchdog.deadline",
}


def perform(world: World, operator: Operator, action: DoLine) -> None:
    """Carries out one line of `do`. Lines that begin with `hactl` go to the operator instead."""
    match action.words:
        case ("power" | "reboot" | "shutdown" | "wreck", host, *_):
            _on_host(world, world.hosts[host], action)
        case ("kill" | "pause" | "resume" | "restart" | "stop" | "start", host, _):
            _on_daemon(world, world.hosts[host], action)
        case ("crash" | "hang" | "by-hand" | "usage", *_):
            _on_resource(world, action)
        case ("lag" | "garble" | "empty" | "initdb", *_):
            _on_data(world, action)
        case ("delete", host, part):
            _delete(world.hosts[host], part)
        case ("network", host, switch):
            world.network.plug(host, switch == "on")
        case ("link", first, second, switch):
            world.network.link(first, second, there=switch != "off", back=switch == "on")
        case ("reinstall" | "join" | "clone" | "readmit", *_):
            _on_identity(world, operator, action)
        case ("store", "snapshot"):
            world.etcd.snapshot = world.etcd.core.read("")
        case ("store", "restore" | "wipe" as how):
            _rewind(world, action, world.etcd.snapshot if how == "restore" else Core().read(""))
        case ("store", service):
            world.etcd.set_health(StoreHealth(service))
        case ("noise", noise):
            world.etcd.noise = Noise(noise)
        case ("checks", host, outcome):
            world.checks[host] = CheckOutcome(outcome)
        case ("carrier", host, switch):
            (world.without_carrier.discard if switch == "on" else world.without_carrier.add)(host)
            world.tell_of_links(host)
        case ("run_dir", host, room):
            world.hosts[host].disk.run_dir_full = room == "full"
        case ("monitors", host, switch):
            (world.monitors_off.discard if switch == "on" else world.monitors_off.add)(host)
        case ("libvirt", host, switch):
            (world.jobs.without_libvirt.discard if switch == "on" else world.jobs.without_libvirt.add)(host)
        case ("fence-device", host, switch):
            _on_fence_device(world, action, host, DeviceHealth(switch))
        case ("metric", name, value):
            world.metrics[name] = float(value)
        case ("vouch",):
            operator.confirm_off()
        case ("forgive",):
            operator.forgive()
        case ("heal",):
            operator.give_up()
            identity.scrap_clones(world, world.scenario.hosts)
            world.heal()


def _on_fence_device(world: World, action: DoLine, host: str, health: DeviceHealth) -> None:
    place = int(action.options["device"]) if "device" in action.options else None
    if place is not None and place >= len(world.fence_devices(host)):
        text = f'"{action.line}" cannot be done: {host} has no such device. They are counted from 0.'
        world.history.fail(Fault.CHECK, text)
    else:
        world.wiring.set_health(host, health, place)


def _on_identity(world: World, operator: Operator, action: DoLine) -> None:
    match action.words:
        case ("reinstall", host):
            identity.reinstall(world, world.hosts[host])
        case ("join", host):
            identity.join(world, world.hosts[host])
        case ("clone", host, "on"):
            identity.boot_clone(world, world.hosts[host])
        case ("clone", host, "off"):
            identity.scrap_clones(world, (host,))
        case ("readmit",):
            for line in identity.readmit(world):
                operator.run(DoLine(line, tuple(line.split())))


def _rewind(world: World, action: DoLine, snapshot: StoreSnapshot | None) -> None:
    if snapshot is None:
        world.history.fail(Fault.CHECK, f'"{action.line}" cannot be done: no "store snapshot" came before it.')
        return
    world.etcd.restore(snapshot)
    world.note_rewind()


def _on_host(world: World, host: SimHost, action: DoLine) -> None:
    match action.words:
        case ("power", _, "on"):
            world.wiring.restore_outlets(host.name)
            identity.power_on(world, host)
        case ("power", _, "off"):
            host.power_off()
        case ("reboot", _):
            host.shut_down(Leaving.REBOOT)
        case ("shutdown", _):
            host.shut_down(Leaving.SHUTDOWN)
        case ("wreck", _):
            host.wrecked = True
            world.wiring.set_health(host.name, DeviceHealth.DEAD)
            host.power_off("breaks down for good")


def _delete(host: SimHost, part: str) -> None:
    paths = sorted(path for path in host.disk.files if path.startswith(f"{host.config.run_dir}/{_DELETED[part]}"))
    for path in paths[:1] if part == "charge" else paths:
        host.disk.remove(path)
    if part in ("run_dir", "deadline"):
        host.watchdog_files.deleted = True
        if isinstance(daemon := host.units["watchdog"].daemon, WatchdogDaemon):
            daemon.restore_soon()
    host.world.troubles.note(host.name, Trouble.FILES_DELETED)


def _on_daemon(world: World, host: SimHost, action: DoLine) -> None:
    verb, _, daemon = action.words
    unit, after = host.units[daemon], int(action.options.get("after", 0))
    if not host.up:
        _skip(world, action, f"{host.name} is not up")
    elif verb == "kill":
        unit.kill(after)
    elif verb == "pause":
        unit.pause(after)
    elif verb == "resume":
        unit.resume()
    elif host.leaving:
        _skip(world, action, f"{host.name} is going down")
    elif verb == "restart":
        unit.restart()
    elif verb == "stop":
        world.troubles.note(host.name, Trouble.LEAVING)
        unit.stop()
    else:
        unit.start()


def _on_resource(world: World, action: DoLine) -> None:
    match action.words:
        case ("by-hand", "start", name, host):
            _start_by_hand(world, action, name, host)
        case ("usage", name):
            figures = {key: int(value) if key == "memory" else value for key, value in action.options.items()}
            for each in (name, *(f"{name}@{host}" for host in world.hosts)):
                world.usage[each] = replace(world.usage.get(each, Use()), **figures)
        case (verb, *_, name):
            copies = world.copies.named(name)
            if not copies:
                _skip(world, action, f"{name} runs nowhere")
            for copy in copies:
                world.data.upset(copy)
                if verb == "hang":
                    copy.hung = True
                elif verb == "crash":
                    world.jobs.crash(copy)
                else:
                    world.copies.stop(copy, "is stopped by hand")


def _on_data(world: World, action: DoLine) -> None:
    verb, name, *switch = action.words
    for host in [own] if (own := host_in(name)) else world.scenario.hosts:
        replica, data = _defined(world).get(f"{stem_of(name)}@{host}"), world.data.of(name, host)
        if replica is not None and is_postgres(replica):
            _on_postgres(world, action, replica, host)
        elif verb == "initdb":
            _skip(world, action, f"{name} is not PostgreSQL")
        elif verb == "lag":
            data.lagging = switch == ["on"]
        elif verb == "garble":
            data.garbled = switch == ["on"]
        else:
            if data.replica:
                world.copies.stop(data.replica, "crashes, and loses its data")
            data.writes, data.upset = Writes(), world.scheduler.now


def _on_postgres(world: World, action: DoLine, replica: Resource, host: str) -> None:
    verb, _, *switch = action.words
    server = world.data.postgres.server(replica.name, host)
    if verb == "lag":
        server.lagging = switch == ["on"]
    elif verb == "garble":
        server.garbled = switch == ["on"]
    elif verb == "empty":
        if server.replica:
            world.copies.stop(server.replica, "crashes, and loses its data")
        server.lose_data()
    elif world.hosts[host].up:
        world.data.postgres.install(replica, host)
    else:
        _skip(world, action, f"{host} is not up")


def _defined(world: World) -> dict[str, Resource]:
    return {**world.scenario.resources, **world.resources()}


def _start_by_hand(world: World, action: DoLine, name: str, host: str) -> None:
    defined = _defined(world)
    resource = defined.get(f"{name}@{host}") or defined.get(name) or world.scenario.resource(name)
    if resource is None:
        world.history.fail(Fault.CHECK, f'"{action.line}" cannot be done: the cluster has no resource {name} now.')
    elif not world.hosts[host].up:
        _skip(world, action, f"{host} is not up")
    elif world.copies.find(host, resource):
        _skip(world, action, f"{name} already runs on {host}")
    elif is_role(name) and not world.copies.find(host, replica_for(resource, host)):
        _skip(world, action, f"its replica does not run on {host}")
    elif is_role(name) and is_postgres(resource) and not world.data.postgres.server(name, host).has_data:
        _skip(world, action, f"its replica has no data on {host}")
    else:
        world.copies.start(RunningCopy(resource, host, by_hand=True))


def _skip(world: World, action: DoLine, why: str) -> None:
    world.history.say(Voice.WARNING, "", f'"{action.line}" does nothing, because {why}.')
