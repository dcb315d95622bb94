"""Converts a CIB, step by step, into a config that passes `hactl check`."""

from hacore.config.mistakes import Findings, UnlocatedMistake, spell
from hacore.config.quantities import format_size
from hacore.config.reader import examine
from hacore.config.syntax.document import MAX_BYTES
from hactl.importers.pacemaker.cib.cluster import Cib
from hactl.importers.pacemaker.cib.document import Element, Unusable
from hactl.importers.pacemaker.convert.capacity import add_capacity
from hactl.importers.pacemaker.convert.draft import Draft
from hactl.importers.pacemaker.convert.fencing import add_fencing
from hactl.importers.pacemaker.convert.links import add_links
from hactl.importers.pacemaker.convert.locations import add_locations
from hactl.importers.pacemaker.convert.nodes import add_nodes, note_properties
from hactl.importers.pacemaker.convert.preferences import add_stickiness, pass_preferences_on
from hactl.importers.pacemaker.convert.primitives import add_primitives
from hactl.importers.pacemaker.convert.states import settle_states


def convert(file: str, cib: Cib) -> Draft:
    """What `hactl check` refuses is left out in the next try, like anything else that has no counterpart."""
    refused: dict[str, str] = {}
    while errors := _errors(draft := _try(file, cib, refused)):
        blamed = {each.id: error.message for error in errors for each in _origins(draft, error)}
        if blamed.keys() <= refused.keys():
            raise Unusable(f"No valid config can be made of this: {spell(errors[0].path)}: {errors[0].message}.")
        refused = blamed | refused
    if len(draft.toml().encode()) > MAX_BYTES:
        raise Unusable(f"The config would be larger than the limit of {format_size(MAX_BYTES)}. Import it in parts.")
    return draft


def _try(file: str, cib: Cib, refused: dict[str, str]) -> Draft:
    draft = Draft(file, refused)
    note_properties(cib, draft)
    add_primitives(cib, draft)
    add_nodes(cib, draft)
    add_capacity(cib, draft)
    add_fencing(cib, draft)
    pulls, nowhere = add_locations(cib, draft)
    links = add_links(cib, draft)
    pass_preferences_on(draft, pulls, links)
    add_stickiness(cib, draft, pulls, links)
    settle_states(cib, draft, links, nowhere)
    return draft


def _errors(draft: Draft) -> list[UnlocatedMistake]:
    """Ignored resources count too, so that managing one later does not make the config invalid."""
    written, found = draft.written(), Findings()
    for resource in written.get("resources", {}).values():
        resource.pop("state", None)
    examine(written, found)
    return found.errors


def _origins(draft: Draft, error: UnlocatedMistake) -> list[Element]:
    for length in range(len(error.path), 0, -1):
        if table := draft.tables.get(error.path[:length]):
            key = str(error.path[length]) if length < len(error.path) else ""
            return table.links.get(key) or ([table.origin] if table.origin else [])
    return []
