"""The kernel's watchdog device, the real feeder on top of it, and halrm's client for that feeder."""

import asyncio
import math
from collections.abc import Callable

from hacore.records.events import Event, Level
from hactl.sim.engine.process import SimProcess
from hactl.sim.engine.scheduler import Callback, SimScheduler
from hactl.sim.history import RunHistory, Voice
from hactl.sim.world.connection import settle
from hactl.sim.world.unit import SimUnit
from halrm import watchdog_client
from halrm.seams import Acknowledgement, DeadlineStands, WatchdogError
from halrm.watchdog import seams
from halrm.watchdog.feeder import Feeder
from halrm.watchdog.run_dir import LOOK
from halrm.watchdog.seams import Armed, DeadlineAlreadySet, NoWatchdog, Receipt, WatchdogSettings
from halrm.watchdog.wire import DeadlineRequest

PATIENCE = 0.02  # The client checks this often on a daemon that has not answered.


class Chip:
    """One boot's watchdog device. While it runs, it resets the host unless it is pinged within its timeout."""

    def __init__(self, scheduler: SimScheduler, rate: float, reset: Callable[[], None], caused_boot: bool) -> None:
        self._scheduler = scheduler
        self._rate = rate
        self._reset = reset
        self._caused_boot = caused_boot
        self._timeout = 60.0
        self._fires_at = math.inf
        self._next_look = math.inf
        self._open = self._running = False

    def open(self, path: str) -> None:
        self._open = True
        self.start()

    def validate(self) -> None:
        pass

    def set_timeout(self, seconds: float) -> float:
        self._timeout = float(math.ceil(seconds))
        self.ping()
        return self._timeout

    def start(self) -> None:
        self._running = True
        self.ping()

    def stop(self) -> bool:
        self._running, self._fires_at = False, math.inf
        return True

    def ping(self) -> None:
        if not self._running:
            return
        self._fires_at = self._scheduler.now + self._timeout / self._rate
        if self._fires_at < self._next_look:
            self._look_later()

    def disarm(self) -> None:
        self._open = False
        self.stop()

    def caused_boot(self) -> bool:
        return self._caused_boot

    def close(self) -> None:
        """Closes the device without the magic character, as when its holder dies. The kernel counts that as a ping."""
        if self._open:
            self._open = False
            self.ping()

    def _look_later(self) -> None:
        self._next_look = self._fires_at
        self._scheduler.after(self._fires_at - self._scheduler.now, self._look, self._fires_at)

    def _look(self, planned: float) -> None:
        if planned != self._next_look:
            return
        self._next_look = math.inf
        if self._fires_at == planned:
            self._reset()
        elif self._fires_at != math.inf:
            self._look_later()


class NoCommand:
    """Refuses every reset_command, since simulated hosts have a device."""

    def validate(self, argv: tuple[str, ...]) -> None:
        raise NoWatchdog("a simulated host has no reset_command")

    def launch(self, argv: tuple[str, ...]) -> None:
        self.validate(argv)

    def failure(self) -> str | None:
        return None


class WatchdogFiles:
    """What the watchdog daemon keeps on disk. A boot clears the deadline, and keeps the note of the last reset."""

    def __init__(self) -> None:
        self._armed: Armed | None = None
        self._note = self._last = ""
        self.deleted = False  # The deadline's file is gone, and only the marker in state_dir is left.

    @property
    def armed(self) -> bool:
        return self._armed is not None

    def boot(self) -> None:
        self._armed, self._last, self._note, self.deleted = None, self._note, "", False

    def load(self) -> Armed | None:
        self.save(Armed(-math.inf, WatchdogSettings()) if self._armed and self.deleted else self._armed)
        return self._armed

    def save(self, armed: Armed | None) -> None:
        self._armed, self.deleted = armed, False

    def leave_note(self, text: str | None) -> None:
        self._note = text or ""

    def last_reset(self) -> str:
        return self._last


