"""Finds the resources that changes of the nodes' attributes concern."""

from copy import copy

from hacore.cluster.attributes import BAN_PREFIX, attributes_of, named_by
from hacore.cluster.state import State
from hacore.records.attributes import Attribute
from hacrm.decide.draft import Draft


class AttributeChanges:
    """Remembers the attributes of the last round. They change by writes, and also when a node's boot ends."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[str, Attribute]] | None = None
        self._sources: tuple[object, ...] = ()

    def review(self, draft: Draft) -> set[str]:
        """Returns the resources to look at. A change that steers placement is told, without its value.

        Only an election reads a rule's labels for itself. The planner tells of what they mean for the rest.
        """
        state, names = draft.state, set[str]()
        tables = (state.node_attributes, state.boot_attributes, state.locks, state.enrolments)
        if tables == self._sources:
            return names
        self._sources = tuple(map(copy, tables))
        now = {node: attributes_of(state, node) for node in {*state.node_attributes, *state.boot_attributes}}
        before, self._seen = self._seen, now
        if before is None or before == now:
            return names
        for node in sorted({*before, *now}):
            old, new = before.get(node, {}), now.get(node, {})
            for key in sorted(key for key in {*old, *new} if old.get(key) != new.get(key)):
                names.update(named_by(draft.catalog, key), draft.catalog.electing_readers.get(key, ()))
                if key in draft.catalog.label_readers or key.startswith(BAN_PREFIX):
                    what = f"has a new value, set by {new[key].set_by}" if key in new else _why_gone(state, node, key)
                    draft.tell("attribute", f"the attribute {key} of {node} {what}", node=node)
        return names


def _why_gone(state: State, node: str, key: str) -> str:
    if (passing := state.boot_attributes.get(node)) is not None and key in passing.values:
        return f"is gone: it lasts until reboot, and {node} is down or has rebooted"
    return "is gone"
