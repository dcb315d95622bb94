"""The man pages of the two config files, from the schema that checks them."""

import json
from collections.abc import Iterator
from typing import Any

from manpage import escape

from hacore.config.quantities import DURATION_PATTERN, SIZE_PATTERN
from hacore.config.schema.json_schema import config_schema, node_schema

Schema = dict[str, Any]

CLUSTER = """
/etc/hacrm/cluster.toml and /etc/hacrm/cluster.d/*.toml say what the cluster runs, and where. Edit them on any host,
run `hactl check`, and then `hactl apply`. The other hosts' files follow.
"""
CLUSTER_EXAMPLE = """\
[resources.web]
type = "systemd"
unit = "nginx.service"
check = { http = "http://127.0.0.1/" }

[resources.vip]
type = "ip"
address = "192.0.2.10/24"

[rules.site]
type = "stack"
resources = ["web", "vip"]
"""
NODE = """
/etc/hacrm/node.toml holds one host's own settings. `hactl join` writes it, and the daemons read it when they start.
After an edit, run `hactl check` and restart them. A relative file name starts from the folder that holds it.
"""
NODE_EXAMPLE = """\
name = "node1"

[store]
endpoints = ["https://192.0.2.1:2379"]
ca = "tls/ca.crt"
cert = "tls/node.crt"
key = "tls/node.key"
"""
VALUES = """
The format is TOML. A duration is written like "500ms", "5s" or "1h30m", or as a number of seconds. A size is written
like "512MiB" or "4GB", or as a number of bytes. The default of each key is in /usr/share/doc/hacrm/docs/config.md.
"""
_WORDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}


def config_pages() -> dict[str, str]:
    pages = {
        "cluster": ("what a hacrm cluster runs, and where", CLUSTER, CLUSTER_EXAMPLE, config_schema(), "node"),
        "node": ("one host's settings for hacrm", NODE, NODE_EXAMPLE, node_schema(), "cluster"),
    }
    return {f"hacrm-{name}.toml.5": "\n".join(_page(name, *parts)) + "\n" for name, parts in pages.items()}


def _page(name: str, summary: str, about: str, example: str, schema: Schema, other: str) -> Iterator[str]:
    yield from (rf'.TH HACRM\-{name.upper()}.TOML 5 "" hacrm', ".SH NAME", rf"hacrm\-{name}.toml \- {summary}")
    yield from (".SH DESCRIPTION", escape(" ".join(about.split())), ".PP", escape(" ".join(VALUES.split())))
    yield from (".SH EXAMPLE", ".nf", *map(escape, example.splitlines()), ".fi", ".SH KEYS")
    yield from _table(schema, "")
    yield from (".SH SEE ALSO", ".BR hactl (1),", rf".BR hacrm\-{other}.toml (5),", "and /usr/share/doc/hacrm.")


def _table(schema: Schema, path: str) -> Iterator[str]:
    """Lists a table's own keys, and then gives each table in it a section."""
    kinds = {kind["properties"]["type"]["const"]: kind for kind in schema.get("oneOf", ())}
    first = next(iter(kinds.values()), schema)
    shared = {
        name: key
        for name, key in first["properties"].items()
        if all(kind["properties"].get(name) == key for kind in kinds.values())
    }
    if kinds:
        yield from _entry("type", {"enum": list(kinds), "description": "Which kind this is."}, required=True)
    sections = {}
    for name, key in shared.items():
        if _is_section(named := key.get("additionalProperties")):
            sections[f"{path}{name}.NAME"] = key, named
        elif not path and _is_section(key):
            sections[name] = key, key
        else:
            yield from _entry(name, key, name in first.get("required", ()))
    for tag, kind in kinds.items():
        if own := {name: key for name, key in kind["properties"].items() if name not in (*shared, "type")}:
            yield ".SS " + escape(f'[{path[:-1]}] with type = "{tag}"').replace('"', r"\(dq")
            for name, key in own.items():
                yield from _entry(name, key, name in kind["required"])
    for name, (key, table) in sections.items():
        yield from (".SS " + escape(f"[{name}]"), escape(key["description"]))
        yield from _table(table, f"{name}.")


def _is_section(schema: object) -> bool:
    return isinstance(schema, dict) and ("properties" in schema or "oneOf" in schema)


def _entry(name: str, key: Schema, required: bool) -> Iterator[str]:
    notes = _value(key) + ("; required" if required else "")
    yield from (".TP", rf"\fB{escape(name)}\fR ({escape(notes)})", escape(key["description"]))
    for table in (each for each in key.get("anyOf", [key]) if "properties" in each):
        for inner, inner_key in table["properties"].items():
            yield from _entry(f"{name}.{inner}", inner_key, inner in table.get("required", ()))


def _value(schema: Schema) -> str:
    if "anyOf" in schema:
        return ", or ".join(dict.fromkeys(map(_value, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    for pattern, word in ((DURATION_PATTERN, "duration"), (SIZE_PATTERN, "size")):
        if pattern in schema.get("pattern", ""):
            return word
    match schema["type"]:
        case "array":
            return "list"
        case "object":
            return "table"
        case list(types):
            return " or ".join(_WORDS[each] for each in types)
    return _WORDS[schema["type"]]