class WatchdogDaemon:
    """Runs the real feeder in a simulated process. At most one timer is pending, for the feeder's next tick."""

    def __init__(
        self, history: RunHistory, host: str, chip: Chip, watchdog_files: WatchdogFiles, process: SimProcess
    ) -> None:
        self._history = history
        self._host = host
        self._notes = watchdog_files
        self._process = process
        self._feeder = Feeder(WatchdogSettings(), process.time, chip, NoCommand(), watchdog_files, self._log)
        self._exit: asyncio.Future[int] = process.create_future()
        self._timer: Callback | None = None
        self._due = math.inf
        self._stopping = False

    async def run(self) -> int:
        self._tick()
        return await self._exit

    def terminate(self) -> None:
        self._stopping = True
        self._tick()

    def hand_over(self) -> None:
        if not self._feeder.stop():
            self._feeder.abandon()
        settle(self._exit, 0)

    def restore_soon(self) -> None:
        """Restores the deadline's file shortly, as the real daemon does when it notices a deletion."""
        self._process.call_later(LOOK, setattr, self._notes, "deleted", False)

    def serve(self, request: DeadlineRequest, answer: asyncio.Future[Receipt | NoWatchdog | None]) -> None:
        if self._exit.done():
            return
        try:
            feeder = self._feeder
            settle(answer, feeder.expect_released() if request.unless_set else feeder.set_deadline(request.deadline))
        except NoWatchdog as refusal:
            settle(answer, refusal)
        self._tick()

    def _tick(self) -> None:
        if self._exit.done():
            return
        if self._stopping and self._feeder.stop():
            settle(self._exit, 0)
        elif (due := self._feeder.tick()) != self._due:
            if self._timer:
                self._timer.cancel()
            self._due = due
            self._timer = None if due == math.inf else self._process.call_at(due, self._wake)

    def _wake(self) -> None:
        self._due = math.inf
        self._tick()

    def _log(self, level: seams.Level, text: str) -> None:
        history, source = self._history, f"{self._host} watchdog"
        if level == "info":
            history.say(Voice.DETAIL, source, text)
        else:
            history.logged(source, Event("watchdog", text, self._host, level=Level(level)))


class SimWatchdog:
    """The watchdog seam. It waits as long as the real client does."""

    def __init__(self, unit: SimUnit, process: SimProcess) -> None:
        self._unit = unit
        self._process = process
        self._turn = asyncio.Lock()

    async def set_deadline(self, deadline: float | None) -> Acknowledgement:
        return await self._call(DeadlineRequest(deadline))

    async def expect_released(self) -> Acknowledgement:
        return await self._call(DeadlineRequest(None, unless_set=True))

    async def _call(self, request: DeadlineRequest) -> Acknowledgement:
        async with self._turn:
            began = self._process.scheduler.now
            while (answer := await self._ask(request, began)) is None:
                if self._process.scheduler.now - began >= watchdog_client.RESTART_WAIT:
                    raise WatchdogError("halrm-watchdog does not answer; see: systemctl status halrm-watchdog")
        if isinstance(answer, DeadlineAlreadySet):
            raise DeadlineStands
        if isinstance(answer, NoWatchdog):
            raise WatchdogError(str(answer))
        return Acknowledgement(*answer)

    def _ask(self, request: DeadlineRequest, began: float) -> asyncio.Future[Receipt | NoWatchdog | None]:
        self._process.check_alive()
        answer: asyncio.Future[Receipt | NoWatchdog | None] = self._process.create_future()
        server, daemon = self._unit.process, self._unit.daemon
        if server and isinstance(daemon, WatchdogDaemon):
            server.call_soon(daemon.serve, request, answer)
        else:
            server = None
        self._process.scheduler.after(PATIENCE, self._look, server, answer, began)
        return answer

    def _look(
        self, server: SimProcess | None, answer: asyncio.Future[Receipt | NoWatchdog | None], began: float
    ) -> None:
        if answer.done():
            return
        scheduler = self._process.scheduler
        if server and server.alive and scheduler.now - began < watchdog_client.ANSWER_WAIT:
            scheduler.after(PATIENCE, self._look, server, answer, began)
        else:
            answer.set_result(None)
