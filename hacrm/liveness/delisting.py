"""A manager that stops waits until the nodes no longer list it.

Its host may be about to take a member of etcd down with it. If that costs the majority, the lists can no longer change,
and a list that names a manager which is gone gets no node any time.
"""

from hacore.host.seams import Host
from hacrm.store_view import StoreView

LONGEST_WAIT = 20.0  # This is within the unit's time for a stop.


async def until_delisted(host: Host, view: StoreView) -> None:
    """Call this once the candidacy is withdrawn. It gives up early if the lists cannot change."""
    began, lock_timeout = host.clock.now(), view.config.cluster.lock_timeout
    while (now := host.clock.now()) - began < min(lock_timeout, LONGEST_WAIT):
        # In an outage the next daemon is needed at once, to grant time.
        store_away = now - view.detector.last_commit > lock_timeout / 4
        if store_away or _halrm_is_away(host, view, now):
            return
        if not _has_successor(host, view, now - began) or not _is_relied_on(host, view, now):
            return
        await view.changed.wait(lock_timeout / 20)


def _halrm_is_away(host: Host, view: StoreView, now: float) -> bool:
    """If both daemons restart, systemd starts halrm only after this one. Meanwhile the node's lock runs out."""
    own = view.detector.heartbeats.get(host.config.name)
    if own is None or own.lock.ended or own.lock.leaving:
        return False
    return view.config.cluster.lock_timeout / 5 < now - own.since < own.lock.terms.lock_timeout


def _has_successor(host: Host, view: StoreView, waited: float) -> bool:
    """Whether another manager is elected and alive, or may be in a moment."""
    own, lock_timeout = host.config.name, view.config.cluster.lock_timeout
    others = view.candidacies.keys() - {own}
    if view.leader is not None and view.leader.node != own:
        return host.clock.now() - view.leader_seen < lock_timeout / 4 or bool(others - {view.leader.node})
    return bool(others) and waited < lock_timeout / 8


def _is_relied_on(host: Host, view: StoreView, now: float) -> bool:
    """Whether a live node lists this manager, or one on a host that seems to have died a moment ago."""
    silent, lock_timeout = view.detector.silent(), view.config.cluster.lock_timeout
    held = {node: each for node, each in view.detector.heartbeats.items() if not each.lock.ended}
    overdue = {node for node, each in held.items() if now - each.since > each.lock.terms.lock_timeout / 5}
    gone = {host.config.name, *overdue}
    if view.leader is not None and now - view.leader_seen < lock_timeout / 5:
        gone -= {view.leader.node} - {host.config.name}  # The elected manager stays listed whatever its halrm does.
    return any(not gone.isdisjoint(each.lock.terms.grantors) for node, each in held.items() if node not in silent)
