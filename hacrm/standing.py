"""Whether this host's manager may take part at all."""

from contextlib import suppress
from typing import NamedTuple, TypeVar

from hacore import membership
from hacore.formats import too_new_file
from hacore.host.seams import Host
from hacore.membership import Exclusion, Membership
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, decode
from hacore.records.nodes import Enrolment
from hacrm.view import View

T = TypeVar("T")


class Aside(NamedTuple):
    why: str
    withdraws: bool = False  # the candidacy under this host's name is its own to delete


class Papers(NamedTuple):
    """What the host itself says about who it is."""

    too_new: str = ""
    known: Membership | None = None
    joined: bool = False  # so halrm will enrol it anew, whichever cluster it was in
    mac: str | None = None


def read_papers(host: Host, *, at_work: bool) -> Papers:
    """It blocks, so offload it."""
    if not at_work and (why := too_new_file(host)):
        return Papers(why)
    with suppress(OSError, Damaged):
        joined = host.files.read(f"{host.config.state_dir}/{membership.JOINED}") is not None
        return Papers("", membership.load(host), joined, host.machine.facts().mac)
    return Papers()


def why_aside(host: Host, view: View, papers: Papers) -> Aside | None:
    if why := papers.too_new or host.format.too_new:
        return Aside(why)
    if (known := papers.known) is None:
        return None
    owner = _stored(view, keys.ENROLMENTS + host.config.name, Enrolment)
    if not papers.joined and (why := _other_cluster(view, known)):
        return Aside(why, withdraws=owner is None)
    if known.name != host.config.name:
        return None
    if known.excluded is Exclusion.REMOVED:
        return Aside("this host was removed from the cluster", withdraws=True)
    if known.excluded is Exclusion.CLONE:
        return Aside(f"this host is a clone of {known.name}")
    if owner is not None and owner.uid != known.uid and _is_alive(host, view, known.name):
        return Aside(f"another host is at work as {known.name}")
    if papers.mac and (owner is None or owner.mac != papers.mac) and (other := _live_holder(host, view, papers.mac)):
        return Aside(f"this host's MAC address, {papers.mac}, belongs to {other}, which is alive", owner is None)
    return None


def _other_cluster(view: View, known: Membership) -> str:
    """A store without a readable identity was wiped or damaged, and is still this host's."""
    ours, found = known.identity, _stored(view, keys.IDENTITY, Identity)
    if ours is None or found is None or found.continues(ours):
        return ""
    return f"this host is enrolled in the cluster with uid {ours.uid}, and the store holds another, {found.uid}"


def _live_holder(host: Host, view: View, mac: str) -> str | None:
    for name in sorted(view.silence.sightings):
        enrolment = _stored(view, keys.ENROLMENTS + name, Enrolment)
        if enrolment is not None and enrolment.mac == mac and _is_alive(host, view, name):
            return name
    return None


def _is_alive(host: Host, view: View, node: str) -> bool:
    """The dead are no obstacle: a reinstalled host may run the only manager that is left to remove its old self."""
    sighting = view.silence.sightings.get(node)
    if sighting is None or not sighting.heard or sighting.lock.ended:
        return False
    return host.clock.now() - sighting.since < sighting.lock.terms.lock_timeout


def _stored(view: View, key: str, kind: type[T]) -> T | None:
    with suppress(Damaged, KeyError):
        return decode(view.mirror.entries[key].value, kind)
    return None
