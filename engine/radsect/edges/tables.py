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

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_UNDECODED = re.compile("[\udc80-\udcff]")
_LONGEST_LINE = limits.MESSAGE_BYTES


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
    lines = _lines(file)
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
    csv.field_size_limit(limits.TEXT_CHARACTERS)
    reader = csv.reader(lines, delimiter=header.separator, strict=True, skipinitialspace=True)
    while True:
        line_number = header_line + reader.line_num + 1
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
        if len(cells) <= text_at or "".join(cells[len(header.names) :]).strip():
            detail = f"the row has {len(cells)} cells and the header {len(header.names)}"
            yield line_number, Rejection(Reason.BAD_ROW, f"{detail}; is its text quoted?")
        else:
            row_id = cells[id_at] if id_at is not None and id_at < len(cells) else ""
            yield line_number, _report(cells[text_at], row_id)


def json_objects(file: TextIO) -> Iterator[tuple[int, dict[str, Any] | Rejection]]:
    """Each line's object, with its keys in small letters."""
    for number, line in enumerate(_lines(file), 1):
        if not (line := line.strip().removeprefix("\ufeff")):
            continue
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            unparsed = Rejection(Reason.BAD_ROW, f"the line is not JSON, from column {error.colno}")
            yield number, _undecoded(line) or unparsed
            continue
        if isinstance(record, dict):
            yield number, dict(zip(_names(list(record)), record.values(), strict=True))
        else:
            yield number, Rejection(Reason.BAD_ROW, "JSON Lines needs one object on each line")


def json_rows(file: TextIO, columns: Columns) -> Iterator[Row]:
    text_key, id_key = _names(list(columns))
    for number, record in json_objects(file):
        if isinstance(record, Rejection):
            yield number, record
        elif not isinstance(record.get(text_key), str):
            detail = f'the object has no string "{columns.text}"; set --text-column'
            yield number, Rejection(Reason.BAD_ROW, detail)
        elif id_key != "id" and id_key not in record:
            detail = f'the object has no "{columns.id}"; check --id-column'
            yield number, Rejection(Reason.BAD_ROW, detail)
        else:
            row_id = record.get(id_key)
            yield number, _report(record[text_key], "" if row_id is None else str(row_id))


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE + 1):
        if len(line) > _LONGEST_LINE:
            raise limits.too_large("characters in a line; the rest was not read", _LONGEST_LINE)
        yield line


def _names(cells: list[str]) -> list[str]:
    return [" ".join(cell.replace("_", " ").lstrip("\ufeff").lower().split()) for cell in cells]


def _header(line: str, text_column: str) -> _Header | None:
    (wanted,) = _names([text_column])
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
    return _undecoded(text) or _undecoded(row_id) or PlainText(text, row_id.strip())


def _undecoded(text: str) -> Rejection | None:
    if text.isascii() or not (found := _UNDECODED.search(text)):
        return None
    detail = f"byte 0x{ord(found[0]) - 0xDC00:02X} is not in the character set"
    return Rejection(Reason.BAD_CHARSET, f"{detail}; set --charset, such as cp1252 or utf-16")
