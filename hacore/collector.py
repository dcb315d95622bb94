"""Python's garbage collector, for work that builds very many objects and keeps them until it ends."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A collection would free next to nothing meanwhile, and took a third of the time to read a large config."""
    if enabled := gc.isenabled():  # Otherwise another thread may enable it in between, and it would stay off.
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
