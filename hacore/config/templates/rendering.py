"""Turns a group's templates into the resources of one instance."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from hacore.config.mistakes import Path, Wrong
from hacore.config.model import Check, Group, Resource, Run
from hacore.config.syntax import forms
from hacore.config.templates import placeholders

Part = TypeVar("Part", bound=Run | Check)

# The keys whose text has a form, and how a value is escaped in it. Other text takes values as they are.
FORMS: dict[str, tuple[Callable[[str], str], placeholders.Escape]] = {
    "user": (forms.user, placeholders.plain),
    "directory": (forms.absolute, placeholders.plain),
    "unit": (forms.unit, placeholders.in_unit),
    "address": (forms.address, placeholders.plain),
    "interface": (forms.interface, placeholders.plain),
    "agent": (forms.ocf_agent, placeholders.plain),
    "domain": (forms.domain, placeholders.plain),
    "uri": (forms.libvirt_uri, placeholders.in_url),
    "destination_uri": (forms.libvirt_uri, placeholders.in_url),
    "xml": (forms.domain_xml, placeholders.in_xml),
    "http": (forms.http_url, placeholders.in_url),
    "tcp": (forms.host_and_port, placeholders.in_host_and_port),
}


def render(name: str, group: Group, index: int, values: Mapping[str, str]) -> tuple[Resource, ...]:
    """Returns the members of one instance. `values` holds the instance's value from each pool.

    It never raises: badly formed text is left for the agent to refuse.
    """
    known = {**values, "index": str(index), "group": name}
    inside = {member: f"{name}/{index}/{member}" for member in group.members}
    return tuple(
        replace(
            template,
            name=inside[member],
            uid=f"{template.uid}-{index}" if template.uid else "",
            run=_filled(template.run, known),
            check=_filled(template.check, known),
            node_check=template.node_check and _filled(template.node_check, known),
            after=tuple(inside.get(each, each) for each in template.after),
            requires=tuple(inside.get(each, each) for each in template.requires),
            beside=tuple(inside.get(each, each) for each in template.beside),
        )
        for member, template in group.members.items()
    )


def instances_in_order(group: Group) -> int:
    """Returns how many instances can be made, which is `max` unless a pool is too small."""
    return min([group.max, *map(len, group.pools.values())])


def render_in_order(name: str, group: Group, index: int) -> tuple[Resource, ...]:
    """Renders the instance with the pool values that it would get if all instances were made in order."""
    return render(name, group, index, {pool: values[index] for pool, values in group.pools.items() if values[index:]})


def texts_of(resource: Resource) -> Iterator[tuple[Path, str]]:
    """Yields every text that may hold placeholders, with its key."""
    parts: dict[Path, Run | Check] = {(): resource.run, ("check",): resource.check}
    if resource.node_check is not None:
        parts["node_check",] = resource.node_check
    for prefix, part in parts.items():
        for key in part.__struct_fields__:
            value = getattr(part, key)
            if isinstance(value, str):
                yield (*prefix, key), value
            elif isinstance(value, tuple | dict):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                yield from (((*prefix, key, place), item) for place, item in items)


def _filled(part: Part, values: Mapping[str, str]) -> Part:
    return replace(part, **{key: _value(key, getattr(part, key), values) for key in part.__struct_fields__})


def _value(key: str, value: Any, values: Mapping[str, str]) -> Any:
    if isinstance(value, tuple):
        return tuple(placeholders.fill(item, values, placeholders.plain) for item in value)
    if isinstance(value, dict):
        return {name: placeholders.fill(item, values, placeholders.plain) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    form, escape = FORMS[key]
    filled = placeholders.fill(value, values, escape)
    with suppress(Wrong):
        return form(filled)
    return filled
