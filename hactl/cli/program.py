"""Runs a command line on the real host."""

import gc
import io
import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from inspect import iscoroutinefunction
from typing import Any

from hactl.cli import tree
from hactl.cli.call import Call, NoKeys
from hactl.cli.command import ParsedCommand, Printed
from hactl.cli.failure import Exit
from hactl.cli.output import Output
from hactl.main import COMPLETE


def run(argv: Sequence[str], pid: int | None = None) -> int:
    """`pid` is the process that the user has started, if that is not this one."""
    if instruction := os.environ.get(COMPLETE):
        from click.shell_completion import add_completion_class, shell_complete

        from hactl.cli.bash import WholeWords

        add_completion_class(WholeWords)
        status = shell_complete(tree.root(), {}, "hactl", COMPLETE, instruction)
        os._exit(status)  # An orderly exit would wait for a look-up of the store's name that hangs.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.unraisablehook, exit_at_once = _unless_interrupted, signal.getsignal(signal.SIGINT)
    try:
        return _run(argv, pid)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except OSError as error:
        # Nothing more can be printed, and Python would try again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return Exit.PIPE_CLOSED
        print(f"error: The output cannot be written: {error.strerror}.", file=sys.stderr)
        return Exit.FAILED
    finally:
        signal.signal(signal.SIGINT, exit_at_once)
        gc.freeze()  # Otherwise Python would go through every object once more as it exits.


def _raise_on_ctrl_c() -> None:
    """So far Ctrl-C has ended the process at once. From here on, the command may have something to clean up."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _unless_interrupted(unraisable: "sys.UnraisableHookArgs") -> None:
    """A command imports as it goes, and Python prints a Ctrl-C that falls into the clean-up after an import."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)


def _run(argv: Sequence[str], pid: int | None) -> int:
    output = Output(sys.stdout, sys.stderr, json=tree.asks_for_json(argv))
    call = None
    try:
        parsed = tree.parse(argv)
        output.json = parsed.json
        call = Call(output, parsed.config_path, pid=pid)
        if not iscoroutinefunction(parsed.function):
            _raise_on_ctrl_c()
        result = parsed.begin(call)
        output.document(_finish(result, call, parsed) if isinstance(result, Coroutine) else result)
    except Printed as printed:
        print(printed, flush=True)
    except BrokenPipeError:
        raise
    except Exception as error:
        from hactl.cli import errors

        if os.environ.get("HACRM_DEBUG") and not isinstance(error, errors.EXPECTED):
            import traceback

            traceback.print_exception(error)
        status = errors.report(error, output, call)
        sys.stdout.flush()
        return status
    return Exit.DONE


def _finish(work: Coroutine[Any, Any, object], call: Call, parsed: ParsedCommand) -> object:
    import asyncio

    async def then_close() -> object:
        # Like Ctrl-C, SIGTERM lets a command withdraw its request and give the terminal back.
        task = asyncio.current_task()
        assert task is not None
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        try:
            return await work
        except NoKeys as no_keys:
            from hactl.api import remote

            return await remote.run(call, tree.name_of(parsed.command), parsed.arguments, no_keys)
        finally:
            await call.close()

    try:
        with asyncio.Runner() as runner:
            whole = then_close()
            _raise_on_ctrl_c()  # asyncio turns it into a cancellation only if it finds Python's own handler.
            return runner.run(whole)
    except asyncio.CancelledError:
        raise SystemExit(Exit.TERMINATED) from None
