"""What an `ip` resource finds on a host. No I/O.

The only field that an IPv4 and an IPv6 address both keep for us is the metric, so the stamp goes there, cut to fit:
in hex, a 7, four digits of the cluster's uid and three of the resource's.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from ipaddress import ip_interface

from hacore.cluster.catalog import address_claim, claim_of
from hacore.config.model import Ip, Resource
from hacore.local.stamps import Ownership, Stamp, judge
from halrm.agents.base import RUNNING, STOPPED, run_of
from halrm.agents.linux.netlink import Address, Cidr, Link
from halrm.seams import Presence, ProbeResult


def metric_of(stamp: Stamp) -> int:
    return int(f"7{_short(stamp.cluster, 4)}{_short(stamp.owner, 3)}", 16)


def stamp_in(metric: int) -> Stamp | None:
    digits = f"{metric:08x}"
    return Stamp(digits[1:5], digits[5:]) if digits[0] == "7" else None


def _short(uid: str, length: int) -> str:
    return (uid if re.fullmatch("[0-9a-f]{4,}", uid) else sha256(uid.encode()).hexdigest())[:length]


@dataclass
class Situation:
    """What one look at the host has shown of one resource's address."""

    cidr: Cidr
    link: Link | None = None  # The address belongs on this link.
    fault: str = ""  # That link is missing, down or without carrier.
    refusal: str = ""  # This says whose address is in the way.
    ours: list[Address] = field(default_factory=list)
    leftovers: list[Address] = field(default_factory=list)  # These are stale, or are ours but in the wrong place.

    @property
    def unfit(self) -> str:
        """Says why the address cannot be added. A link without carrier takes it, and serves it once that returns."""
        return "" if self.link and self.link.up else self.fault

    @property
    def live_link(self) -> Link | None:
        """Gives the link on which the neighbours can reach the address now, if there is one."""
        return self.link if self.ours and not self.fault else None

    @property
    def result(self) -> ProbeResult:
        if self.refusal:  # This is more than unfit: while the address is here, it must come up nowhere else.
            return ProbeResult(Presence.UNKNOWN, self.refusal)
        if self.leftovers:
            left = self.leftovers[0]
            return ProbeResult(Presence.BROKEN, f"{left.cidr} was left on {left.link.name} by an earlier resource")
        if self.ours:  # An IPv4 address stays on a link that is down, and answers as soon as that is up.
            return RUNNING
        return ProbeResult(Presence.UNFIT, self.unfit) if self.unfit else STOPPED


class Scene:
    """One look at the host, indexed so that judging a resource costs little."""

    def __init__(self, links: Sequence[Link], addresses: Sequence[Address]) -> None:
        self._links = {link.name: link for link in links}
        self._holders: dict[object, list[Address]] = {}
        for address in addresses:
            self._holders.setdefault(address.cidr.ip, []).append(address)
        self._native = [each for each in addresses if not stamp_in(each.metric) and not each.cidr.is_link_local]

    def situation(self, resource: Resource, cluster: str, known: Mapping[str, Resource]) -> Situation:
        how = run_of(resource, Ip)
        found = Situation(ip_interface(how.address))
        found.link = self._links.get(how.interface) if how.interface else self.link_on_subnet(found.cidr)
        for address in self._holders.get(found.cidr.ip, ()):
            # Servers behind a direct-routing balancer keep its address on loopback, where it is in nobody's way.
            if address.link.loopback and address.link != found.link:
                continue
            if how.interface and found.cidr.is_link_local and address.link != found.link:
                if _has_strayed(address, resource, cluster, known):
                    found.leftovers.append(address)
            else:
                self._weigh(found, address, resource, cluster, known)
        if found.ours:
            found.link = found.ours[0].link
        found.fault = _fault(how, found.link)
        return found

    def link_on_subnet(self, cidr: Cidr) -> Link | None:
        near = [each for each in self._native if each.cidr.ip != cidr.ip and cidr.ip in each.cidr.network]
        best = max(near, key=lambda each: (each.cidr.network.prefixlen, each.link.carrier, each.link.up), default=None)
        return best.link if best else None

    def _weigh(
        self, found: Situation, address: Address, resource: Resource, cluster: str, known: Mapping[str, Resource]
    ) -> None:
        stamp, place = stamp_in(address.metric), f"{address.cidr} on {address.link.name}"
        mine, interface = _stamp_of(resource, cluster), run_of(resource, Ip).interface
        rivals = _claimants(address, known) if stamp and stamp != mine else {}
        match judge(stamp, mine, rivals):
            case Ownership.OURS if address.cidr == found.cidr and interface in (None, address.link.name):
                found.ours.append(address)
            case Ownership.OURS | Ownership.STALE:
                found.leftovers.append(address)
            case Ownership.OTHER_CLUSTER if stamp:
                found.refusal = f"{place} belongs to another cluster, whose uid begins with {stamp.cluster}"
            case Ownership.DUPLICATE if stamp:
                found.refusal = f"{place} belongs to the resource {rivals[stamp.owner]}"
            case _ if self._is_the_hosts_own(address, interface):
                found.refusal = f"{place} is this host's own address; give the resource another"
            case _ if address.cidr == found.cidr and address.link == found.link:
                found.ours.append(address)
            case _:
                found.refusal = f"{place} is not the cluster's, and not what the config names; delete it by hand"

    def _is_the_hosts_own(self, address: Address, interface: str | None) -> bool:
        """Tells whether the address is the host's own, that is, not permanent or the oldest of its kind on the link.

        Adopting it would mean deleting it at the next move, and so cutting the host off.
        """
        if not address.permanent:
            return True
        version = address.cidr.version
        peers = [each for each in self._native if (each.link, each.cidr.version) == (address.link, version)]
        if version == 6:
            peers.reverse()  # The kernel lists the newest first.
        if interface is None:
            peers = [each for each in peers if address.cidr.ip in each.cidr.network]
        return peers[:1] == [address]


def _stamp_of(resource: Resource, cluster: str) -> Stamp:
    return Stamp(_short(cluster, 4), _short(resource.uid, 3))


def _claimants(address: Address, known: Mapping[str, Resource]) -> dict[str, str]:
    """Maps the short uids of the resources that name this address to their names."""
    claim = address_claim(str(address.cidr), address.link.name)
    return {_short(other.uid, 3): other.name for other in known.values() if claim_of(other) == claim}


def _has_strayed(address: Address, resource: Resource, cluster: str, known: Mapping[str, Resource]) -> bool:
    """Tells whether a link-local address on another link is this resource's, as after a link was renamed.

    Stamps are short, so one that the rightful owner there could have made proves nothing.
    """
    mine = _stamp_of(resource, cluster)
    return stamp_in(address.metric) == mine and _claimants(address, known).get(mine.owner) in (None, resource.name)


def _fault(how: Ip, link: Link | None) -> str:
    if link is None:
        return f"there is no link {how.interface}" if how.interface else f"no link is on the subnet of {how.address}"
    if not link.up:
        return f"{link.name} is down"
    return "" if link.carrier else f"{link.name} has no carrier"
