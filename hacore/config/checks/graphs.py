"""The graph searches that the checks need. None recurses, since a chain of rules may be thousands long."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

_CYCLE_STEPS = 200_000


class Links:
    """Resources, joined by the rules that keep them together. Each connected set of resources is called a unit."""

    def __init__(self, rules: Mapping[str, Sequence[str]]) -> None:
        self._members = rules
        self._rules: dict[str, list[str]] = defaultdict(list)
        for rule, members in rules.items():
            for member in members:
                self._rules[member].append(rule)
        self._roots: dict[str, str] = {}
        for member in self._rules:
            if member not in self._roots:
                self._roots[member] = member
                self._roots.update((other, member) for _, _, other in self._spread([member], {member}))

    def root(self, resource: str) -> str:
        """Returns the resource that stands for this one's unit. It is the same for every resource in the unit."""
        return self._roots.get(resource, resource)

    def closest(self, resources: Sequence[str]) -> tuple[str, str, list[str]]:
        """Returns the two of these resources that the fewest rules join, and those rules. All must be in one unit."""
        origin = {name: (name, 0) for name in resources}
        back: dict[str, tuple[str, str]] = {}
        for before, rule, after in self._spread(resources, set(resources)):
            origin[after], back[after] = (origin[before][0], origin[before][1] + 1), (before, rule)
        best: tuple[int, str, str, str] | None = None
        for rule in dict.fromkeys(rule for name in origin for rule in self._rules[name]):
            near = sorted(self._members[rule], key=lambda name: origin[name][1])
            other = next((name for name in near if origin[name][0] != origin[near[0]][0]), None)
            if other and (best is None or origin[near[0]][1] + origin[other][1] < best[0]):
                best = (origin[near[0]][1] + origin[other][1], near[0], rule, other)
        assert best, "the resources are joined"
        _, one, rule, other = best
        return origin[one][0], origin[other][0], [*reversed(_trail(one, back)), rule, *_trail(other, back)]

    def joining(self, sets: Sequence[Collection[str]]) -> list[str]:
        """Returns a short list of rules that join one resource from each set. All the sets must lie in one unit."""
        reached = list(sets[0])
        rules: list[str] = []
        for wanted in sets[1:]:
            if common := [name for name in reached if name in wanted]:
                reached = reached if rules else common
                continue
            back: dict[str, tuple[str, str]] = {}
            for before, rule, after in self._spread(reached, set(reached)):
                back[after] = (before, rule)
                if after in wanted:
                    rules += reversed(_trail(after, back))
                    break
            reached = list(dict.fromkeys(member for rule in rules for member in self._members[rule]))
        return list(dict.fromkeys(rules))

    def _spread(self, starts: Iterable[str], seen: set[str]) -> Iterator[tuple[str, str, str]]:
        """Searches breadth first. For each new resource, it yields where it came from, the rule, and the resource."""
        queue, used = deque(starts), set()
        while queue:
            before = queue.popleft()
            for rule in self._rules.get(before, ()):
                if rule not in used:
                    used.add(rule)
                    for after in self._members[rule]:
                        if after not in seen:
                            seen.add(after)
                            queue.append(after)
                            yield before, rule, after


def _trail(name: str, back: Mapping[str, tuple[str, str]]) -> list[str]:
    rules = []
    while name in back:
        name, rule = back[name]
        rules.append(rule)
    return rules


def cycles(edges: Mapping[str, Collection[str]]) -> list[list[str]]:
    """Returns a shortest cycle from each strongly connected component."""
    try:
        TopologicalSorter(edges).prepare()
    except CycleError:
        return [_shortest_cycle(edges, component) for component in _components(edges)]
    return []


def _components(edges: Mapping[str, Collection[str]]) -> Iterator[list[str]]:
    """Yields the strongly connected components that have more than one member, by Kosaraju's method."""
    backward = defaultdict(list)
    for name, targets in edges.items():
        for target in targets:
            backward[target].append(name)
    seen: set[str] = set()
    finished = [name for start in edges for name in _depth_first(edges, start, seen)]
    seen.clear()
    for start in reversed(finished):
        if len(component := list(_depth_first(backward, start, seen))) > 1:
            yield component[::-1]


def _depth_first(edges: Mapping[str, Collection[str]], start: str, seen: set[str]) -> Iterator[str]:
    stack = [] if start in seen else [(start, iter(edges.get(start, ())))]
    seen.add(start)
    while stack:
        if (target := next((name for name in stack[-1][1] if name not in seen), None)) is None:
            yield stack.pop()[0]
        else:
            seen.add(target)
            stack.append((target, iter(edges.get(target, ()))))


def _shortest_cycle(edges: Mapping[str, Collection[str]], component: list[str]) -> list[str]:
    """Returns the component's shortest cycle. In a huge one, only cycles through its first resources are tried."""
    inside = set(component)
    starts = component[: max(1, _CYCLE_STEPS // sum(len(edges[name]) for name in component))]
    return min((_cycle_through(edges, inside, start) for start in starts), key=len)


def _cycle_through(edges: Mapping[str, Collection[str]], inside: set[str], start: str) -> list[str]:
    back: dict[str, str] = {}
    queue = deque([start])
    while start not in back:
        name = queue.popleft()
        for target in edges[name]:
            if target in inside and target not in back:
                back[target] = name
                queue.append(target)
    cycle = [back[start]]
    while cycle[-1] != start:
        cycle.append(back[cycle[-1]])
    return cycle[::-1]
