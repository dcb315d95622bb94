"""Writes a scenario's tables in the layout that people use for them."""

import tomli_w

from hactl.sim.script import Table


def to_toml(tables: Table) -> str:
    sim = tables.get("sim", {})
    steps = sim.get("steps", ())
    rest = tables | {"sim": {key: value for key, value in sim.items() if key != "steps"}} if sim else tables
    return tomli_w.dumps(rest) + "".join(f"\n[[sim.steps]]\n{_pairs(step, '')}" for step in steps)


def _pairs(table: Table, lead: str) -> str:
    """With dotted keys, which need no header of their own."""
    lines = []
    for key, value in table.items():
        if isinstance(value, dict) and value:
            spelt = tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
            lines.append(_pairs(value, f"{lead}{spelt}."))
        else:
            lines.append(lead + tomli_w.dumps({key: value}))
    return "".join(lines)
