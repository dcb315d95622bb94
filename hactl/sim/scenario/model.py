"""A scenario once it has been read and checked. Times are seconds."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any

from hacore.cluster.catalog import Catalog, catalog_of
from hacore.config.model import Config, Resource, Wanted
from hacore.config.templates.rendering import render_in_order
from hacore.frozen import Frozen
from hacore.records.groups import Instance

BOOT_TIME = 30.0
HOST_CPU = 32.0
HOST_MEMORY = 128 * 2**30
STOPPED = "stopped"  # `expect` takes this word in place of a host.

Table = dict[str, Any]


class Noise(StrEnum):
    """How unreliable the simulated store and clocks are."""

    MILD = "mild"  # This is never enough to cost a lock.
    HARSH = "harsh"


class Faults(Frozen, frozen=True):
    """How one resource misbehaves. `on` confines all but the times to one host."""

    start_failures: int = 0
    migrate_failures: int = 0
    stop_fails: bool = False
    crash_after: float | None = None
    missing: bool = False
    follow_failures: int = 0
    remembers_role: bool = False  # A replica that went down as the primary comes back as one.
    on: str | None = None
    start_time: float = 0.0
    stop_time: float = 0.0
    migrate_time: float = 0.0
    follow_time: float = 0.0
    connect_time: float = 0.0  # A migration takes this long to reach its target, as with a slow ssh or DNS look-up.


class DoLine(Frozen, frozen=True):
    """One line of `do`."""

    line: str
    words: tuple[str, ...]
    options: Mapping[str, float] = {}  # These are the KEY=VALUE words at the end of the line.


class ScenarioStep(Frozen, frozen=True):
    """One of a scenario's steps: what is done, how long passes, and what must then hold."""

    do: tuple[DoLine, ...] = ()
    wait: float = 0.0
    expect: Mapping[str, tuple[str, ...]] = {}
    exits: tuple[int, ...] | None = None
    resets: tuple[str, ...] | None = None
    moves: int | None = None
    copies: Mapping[str, int] = {}
    lost_writes: int | None = None
    imbalance: float | None = None
    states: Mapping[str, str] = {}
    settled: bool = False
    again: float | None = None
    set: Table = {}
    unset: tuple[str, ...] = ()

    @property
    def has_checks(self) -> bool:
        limits = (self.exits, self.resets, self.moves, self.imbalance, self.lost_writes)
        return bool(self.expect or self.states or self.copies) or any(limit is not None for limit in limits)


class Scenario(Frozen, frozen=True, dict=True):
    """A checked scenario file: the cluster at time 0, and the steps that follow."""

    name: str
    config: Config
    document: Table  # This is the config as it was written, without [sim].
    hosts: tuple[str, ...]
    description: str = ""
    off: tuple[str, ...] = ()
    running: Mapping[str, str] = {}
    maintenance: tuple[str, ...] = ()
    wishes: Mapping[str, Wanted] = {}
    faults: Mapping[str, Faults] = {}
    steps: tuple[ScenarioStep, ...] = ()
    seed: int = 0
    noise: Noise = Noise.MILD
    boot_time: float = BOOT_TIME
    audit_resets: bool = False
    two_hosts: bool = False

    @cached_property
    def resources(self) -> Mapping[str, Resource]:
        """The resources that the config first defines, with replicas and roles, but without the members of groups."""
        if not any(each.replicas for each in self.config.resources.values()):
            return self.config.resources
        return catalog_of(self.config, {}, self.hosts).resources

    def resource(self, name: str) -> Resource | None:
        """Returns the resource as the config first defines it.

        A group's instances are taken to have been made in order.
        """
        match name.split("/"):
            case [group, index, _] if group in self.config.groups:
                members = render_in_order(group, self.config.groups[group], int(index))
                return next((member for member in members if member.name == name), None)
        return self.resources.get(name)


def first_catalog(config: Config, hosts: Sequence[str]) -> Catalog:
    """Returns the resources that a scenario begins with."""
    instances = {
        f"{name}/{index}": Instance("", {}, render_in_order(name, group, index))
        for name, group in config.groups.items()
        for index in range(group.instances)
    }
    return catalog_of(config, instances, hosts)


def capacity_of(config: Config, host: str) -> tuple[float, int]:
    """Returns a simulated host's cores and memory."""
    entry = config.nodes.get(host)
    cpu, memory = (entry.cpu, entry.memory) if entry else (None, None)
    return HOST_CPU if cpu is None else cpu, HOST_MEMORY if memory is None else memory
