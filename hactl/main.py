"""The `hactl` command. It loads nothing until Ctrl-C is provided for."""

import _signal  # type: ignore[import-not-found]  # Python has loaded this already, and `signal` takes milliseconds.
import gc
import os
import sys

COMPLETE = "_HACTL_COMPLETE"  # The shell sets this to ask for completions.
YOUNG_OBJECTS = 100_000  # With this threshold, a short command never stops to collect garbage.


def main() -> int:
    # A background job has the signal ignored.
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        exit_on_ctrl_c()
    gc.set_threshold(YOUNG_OBJECTS)
    from hactl.preload.client import delegate

    if COMPLETE not in os.environ and (status := delegate(sys.argv[1:])) is not None:
        return status
    from hactl.cli.program import run

    return run(sys.argv[1:])


def exit_on_ctrl_c() -> None:
    """Inside an import, Python may print a KeyboardInterrupt and go on."""
    _signal.signal(_signal.SIGINT, lambda *_: os._exit(130))


if __name__ == "__main__":
    raise SystemExit(main())
