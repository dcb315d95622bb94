"""Writes a scenario's tables in the layout that people use for them. tomli-w spells each key and scalar."""

import tomli_w

from hactl.sim.scenario.model import Table

NAMED = ("nodes", "resources", "rules", "groups", "faults")  # Each entry of these tables gets a header of its own.


def to_toml(tables: Table) -> str:
    return "\n".join(block for key, table in tables.items() for block in _blocks("", key, table))


def _blocks(lead: str, key: str, table: Table) -> list[str]:
    path = lead + _key(key)
    if key in NAMED:
        return [f"[{path}.{_key(name)}]\n{_pairs(entry)}" for name, entry in table.items()]
    own = {name: value for name, value in table.items() if name not in ("faults", "steps")}
    blocks = [f"[{path}]\n{_pairs(own)}", *_blocks(f"{path}.", "faults", table.get("faults", {}))]
    return blocks + [f"[[{path}.steps]]\n{_pairs(step)}" for step in table.get("steps", ())]


def _pairs(table: Table) -> str:
    return "".join(f"{_key(key)} = {_inline(value)}\n" for key, value in table.items())


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return (
            "{ " + ", ".join(f"{_key(key)} = {_inline(each)}" for key, each in value.items()) + " }" if value else "{}"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").removesuffix("\n")


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
