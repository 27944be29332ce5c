"""Standard error, made unable to stop a command."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


def never_fail() -> None:
    """From now on, a notice that cannot be written is dropped. The exit status still tells."""
    if sys.stderr is None:  # It was closed, so its number may be another file's by now.
        target, encoding = _Forgiving(os.devnull, "w"), None
    else:
        target, encoding = _Forgiving(sys.stderr.fileno(), "w", closefd=False), sys.stderr.encoding
    sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(target), encoding, "backslashreplace", line_buffering=True
    )
