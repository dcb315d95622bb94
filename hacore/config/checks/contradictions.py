"""Finds rules that cannot all hold, whatever the nodes are. Each mistake names the fewest rules that conflict."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations, islice

from hacore.config.checks.graphs import Links, cycles
from hacore.config.checks.relations import Relations, source_of
from hacore.config.mistakes import Findings, listed, spell

_FIX = "change one of them, or set strict = false or enabled = false in it"
_TRACED = 50  # Only this many mistakes name the chain of rules, because tracing one is slow in a large unit.
_TRIED = 20_000  # The search for the smallest conflict tries at most this many sets of node rules.


def check_contradictions(relations: Relations, found: Findings) -> None:
    _check_apart(relations, found)
    _check_nodes(relations, found)
    _check_order(relations, found)


def _check_apart(relations: Relations, found: Findings) -> None:
    links: dict[str | None, Links] = {None: relations.company}
    traced = 0
    for name, rule in relations.apart.items():
        if rule.topology not in links:
            # Resources that share a node also share every label, so rules by node count for every topology.
            kept = relations.shared.items()
            links[rule.topology] = Links({n: r.resources for n, r in kept if r.topology in (None, rule.topology)})
        joined = defaultdict(list)
        for resource in rule.resources:
            joined[links[rule.topology].root(resource)].append(resource)
        if not (clashes := [each for each in joined.values() if len(each) > 1]):
            continue
        if (traced := traced + 1) <= _TRACED:
            one, other, chain = min(map(links[rule.topology].closest, clashes), key=lambda each: len(each[2]))

        else:
            one, other, chain = clashes[0][0], clashes[0][1], []
        by = _spelled(chain) or "other rules"
        found.conflicts.append((name, *chain))
        where = f" by {rule.topology}" if rule.topology else ""
        message = f"this keeps {one} and {other} apart{where}, and they are kept together by {by}"
        found.error(source_of(name), message, _FIX)


def _check_nodes(relations: Relations, found: Findings) -> None:
    reported = set()
    for root, names in relations.pins.items():
        lists = {name: set(relations.pinned[name].nodes) for name in names if relations.pinned[name].nodes}
        if len(lists) < 2 or set.intersection(*lists.values()):
            continue
        if (conflict := smallest_disjoint(lists)) in reported:
            continue
        reported.add(conflict)
        covered = [
            dict.fromkeys(each for each in relations.pinned[name].resources if relations.units.root(each) == root)
            for name in conflict
        ]
        allowed = [f"rules.{name} ({listed(list(relations.pinned[name].nodes))})" for name in conflict]
        if chain := relations.units.joining(covered):
            resources = listed(list(dict.fromkeys(next(iter(each)) for each in covered)))
            subject = f"{resources}, which are kept together by {_spelled(chain)}"
        else:
            subject = next(name for name in covered[0] if all(name in each for each in covered))
        found.conflicts.append((*conflict, *chain))
        found.error((*source_of(conflict[-1]), "nodes"), f"{listed(allowed)} leave no node for {subject}", _FIX)


def smallest_disjoint(lists: Mapping[str, set[str]]) -> tuple[str, ...]:
    """Returns the fewest rules that have no node in common.

    If that search takes too long, it returns a set from which no rule can be dropped.
    """
    distinct: dict[frozenset[str], str] = {}
    for name, nodes in lists.items():
        distinct.setdefault(frozenset(nodes), name)
    names = list(distinct.values())
    candidates = (each for size in range(2, len(names) + 1) for each in combinations(names, size))
    for candidate in islice(candidates, _TRIED):
        if not set.intersection(*(lists[name] for name in candidate)):
            return candidate
    needed: list[str] = []
    while not needed or set.intersection(*(lists[name] for name in needed)):
        common = set.intersection(*(lists[name] for name in needed)) if needed else set().union(*lists.values())
        needed.append(next(name for name in names if not (common := common & lists[name])))
    return tuple(needed)


def _check_order(relations: Relations, found: Findings) -> None:
    reported = set()
    for cycle in cycles(relations.order):
        sources = [relations.order[name][before] for name, before in zip(cycle, [*cycle[1:], cycle[0]], strict=True)]
        if frozenset(sources) in reported:  # the same cycle, in another instance of a group
            continue
        reported.add(frozenset(sources))
        ring = " -> ".join([*cycle[:30], *["..."] * (len(cycle) > 30), cycle[0]])
        by = listed(list(dict.fromkeys(map(spell, sources))))
        found.error(
            sources[0], f"an ordering cycle, in which each waits for the next: {ring}, by {by}", "remove one link"
        )


def _spelled(rules: Iterable[str]) -> str:
    return listed(list(dict.fromkeys(spell(source_of(rule)) for rule in rules)))
