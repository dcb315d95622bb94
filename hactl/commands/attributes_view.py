"""Lays attributes out for people."""

from collections.abc import Mapping

from hacore.cluster.attribute_status import AttributeStatus
from hactl.cli.output import Output, Part, Styled, Tone

CLUSTER = "(cluster)"
LONGEST_VALUE = 60  # `--json` has the whole of a longer one.


def show_attributes(out: Output, by_node: Mapping[str, Mapping[str, AttributeStatus]]) -> None:
    """Prints nothing if there are none."""
    rows = [_row(node, name, each) for node, attributes in by_node.items() for name, each in attributes.items()]
    if rows:
        out.line()
        out.table(("attribute", "of", "value", "set by", "note"), rows)


def _row(node: str, name: str, attribute: AttributeStatus) -> list[Part]:
    value = " ".join(attribute.value.splitlines())
    notes = ["until reboot"] * attribute.until_reboot + ["the config's label wins"] * attribute.overridden
    shown = value if len(value) <= LONGEST_VALUE else value[: LONGEST_VALUE - 3] + "..."
    return [name, node, shown, attribute.set_by, Styled("; ".join(notes), Tone.FAINT)]
