"""The rules for whether this host may enrol under its name and MAC address. They do no I/O."""

from collections.abc import Mapping

from hacore.local.membership import Exclusion, Invitation, Membership
from hacore.local.stamps import Ownership, Stamp, judge
from hacore.records.cluster import Identity
from hacore.records.nodes import Enrolment, MacClaim


def was_removed(membership: Membership, identity: Identity, entry: Enrolment | None, *, noted: bool) -> bool:
    """Tells whether this node was removed from the cluster.

    Within one generation, only a removal takes an enrolment away. Across two, the store must have `noted` the removal.
    """
    if not membership.enrolled_in or (entry is not None and entry.uid == membership.uid):
        return False
    return noted or membership.enrolled_in == identity.generation


def objection(membership: Membership, cluster: str, enrolled: Mapping[str, Enrolment], claim: MacClaim | None) -> str:
    """Returns why the host may not enrol, or an empty string. `claim` is whatever holds this host's MAC address."""
    me, owners = Stamp(cluster, membership.uid), {entry.uid: name for name, entry in enrolled.items()}
    name = membership.name
    if name in enrolled and judge(Stamp(cluster, enrolled[name].uid), me, owners) is Ownership.DUPLICATE:
        return (
            f"another host is enrolled as {name}{_with_mac(enrolled[name])}. If this one replaces it, run "
            f"`hactl node remove {name} --force`; if not, give this one another `name` in node.toml"
        )
    if claim is not None and judge(Stamp(cluster, claim.uid), me, owners) is Ownership.DUPLICATE:
        owner = owners[claim.uid]
        if enrolled[owner].mac == claim.mac:
            return (
                f"this host's MAC address, {claim.mac}, belongs to {owner}. If this host replaces {owner}, run "
                f"`hactl node remove {owner} --force`; if not, give it an address of its own"
            )
    return ""


def foreign(membership: Membership, identity: Identity, path: str) -> str:
    """Returns a message if this host belongs to another cluster than the store's, or else an empty string."""
    if (known := membership.identity) is None or identity.continues(known):
        return ""
    return (
        f"this host is enrolled in the cluster with uid {known.uid}, and the store holds another, {identity.uid}. "
        f"Mend `cluster` or [store] in node.toml; to change clusters, run `hactl join`, or delete {path}"
    )


def is_invited_back(membership: Membership, invitation: Invitation) -> bool:
    """Tells whether the host's bundle is for the cluster that the host remembers."""
    known, invited = membership.identity, invitation.identity
    return known is not None and invited is not None and invited.continues(known)


def why_excluded(membership: Membership, path: str) -> str:
    again = f"run `hactl join`, or delete {path} and restart halrm"
    if membership.excluded is Exclusion.REMOVED:
        return f"this host was removed from the cluster, and starts nothing. To enrol it again, {again}"
    return (
        f"this host is a clone: another runs as {membership.name}, with the same state_dir. It starts nothing. "
        f"Give it another `name` in node.toml; or, if the other is gone for good, delete `excluded` from {path}"
    )


def _with_mac(entry: Enrolment) -> str:
    return f", with MAC address {entry.mac}" if entry.mac else ""
