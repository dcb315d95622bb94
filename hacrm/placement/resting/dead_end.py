"""What the last search of the whole problem could not place, or not where it prefers, and for how long that holds.

A search is pointless while nothing has happened that it could not have brought about itself, such as a move.
"""

from collections.abc import Iterable, Mapping
from operator import attrgetter

from hacore.config.selectors import matches
from hacrm.placement.model import UP, Mobility, Workload
from hacrm.placement.resting.links import RuleIndex
from hacrm.placement.search import levels
from hacrm.placement.search.board import Board
from hacrm.placement.search.indexed_problem import PlacementUnit

_FIXED = (Mobility.PINNED, Mobility.LINGERING)
_TERMS = attrgetter(
    *("cpu", "memory", "priority", "live", "exclusive", "stuck", "requires", "limits", "ties", "admitted"),
    *("failback", "home", "avoid", "wary"),
)


class DeadEnd:
    def __init__(self, board: Board, wanting: Iterable[PlacementUnit]) -> None:
        """`board` is the search's result, and `wanting` are the units that would do better with more room."""
        indexed = board.indexed
        self._labels = {node_info.name: node_info.labels for node_info in indexed.node_infos}
        self._workloads = indexed.workloads
        self._choices = {name: board.choice_of(unit) for name, unit in indexed.unit_of.items()}
        units = list(wanting)
        self._wanting = {workload.name for unit in units for workload in unit.workloads}
        waiting = [each for unit in units if not board.choice_of(unit) for each in unit.workloads]
        lowest = min((each.priority for each in waiting if each.mobility not in UP), default=None)
        wishes = any(map(board.choice_of, units))
        # The search may have had a reason not to move these.
        self._spared = {
            workload.name
            for unit in indexed.units
            if (lowest is not None and unit.priority > lowest) or (wishes and _minds_a_move(unit))
            for workload in unit.workloads
        }

    def holds_on(self, board: Board) -> bool:
        """Whether it still holds with the board's workloads, where the board puts them. One more only takes room."""
        indexed = board.indexed
        for name, new in indexed.workloads.items():
            if (old := self._workloads.get(name)) is None:
                continue
            if new is not old and (_TERMS(new) != _TERMS(old) or _is_freer(old, new)):
                return False
            if name in self._spared and board.choice_of(indexed.unit_of[name]) != self._choices[name]:
                return False
        return True

    def holds_with(self, node: str, labels: Mapping[str, str], label: str, rules: RuleIndex) -> bool:
        """Whether it still holds now that this label has changed. A strict rule may allow less than it did."""
        before = self._labels[node]
        if label in rules.topologies and labels.get(label) != before.get(label):
            return False
        return all(
            (now := matches(selector, labels)) == matches(selector, before) or (strict and not now)
            for selector, strict in rules.selectors.get(label, ())
        )

    def covers(self, board: Board, units: Iterable[PlacementUnit], wanting: Iterable[PlacementUnit]) -> bool:
        """Whether the search left a linked set's units as the board has them, with those among them `wanting`."""
        return all(each.name in self._wanting for unit in wanting for each in unit.workloads) and all(
            self._choices.get(each.name) == board.choice_of(unit) for unit in units for each in unit.workloads
        )


def _minds_a_move(unit: PlacementUnit) -> bool:
    return unit.tiers[-1][0] >= levels.HOME or any(not constraint.strict for constraint, _ in unit.constraints)


def _is_freer(old: Workload, new: Workload) -> bool:
    if old.mobility is Mobility.LINGERING and new.leaving != old.leaving:
        return True
    if old.mobility in _FIXED:
        return (new.mobility, new.node) != (old.mobility, old.node)
    return new.mobility is Mobility.LINGERING or (new.mobility is Mobility.NONE and old.mobility is not Mobility.NONE)
