"""Orders the moves to a placement, so that no strict rule or capacity is broken on the way."""

from collections.abc import Container, Iterable, Mapping
from enum import Enum, auto

from msgspec import Struct

from hacrm.placement.model import UP
from hacrm.placement.search.indexed_problem import Piece, PlacementUnit
from hacrm.placement.search.masks import REMAIN
from hacrm.placement.sequence.cycles import CycleBreak, Moves, break_cycle, find_cycles
from hacrm.placement.sequence.occupancy import EARLIER, InitialOccupancy, Occupancy


class LegKind(Enum):
    FINAL = auto()
    DETOUR = auto()  # a move to a spare node, which breaks a cycle
    STOP = auto()  # a stop that breaks a cycle, when there is no spare node


class Leg(Struct):
    """One move, start or stop of a unit. It becomes a `Step` of the plan."""

    unit: PlacementUnit
    piece: Piece
    node: int
    kind: LegKind
    after: set[int]  # the legs that must be finished first, by index. It may hold EARLIER
    makes_way_for: PlacementUnit | None = None


class Itinerary:
    """Lists the legs that take every unit to its target. Each waits only for earlier legs that are in its way.

    Moves are ordered when it is created. `finish` adds the starts, and may be called only once. They come last, so that
    no start takes the room that is needed to break a cycle. Only the starts in `first` come before the moves, if their
    way is clear at once; `prompt` lists those.
    """

    def __init__(
        self, initial: InitialOccupancy, targets: Mapping[PlacementUnit, int], first: Container[PlacementUnit] = ()
    ) -> None:
        self._indexed = initial.indexed
        self._occupancy = Occupancy(initial, targets)
        self._last: dict[PlacementUnit, int] = {}
        self._late = {EARLIER: True}
        self.legs: list[Leg] = []
        self.stopped: list[PlacementUnit] = []
        self._moves: dict[PlacementUnit, int] = {}
        self._starts: dict[PlacementUnit, int] = {}
        for unit, node in sorted(targets.items(), key=lambda each: (-each[0].priority, each[0].workloads[0].name)):
            name = self._indexed.node_infos[node].name
            if any(workload.mobility in UP and workload.node != name for workload in unit.workloads):
                self._moves[unit] = node
            elif any(workload.node != name for workload in unit.workloads):
                self._starts[unit] = node
        self.prompt: list[PlacementUnit] = []
        for unit, node in list(self._starts.items()):
            if unit in first and self._is_clear_now(unit, node):
                self._go(unit, self._starts.pop(unit), unit, LegKind.FINAL)
                self.prompt.append(unit)
        while self._advance(self._moves):
            for cycle in find_cycles(self._occupancy, self._pending(self._moves)):
                if cycle_break := break_cycle(self._occupancy, self._pending(cycle)):
                    self._break_cycle(cycle_break)
                if self._advance(cycle):
                    break  # it may be holding a spare node that the next cycle needs

    @property
    def disruption(self) -> tuple[int, int]:
        """How many units are stopped on the way, and how many detours there are."""
        return len(self.stopped), sum(leg.kind is LegKind.DETOUR for leg in self.legs)

    @property
    def cycle_members(self) -> list[PlacementUnit]:
        return [unit for leg in self.legs if leg.makes_way_for for unit in (leg.unit, leg.makes_way_for)]

    def finish(self) -> list[Leg]:
        """Adds the starts. Returns the legs that need not wait for an earlier plan, numbered anew."""
        for unit, node in self._starts.items():
            self._go(unit, node, self._arriving(unit, node), LegKind.FINAL)
        numbers: dict[int, int] = {}
        for index, leg in enumerate(self.legs):
            if all(each in numbers for each in leg.after):
                numbers[index] = len(numbers)
                leg.after = {numbers[each] for each in leg.after}
        return [self.legs[index] for index in numbers]

    def _is_clear_now(self, unit: PlacementUnit, node: int) -> bool:
        occupancy = self._occupancy
        return not (
            any(occupancy.shortage(node, unit))
            or any(occupancy.rivals(unit, node))
            or any(occupancy.must_wait_for(unit, node, unit, self._late))
        )

    def _pending(self, units: Iterable[PlacementUnit]) -> Moves:
        return {unit: (node, self._arriving(unit, node)) for unit in units if (node := self._moves.get(unit))}

    def _advance(self, units: Iterable[PlacementUnit]) -> bool:
        """Makes each of these moves that has a clear way. Returns whether some are left."""
        left, count = dict(self._pending(units)), None
        while count != len(left):
            count = len(left)
            for unit, (node, piece) in list(left.items()):
                if self._occupancy.is_clear(unit, node, piece):
                    self._go(unit, node, piece, LegKind.FINAL)
                    del self._moves[unit], left[unit]
        return bool(left)

    def _break_cycle(self, cycle_break: CycleBreak) -> None:
        first = len(self.legs)
        for unit, spare in sorted(cycle_break.aside.items(), key=lambda each: not each[1]):
            if spare:
                self._go(unit, spare, unit, LegKind.DETOUR)
            else:
                self._stop(unit)
            self.legs[-1].makes_way_for = cycle_break.unit
        made = range(first, len(self.legs))
        node = self._moves.pop(cycle_break.unit)
        self._go(cycle_break.unit, node, self._arriving(cycle_break.unit, node), LegKind.FINAL)
        # Nothing is stopped before the move that needs it is otherwise ready.
        for index in made:
            if self.legs[index].kind is LegKind.STOP:
                others = {each for each in self.legs[-1].after if each < index}
                self.legs[index].after |= others
                self._late[index] = any(self._late[each] for each in self.legs[index].after)

    def _stop(self, unit: PlacementUnit) -> None:
        node = self._starts[unit] = self._moves.pop(unit)
        running = [
            workload for stay in self._occupancy.stays(unit) if stay.node != node for workload in stay.piece.workloads
        ]
        self.stopped.append(unit)
        self._occupancy.leave(unit, node, len(self.legs))
        self._append(Leg(unit, self._indexed.piece_of(running), REMAIN, LegKind.STOP, set()), ())

    def _go(self, unit: PlacementUnit, node: int, piece: Piece, kind: LegKind) -> None:
        occupancy = self._occupancy
        in_the_way = [stay for _, stay in occupancy.rivals(unit, node)] if unit.constraints else []
        in_the_way += occupancy.must_wait_for(unit, node, piece, self._late)
        occupancy.leave(unit, node, len(self.legs))
        occupancy.enter(unit, node, piece)
        self._append(Leg(unit, piece, node, kind, set()), (stay.until for stay in in_the_way))

    def _append(self, leg: Leg, after: Iterable[int | None]) -> None:
        leg.after = {each for each in (*after, self._last.get(leg.unit)) if each is not None}
        self._late[len(self.legs)] = any(self._late[each] for each in leg.after)
        self._last[leg.unit] = len(self.legs)
        self.legs.append(leg)

    def _arriving(self, unit: PlacementUnit, node: int) -> Piece:
        """Returns the members that are not on that node yet."""
        there = {
            workload.name
            for stay in self._occupancy.stays(unit)
            if stay.node == node
            for workload in stay.piece.workloads
        }
        return (
            self._indexed.piece_of([workload for workload in unit.workloads if workload.name not in there])
            if there
            else unit
        )
