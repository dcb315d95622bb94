"""A scenario once it has been read and checked. Times are seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from hacore.cluster.catalog import Catalog, catalog_of
from hacore.config.model import Config, Resource, Wanted
from hacore.config.templates.rendering import render_in_order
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


@dataclass(frozen=True)
class Faults:
    """How one resource misbehaves. `on` confines all but the times to one host."""

    start_failures: int = 0
    migrate_failures: int = 0
    stop_fails: bool = False
    crash_after: float | None = None
    missing: bool = False
    on: str | None = None
    start_time: float = 0.0
    stop_time: float = 0.0
    migrate_time: float = 0.0
    connect_time: float = 0.0  # A migration takes this long to reach its target, as with a slow ssh or DNS look-up.


@dataclass(frozen=True)
class DoLine:
    """One line of `do`."""

    line: str
    words: tuple[str, ...]
    options: Mapping[str, float] = field(default_factory=dict)  # These are the KEY=VALUE words at the end of the line.


@dataclass(frozen=True)
class ScenarioStep:
    """One of a scenario's steps: what is done, how long passes, and what must then hold."""

    do: tuple[DoLine, ...] = ()
    wait: float = 0.0
    expect: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    exits: tuple[int, ...] | None = None
    resets: tuple[str, ...] | None = None
    moves: int | None = None
    imbalance: float | None = None
    states: Mapping[str, str] = field(default_factory=dict)
    settled: bool = False
    again: float | None = None
    set: Table = field(default_factory=dict)
    unset: tuple[str, ...] = ()

    @property
    def has_checks(self) -> bool:
        limits = (self.exits, self.resets, self.moves, self.imbalance)
        return bool(self.expect or self.states) or any(limit is not None for limit in limits)


@dataclass(frozen=True)
class Scenario:
    """A checked scenario file: the cluster at time 0, and the steps that follow."""

    name: str
    config: Config
    document: Table  # This is the config as it was written, without [sim].
    hosts: tuple[str, ...]
    description: str = ""
    off: tuple[str, ...] = ()
    running: Mapping[str, str] = field(default_factory=dict)
    maintenance: tuple[str, ...] = ()
    wishes: Mapping[str, Wanted] = field(default_factory=dict)
    faults: Mapping[str, Faults] = field(default_factory=dict)
    steps: tuple[ScenarioStep, ...] = ()
    seed: int = 0
    noise: Noise = Noise.MILD
    boot_time: float = BOOT_TIME
    audit_resets: bool = False

    def resource(self, name: str) -> Resource | None:
        """Returns the resource as the config first defines it.

        A group's instances are taken to have been made in order.
        """
        match name.split("/"):
            case [group, index, _] if group in self.config.groups:
                members = render_in_order(group, self.config.groups[group], int(index))
                return next((member for member in members if member.name == name), None)
        return self.config.resources.get(name)


def first_catalog(config: Config) -> Catalog:
    """Returns the resources that a scenario begins with."""
    instances = {
        f"{name}/{index}": Instance("", {}, render_in_order(name, group, index))
        for name, group in config.groups.items()
        for index in range(group.instances)
    }
    return catalog_of(config, instances)


def capacity_of(config: Config, host: str) -> tuple[float, int]:
    """Returns a simulated host's cores and memory."""
    entry = config.nodes.get(host)
    cpu, memory = (entry.cpu, entry.memory) if entry else (None, None)
    return HOST_CPU if cpu is None else cpu, HOST_MEMORY if memory is None else memory
