"""Turns each kind of exception into a message and an exit status."""

import click
import msgspec

from hacore.config.mistakes import InvalidConfig, Mistake
from hacore.config.node_reader import DEFAULT_PATH, NotJoined
from hacore.records.codec import Damaged
from hacore.store.base import StoreError, StoreFull
from hactl.cli.call import Call
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Output

EXPECTED = (Failure, click.ClickException, InvalidConfig, StoreError, Damaged)
NOT_JOINED = (
    f"This host has not joined a cluster: there is no {DEFAULT_PATH}. Run `hactl join BUNDLE` here. The bundle comes "
    "from `hactl invite` on a node, or from `hactl init` for a new cluster. `hactl demo` needs no cluster."
)


class ConfigMistake(msgspec.Struct):
    file: str
    line: int | None
    key: str
    message: str
    fix: str

    @classmethod
    def of(cls, mistake: Mistake) -> "ConfigMistake":
        return cls(mistake.file, mistake.line or None, mistake.key or "", mistake.message, mistake.fix or "")


class ErrorDocument(msgspec.Struct):
    """What any command prints when it has no result of its own to give."""

    ok: bool
    exit: int
    error: str
    mistakes: list[ConfigMistake] = []


def report(error: Exception, out: Output, call: Call | None = None) -> int:
    """Print the error, and return the exit status."""
    failure, plain = explained(error, call)
    for mistake in error.mistakes if isinstance(error, InvalidConfig) and not isinstance(error, NotJoined) else ():
        out.complain(str(mistake))
    if failure.message:
        out.complain(failure.message, label="error")
    out.document(plain if failure.document is None else failure.document)
    return plain.exit


def explained(error: Exception, call: Call | None = None) -> tuple[Failure, ErrorDocument]:
    failure = _failure_of(error)
    if failure.status is Exit.UNREACHABLE and failure.message and call is not None and (why := call.why_no_store()):
        failure = Failure(f"{failure.message} Cause: {why}", failure.status, document=failure.document)
    mistakes = [ConfigMistake.of(each) for each in error.mistakes] if isinstance(error, InvalidConfig) else []
    return failure, ErrorDocument(False, int(failure.status), failure.message, mistakes)


def unreachable(error: StoreError) -> str:
    why = " ".join(str(error).split()).removeprefix("cannot reach ").rstrip(".")
    return f"The store cannot be reached: {why}."


def _failure_of(error: Exception) -> Failure:
    match error:
        case Failure():
            return error
        case click.UsageError(ctx=click.Context(command_path=path)):
            return Failure(f"{error.format_message()} See `{path} --help`.", Exit.USAGE)
        case click.ClickException():
            return Failure(error.format_message(), Exit.USAGE)
        case NotJoined():
            return Failure(NOT_JOINED, Exit.USAGE)
        case InvalidConfig():
            count = len(error.mistakes)
            return Failure(f"The config has {count} mistake{'s' * (count != 1)}.", Exit.USAGE)
        case StoreFull():
            return Failure(f"The store is full, and takes no changes: {error}. `hactl doctor` says how to mend it.")
        case StoreError():
            return Failure(unreachable(error), Exit.UNREACHABLE)
        case Damaged():
            return Failure(f"A record in the store cannot be read: {error}")
        case OSError():
            return Failure(str(error))
    return Failure(f"This is a bug in hactl: {error!r}. Run it again with HACRM_DEBUG=1 to see where.")
