"""What a commit builds on: the committed config, or the best that is left of it, and the enrolled nodes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from hacore.config.distribution import stored
from hacore.config.distribution.refusals import ConfigRefused
from hacore.config.model import Config
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged, TooNew, decode
from hacore.records.nodes import Enrolment
from hacore.records.resources import ResourceRecord
from hacore.store.base import get


@dataclass(frozen=True)
class Baseline:
    """What the store held when an apply began. The new config is compared with it, and the commit is guarded on it."""

    over: int  # The commit succeeds only if the head's key is still at this store revision.
    head: ConfigHead | None
    config: Config
    enrolments: Mapping[str, Enrolment | None]  # A node maps to None if its enrolment cannot be read.
    # If the committed config cannot be read, this says why. `head` and `config` are then the newest readable ones.
    damage: str = ""


async def read_baseline(host: Host) -> Baseline:
    """Reads the baseline, falling back on the history if the committed config is damaged.

    Raises ConfigRefused if the store or the config is too new for this version.
    """
    host.format.see(keys.FORMAT, await get(host.store, keys.FORMAT))
    if why := host.format.too_new:
        raise ConfigRefused(f"Nothing was changed, because {why}.")
    enrolments: dict[str, Enrolment | None] = {}
    for key, each in (await host.store.read(keys.ENROLMENTS)).entries.items():
        enrolments[name := key.removeprefix(keys.ENROLMENTS)] = None
        with suppress(Damaged):
            enrolments[name] = decode(each.value, Enrolment)
    if (entry := await get(host.store, keys.CONFIG)) is None:
        return Baseline(0, None, Config(), enrolments)
    heads = []
    try:
        heads.append(decode(entry.value, ConfigHead))
        return Baseline(entry.revision, heads[0], await stored.load_config(host, heads[0]), enrolments)
    except TooNew as error:
        raise ConfigRefused(f"The committed config is too new for this host: {error}. Upgrade hacrm here.") from error
    except Damaged as error:
        damage = str(error)
    heads += reversed(await stored.history(host))
    for head in heads:
        with suppress(Damaged):
            return Baseline(entry.revision, heads[0], await stored.load_config(host, head), enrolments, damage)
    return Baseline(entry.revision, heads[0] if heads else None, Config(), enrolments, damage)


async def with_lost_uids(host: Host, previous: Config, config: Config) -> Config:
    """Adds to `previous` the resources that only a damaged revision had, so that they do not become new ones."""
    records = (await host.store.read(keys.RESOURCES)).entries
    lost = {}
    for name, resource in config.resources.items():
        with suppress(Damaged, KeyError):
            lost[name] = replace(
                resource, uid=decode(records[keys.RESOURCES + name].value, ResourceRecord).lifetime.uid
            )
    return replace(previous, resources=lost | previous.resources)
