"""Reads reports from CSV and JSON Lines, as spreadsheets and exports really save them."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, TextIO

import orjson

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.report import PlainText

#: The line that a row starts on, and its report or why it has none.
Row = tuple[int, PlainText | Rejection]
Record = dict[str, Any]

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_UNDECODED = re.compile("[\udc80-\udcff]")
_LONGEST_ROW = limits.MESSAGE_BYTES


class Columns(NamedTuple):
    text: str
    id: str


class _Header(NamedTuple):
    separator: str
    names: list[str]


def has_header(text: str, text_column: str) -> bool:
    """Whether a file with no telling name is CSV. A lone column has to be on the first line."""
    for number, line in enumerate(text.lstrip().splitlines()[:_MOST_TITLE_LINES]):
        header = _header(line, text_column)
        if header and (number == 0 or len(header.names) > 1):
            return all(len(name) < 40 for name in header.names)
    return False


def csv_rows(file: TextIO, columns: Columns) -> Iterator[Row]:
    lines = _Lines(file)
    for header_line, line in enumerate(islice(lines, _MOST_TITLE_LINES), 1):  # noqa: B007
        if header := _header(line, columns.text):
            break
    else:
        raise Rejection(
            Reason.BAD_ROW,
            f'no header row has a column "{columns.text}"; set --text-column, or --charset '
            "if the file is UTF-16",
        )
    text_at, id_at = _places(header.names, columns)
    csv.field_size_limit(_LONGEST_ROW)
    reader = csv.reader(lines, delimiter=header.separator, strict=True, skipinitialspace=True)
    while True:
        line_number = header_line + reader.line_num + 1
        lines.start_row()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # Past a broken quote, pieces of one report would be read as reports of their own.
            detail = f"{error}; the quoting is broken here, so the rest of the file was not read"
            yield line_number, Rejection(Reason.BAD_ROW, detail)
            return
        if not "".join(cells).strip() or (len(cells[0]) < 40 and _names(cells) == header.names):
            continue
        row_id = cells[id_at] if id_at is not None and id_at < len(cells) else ""
        if len(cells) <= text_at or "".join(cells[len(header.names) :]).strip():
            detail = f"the row has {len(cells)} cells and the header {len(header.names)}"
            # In a row that has slipped, only the cells before the text are where they belong.
            known_id = _readable(row_id) if (id_at or 0) < text_at < len(cells) else ""
            yield line_number, Rejection(Reason.BAD_ROW, f"{detail}; is its text quoted?", known_id)
        else:
            yield line_number, _report(cells[text_at], row_id)


def json_objects(file: TextIO, id_key: str = "id") -> Iterator[tuple[int, Record | Rejection]]:
    """Each line's object, with its keys in small letters."""
    lines = _Lines(file)
    for number, line in enumerate(lines, 1):
        lines.start_row()
        if not (line := line.strip().removeprefix("\ufeff")):
            continue
        if not line.isascii() and _UNDECODED.search(line):
            record = _object(_UNDECODED.sub("\ufffd", line))
            row_id = "" if isinstance(record, Rejection) else _id(record, id_key)
            yield number, _undecoded(line, "" if "\ufffd" in row_id else row_id)
        else:
            yield number, _object(line)


def json_rows(file: TextIO, columns: Columns) -> Iterator[Row]:
    text_key, id_key = _names(list(columns))
    for number, record in json_objects(file, id_key):
        if isinstance(record, Rejection):
            yield number, record
        elif not isinstance(record.get(text_key), str):
            detail = f'the object has no string "{columns.text}"; set --text-column'
            yield number, Rejection(Reason.BAD_ROW, detail, _id(record, id_key))
        elif id_key != "id" and id_key not in record:
            detail = f'the object has no "{columns.id}"; check --id-column'
            yield number, Rejection(Reason.BAD_ROW, detail)
        else:
            yield number, PlainText(record[text_key], _id(record, id_key))


def _object(line: str) -> Record | Rejection:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        detail = f"the line is not one JSON object, from column {error.colno}"
        return Rejection(Reason.BAD_ROW, detail)
    if not isinstance(record, dict):
        return Rejection(Reason.BAD_ROW, "JSON Lines needs one object on each line")
    return dict(zip(_names(list(record)), record.values(), strict=True))


def _id(record: Record, id_key: str) -> str:
    row_id = record.get(id_key)
    return str(row_id).strip() if isinstance(row_id, str | int | float) else ""


class _Lines(Iterator[str]):
    """A file's lines, with a bound on how much of them one row may take."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.start_row()

    def start_row(self) -> None:
        self._left = _LONGEST_ROW

    def __next__(self) -> str:
        line = self._file.readline(self._left + 1)
        self._left -= len(line)
        if self._left < 0:
            raise limits.too_large("characters in a row; the rest was not read", _LONGEST_ROW)
        if not line:
            raise StopIteration
        return line


def _names(cells: list[str]) -> list[str]:
    return [" ".join(cell.replace("_", " ").lstrip("\ufeff").lower().split()) for cell in cells]


def _header(line: str, text_column: str) -> _Header | None:
    (wanted,) = _names([text_column])
    if wanted.partition(" ")[0] not in line.lower():
        return None
    for separator in _SEPARATORS:
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
        if wanted in (names := _names(cells)):
            return _Header(separator, names)
    return None


def _places(names: list[str], columns: Columns) -> tuple[int, int | None]:
    text, row_id = _names(list(columns))
    if names.count(text) > 1 or names.count(row_id) > 1:
        raise Rejection(Reason.BAD_ROW, "the header names the text or id column twice")
    if row_id != "id" and row_id not in names:
        raise Rejection(Reason.BAD_ROW, f'there is no column "{columns.id}"; check --id-column')
    return names.index(text), names.index(row_id) if row_id in names else None


def _report(text: str, row_id: str) -> PlainText | Rejection:
    if (text.isascii() and row_id.isascii()) or not _UNDECODED.search(text + row_id):
        return PlainText(text, row_id.strip())
    return _undecoded(text + row_id, _readable(row_id))


def _readable(row_id: str) -> str:
    return "" if _UNDECODED.search(row_id) else row_id.strip()


def _undecoded(text: str, row_id: str) -> Rejection:
    byte = ord(next(_UNDECODED.finditer(text))[0]) - 0xDC00
    detail = f"byte 0x{byte:02X} is not in the character set; set --charset, such as cp1252"
    return Rejection(Reason.BAD_CHARSET, f"{detail} or utf-16", row_id)
