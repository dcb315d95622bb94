"""The exit statuses, and the exception with which a command fails."""

from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILED = 1  # The change failed or was refused.
    USAGE = 2  # The command line or the config is invalid.
    UNREACHABLE = 3
    UNDER_WAY = 4
    INTERRUPTED = 130  # A shell reports SIGINT as this status.
    PIPE_CLOSED = 141  # A shell reports SIGPIPE as this status.
    TERMINATED = 143  # A shell reports SIGTERM as this status.


class Failure(Exception):
    """Ends the command. People get the message on standard error, unless it is empty.

    `--json` prints `document`, which is of the command's own output type, or without one an `ErrorDocument`.
    """

    def __init__(self, message: str, status: Exit = Exit.FAILED, *, document: object = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.document = document


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns a sentence to append to a message, with its leading space, or an empty string."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(name, names, n=1):
        return f" Did you mean {close[0]}?"
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 8 else ""


def unknown(kind: str, name: str, known: Iterable[str]) -> Failure:
    """Returns the failure for a name that the cluster does not have."""
    return Failure(f"There is no {kind} named {name!r}.{did_you_mean(name, known)}")
