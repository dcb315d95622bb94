"""Whom a preference moves, and whether stickiness outweighs it. Both depend on the links between resources."""

from collections import Counter, defaultdict

from hacore.config.mistakes import listed
from hacore.config.replicas import configured_name
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.convert.draft import Draft
from hactl.importers.pacemaker.convert.graph import Units, reached
from hactl.importers.pacemaker.convert.links import Links
from hactl.importers.pacemaker.convert.locations import Pull
from hactl.importers.pacemaker.convert.wishes import Kind


def pass_preferences_on(draft: Draft, pulls: list[Pull], links: Links) -> None:
    """A resource only follows what it runs beside, so its preference has to be that of the one that leads."""

    def has_one_place(name: str) -> bool:
        return name != configured_name(name) or "replicas" not in draft.tables["resources", name].values

    anchors = {name: list(filter(has_one_place, each)) for name, each in links.anchors().items()}
    for pull in pulls:
        leaders = [name for name in reached([pull.name], anchors) if not anchors.get(name)]
        named = pull.rule.values["resources"]
        assert isinstance(named, list)
        if leaders != [pull.name]:
            named[:] = dict.fromkeys([*(each for each in named if each != pull.name), *leaders])
            pull.rule.comments.append(f"This was for {pull.name}, which follows {listed(leaders)}.")


def add_stickiness(cib: Cib, draft: Draft, pulls: list[Pull], links: Links) -> None:
    """What moves together adds up its stickiness, and its preferences. Pacemaker does so each time, and this once."""
    names, company = draft.names(cib.tops), Units()
    for link in links.needs + links.loose:
        anchor = cib.resources[configured_name(link.anchor)]
        is_one_place = anchor.clone is None or anchor.id != link.anchor or link.kind is Kind.STACKED
        if link.kind is not Kind.REQUIRES and is_one_place:
            company.join(configured_name(link.dependent), anchor.id)
    held: Counter[str] = Counter()
    for name in names:
        written = cib.resources[name].meta.get("resource-stickiness", cib.properties.get("default-resource-stickiness"))
        held[company.root(name)] += values.score(written) or 0
    scores: dict[str, Counter[str]] = defaultdict(Counter)
    for pull in pulls:
        scores[company.root(configured_name(pull.name))].update(pull.scores)
    for link in links.preferences:
        scores[company.root(configured_name(link.dependent))][""] += abs(link.score)
    for name in names:
        root = company.root(name)
        by_node = [scores[root][node] for node in cib.members] or [0]
        strongest = min(max(by_node) - min(by_node) + scores[root][""], values.INFINITY)
        if held[root] > 0 and held[root] >= strongest:
            draft.tables["resources", name].values["failback"] = False
