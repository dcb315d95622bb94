"""The nodes and resources of a CIB, as Pacemaker reads them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from xml.etree import ElementTree

from tests.pacemaker.expressions import ORDERINGS, Expressions, is_true, score_of

CLONES = ("clone", "master")
RESOURCES = ("primitive", "group", "bundle", *CLONES)
PROMOTED, UNPROMOTED = "promoted", "unpromoted"
ROLES = {"promoted": PROMOTED, "master": PROMOTED, "unpromoted": UNPROMOTED, "slave": UNPROMOTED}
LABEL = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?")


def role_of(text):
    """Returns None for any role."""
    return ROLES.get((text or "").lower())


@dataclass
class Node:
    attributes: dict
    capacity: dict
    seeded: dict  # These attributes would be set at run time, by an agent.


@dataclass
class Resource:
    """A primitive, a group, a clone or a bundle."""

    id: str
    tag: str
    parent: "Resource | None"
    meta: dict  # This includes what it inherits.
    params: dict
    agent: dict
    needs: dict
    members: list  # These are the primitives in it. A primitive or a bundle is its own only member.

    @property
    def top(self):
        return self.parent.top if self.parent else self

    @property
    def cloned(self):
        return self.top.tag in CLONES

    @property
    def promotable(self):
        return self.top.tag == "master" or (self.cloned and is_true(self.top.meta.get("promotable")))

    @property
    def is_fence(self):
        return self.agent.get("class") == "stonith"


class Cib:
    def __init__(self, text):
        root = ElementTree.fromstring(text)
        self.configuration = root.find("configuration")
        self.expressions = Expressions(self.configuration)
        self.options = self.expressions.pairs(self.configuration.find("crm_config"), "cluster_property_set")
        self.ids = {each.get("id") for each in self.configuration.iter()}
        self.resources = {}
        self.tags = defaultdict(list)  # A template stands for its primitives, as a tag does.
        self._templates = {each.get("id"): each for each in self.configuration.iter("template")}
        for element in self.configuration.find("resources"):
            self._read_resource(element, None, {})
        for tag in self.configuration.iterfind("tags/tag"):
            self.tags[tag.get("id")] = [each.get("id") for each in tag]
        self.primitives = {name: each for name, each in self.resources.items() if each.tag == "primitive"}
        self.nodes = {
            each.get("uname"): self._read_node(each)
            for each in self.configuration.iterfind("nodes/node")
            if each.get("type", "member") in ("member", "normal")
        }
        self._seed()
        for state in root.iterfind("status/node_state"):
            passing = self.expressions.pairs(state.find("transient_attributes"), "instance_attributes")
            if state.get("uname") in self.nodes and "standby" in passing:
                self.nodes[state.get("uname")].attributes["standby"] = passing["standby"]

    def is_managed(self, resource):
        frozen = is_true(self.options.get("maintenance-mode")) or is_true(resource.meta.get("maintenance"))
        managed = resource.meta.get("is-managed", "default")
        return not frozen and (managed == "default" or is_true(managed))

    def _read_resource(self, element, parent, inherited):
        if element.tag not in RESOURCES:
            return []
        name, pairs = element.get("id"), self.expressions.pairs
        template = self._templates.get(element.get("template"))
        if template is not None:
            self.tags[template.get("id")].append(name)
        agent = {key: (element if template is None else template).get(key) for key in ("class", "provider", "type")}
        meta, params, needs = (
            pairs(template, tag) | pairs(element, tag)
            for tag in ("meta_attributes", "instance_attributes", "utilization")
        )
        meta = inherited | meta
        defaults = pairs(self.configuration.find("rsc_defaults"), "meta_attributes", agent=agent)
        needs = {key: score_of(value) for key, value in needs.items()}
        resource = self.resources[name] = Resource(name, element.tag, parent, defaults | meta, params, agent, needs, [])
        inner = [member for child in element for member in self._read_resource(child, resource, meta)]
        resource.members = [resource] if element.tag in ("primitive", "bundle") else inner
        return resource.members

    def _read_node(self, element):
        attributes = {"#uname": element.get("uname"), "#id": element.get("id"), "#kind": "cluster"}
        if cluster := self.options.get("cluster-name"):
            attributes |= {"#cluster-name": cluster, "#site-name": cluster}
        attributes |= self.expressions.pairs(element, "instance_attributes", attributes)
        if "site-name" in attributes:
            attributes["#site-name"] = attributes["site-name"]
        capacity = self.expressions.pairs(element, "utilization", attributes)
        return Node(attributes, {key: int(value) for key, value in capacity.items() if value.isdigit()}, {})

    def _seed(self):
        """Gives a value to each attribute that a rule reads and no node has, since simulated agents set none.

        The last node differs from the others, so that the rule has something to tell apart.
        """
        lasting = {
            each.get("name") for each in self.configuration.iterfind("nodes/node/instance_attributes/nvpair")
        } | {"standby", "maintenance"}
        for expression in self.configuration.iterfind("constraints//expression"):
            name, value = expression.get("attribute", ""), expression.get("value", "1")
            if name in lasting or not LABEL.fullmatch(name) or not LABEL.fullmatch(value):
                continue
            counted = value.isdigit() and expression.get("operation") not in ("eq", "ne")
            if not counted and expression.get("operation") in ORDERINGS:
                continue
            lasting.add(name)
            for number, node in enumerate(self.nodes.values(), 1):
                if number == 1 or number < len(self.nodes):
                    node.seeded[name] = str(int(value) + 1000) if counted else value
                elif counted:
                    node.seeded[name] = "0"
                node.attributes |= node.seeded
