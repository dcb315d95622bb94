"""What halrm needs of Python and the kernel. Without this check, a lack would show only at a resource's start."""

import errno
import os
import signal
import sys
from contextlib import suppress

_OTHER_PYTHON = "Install hacrm with your distribution's own Python, such as /usr/bin/python3."


def unmet() -> str | None:
    """Returns what is missing and the fix, or None."""
    if lacking := _lacking_in_python():
        return f"This Python ({sys.executable}) was built without {lacking}, which halrm needs. {_OTHER_PYTHON}"
    try:
        os.close(os.pidfd_open(os.getpid()))
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):  # The call is there, and the shortage may pass.
            return None
        return (
            f"The system call pidfd_open fails here ({error.strerror}), and halrm needs it. "
            "Use Linux 5.3 or newer. In a container, allow that call."
        )
    return None


def _lacking_in_python() -> str | None:
    for module, name in ((os, "pidfd_open"), (signal, "pidfd_send_signal")):
        if not hasattr(module, name):
            return f"{module.__name__}.{name}"
    try:
        with suppress(OSError):  # There is no such program, but the option is looked at first.
            os.posix_spawn(os.devnull, [os.devnull], {}, setsid=True)
    except NotImplementedError:
        return "the option setsid of os.posix_spawn"
    return None
