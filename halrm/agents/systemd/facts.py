"""What systemd has said about units, in the form that the decisions read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from hacore.frozen import Frozen
from halrm.agents.linux.bus import UnitState

# systemd forgets an idle unit, and with it the far end of its links. So each of these is also read backwards.
_BACKWARDS = {"PartOf": "ConsistsOf", "BindsTo": "BoundBy", "StopPropagatedFrom": "PropagatesStopTo"}
PULLS = ("Wants", "Requires", "BindsTo", "Upholds")
STARTS_LATER = ("Triggers", "OnFailure", "OnSuccess")
PULLED_BY = ("WantedBy", "RequiredBy", "BoundBy", "UpheldBy", "TriggeredBy")
LINKS = {*_BACKWARDS, *_BACKWARDS.values(), *PULLS, *PULLED_BY}
LINKS |= {*STARTS_LATER, "After", "Requisite", "Conflicts"}

TRIGGERS = ("timer", "socket", "path", "automount")


class ServiceFacts(Frozen, frozen=True):
    type: str = "simple"
    remains: bool = False  # This is RemainAfterExit=.
    stops: bool = False  # The service has an ExecStop= or an ExecStopPost=.
    result: str = "success"
    restarts: bool = False  # Restart= is set to something other than "no".


class UnitFacts(Frozen, frozen=True):
    """One unit. Its state was read before its links, so a trigger that is at rest has no job that they miss."""

    state: UnitState
    aliases: tuple[str, ...] = ()
    links: Mapping[str, tuple[str, ...]] = {}
    service: ServiceFacts = ServiceFacts()
    attempted: bool = False  # systemd has tried to start the unit.
    skipped: bool = False  # The unit's conditions were not met at that attempt.
    special: bool = False  # It is one of the targets that make up the host. See systemd.special(7).
    fleeting: bool = False  # The unit is transient, or is one connection of a socket.
    refuses_stop: bool = False  # This is RefuseManualStop=: only the stop of another unit can take it along.
    template: str = ""  # For a socket with Accept=yes, this is the template of its connections.
    enabled: tuple[str, ...] = ()  # `systemctl enable` has put these units into this target.
    drop_ins: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.state.name

    @property
    def kind(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def at_rest(self) -> bool:
        return self.state.active in ("inactive", "failed") and not self.state.job

    @property
    def ended_badly(self) -> bool:
        """Tells whether the unit has failed. If its restart was called off, only its result shows the crash."""
        return self.state.active == "failed" or self.service.result not in ("success", "exec-condition")


def blank(name: str, load: str = "not-found") -> UnitFacts:
    return UnitFacts(UnitState(name, "", load, "inactive", "dead", "", "", 0, "", ""))


class Graph:
    """Units by name. One that has not been read looks absent and is noted in `unread`, for the reader to fetch."""

    def __init__(self, units: Iterable[UnitFacts] = ()) -> None:
        self.units: dict[str, UnitFacts] = {}
        self.unread: set[str] = set()
        self._backwards: dict[tuple[str, str], set[str]] = defaultdict(set)
        for unit in units:
            self.add(unit)

    def __getitem__(self, name: str) -> UnitFacts:
        if name not in self.units:
            self.unread.add(name)
            return blank(name)
        return self.units[name]

    def add(self, unit: UnitFacts, *names: str) -> None:
        self.units.update(dict.fromkeys((unit.name, *unit.aliases, *names), unit))
        for link, backwards in _BACKWARDS.items():
            for other in unit.links.get(link, ()):
                self._backwards[other, backwards].add(unit.name)

    def linked(self, unit: UnitFacts, *links: str) -> list[str]:
        names = {name for link in links for name in unit.links.get(link, ())}
        return sorted(names.union(*(self._backwards.get((unit.name, link), ()) for link in links)))
