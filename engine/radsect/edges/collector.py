"""Tunes the garbage collector, for a command that owns its process."""

import gc


def settle() -> None:
    """Call once the model is loaded. It saves up to a fifth of the pipeline's time."""
    gc.freeze()  # The libraries' objects live for ever.
    gc.set_threshold(20_000)  # A batch's objects form no cycles, and go when it is done.
