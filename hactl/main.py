"""The `hactl` program: runs a command line on the real host."""

import gc
import io
import os
import sys
from collections.abc import Coroutine, Sequence
from typing import Any

from hactl.cli import tree
from hactl.cli.call import Call
from hactl.cli.command import Printed
from hactl.cli.failure import Exit
from hactl.cli.output import Output

COMPLETE = "_HACTL_COMPLETE"
YOUNG_OBJECTS = 100_000  # With this threshold, a short command never stops to collect garbage.


def main() -> int:
    if instruction := os.environ.get(COMPLETE):
        from click.shell_completion import shell_complete

        return shell_complete(tree.root(), {}, "hactl", COMPLETE, instruction)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        return _run(sys.argv[1:])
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
        gc.freeze()  # Otherwise Python would go through every object once more as it exits.


def _run(argv: Sequence[str]) -> int:
    output = Output(sys.stdout, sys.stderr, json=tree.asks_for_json(argv))
    call = None
    try:
        parsed = tree.parse(argv)
        output.json = parsed.json
        call = Call(output, parsed.config_path)
        result = parsed.begin(call)
        output.document(_finish(result, call) if isinstance(result, Coroutine) else result)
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


def _finish(work: Coroutine[Any, Any, object], call: Call) -> object:
    import asyncio
    import signal

    async def then_close() -> object:
        # Like Ctrl-C, SIGTERM lets a command withdraw its request and give the terminal back.
        task = asyncio.current_task()
        assert task is not None
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        try:
            return await work
        finally:
            await call.close()

    try:
        return asyncio.run(then_close())
    except asyncio.CancelledError:
        raise SystemExit(Exit.TERMINATED) from None


if __name__ == "__main__":
    sys.exit(main())
