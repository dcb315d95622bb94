"""The watchdog daemon's logic, with no I/O of its own.

The owner calls `tick` at the start, whenever the time that it returned has come, and after every `set_deadline`.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto

from halrm.watchdog.seams import (
    Armed,
    DeadlineAlreadySet,
    DeadlineStore,
    Device,
    Log,
    NoWatchdog,
    Receipt,
    Resetter,
    WatchdogSettings,
)

PINGS_PER_TIMEOUT = 4
RETRY = 2.0  # A refused device is tried again after this long.
BLIND_PING = 0.5  # A refused device that cannot be stopped is pinged this often, since its timeout may be one second.


class Stage(Enum):
    """How far the device has been set up. Each step is one call, so that the deadline is checked between any two."""

    CLOSED = auto()
    OPENED = auto()
    VALIDATED = auto()
    TIMED = auto()
    READY = auto()
    STOPPED = auto()  # The device works and is held open, but no deadline needs it.
    TOO_SLOW = auto()  # Its timeout is longer than the acknowledged one, so any ping could break the promise.


class Feeder:
    """Pings the watchdog until the deadline passes, and then lets it reset the host.

    It makes no call that could be a ping while the deadline has passed. It acknowledges a deadline only once that is
    saved and something enforces it, and it never disarms the device while one is set.
    """

    def __init__(
        self,
        settings: WatchdogSettings,
        now: Callable[[], float],
        device: Device,
        command: Resetter,
        memory: DeadlineStore,
        log: Log,
    ) -> None:
        self._configured = settings
        self._now = now
        self._device = device
        self._command = command
        self._memory = memory
        self._log = log
        armed = memory.load()
        self._deadline = armed.deadline if armed else None
        # The promise rests on the acknowledged settings, so an edit of node.toml waits for a release.
        self._settings = armed.settings if armed else settings
        self._inherited = armed is not None
        self._arming = False  # The device runs for a first deadline that is not saved yet.
        self._stage = Stage.CLOSED
        self._problem = ""
        self._described = ""  # This is the description that was last logged.
        self._due = -math.inf  # This is the time of the next ping, or of the next try.
        self._starving = False
        self._launched = False
        if not self._passed():
            memory.leave_note(None)

    @property
    def armed(self) -> bool:
        return self._deadline is not None

    @property
    def status(self) -> str:
        if self._starving:
            return "the deadline has passed: the host is about to be reset"
        if self._problem:
            return self._problem
        if self.armed or self._settings.reset_command:
            return f"{'armed' if self.armed else 'released'}; {self._describe()}"
        timer = "is stopped" if self._stage is Stage.STOPPED else "cannot be stopped, so it is fed"
        return f"released; {self._describe()}, and {timer}"

    def tick(self) -> float:
        """Does what is due. Returns the time at which to call again, which may be infinite."""
        if self._now() >= self._due:
            self._feed()
        if self._deadline is None:
            return self._due
        if self._passed():
            return self._starve(self._deadline)
        return min(self._due, self._deadline)

    def set_deadline(self, deadline: float | None) -> Receipt:
        """Raises NoWatchdog unless the host will be reset after this deadline. A release takes effect even then.

        A deadline that has passed may still be replaced: halrm sends a later one only on the strength of a heartbeat,
        and a release only when every stop is confirmed.
        """
        if deadline is None:
            self._release()
        else:
            self._arm(deadline)
        if self._starving and not self._passed():
            self._reprieve()
        self.tick()
        return self._receipt()

    def expect_released(self) -> Receipt:
        """Works like a release, but raises DeadlineAlreadySet if a deadline is set.

        It serves a halrm that does not know what its predecessor owned.
        """
        if self.armed:
            raise DeadlineAlreadySet("an earlier halrm has set a deadline")
        return self.set_deadline(None)

    def stop(self) -> bool:
        """Disarms the device, unless a deadline is set. Returns True if the daemon may now exit."""
        if self.armed:
            return False
        self._close()
        return True

    def abandon(self) -> None:
        """Notes that the daemon exits with a deadline set. Unless another takes over in time, the host is reset."""
        if not self._starving and not self._settings.reset_command:
            self._memory.leave_note("halrm-watchdog was stopped while resources ran, and did not come back in time")

    def _passed(self) -> bool:
        return self._deadline is not None and self._now() >= self._deadline

    def _arm(self, deadline: float) -> None:
        self._arming = True
        try:
            if not self.armed:
                if self._stage is Stage.STOPPED:
                    # The device's settings may have changed meanwhile.
                    self._stage, self._due = Stage.OPENED, -math.inf
                self.tick()
                self._receipt()  # A first deadline is kept only if something already enforces it.
            self._memory.save(Armed(deadline, self._settings))
            self._deadline = deadline
        except OSError as error:
            raise NoWatchdog(f"halrm-watchdog cannot save its deadline in run_dir: {error}") from error
        finally:
            self._arming = False

    def _release(self) -> None:
        was_armed, self._deadline = self.armed, None
        if was_armed:
            self._due = -math.inf
        if self._inherited:
            self._adopt_configured()
        try:
            self._memory.save(None)
        except OSError as error:
            if was_armed:
                self._log("warning", f"The release was not saved, so a restart of halrm-watchdog may reset: {error}")

    def _adopt_configured(self) -> None:
        if self._configured.reset_command or self._configured.device != self._settings.device:
            self._close()
        elif self._settings.reset_command:
            self._stage = Stage.CLOSED
        elif self._stage in (Stage.TIMED, Stage.READY, Stage.TOO_SLOW):
            self._stage = Stage.VALIDATED
        self._settings, self._inherited, self._due = self._configured, False, -math.inf

    def _receipt(self) -> Receipt:
        if self._problem or self._stage not in (Stage.READY, Stage.STOPPED):
            raise NoWatchdog(self._problem or self.status)
        note = self._memory.last_reset()
        if self._settings.reset_command:
            return Receipt(self._settings.timeout, "reset_command", note)
        if not note and self._device.caused_boot():
            note = "the watchdog device fired and no note was left: the kernel or halrm-watchdog had hung or died"
        return Receipt(self._settings.timeout, self._settings.device, note)

    def _feed(self) -> None:
        try:
            while not self._passed():  # This is checked before every step, since each may be a ping.
                if self._step():
                    self._problem = ""
                    return
        except NoWatchdog as refusal:
            self._refuse(str(refusal))

    def _step(self) -> bool:
        """Takes the device one stage further. Returns True once it has been fed or stopped."""
        if self._settings.reset_command:
            self._command.validate(self._settings.reset_command)
            self._become_ready()
            self._due = math.inf
            return True
        match self._stage:
            case Stage.CLOSED:
                self._device.open(self._settings.device)
                self._stage = Stage.OPENED
            case Stage.OPENED:
                self._device.validate()
                self._stage = Stage.VALIDATED
            case Stage.VALIDATED:
                self._accept_timeout(self._device.set_timeout(self._settings.timeout))
            case Stage.TOO_SLOW:
                raise NoWatchdog(self._problem)
            case Stage.TIMED:
                self._device.start()
                self._become_ready()
            case Stage.READY if self.armed or self._arming or not self._device.stop():
                self._due = self._now() + self._settings.timeout / PINGS_PER_TIMEOUT
                self._device.ping()
                return True
            case Stage.READY | Stage.STOPPED:
                self._stage, self._due = Stage.STOPPED, math.inf
                return True
        return False

    def _accept_timeout(self, timeout: float) -> None:
        if self.armed and timeout > self._settings.timeout:
            self._stage = Stage.TOO_SLOW
            raise NoWatchdog(
                f"{self._settings.device} now has a timeout of {timeout:g} s, but the node's promise rests on "
                f"{self._settings.timeout:g} s. It is not fed until this node's resources have stopped"
            )
        self._settings = self._settings._replace(timeout=timeout)
        self._stage = Stage.TIMED

    def _become_ready(self) -> None:
        self._stage = Stage.READY
        if self._described != self._describe():
            self._described = self._describe()
            self._log("info", f"The watchdog is ready: {self._described}.")

    def _describe(self) -> str:
        if self._settings.reset_command:
            return f"reset_command runs {self._settings.timeout:g} s after a deadline; it cannot cover a kernel hang"
        return f"{self._settings.device} has a timeout of {self._settings.timeout:g} s"

    def _refuse(self, problem: str) -> None:
        if problem != self._problem:
            self._log("error", f"There is no working watchdog: {problem}.")
        self._problem, self._described = problem, ""
        if self.armed:
            self._due = self._now() + self._settings.timeout / PINGS_PER_TIMEOUT
            return
        if self._holds_device and not self._device.stop():
            with suppress(NoWatchdog):
                self._device.ping()  # If it were closed, it would run on unfed, and reset a host that owns nothing.
                self._stage, self._due = Stage.OPENED, self._now() + BLIND_PING
                return
        self._close()
        self._due = self._now() + RETRY

    @property
    def _holds_device(self) -> bool:
        return self._stage is not Stage.CLOSED and not self._settings.reset_command

    def _close(self) -> None:
        if self._holds_device:
            self._device.disarm()
        self._stage = Stage.CLOSED

    def _starve(self, deadline: float) -> float:
        if not self._starving:
            self._starving = True
            self._memory.leave_note("halrm had neither renewed its lock nor confirmed its stops by the deadline")
            self._log("error", "The deadline has passed. The host is reset unless halrm confirms its stops at once.")
        if not self._settings.reset_command:
            return math.inf
        if self._now() < deadline + self._settings.timeout:
            return deadline + self._settings.timeout
        self._reset(self._settings.reset_command)
        return self._now() + self._settings.timeout / PINGS_PER_TIMEOUT

    def _reset(self, argv: tuple[str, ...]) -> None:
        if not self._launched:
            self._log("error", "Resetting the host with reset_command.")
        elif failure := self._command.failure():
            if failure != self._problem:
                self._log("error", f"The host was not reset: {failure}. Trying again; power it off by hand now.")
            self._problem = failure
        else:
            return
        self._launched = True
        self._command.launch(argv)

    def _reprieve(self) -> None:
        too_late = self._launched and not self._command.failure()
        self._starving = self._launched = False
        self._due = -math.inf
        if too_late:
            self._log("warning", "halrm answered too late: reset_command has been run already.")
        else:
            self._memory.leave_note(None)
            self._log("warning", "halrm answered after the deadline, and the reset is called off.")
