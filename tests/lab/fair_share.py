"""Tests that run side by side get equal shares of the CPU, however many processes each has.

By default the kernel shares it out by session. A lab that boots has a dozen busy ones, and beside it another lab's
daemon takes ten times as long to start, so a healthy host loses its lock.
"""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

CONTROLLER = Path("/sys/fs/cgroup/cpu")


@pytest.fixture(autouse=True, scope="session")
def fair_share():
    """Puts this pytest worker in a cgroup of its own. It needs root, and the CPU controller of cgroups version 1."""
    with ExitStack() as undo:
        if "PYTEST_XDIST_WORKER" in os.environ and os.access(CONTROLLER, os.W_OK):
            lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
            parent = CONTROLLER / next(path for _, names, path in lines if "cpu" in names.split(",")).lstrip("/")
            with suppress(OSError):
                (own := parent / f"hacrm-tests-{os.getpid()}").mkdir(exist_ok=True)
                undo.callback(_leave, own)
                (own / "cgroup.procs").write_text("0")
        yield


def _leave(own):
    (own.parent / "cgroup.procs").write_text("0")
    with suppress(OSError):  # A process that is still dying keeps it busy.
        own.rmdir()
