"""Keeps the garbage collector, which would take up to a fifth of the time, out of the way.

A batch's objects form no cycles, and go when the batch is done.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def settle() -> None:
    """For a command that owns its process, once its libraries are loaded."""
    gc.freeze()
    gc.set_threshold(20_000)


@contextmanager
def paused() -> Iterator[None]:
    """For one batch in someone else's process, whose settings are left as they were."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
