import io
import re
import zipfile

import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from radsect import limits
from tests.files.test_tables import rows
from tests.support.packing import workbook, zipped

SHEET = "xl/worksheets/sheet2.xml"
ONE_ROW = [["id", "text"], [7, "Clot."]]


def parts(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_each_sheet_with_the_text_column_is_read():
    first = [["Chest CTs"], [], [None, " ID", "Text"], [None, 1.0, "A_x000D_\nB"], [], [None, "b"]]
    second = [["text", "id"], ["C", "007"], ["Text", "Id"], ["#N/A", "d"], ["x" * 32_767, "e"]]
    assert rows(workbook(first, [["Notes"]], second)) == [
        *[("1", "A\r\nB"), ("b", "")],
        *[("007", "C"), ("d", "bad-row"), ("e", "incomplete")],
    ]


def test_workbook_without_the_text_column_is_refused():
    assert rows(workbook([["id", "report"], [1, "Clot."]])) == [("", "bad-row")]


def test_cells_are_read_as_they_are_shown():
    def change(sheet):
        sheet["A2"].number_format = "000"
        sheet["B2"].font = Font(strike=True)

    assert rows(workbook(ONE_ROW, change=change)) == [("007", "")]


def test_struck_out_words_in_a_cell_are_not_text():
    struck, raised = InlineFont(strike=True), InlineFont(vertAlign="superscript")
    runs = CellRichText(TextBlock(struck, "No "), "clot.\n10", TextBlock(raised, "3"))
    inline = workbook([["text"], [runs]])
    assert rows(inline) == [("", "unreadable-file")]

    # Excel keeps the same runs in its table of strings.
    saved = parts(inline)
    cell = re.search(rb't="inlineStr"><is>(<r>.*?)</is>', saved[SHEET], re.DOTALL)
    saved[SHEET] = saved[SHEET].replace(cell[0], b't="s"><v>0</v>')
    space = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    saved["xl/sharedStrings.xml"] = b'<sst xmlns="%b"><si>%b</si></sst>' % (space, cell[1])
    kind = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    listed = b'<Override PartName="/xl/sharedStrings.xml" ContentType="%b"/></Types>' % kind
    saved["[Content_Types].xml"] = saved["[Content_Types].xml"].replace(b"</Types>", listed)
    assert rows(zipped(saved)) == [("", "clot.\n10³")]


def test_declared_size_of_a_sheet_is_not_trusted():
    saved = parts(workbook(ONE_ROW))
    saved[SHEET] = saved[SHEET].replace(b'ref="A1:B2"', b'ref="A1"')
    assert rows(zipped(saved)) == [("7", "Clot.")]


def test_damaged_workbook_is_refused():
    saved = parts(workbook(ONE_ROW))
    assert rows(zipped(saved | {SHEET: saved[SHEET][:300]})) == [("", "unreadable-file")]


@pytest.mark.parametrize("limit", ["WORKBOOK_BYTES", "WORKBOOK_STYLE_BYTES"])
def test_workbook_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 1000)
    assert rows(workbook(ONE_ROW)) == [("", "too-large")]
