"""A whole CIB: its properties, nodes and resources, and what a name in a constraint stands for."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from hacore.config.mistakes import show
from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.document import Element, Unusable, read_document
from hactl.importers.pacemaker.cib.options import Options, Subject, read_options
from hactl.importers.pacemaker.cib.resources import Inheritance, Resource, read_resources

MAX_RESOURCES = 20_000
MAX_NODES = 1_000


class Node(NamedTuple):
    element: Element
    name: str
    is_remote: bool  # It runs resources for the cluster, and is no member of it.
    attributes: Options  # These are the lasting ones.
    until_reboot: Options
    utilization: Options


@dataclass
class Cib:
    configuration: Element
    now: datetime
    properties: Options
    nodes: dict[str, Node]
    resources: dict[str, Resource]  # This has every resource, also those within others.

    @cached_property
    def members(self) -> list[str]:
        return [name for name, node in self.nodes.items() if not node.is_remote]

    @cached_property
    def tops(self) -> list[Resource]:
        return [each for each in self.resources.values() if each.parent is None]

    @cached_property
    def services(self) -> list[Resource]:
        return [service for each in self.tops for service in each.services]

    @cached_property
    def devices(self) -> list[Resource]:
        return [each for each in self.resources.values() if each.is_device]

    def manages(self, resource: Resource) -> bool:
        """Goes by the resource's own options, and not by the cluster's maintenance mode."""
        managed = values.boolean(resource.meta.get("is-managed", self.properties.get("is-managed-default")), True)
        return managed and not values.boolean(resource.meta.get("maintenance"), False)

    def constraints(self, tag: str) -> list[Element]:
        return self.configuration.all("constraints", tag)

    def named(self, name: str) -> list[Resource]:
        """Returns what a constraint means by the id of a resource, a tag or a template. A clone is only a whole."""
        ids = [name] if name in self.resources else self._collections.get(name, [])
        found = [self.resources[each] for each in ids if each in self.resources]
        return list(dict.fromkeys(each.lineage[-1] if each.lineage[-1].kind != "group" else each for each in found))

    @cached_property
    def _collections(self) -> dict[str, list[str]]:
        users = defaultdict(list)
        for resource in self.resources.values():
            if template := resource.element.get("template"):
                users[template].append(resource.id)
        tags = {
            tag.id: [each for item in tag.all("obj_ref") for each in users.get(item.id, [item.id])]
            for tag in self.configuration.all("tags", "tag")
        }
        return users | tags


def read_cib(data: bytes, now: datetime) -> Cib:
    """Raises Unusable."""
    root = read_document(data)
    configuration = root.all("configuration")[0]
    inheritance = Inheritance(
        {each.id: each for each in configuration.all("resources", "template")},
        configuration.all("rsc_defaults", "meta_attributes"),
        configuration.all("op_defaults", "meta_attributes"),
        now,
    )
    resources: dict[str, Resource] = {}
    for top in (
        each for holder in configuration.all("resources") for each in read_resources(holder, None, inheritance)
    ):
        for resource in top.descendants():
            if resources.setdefault(resource.id, resource) is not resource:
                raise Unusable(f"The id {show(resource.id)} is used twice. Run `crm_verify`.", resource.element.line)
    nodes = _read_nodes(root, resources, now)
    for kind, count, most in (("resources", len(resources), MAX_RESOURCES), ("nodes", len(nodes), MAX_NODES)):
        if count > most:
            raise Unusable(f"This has {count:,} {kind}, and the limit is {most:,}. Import it in parts.")
    properties = read_options([configuration.all("crm_config", "cluster_property_set")], Subject(now))
    return Cib(configuration, now, properties, nodes, resources)


def _read_nodes(root: Element, resources: dict[str, Resource], now: datetime) -> dict[str, Node]:
    """A remote node exists by the resource that connects to it. An entry under <nodes> only gives it attributes."""
    entries = {each.get("uname") or each.id: each for each in root.all("configuration", "nodes", "node")}
    remote = {name: each.element for each in resources.values() if (name := remote_node_of(each))}
    states = {each.get("uname"): each for each in root.all("status", "node_state")}
    nodes = {}
    for name, element in (remote | entries).items():
        if name in remote or element.get("type") not in ("remote", "ping"):
            transient = states[name].all("transient_attributes", "instance_attributes") if name in states else []
            own = entries.get(name, Element("node"))
            sets = (own.all("instance_attributes"), transient, own.all("utilization"))
            options = (read_options([each], Subject(now), settings=False) for each in sets)
            nodes[name] = Node(element, name, name in remote, *options)
    return nodes


def remote_node_of(resource: Resource) -> str | None:
    """Returns the name of the remote node or guest node that the resource gives the cluster."""
    if resource.kind != "primitive":
        return None
    is_connection = (resource.agent["provider"], resource.agent["type"]) == ("pacemaker", "remote")
    return resource.id if is_connection else resource.meta.get("remote-node")
