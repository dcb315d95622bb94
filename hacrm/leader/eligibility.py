"""Decides whether this host's manager may take part at all.

It may not if the host was removed, is a clone, belongs to another cluster, or runs a version that is too old.
"""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast

from hacore.cluster.formats import too_new_file
from hacore.host.seams import Host
from hacore.local import membership
from hacore.local.membership import Exclusion, Membership
from hacore.records import keys
from hacore.records.cluster import Identity
from hacore.records.codec import Damaged, decode
from hacore.records.nodes import Enrolment
from hacrm.store_view import StoreView

T = TypeVar("T")


class Ineligible(NamedTuple):
    """Says why this host's manager takes no part."""

    why: str
    withdraws: bool = False  # the candidate record under this name is this host's own, so it deletes that


class LocalIdentity(NamedTuple):
    """Holds what the host's own files and hardware say about who it is."""

    too_new: str = ""
    known: Membership | None = None
    joined: bool = False  # it has just joined, so halrm will enrol it anew, whichever cluster it was in
    mac: str | None = None

    @property
    def is_removed(self) -> bool:
        return self.known is not None and self.known.excluded is Exclusion.REMOVED and not self.joined


def read_local_identity(host: Host, *, at_work: bool) -> LocalIdentity:
    """Reads the host's files. This blocks, so the caller must offload it."""
    if not at_work and (why := too_new_file(host)):
        return LocalIdentity(why)
    with suppress(OSError, Damaged):
        joined = host.files.read(f"{host.config.state_dir}/{membership.JOINED}") is not None
        return LocalIdentity("", membership.load(host), joined, host.machine.facts().mac)
    return LocalIdentity()


def why_ineligible(host: Host, view: StoreView, local_identity: LocalIdentity) -> Ineligible | None:
    if why := local_identity.too_new or host.format.too_new:
        return Ineligible(why)
    if (known := local_identity.known) is None:
        return None
    owner = _stored(view, keys.ENROLMENTS + host.config.name, Enrolment)
    if not local_identity.joined and (why := _other_cluster(view, known)):
        return Ineligible(why, withdraws=owner is None)
    if known.name != host.config.name:
        return None
    if known.excluded is Exclusion.REMOVED:
        return Ineligible("this host was removed from the cluster", withdraws=True)
    if known.excluded is Exclusion.CLONE:
        return Ineligible(f"this host is a clone of {known.name}")
    if owner is not None and owner.uid != known.uid and _is_alive(host, view, known.name):
        return Ineligible(f"another host is at work as {known.name}")
    if (
        local_identity.mac
        and (owner is None or owner.mac != local_identity.mac)
        and (other := _live_holder(host, view, local_identity.mac))
    ):
        return Ineligible(
            f"this host's MAC address, {local_identity.mac}, belongs to {other}, which is alive", owner is None
        )
    return None


def _other_cluster(view: StoreView, known: Membership) -> str:
    """Says why the store is another cluster's, if it is. One with no readable identity was only wiped or damaged."""
    ours, found = known.identity, _stored(view, keys.IDENTITY, Identity)
    if ours is None or found is None or found.continues(ours):
        return ""
    return f"this host is enrolled in the cluster with uid {ours.uid}, and the store holds another, {found.uid}"


def _live_holder(host: Host, view: StoreView, mac: str) -> str | None:
    for name in sorted(view.detector.heartbeats):
        enrolment = _stored(view, keys.ENROLMENTS + name, Enrolment)
        if enrolment is not None and enrolment.mac == mac and _is_alive(host, view, name):
            return name
    return None


def _is_alive(host: Host, view: StoreView, node: str) -> bool:
    """Only a live node is an obstacle: a reinstalled host may run the only manager left to remove its old self."""
    heartbeat = view.detector.heartbeats.get(node)
    if heartbeat is None or not heartbeat.heard or heartbeat.lock.ended:
        return False
    return host.clock.now() - heartbeat.since < heartbeat.lock.terms.lock_timeout


def _stored(view: StoreView, key: str, kind: type[T]) -> T | None:
    with suppress(Damaged, KeyError):
        return cast(T, _decoded(view.mirror.entries[key].value, kind))  # type: ignore[arg-type]
    return None


@lru_cache(maxsize=256)  # Eligibility is checked before every action, and these records hardly ever change.
def _decoded(value: bytes, kind: type) -> object:
    return decode(value, kind)
