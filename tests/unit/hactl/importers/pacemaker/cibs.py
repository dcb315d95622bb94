"""Writes small CIBs, and imports them."""

from datetime import UTC, datetime
from itertools import count
from xml.sax.saxutils import quoteattr

import tomli

from hacore.config.reader import parse
from hactl.importers.pacemaker.command import import_cib

NOW = datetime(2030, 6, 1, tzinfo=UTC)
_numbers = count()


def xml(tag, *inside, **attributes):
    """An underscore in an attribute's name is a dash, and one at its end is dropped."""
    attributes.setdefault("id", f"{tag}-{next(_numbers)}")
    written = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items() if value is not None}
    head = "".join(f" {key}={quoteattr(str(value))}" for key, value in written.items())
    return f"<{tag}{head}>{''.join(inside)}</{tag}>\n"


def pairs(tag, values, *inside, **attributes):
    return xml(tag, *inside, *(xml("nvpair", name=key, value=value) for key, value in values.items()), **attributes)


def meta(**values):
    return pairs("meta_attributes", {key.replace("_", "-"): value for key, value in values.items()})


def params(**values):
    return pairs("instance_attributes", values)


def ops(*each):
    return xml("operations", *(xml("op", **one) if isinstance(one, dict) else one for one in each))


def primitive(name, *inside, agent="ocf:heartbeat:Dummy"):
    standard, *provider, kind = agent.split(":")
    return xml("primitive", *inside, id=name, class_=standard, provider=next(iter(provider), None), type=kind)


def plain(*names):
    return "".join(map(primitive, names))


def group(name, *inside):
    return xml("group", *inside, id=name)


def clone(name, *inside, **options):
    return xml("clone", *(inside or [primitive(name)]), meta(**options), id=f"{name}-clone")


def promotable(name, *inside, **options):
    return clone(name, *inside, promotable="true", **options)


def device(name, agent, **values):
    return primitive(name, params(**values), agent=f"stonith:{agent}")


def node(name, *inside, **attributes):
    return xml("node", params(**attributes), *inside, uname=name)


def location(resource, *rules, **attributes):
    return xml("rsc_location", *rules, rsc=resource, **attributes)


def rule(score, *tests, **attributes):
    written = (
        xml("expression", **dict(zip(_PARTS, each.split(), strict=False))) if each[0] != "<" else each for each in tests
    )
    return xml("rule", *written, score=score, **attributes)


_PARTS = ("attribute", "operation", "value", "type")


def colocation(dependent, anchor, score="INFINITY", **attributes):
    return xml("rsc_colocation", rsc=dependent, with_rsc=anchor, score=score, **attributes)


def order(first, then, **attributes):
    return xml("rsc_order", first=first, then=then, **attributes)


def members(*names, **attributes):
    return xml("resource_set", *(xml("resource_ref", id=name) for name in names), **attributes)


def cib(resources="", constraints="", *more, nodes=("ash", "elm", "oak"), status="", **properties):
    properties = pairs("cluster_property_set", {key.replace("_", "-"): value for key, value in properties.items()})
    return (
        f"<cib><configuration><crm_config>{properties}</crm_config>"
        f"<nodes>{''.join(each if each[0] == '<' else node(each) for each in nodes)}</nodes>"
        f"<resources>{resources}</resources><constraints>{constraints}</constraints>{''.join(more)}</configuration>"
        f"<status>{status}</status></cib>"
    )


class Imported:
    """The result of an import, which has passed `hactl check`."""

    def __init__(self, *parts, **keywords):
        result = import_cib("cib.xml", cib(*parts, **keywords).encode(), NOW)
        self.text, self.left_out = result.config, result.left_out
        self.notes = "\n".join(note.message for note in result.notes)
        self.config = parse({"cluster.toml": result.config}).config
        tables = tomli.loads(result.config)
        self.cluster, self.nodes, self.resources, self.rules = (
            tables.get(section, {}) for section in ("cluster", "nodes", "resources", "rules")
        )

    def having(self, key):
        return {name: each[key] for name, each in self.resources.items() if key in each}

    @property
    def ignored(self):
        return sorted(name for name, state in self.having("state").items() if state == "ignored")

    def rule_list(self):
        """Each rule's values, without the keys."""
        return [tuple(each.values()) for each in self.rules.values()]
