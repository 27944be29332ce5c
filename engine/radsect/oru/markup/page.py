"""Lays out what a document shows as lines of plain text. Each format's reader writes to it."""

import re
from itertools import groupby
from operator import itemgetter

from radsect import limits
from radsect.oru.markup import glyphs
from radsect.oru.markup.glyphs import BULLET, TICKED, UNTICKED, Script

_PLAINER = str.maketrans(
    {"\xa0": " ", "\u2011": "-", "\xad": None, "\u200b": None, "\ufeff": None, "\x00": None}
)
# What a cell holds when it only says whether its column applies.
_MARKS = dict.fromkeys("☑☒✓✔√xX", TICKED) | dict.fromkeys("☐□", UNTICKED)
_LONGEST_HEADING = 60
# Stands for an empty box before a list's item, until it is known whether the list is a form.
_BOX_OR_BULLET = "\ufdd0"
_TICK = re.compile("[☑☒✓✔]")


class Page:
    def __init__(self) -> None:
        self._size = 0
        self._settled: list[str] = []
        #: Finished lines that may yet turn out to be a table's cell.
        self._lines: list[str] = []
        self._runs: list[tuple[Script, str]] = []
        self._asides: list[str] = []
        self._marker = ""
        self._has_words = False
        self._lost_words = False
        self._follows_gap = False
        self._cells: list[str] = []
        self._first_row: list[str] | None = None
        self._first_row_is_header = False

    def write(self, text: str, script: Script = Script.LEVEL, collapse: bool = False) -> None:
        """Adds to the line. With `collapse`, a space is dropped where there is one already."""
        if (collapse or self._follows_gap) and (not self._runs or self._runs[-1][1][-1] in " \t"):
            text = text.lstrip(" \xa0")
        if not text:
            return
        self._follows_gap = False
        if not self._has_words and not text.isspace():
            self._has_words = True
            if self._marker:
                self._runs = [(Script.LEVEL, f"{self._marker} ")]
                self._marker = ""
        self._runs.append((script, text))
        self._count(text)

    def leave_out(self) -> None:
        """Notes text that is struck out or hidden, so that it leaves no hole."""
        self._lost_words = self._follows_gap = True

    def start_item(self, marker: str, depth: int = 0) -> None:
        """Sets the number or bullet of the next words. An item with no words gets none."""
        marker = {UNTICKED: _BOX_OR_BULLET, "\ufffd": BULLET}.get(marker, marker)
        self._marker = marker and "  " * min(depth, 8) + marker

    def add_aside(self, text: str) -> None:
        """A footnote or a text box. It follows the line, so that it cuts no sentence in two."""
        if text:
            self._count(text)
            (self._asides if self._has_words else self._lines).append(text)

    def end_line(self, keep_empty: bool = True) -> None:
        if self._has_words:
            runs = groupby(self._runs, itemgetter(0))
            parts = [glyphs.scripted("".join(map(itemgetter(1), run)), how) for how, run in runs]
            self._lines.append("".join(parts).translate(_PLAINER).rstrip())
        elif keep_empty and not self._lost_words:
            self._lines.append("")
            self._count("\n")
        self._lines += self._asides
        self._runs, self._asides = [], []
        self._has_words = self._lost_words = self._follows_gap = False

    def end_cell(self) -> None:
        self.end_line(keep_empty=False)
        self._cells.append("\n".join(self._lines).strip())
        self._lines = []
        self._count("\t")

    def end_row(self, is_header: bool = False) -> None:
        cells, self._cells = self._cells, []
        if not any(cells):
            return
        if self._first_row is None or is_header:
            self._first_row, self._first_row_is_header = cells, is_header
        elif _names_columns(self._first_row, self._first_row_is_header, cells):
            self._count("".join(self._first_row))
            cells = [cells[0], *filter(None, map(_labelled, self._first_row[1:], cells[1:]))]
        # A cell of several lines is a column of text, which the next cell does not continue.
        row = "".join(cell + ("\n" if "\n" in cell else "\t") for cell in cells)
        self._settled.append(row.rstrip())

    def leave_table(self) -> None:
        """What has been written is in no cell, and the next row starts a new table."""
        if self._cells:
            self.end_row()
        self._settled += self._lines
        self._lines, self._first_row = [], None

    def text(self) -> str:
        self.end_line(keep_empty=False)
        self.leave_table()
        text = "\n".join(self._settled).strip("\n")
        if _BOX_OR_BULLET in text:
            # Word offers an empty box as a bullet. It is a choice only where another is ticked.
            return text.replace(_BOX_OR_BULLET, UNTICKED if _TICK.search(text) else BULLET)
        return text

    def _count(self, text: str) -> None:
        self._size += len(text)
        if self._size > limits.TEXT_CHARACTERS:
            raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)


def _names_columns(first_row: list[str], is_header: bool, cells: list[str]) -> bool:
    """Whether a table's first row says what a later row's cells mean."""
    corner, *headings = first_row
    if len(cells) != len(first_row) or len(cells) < 3:
        return False
    if not all(0 < len(one) <= _LONGEST_HEADING and one not in _MARKS for one in headings):
        return False
    only_marks = any(cells[1:]) and all(cell in _MARKS for cell in filter(None, cells[1:]))
    return is_header or not corner or only_marks


def _labelled(heading: str, cell: str) -> str:
    heading = " ".join(heading.split()).removesuffix(":")
    if cell in _MARKS:
        return f"{_MARKS[cell]} {heading}"
    return cell and f"{heading}: {cell}"
