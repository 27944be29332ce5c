"""Reads reports from the sheets of an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils.escape import unescape

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.files import archives, tables
from radsect.files.tables import Columns
from radsect.oru.markup import glyphs
from radsect.oru.markup.glyphs import Script
from radsect.oru.markup.page import Page
from radsect.report import PlainText

# Excel's own limits. It cuts longer text without a word.
_MOST_ROWS = 1_048_576
_LONGEST_CELL = 32_767
_CHUNK = 1 << 18
_SCRIPTS = {"superscript": Script.SUPER, "subscript": Script.SUB}

#: A row's sheet and number, and its report or why it has none.
Row = tuple[str, PlainText | Rejection]

# It warns of each feature that it would lose on saving, and nothing is saved here.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


def check_sizes(archive: zipfile.ZipFile, allowance: archives.Allowance) -> None:
    """Unpacks each part once, because openpyxl would hold whatever it unpacks to."""
    if sum(entry.file_size for entry in archive.infolist()) > limits.WORKBOOK_BYTES:
        raise limits.too_large(
            "bytes in an unpacked workbook; save it as CSV", limits.WORKBOOK_BYTES
        )
    for entry in archive.infolist():
        if entry.filename.endswith("styles.xml") and entry.file_size > limits.WORKBOOK_STYLE_BYTES:
            raise limits.too_large("bytes of styles; save it as CSV", limits.WORKBOOK_STYLE_BYTES)
        part, before = archives.zip_content(archive, entry, allowance), b""
        while chunk := part.read(_CHUNK):
            # openpyxl gives such text without its formatting. Excel keeps it in another part.
            if "worksheets/" in entry.filename and b"<strike" in before + chunk:
                detail = "a sheet has struck-out text that cannot be read; save it again in Excel"
                raise Rejection(Reason.UNREADABLE_FILE, detail)
            before = chunk[-10:]


def rows(file: IO[bytes], columns: Columns) -> Iterator[Row]:
    """The rows of each sheet that has the text column."""
    try:
        book = openpyxl.load_workbook(
            file, read_only=True, data_only=True, keep_links=False, rich_text=True
        )
        has_header = False
        for number, sheet in enumerate(book.worksheets, 1):
            sheet.reset_dimensions()  # Some writers declare one cell, whatever the sheet holds.
            numbered = enumerate(islice(sheet.iter_rows(), _MOST_ROWS), 1)
            if names := _header(numbered, columns):
                has_header = True
                for row, report in _reports(numbered, names, columns):
                    yield f"sheet {number}, row {row}", report
    except (Rejection, MemoryError):
        raise
    except Exception:  # openpyxl raises built-in errors of every kind on a damaged file.
        detail = "the workbook is damaged; save it again, or as CSV"
        raise Rejection(Reason.UNREADABLE_FILE, detail) from None
    if not has_header:
        raise tables.no_header(columns)


def _header(numbered: Iterator[tuple[int, Any]], columns: Columns) -> list[str]:
    (wanted,) = tables.names_of([columns.text])
    for _, cells in islice(numbered, tables.MOST_TITLE_LINES):
        if wanted in (names := _names(cells)):
            return names
    return []


def _names(cells: Any) -> list[str]:
    return tables.names_of([str(cell.value or "")[:100] for cell in cells])


def _reports(
    numbered: Iterator[tuple[int, Any]], names: list[str], columns: Columns
) -> Iterator[tables.Row]:
    text_at, id_at = tables.places(names, columns)
    for number, cells in numbered:
        row_names = _names(cells)
        if not any(row_names) or row_names[: len(names)] == names:
            continue
        row_id = _id(cells[id_at]) if id_at is not None and id_at < len(cells) else ""
        yield (
            number,
            _report(cells[text_at], row_id) if text_at < len(cells) else PlainText("", row_id),
        )


def _id(cell: Any) -> str:
    """As the cell shows it: 7 with the format 000 is 007."""
    value = cell.value
    if isinstance(value, int | float) and value == int(value):
        is_padded = not cell.number_format.strip("0")
        return str(int(value)).zfill(len(cell.number_format) if is_padded else 0)
    return "" if value is None else str(value).strip()


def _report(cell: Any, row_id: str) -> PlainText | Rejection:
    if cell.value is None:
        return PlainText("", row_id)
    if cell.data_type in ("e", "n", "b", "d"):
        return Rejection(Reason.BAD_ROW, "the cell holds a number or an error, not text", row_id)
    text = unescape(str(cell.value))
    if len(text) == _LONGEST_CELL:
        detail = f"the text ends at Excel's limit of {_LONGEST_CELL:,} characters; export it as CSV"
        return Rejection(Reason.INCOMPLETE, detail, row_id)
    if isinstance(cell.value, CellRichText):
        return PlainText(_as_shown(cell.value, cell.font), row_id)
    return PlainText("" if cell.font.strike else text, row_id)


def _as_shown(runs: CellRichText, cell_font: Any) -> str:
    page = Page()
    for run in runs:
        font = getattr(run, "font", None) or cell_font
        symbols = glyphs.of_font(getattr(font, "rFont", None) or "") or {}
        for number, line in enumerate(unescape(str(run)).replace("\r\n", "\n").split("\n")):
            if number:
                page.end_line()
            if font.strike:
                page.leave_out()
            else:
                page.write(line.translate(symbols), _SCRIPTS.get(font.vertAlign, Script.LEVEL))
    return page.text()
