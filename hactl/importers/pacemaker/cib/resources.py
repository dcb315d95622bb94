"""The tree of resources, with what each inherits from its template, its parents and the defaults."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from hactl.importers.pacemaker.cib import values
from hactl.importers.pacemaker.cib.document import Element
from hactl.importers.pacemaker.cib.options import Options, Subject, read_options

_KINDS = ("primitive", "group", "clone", "master", "bundle")


class Inheritance(NamedTuple):
    """What any resource may take values from."""

    templates: Mapping[str, Element]
    resource_defaults: list[Element]
    operation_defaults: list[Element]
    now: datetime


class Operation(NamedTuple):
    element: Element
    options: Options  # This has its timeout, interval, role and the like.
    parameters: Options


@dataclass(eq=False)
class Resource:
    """A primitive, or a group, clone or bundle with those that it holds."""

    element: Element
    parent: "Resource | None"
    inheritance: Inheritance
    children: list["Resource"] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.element.id

    @property
    def kind(self) -> str:
        return "clone" if self.element.tag == "master" else self.element.tag

    @cached_property
    def lineage(self) -> list["Resource"]:
        """Itself, and then its parents."""
        return [self, *(self.parent.lineage if self.parent else ())]

    @cached_property
    def clone(self) -> "Resource | None":
        return next((each for each in self.lineage if each.kind == "clone"), None)

    @property
    def is_promotable(self) -> bool:
        clone = self.clone
        return bool(clone and (clone.element.tag == "master" or values.boolean(clone.meta.get("promotable"), False)))

    @property
    def is_device(self) -> bool:
        return self.agent["class"].lower() == "stonith"

    @property
    def only_fences(self) -> bool:
        return self.is_device or (bool(self.children) and all(each.only_fences for each in self.children))

    def descendants(self) -> Iterator["Resource"]:
        yield self
        for child in self.children:
            yield from child.descendants()

    @cached_property
    def services(self) -> list["Resource"]:
        """Its primitives that are no fence devices, in order."""
        return [each for each in self.descendants() if each.kind == "primitive" and not each.is_device]

    @cached_property
    def agent(self) -> dict[str, str]:
        return {key: self._own[-1].get(key) for key in ("class", "provider", "type")}

    @cached_property
    def meta(self) -> Options:
        return read_options([*self._layers("meta_attributes"), self.inheritance.resource_defaults], self._subject)

    @cached_property
    def own_meta(self) -> Options:
        """Leaves out what it inherits, since `ordered` means one thing for a clone and another for its group."""
        return read_options([self.element.all("meta_attributes")], self._subject)

    @cached_property
    def parameters(self) -> Options:
        return read_options(self._layers("instance_attributes"), self._subject, settings=False)

    @cached_property
    def utilization(self) -> Options:
        return read_options(self._layers("utilization"), self._subject, settings=False)

    def operations(self, name: str) -> list[Operation]:
        """Returns the enabled operations of that name. Its own replace its template's of the same role."""
        elements: list[Element] = []
        for source in self._own:
            taken = {values.role(each.get("role")) for each in elements}
            named = (each for each in source.all("operations", "op") if each.get("name") == name)
            elements += [each for each in named if values.role(each.get("role")) not in taken]
        return [each for each in map(self._operation, elements) if values.boolean(each.options.get("enabled"), True)]

    def default_operation(self, name: str) -> Operation:
        """Returns what holds for an operation that is not written down."""
        return self._operation(Element("op", {"name": name}, self.element.line))

    def _operation(self, element: Element) -> Operation:
        subject = self._subject._replace(operation=element)
        options = read_options([element.all("meta_attributes"), self.inheritance.operation_defaults], subject)
        options.update(element.attributes)
        return Operation(element, options, read_options([element.all("instance_attributes")], subject, settings=False))

    @cached_property
    def _own(self) -> list[Element]:
        template = self.inheritance.templates.get(self.element.get("template"))
        return [self.element, template] if template else [self.element]

    @property
    def _subject(self) -> Subject:
        return Subject(self.inheritance.now, self.agent)

    def _layers(self, tag: str) -> list[list[Element]]:
        return [source.all(tag) for each in self.lineage for source in each._own]


def read_resources(holder: Element, parent: Resource | None, inheritance: Inheritance) -> list[Resource]:
    resources = [Resource(each, parent, inheritance) for each in holder.children if each.tag in _KINDS]
    for resource in resources:
        resource.children = read_resources(resource.element, resource, inheritance)
    return resources
