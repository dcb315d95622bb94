"""Finds resources that can never be on one node with all that they run beside."""

from collections.abc import Iterable

from hacore.config.checks.contradictions import smallest_disjoint
from hacore.config.checks.relations import Relations, source_of
from hacore.config.mistakes import Findings, Path, listed, spell


def check_beside(relations: Relations, found: Findings) -> None:
    """Each conflict is reported once, and not again for what runs beside the resource that has it."""
    reported: set[Path] = set()
    needs = {name: relations.needed_by(name) for name in relations.beside}
    for name in sorted(needs, key=lambda name: len(needs[name])):
        path = next(iter(relations.beside[name].values()))
        for conflict, message, fix in _conflicts(relations, name, needs[name]):
            if reported.isdisjoint((conflict, path)):
                found.error(path, message, fix)
            reported |= {conflict, path}


def _conflicts(relations: Relations, name: str, needed: dict[str, str]) -> Iterable[tuple[tuple[str, ...], str, str]]:
    units, own = relations.units, relations.units.root(name)
    for anchor in relations.beside[name]:
        if units.root(anchor) == own:
            rules = listed([spell(source_of(rule)) for rule in units.joining([[name], [anchor]])])
            message = f"it follows {anchor}, and is also tied to it by {rules}"
            yield (name, anchor), message, f'remove one of the two, or write requires = ["{anchor}"] instead'
        elif needed.get(own, name) != name and own in relations.needed_by(anchor):
            message = f"it follows {anchor}, which in turn follows {needed[own]}, which rules tie to {name}"
            yield (own,), message, "remove one link"
    roots = dict.fromkeys([own, *needed])
    for rule_name, rule in relations.apart.items():
        clash = {relations.company.root(each): each for each in rule.resources if units.root(each) in roots}
        if len(clash) > 1:
            one, other, *_ = sorted(clash.values(), key=lambda each: each == name)
            shares = one if other == name else f"both {one} and {other}"
            message = f"{name} needs {shares} on its node, and {spell(source_of(rule_name))} keeps them apart"
            yield (rule_name, *sorted((one, other))), message, "change one of them, or set strict = false in the rule"
    pins = [[rule for rule in relations.pins.get(root, ()) if relations.pinned[rule].nodes] for root in roots]
    lists = {rule: set(relations.pinned[rule].nodes) for each in pins for rule in each}
    each_has_room = all(set.intersection(*(lists[rule] for rule in each)) for each in pins if each)
    if lists and each_has_room and not set.intersection(*lists.values()):
        conflict = smallest_disjoint(lists)
        allowed = listed([f"rules.{rule} ({listed(list(relations.pinned[rule].nodes))})" for rule in conflict])
        message = f"{allowed} leave no node where {name} can run beside {listed(list(relations.beside[name]))}"
        yield tuple(sorted(conflict)), message, "give the rules a node in common"
