"""Whether this host's manager may take part at all."""

from contextlib import suppress
from typing import NamedTuple

from hacore import membership
from hacore.formats import too_new_file
from hacore.host.seams import Host
from hacore.membership import Exclusion
from hacore.records import keys
from hacore.records.codec import Damaged, decode
from hacore.records.nodes import Enrolment
from hacrm.view import View


class Aside(NamedTuple):
    why: str
    withdraws: bool = False  # the candidacy under this host's name is its own to delete


async def why_aside(host: Host, view: View, *, at_work: bool) -> Aside | None:
    if not at_work and (why := await host.machine.offload(lambda: too_new_file(host))):
        return Aside(why)
    if why := host.format.too_new:
        return Aside(why)
    known = None
    with suppress(OSError, Damaged):
        known = await host.machine.offload(lambda: membership.load(host))
    if known is None or known.name != host.config.name:
        return None
    if known.excluded is Exclusion.REMOVED:
        return Aside("this host was removed from the cluster", withdraws=True)
    if known.excluded is Exclusion.CLONE:
        return Aside(f"this host is a clone of {known.name}")
    if _name_is_taken(host, view, known.uid):
        return Aside(f"another host is at work as {known.name}")
    return None


def _name_is_taken(host: Host, view: View, uid: str) -> bool:
    """Only by one that is alive: a reinstalled host may run the only manager that is left to remove its old self."""
    sighting = view.silence.sightings.get(host.config.name)
    if sighting is None or not sighting.heard or sighting.lock.ended:
        return False
    with suppress(Damaged, KeyError):
        owner = decode(view.mirror.entries[keys.ENROLMENTS + host.config.name].value, Enrolment)
        return owner.uid != uid and host.clock.now() - sighting.since < sighting.lock.terms.lock_timeout
    return False
