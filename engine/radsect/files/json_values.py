"""Cuts a JSON array, or values that span lines, into the text of each value.

Each is then parsed alone, so that memory stays flat and a bad value costs only itself.
"""

import re
from collections.abc import Iterable, Iterator

from radsect import limits
from radsect.errors import Reason, Rejection

#: The line that a value starts on, and its text or why it has none.
Value = tuple[int, str | Rejection]

_MARK = re.compile(r'["\[\]{},]')
_REST_OF_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)


class _Gathered:
    """The pieces of one value. Past the limit, they are only counted."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0
        self._line = self._first_line = 1

    def add(self, piece: str) -> None:
        kept = piece if self._size else piece.lstrip()
        self._line += piece.count("\n")
        if not self._size:
            self._first_line = self._line - kept.count("\n")
        self._size += len(kept)
        if kept and self._size <= limits.MESSAGE_BYTES:
            self._pieces.append(kept)

    def take(self) -> Iterator[Value]:
        if self._size > limits.MESSAGE_BYTES:
            yield self._first_line, limits.too_large("characters in a row", limits.MESSAGE_BYTES)
        elif self._size:
            yield self._first_line, "".join(self._pieces)
        self._pieces, self._size = [], 0

    def cut_short(self) -> Value:
        detail = "the JSON is cut short, or a quote or bracket is missing; the rest was not read"
        return self._first_line, Rejection(Reason.BAD_ROW, detail)


def split(chunks: Iterable[str]) -> Iterator[Value]:
    value = _Gathered()
    depth, in_array, in_string = 0, False, False
    half_escape = ""
    for chunk in chunks:
        chunk, half_escape = half_escape + chunk, ""
        start = position = 0
        while True:
            if in_string:
                rest = _REST_OF_STRING.match(chunk, position)
                position = rest.end() if rest else position
                if not chunk.startswith('"', position):
                    chunk, half_escape = chunk[:position], chunk[position:]
                    break
                in_string = False
                position += 1
            if not (mark := _MARK.search(chunk, position)):
                break
            sign, position = mark[0], mark.end()
            if sign == '"':
                in_string = True
            elif sign == "{" or (sign == "[" and (depth or in_array)):
                depth += 1
            elif depth and sign != ",":
                depth -= 1
                if not depth:
                    value.add(chunk[start:position])
                    yield from value.take()
                    start = position
            elif not depth and sign != "}":  # The outer array's own brackets and commas.
                value.add(chunk[start : mark.start()])
                yield from value.take()
                start = position
                in_array = in_array if sign == "," else sign == "["
        value.add(chunk[start:])
    if depth or in_array or in_string:
        yield value.cut_short()
    else:
        yield from value.take()
