"""What the feeder is given: its settings, the device, the reset command and its memory."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

Level = Literal["info", "warning", "error"]
Log = Callable[[Level, str], None]  # It never blocks and never raises.


class NoWatchdog(Exception):
    """There is no working watchdog. The text says why, and how to mend it."""


class DeadlineAlreadySet(NoWatchdog):
    """A deadline is set, and the caller asked to leave any such alone."""


class WatchdogSettings(NamedTuple):
    device: str = "/dev/watchdog"
    timeout: float = 2.0
    reset_command: tuple[str, ...] | None = None  # If this is set, it is used instead of the device.


class Armed(NamedTuple):
    """A deadline, with the settings under which it was acknowledged."""

    deadline: float
    settings: WatchdogSettings


class Receipt(NamedTuple):
    timeout: float
    device: str  # This is the device's path, or "reset_command".
    last_reset: str


class Device(Protocol):
    """A watchdog device. No method pings more than once, and all but the last three may raise NoWatchdog."""

    def open(self, path: str) -> None:
        """Opens the device, which counts as a ping."""

    def validate(self) -> None:
        """Refuses an open device that would not reset the host."""

    def set_timeout(self, seconds: float) -> float:
        """Sets the timeout, which counts as a ping. Returns the timeout that was really set."""

    def start(self) -> None:
        """Makes sure that the device's timer runs, which counts as a ping."""

    def ping(self) -> None: ...

    def stop(self) -> bool:
        """Stops the timer, and keeps the device open so that nobody else can take it. Returns False if it runs on."""

    def disarm(self) -> None:
        """Closes the device with the magic character."""

    def caused_boot(self) -> bool:
        """Tells whether the device said, when it was validated, that the last reset was its own."""


class Resetter(Protocol):
    def validate(self, argv: tuple[str, ...]) -> None:
        """Raises NoWatchdog if the command could not be run."""

    def launch(self, argv: tuple[str, ...]) -> None:
        """Starts the command, and does not wait for it."""

    def failure(self) -> str | None:
        """Returns how the last launch failed, or None if it still runs or has succeeded."""


class DeadlineStore(Protocol):
    def load(self) -> Armed | None:
        """Returns what was last saved in this boot. A deadline whose time is lost counts as passed."""

    def save(self, armed: Armed | None) -> None:
        """Saves the deadline, or raises OSError. While it waits for a slow disk it may call `Feeder.tick`."""

    def leave_note(self, text: str | None) -> None:
        """Tells the next boot why the host was reset. None takes the note back. It never blocks."""

    def last_reset(self) -> str:
        """Returns the note that the previous boot left."""
