"""What happened in one run: the hosts' events, a timeline for people, and what went wrong."""

import traceback
from enum import StrEnum
from typing import NamedTuple

import msgspec

from hacore.records.events import INTERNAL_ERROR, Event, Level
from hactl.sim.engine.scheduler import SimScheduler

# Several daemons may log one fact. Within this many seconds, only the first line counts as new.
ECHO = 5.0


class HappeningKind(StrEnum):
    START = "start"
    STOP = "stop"
    MIGRATE = "migrate"
    RESET = "reset"


class Happening(msgspec.Struct, omit_defaults=True, kw_only=True, rename={"source": "from"}):
    time: float
    kind: HappeningKind
    resource: str | None = None
    node: str
    source: str | None = None
    by_hand: bool = False


class Fault(StrEnum):
    """The ways in which a run fails."""

    INVARIANT = "invariant"
    CHECK = "check"
    NEEDLESS_RESET = "needless-reset"
    STUCK = "stuck"
    BUG = "bug"


class RunProblem(msgspec.Struct):
    time: float
    kind: Fault
    text: str


class Voice(StrEnum):
    """Says who a line of the timeline comes from, which decides how it is shown."""

    STEP = "step"
    HOST = "host"
    LOG = "log"
    WARNING = "warning"
    PASSED = "passed"
    FAILED = "failed"
    DETAIL = "detail"  # Such a line is shown only with --verbose.


class TimelineLine(NamedTuple):
    time: float
    voice: Voice
    source: str
    text: str


class RunHistory:
    """Collects one run's events, timeline and problems. Entries are only ever added, in the order of time."""

    def __init__(self, scheduler: SimScheduler) -> None:
        self._scheduler = scheduler
        self._heard: dict[Event, tuple[float, str]] = {}
        self.events: list[Happening] = []
        self.lines: list[TimelineLine] = []
        self.problems: list[RunProblem] = []

    @property
    def time(self) -> float:
        return round(self._scheduler.now, 6)

    def say(self, voice: Voice, source: str, text: str) -> None:
        self.lines.append(TimelineLine(self.time, voice, source, text))

    def happened(
        self,
        kind: HappeningKind,
        node: str,
        text: str,
        resource: str | None = None,
        *,
        source: str | None = None,
        by_hand: bool = False,
    ) -> None:
        event = Happening(time=self.time, kind=kind, resource=resource, node=node, source=source, by_hand=by_hand)
        self.events.append(event)
        self.say(Voice.HOST, node, text)

    def logged(self, source: str, event: Event) -> None:
        if event.kind == INTERNAL_ERROR:
            self.fail(Fault.BUG, event.text, source)
            return
        when, by = self._heard.get(event, (-ECHO, source))
        if by != source and self.time - when < ECHO:
            self.say(Voice.DETAIL, source, event.text)
        else:
            self._heard[event] = self.time, source
            self.say(Voice.LOG if event.level is Level.INFO else Voice.WARNING, source, event.text)

    def fail(self, kind: Fault, text: str, source: str = "") -> None:
        self.problems.append(RunProblem(self.time, kind, text))
        self.say(Voice.FAILED, source, text)

    def bug(self, source: str, error: BaseException) -> None:
        """Records an exception that escaped, and ends the run, since what follows would only be its consequences."""
        self.fail(Fault.BUG, f"{source} failed with {error!r}. This is a bug in hacrm.", source)
        self.say(Voice.DETAIL, source, "".join(traceback.format_exception(error)).rstrip())
        self._scheduler.halted = True
