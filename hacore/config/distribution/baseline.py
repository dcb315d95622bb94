"""What a commit builds on: the committed config, or the best that is left of it, and the enrolled nodes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from hacore.cluster.attributes import values_by_node
from hacore.cluster.formats import formats_read
from hacore.cluster.state import State
from hacore.config.distribution import stored
from hacore.config.distribution.refusals import ConfigRefused
from hacore.config.model import Config
from hacore.config.replicas import configured_name
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged, TooNew, decode
from hacore.records.nodes import Enrolment
from hacore.records.resources import ResourceRecord
from hacore.store.base import get


class Formats(NamedTuple):
    """The store's format, and the newest that each node reads."""

    number: int
    revision: int  # The format's key had this store revision. A node that enrols changes it.
    readers: Mapping[str, int]


@dataclass(frozen=True)
class Baseline:
    """What the store held when an apply began. The new config is compared with it, and the commit is guarded on it."""

    over: int  # The commit succeeds only if the head's key is still at this store revision.
    head: ConfigHead | None
    config: Config
    enrolments: Mapping[str, Enrolment | None]  # A node maps to None if its enrolment cannot be read.
    formats: Formats
    attributes: dict[str, dict[str, str]]  # These are keyed by node.
    # If the committed config cannot be read, this says why. `head` and `config` are then the newest readable ones.
    damage: str = ""


async def read_baseline(host: Host) -> Baseline:
    """Reads the baseline, falling back on the history if the committed config is damaged.

    Raises ConfigRefused if the store or the config is too new for this version.
    """
    host.format.see(keys.FORMAT, marker := await get(host.store, keys.FORMAT))
    if why := host.format.too_new:
        raise ConfigRefused(f"Nothing was changed, because {why}.")
    enrolled = (await host.store.read(keys.ENROLMENTS)).entries
    candidates = (await host.store.read(keys.CANDIDATES)).entries
    tables = (await host.store.read(keys.ATTRIBUTES)).entries
    locks = (await host.store.read(keys.LOCKS)).entries if tables else {}
    state = State.of({**enrolled, **candidates, **tables, **locks, **({keys.FORMAT: marker} if marker else {})})
    enrolments = {name: state.enrolments.get(name) for name in (key.removeprefix(keys.ENROLMENTS) for key in enrolled)}
    formats = Formats(state.format.number, marker.revision if marker else 0, formats_read(state))
    nodes = enrolments, formats, values_by_node(state)
    if (entry := await get(host.store, keys.CONFIG)) is None:
        return Baseline(0, None, Config(), *nodes)
    heads = []
    try:
        heads.append(decode(entry.value, ConfigHead))
        return Baseline(entry.revision, heads[0], await stored.load_config(host, heads[0]), *nodes)
    except TooNew as error:
        raise ConfigRefused(f"The committed config is too new for this host: {error}. Upgrade hacrm here.") from error
    except Damaged as error:
        damage = str(error)
    heads += reversed(await stored.history(host))
    for head in heads:
        with suppress(Damaged):
            return Baseline(entry.revision, heads[0], await stored.load_config(host, head), *nodes, damage)
    return Baseline(entry.revision, heads[0] if heads else None, Config(), *nodes, damage)


async def with_lost_uids(host: Host, previous: Config, config: Config) -> Config:
    """Adds to `previous` the resources that only a damaged revision had, so that they do not become new ones."""
    records = (await host.store.read(keys.RESOURCES)).entries
    lost = {}
    for key, entry in records.items():
        name = configured_name(key.removeprefix(keys.RESOURCES))
        with suppress(Damaged, KeyError):
            lost[name] = replace(config.resources[name], uid=decode(entry.value, ResourceRecord).lifetime.uid)
    return replace(previous, resources=lost | previous.resources)
