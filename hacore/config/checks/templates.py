"""Checks a group's placeholders and pools."""

import ipaddress
from collections.abc import Mapping
from typing import Any

from hacore.config.mistakes import Findings, Path, Wrong, listed, spell
from hacore.config.model import Config, Group, Ip
from hacore.config.templates.placeholders import BUILT_IN, NODE, PLACEHOLDER
from hacore.config.templates.pools import Span, parse_span
from hacore.config.templates.rendering import FORMS, instances_in_order, render_in_order, texts_of


def check_templates(config: Config, written: Mapping[str, Any], found: Findings) -> None:
    for name, group in config.groups.items():
        pools = written["groups"][name].get("pools", {})
        if isinstance(pools, dict):
            _check_placeholders(name, group, [*BUILT_IN, *pools], found)
            _check_instances(name, group, found)


def check_pools(config: Config, pools: Mapping[str, Mapping[str, tuple[Span, ...]]], found: Findings) -> set[str]:
    """Reports values that are in two places, since two instances could then hold one. Returns the groups affected."""
    spans: list[tuple[Span, Path]] = [
        (span, ("groups", group, "pools", name))
        for group in pools
        for name, pool in pools[group].items()
        for span in pool
    ]
    overlapping: set[str] = set()
    if not spans:
        return overlapping
    for name, resource in config.resources.items():
        if isinstance(resource.run, Ip):
            spans.append((parse_span(str(ipaddress.ip_interface(resource.run.address).ip)), ("resources", name)))
    reach: tuple[Span, Path] | None = None
    for span, path in sorted(spans):
        overlaps = reach is not None and reach[0][:2] == span[:2] and span.first <= reach[0].last
        if reach and overlaps:
            _report_overlap(span.value(span.first), reach[1], path, found)
            overlapping |= {str(each[1]) for each in (reach[1], path) if each[0] == "groups"}
        if not (reach and overlaps) or span.last > reach[0].last:
            reach = (span, path)
    return overlapping


def _report_overlap(value: str, one: Path, other: Path, found: Findings) -> None:
    if one == other:
        found.error(one, f"the pool holds {value} twice", "list each value once")
    elif one[0] == "groups" or other[0] == "groups":
        pool, rival = (other, one) if other[0] == "groups" else (one, other)
        found.error(pool, f"the pool overlaps {spell(rival)} at {value}", "change one so that they share no value")


def _check_placeholders(name: str, group: Group, known: list[str], found: Findings) -> None:
    used = set()
    choices = listed([f"{{{{{each}}}}}" for each in known], "or")
    for member, template in group.members.items():
        for key, text in texts_of(template):
            for each in PLACEHOLDER.findall(text):
                used.add(each)
                if each in known or (each == NODE and key == ("destination_uri",)):
                    continue
                fix = found.suggest(each, known, f"use {choices}, or add a pool of that name")
                if each == NODE:
                    fix = "it is known only in destination_uri; a process finds its node in $HA_NODE"
                found.error(("groups", name, "members", member, *key), f"unknown placeholder {{{{{each}}}}}", fix)
    for pool in group.pools:
        if pool not in used:
            found.warn(("groups", name, "pools", pool), "no member uses this pool", f"write {{{{{pool}}}}} in one")


def _check_instances(name: str, group: Group, found: Findings) -> None:
    """Whatever value an instance gets, the text that it goes into must be well formed."""
    reported: set[Path] = set()
    for index in range(max(instances_in_order(group), 1)):
        for member, resource in zip(group.members, render_in_order(name, group, index), strict=True):
            for key, text in texts_of(resource):
                path = ("groups", name, "members", member, *key)
                formed = len(key) == (2 if key[0] in ("check", "node_check") else 1) and key[-1] in FORMS
                if not formed or path in reported or set(PLACEHOLDER.findall(text)) - {NODE}:
                    continue
                try:
                    FORMS[str(key[-1])][0](text)
                except Wrong as wrong:
                    reported.add(path)
                    found.error(path, f"in instance {index}, {wrong.message}", wrong.fix)
