"""What the feeder is given: its settings, the device, the reset command and its memory."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

Level = Literal["info", "warning", "error"]
Log = Callable[[Level, str], None]  # never blocks and never raises


class NoWatchdog(Exception):
    """There is no working watchdog. The text says why, and how to mend it."""


class DeadlineAlreadySet(NoWatchdog):
    """A deadline is set, and the caller asked to leave any such alone."""


class WatchdogSettings(NamedTuple):
    device: str = "/dev/watchdog"
    timeout: float = 2.0
    reset_command: tuple[str, ...] | None = None  # instead of the device


class Armed(NamedTuple):
    """A deadline, with the settings under which it was acknowledged."""

    deadline: float
    settings: WatchdogSettings


class Receipt(NamedTuple):
    timeout: float
    device: str  # its path, or "reset_command"
    last_reset: str


class Device(Protocol):
    """No method pings more than once. All but the last three may raise Refusal."""

    def open(self, path: str) -> None:
        """Pings."""

    def vet(self) -> None:
        """Refuse an open device that would not reset the host."""

    def set_timeout(self, seconds: float) -> float:
        """Pings. Returns what was really set."""

    def start(self) -> None:
        """Make sure that its timer runs. Pings."""

    def ping(self) -> None: ...

    def stop(self) -> bool:
        """Stop its timer, and keep it open so that nobody else can take it. False if it runs on."""

    def disarm(self) -> None:
        """Close it with the magic character."""

    def caused_boot(self) -> bool:
        """Whether the device said, when it was vetted, that the last reset was its own."""


class Resetter(Protocol):
    def vet(self, argv: tuple[str, ...]) -> None:
        """Raises Refusal if it could not be run."""

    def launch(self, argv: tuple[str, ...]) -> None:
        """Does not wait for it."""

    def failure(self) -> str | None:
        """How the last launch failed. None while it runs, and if it succeeded."""


class DeadlineStore(Protocol):
    def load(self) -> Armed | None:
        """What was last saved in this boot. A deadline whose time is lost counts as passed."""

    def save(self, armed: Armed | None) -> None:
        """Raises OSError. While it waits for a slow disk it may call `Feeder.tick`."""

    def leave_note(self, text: str | None) -> None:
        """Tell the next boot why the host was reset. None takes the note back. Never blocks."""

    def last_reset(self) -> str:
        """The note that the previous boot left."""
