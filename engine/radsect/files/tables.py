"""Reads reports from CSV and JSON, as spreadsheets and exports really save them."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.files import json_values
from radsect.files.lines import Lines
from radsect.report import PlainText

#: The line that a row starts on, and its report or why it has none.
Row = tuple[int, PlainText | Rejection]
Record = dict[str, Any]

_SEPARATORS = ",;\t|"
MOST_TITLE_LINES = 50
_UNDECODED = re.compile("[\udc80-\udcff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CHUNK = 1 << 18
_SHORTEST_CUT_HEAD = 1 << 14
_SET_COLUMN = "set --text-column (text_column over HTTP and in Python)"
# The first line of an array, or of an object that goes on below.
_OPENS_WHOLE_JSON = re.compile(r"\s*+(?:\[\s*+(?:[{\]]|\Z)|\{(?:.*[\[{,])?\s*+\Z)")
# Python writes NaN for an empty cell, and other exports leave tabs and line breaks unescaped.
_JSON = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_FENCE = re.compile(r"```\w*\s*\Z")
_COLUMN_NAME = re.compile(r"[^\W\d](?:[^\W\d]|[ ./#()-]){0,38}(?<![. ])|")
_USUAL_COLUMN = re.compile(r"\b(?:(?:patient|study|exam)?id\b|acc|mrn|report|narrative|body|note)")
_LISTS_OF_ROWS = ("reports", "data", "rows", "records", "items", "results", "value")


class Columns(NamedTuple):
    text: str
    id: str


class _Header(NamedTuple):
    separator: str
    names: list[str]


def has_header(text: str, text_column: str) -> bool:
    """Whether a file with no telling name is CSV. A lone column has to be on the first line."""
    for number, line in enumerate(text.lstrip().splitlines()[:MOST_TITLE_LINES]):
        header = _header(line, text_column)
        if header and (number == 0 or len(header.names) > 1):
            return all(len(name) < 40 for name in header.names)
    return False


def is_table(head: str) -> bool:
    """Whether a file is plainly an export: a row of columns' names, then rows of that width."""
    first_line = head.lstrip().partition("\n")[0]
    for separator in filter(first_line.__contains__, _SEPARATORS):
        file = io.StringIO(head.lstrip(), newline=None)
        rows = filter(None, csv.reader(file, delimiter=separator))
        header = next(rows)
        is_named = all(map(_COLUMN_NAME.fullmatch, header))
        if len(header) > 1 and is_named and any(map(_USUAL_COLUMN.search, names_of(header))):
            widths = [len(row) for row in rows]
            if len(head) > _SHORTEST_CUT_HEAD and len(widths) > 1:
                widths.pop()  # The head may end in the middle of it.
            return set(widths) == {len(header)}
    return False


def no_header(columns: Columns) -> Rejection:
    return Rejection(Reason.BAD_ROW, f'no header row has a column "{columns.text}"; {_SET_COLUMN}')


def csv_rows(file: TextIO, columns: Columns) -> Iterator[Row]:
    lines = Lines(file)
    for line in islice(lines, MOST_TITLE_LINES):
        if header := _header(line, columns.text):
            break
    else:
        raise no_header(columns)
    text_at, id_at = places(header.names, columns)
    csv.field_size_limit(limits.MESSAGE_BYTES)
    reader = csv.reader(lines, delimiter=header.separator, strict=True, skipinitialspace=True)
    while True:
        line_number = lines.number + 1
        lines.start_row()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except Rejection as too_long:
            if not lines.skip_row(header.separator):
                detail = f"{too_long}, and its quote never closes, so the rest was not read"
                too_long = Rejection(too_long.reason, detail)
            yield line_number, too_long
            continue
        except csv.Error as error:
            # Past a broken quote, pieces of one report would be read as reports of their own.
            detail = f"{error}; the quoting is broken here, so the rest of the file was not read"
            yield line_number, Rejection(Reason.BAD_ROW, detail)
            return
        if not "".join(cells).strip() or _FENCE.match(lines.row[0]):
            lines.count_empty_row()
            continue
        if len(cells[0]) < 40 and names_of(cells) == header.names:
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
    """Each object of JSON Lines or of a JSON array, with its keys in small letters."""
    for number, line in _json_texts(file):
        if isinstance(line, Rejection):
            yield number, line
        elif not line.isascii() and _UNDECODED.search(line):
            record = _object(_UNDECODED.sub("\ufffd", line))
            row_id = "" if isinstance(record, Rejection) else _id(record, id_key)
            yield number, _undecoded(line, "" if "\ufffd" in row_id else row_id)
        else:
            yield number, _object(line)


