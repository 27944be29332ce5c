"""A table's lines, with a bound on how much of them one row may take."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from radsect import limits

_CHUNK = 1 << 18


class Lines(Iterator[str]):
    def __init__(self, file: TextIO) -> None:
        self._file = file
        #: How many lines have been read.
        self.number = 0
        self._empty_rows = 0
        self.start_row()

    def start_row(self) -> None:
        #: What has been read of the row.
        self.row: list[str] = []
        self._left = limits.MESSAGE_BYTES

    def __next__(self) -> str:
        line = self._read(self._left + 1)
        if not line:
            raise StopIteration
        self.row.append(line)
        self._left -= len(line)
        if self._left < 0:
            raise limits.too_large("characters in a row", limits.MESSAGE_BYTES)
        return line

    def _read(self, most: int) -> str:
        line = self._file.readline(most)
        self.number += line.endswith("\n")
        return line

    def count_empty_row(self) -> None:
        """A few packed kilobytes of line ends would otherwise take minutes, and give nothing."""
        self._empty_rows += 1
        if self._empty_rows > max(limits.EMPTY_ROWS, 0.9 * self.number):
            raise limits.too_large("empty rows; the rest was not read", limits.EMPTY_ROWS)

    def skip_row(self, separator: str = "") -> bool:
        """Passes over the rest of a row that is too long, and says whether it had an end.

        With a separator the row is CSV, and goes on for as long as a quote is open.
        """
        marks = re.compile('"|[^"]+' if separator else "(?!)")
        in_quotes, may_open = False, True
        for piece in chain(self.row, iter(lambda: self._read(_CHUNK), "")):
            for found in marks.finditer(piece) if not in_quotes or '"' in piece else ():
                if found[0] != '"':
                    may_open = found[0].rstrip(" ")[-1:] in (separator, "")
                elif in_quotes or may_open:
                    # A quote straight after a closing one opens again, which is how "" is read.
                    in_quotes, may_open = not in_quotes, True
            if piece.endswith("\n") and not in_quotes:
                break
        return not in_quotes
