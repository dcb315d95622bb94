"""A resource keeps off a node where it has failed, for `failure_window`. Each return that fails doubles that time.

Its partners, its anchors and the other instances of its group are *wary* of that node meanwhile: no preference moves
them there. While it is down for its failures, its partners are also wary of the nodes that the rules close to it.
"""

from collections import defaultdict
from collections.abc import Iterable

from hacore.cluster.attributes import labels_of
from hacore.cluster.barred import barred_from
from hacore.config.model import Resource
from hacore.records.resources import Failures, Shun
from hacrm.decide.draft import Draft
from hacrm.decide.resource.dependencies import unit_of
from hacrm.decide.resource.transitions.failures import node_shunned

LONGEST = 86_400.0
REMEMBERED = 3600.0  # A failure is that of a return if it comes this soon after the shunning ends, or one window.


def shun(draft: Draft, resource: Resource, node: str) -> None:
    window, now = resource.failure_window, draft.now
    earlier = (each for name in _kin(draft, resource.name) for each in draft.record(name).failures.shunned)
    last = max((each for each in earlier if each.node == node), key=lambda each: each.until, default=None)
    returns = 0
    if last is not None and now < last.until + max(window, REMEMBERED):
        returns = last.returns + (now >= last.until)  # Before that it was there for want of another node.
    wait = min(window * 2.0 ** min(returns, 32), max(window, LONGEST))
    draft.change_failures(resource.name, node_shunned, Shun(node, now + wait, returns))


def avoided(failures: Failures, now: float) -> tuple[str, ...]:
    """Returns the nodes that the resource keeps off, beginning with the one where it failed longest ago."""
    nodes = [*(each.node for each in failures.shunned if each.until > now), *(each.node for each in failures.nodes)]
    return tuple(reversed(dict.fromkeys(reversed(nodes))))


def makes_wary(failures: Failures) -> bool:
    return bool(failures.shunned or failures.given_up or failures.retries)


def wariness(draft: Draft, failed: Iterable[str]) -> dict[str, set[str]]:
    """Maps each resource that is wary of any nodes to those. `failed` has at least all whose failures make wary."""
    by_group, wary = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    retried = []
    for name in failed:
        record = draft.record(name)
        if (record.failures.given_up or record.failures.retries) and name in draft.catalog.partners:
            retried.append(name)
        if record.failures.shunned and (nodes := {s.node for s in record.failures.shunned if s.until > draft.now}):
            if "/" in name:
                by_group[name.partition("/")[0]] |= nodes
            resource = draft.resource(name)
            for partner in (*unit_of(draft, name)[1:], *(resource.beside if resource else ())):
                wary[partner] |= nodes
    for node in draft.node_names() if retried else ():
        for name in barred_from(draft.state, node, labels_of(draft.state, node)).intersection(retried):
            for partner in unit_of(draft, name)[1:]:
                wary[partner].add(node)
    for key, instance in draft.state.instances.items() if by_group else ():
        for member in instance.members if (group := key.partition("/")[0]) in by_group else ():
            wary[member.name] |= by_group[group]
    return wary


def _kin(draft: Draft, name: str) -> list[str]:
    """Returns the members of all instances of the resource's group, or else the resource alone."""
    group, slash, _ = name.partition("/")
    instances = (each for key, each in draft.state.instances.items() if slash and key.startswith(group + slash))
    return [member.name for instance in instances for member in instance.members] or [name]