def _json_texts(file: TextIO) -> Iterator[json_values.Value]:
    lines, is_first = Lines(file), True
    while True:
        lines_above = lines.number
        lines.start_row()
        line: str | Rejection
        try:
            line = next(lines).strip().removeprefix("\ufeff")
        except StopIteration:
            return
        except Rejection as too_long:
            line = too_long
        if is_first and _OPENS_WHOLE_JSON.match(lines.row[0]):
            rest = iter(lambda: file.read(_CHUNK), "")
            for number, value in json_values.split(chain(["\n" * lines_above, *lines.row], rest)):
                if isinstance(value, Rejection) or not _FENCE.match(value):
                    yield number, value
            return
        if isinstance(line, Rejection):
            lines.skip_row()
        elif not line or line.startswith(("//", "#")) or _FENCE.match(line):
            lines.count_empty_row()
            continue
        is_first = False
        yield lines_above + 1, line


def _unwrapped(record: Record | Rejection, text_key: str) -> list[Record | Rejection]:
    """The rows of an export such as {"count": 2, "reports": [...]}. Any other object is a row."""
    if isinstance(record, Rejection) or text_key in record:
        return [record]
    # A row's own list of texts, such as its paragraphs, is no list of reports.
    keys = record if len(record) == 1 else _LISTS_OF_ROWS
    lists = [record[key] for key in keys if isinstance(record.get(key), list)]
    is_export = len(lists) == 1 and "id" not in record
    return list(map(_record, lists[0])) if is_export and lists[0] else [record]


def json_rows(file: TextIO, columns: Columns) -> Iterator[Row]:
    text_key, id_key = names_of(list(columns))
    found = json_objects(file, id_key)
    for number, record in ((n, row) for n, whole in found for row in _unwrapped(whole, text_key)):
        if isinstance(record, Rejection):
            yield number, record
        elif not isinstance(record.get(text_key), str):
            detail = f'the object has no string "{columns.text}"; {_SET_COLUMN}'
            yield number, Rejection(Reason.BAD_ROW, detail, _id(record, id_key))
        elif id_key != "id" and id_key not in record:
            detail = f'the object has no "{columns.id}"; check --id-column'
            yield number, Rejection(Reason.BAD_ROW, detail)
        else:
            yield number, PlainText(record[text_key], _id(record, id_key))


def _object(line: str) -> Record | Rejection:
    try:
        record = _JSON.decode(line)
    except (ValueError, RecursionError) as error:
        position = getattr(error, "pos", 0) + 1
        detail = f"the row is not one JSON object, from its character {position}"
        return Rejection(Reason.BAD_ROW, detail)
    return _record(record)


def _record(record: object) -> Record | Rejection:
    if not isinstance(record, dict):
        return Rejection(Reason.BAD_ROW, "the row is not a JSON object")
    return dict(zip(names_of(list(record)), record.values(), strict=True))


def _id(record: Record, id_key: str) -> str:
    row_id = record.get(id_key)
    return _readable(str(row_id)) if isinstance(row_id, str | int | float) else ""


def names_of(cells: list[str]) -> list[str]:
    return [" ".join(cell.replace("_", " ").lstrip("\ufeff").lower().split()) for cell in cells]


def _header(line: str, text_column: str) -> _Header | None:
    (wanted,) = names_of([text_column])
    if wanted.partition(" ")[0] not in line.lower():
        return None
    for separator in _SEPARATORS:
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
        if wanted in (names := names_of(cells)):
            return _Header(separator, names)
    return None


def places(names: list[str], columns: Columns) -> tuple[int, int | None]:
    text, row_id = names_of(list(columns))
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
    return "" if _SURROGATE.search(row_id) else row_id.strip()


def _undecoded(text: str, row_id: str) -> Rejection:
    byte = ord(next(_UNDECODED.finditer(text))[0]) - 0xDC00
    detail = f"byte 0x{byte:02X} is not in the character set; set --charset, such as cp1252"
    return Rejection(Reason.BAD_CHARSET, f"{detail} or utf-16", row_id)
