import base64
import textwrap

import pytest

from tests.hl7.test_message import with_delimiters
from tests.support.messages import REPORT, escape, lines, message, msh, obr, obx, pid
from tests.support.reading import exam, fates, text

HEAD = r"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fswiss\fcharset0 Arial;}}{\*\generator W;}\f0 "
RTF = HEAD + r"{\b FINDINGS:}\par There is {\b no} clot \{x\}.\par\pard L\'f6fgren \u8804? 4.\par}"
PLAIN = "FINDINGS:\nThere is no clot {x}.\nLöfgren ≤ 4."
TEXT, PDF = "^TEXT^PLAIN^Base64^", "^AP^PDF^Base64^"


def encoded(words, charset="utf-8"):
    return base64.b64encode(words.encode(charset)).decode()


def cut(value, width):
    return [value[at : at + width] for at in range(0, len(value), width)]


A_PDF = encoded("%PDF-1.4 " + "binary " * 40)


@pytest.mark.parametrize(
    "segments",
    [
        [obx(RTF, "FT")],
        [obx(escape(RTF), "FT")],
        [obx(RTF, "RTF")],
        [obx(RTF, "ED")],
        [obx(RTF.replace(r"\par ", r"\par~"))],
        [obx(RTF.replace(r"\par ", "\\par\r\n"))],
        [obx(escape(RTF).replace("par ", "par\\X0D0A\\"))],
        [obx(line) for line in RTF.replace(r"\par ", "\\par\n").split("\n")],
        lines(RTF.replace(r"\par ", "\\par\n")),
        [obx(f"^TEXT^RTF^A^{escape(RTF)}", "ED")],
        [obx(f"^application^rtf^Base64^{encoded(RTF)}", "ED")],
        [obx(f"^AP^Octet-stream^Base64^{encoded(RTF)}", "ED")],
        [obx(encoded(RTF))],
        [obx(TEXT + encoded(RTF + "\x00"), "ED")],
    ],
)
def test_rtf_is_read_however_it_is_carried(segments):
    assert text(*segments) == PLAIN


@pytest.mark.parametrize("width", range(20, 100))
def test_rtf_may_be_cut_at_any_width(width):
    ways = [cut(RTF, width), cut(escape(RTF), width), map(escape, cut(RTF, width))]
    if width >= 64 or len(RTF) > 3 * width:
        assert [text(*map(obx, pieces)) for pieces in ways] == [PLAIN] * 3
    pieces = cut(escape(RTF), width)
    assert text("OBX|1|FT|x||" + pieces[0], *(f"ADD|{piece}" for piece in pieces[1:])) == PLAIN


@pytest.mark.parametrize("word", ["No", "no"])
def test_word_after_a_paragraph_mark_is_not_swallowed(word):
    assert text(obx(HEAD + r"Clear.\par"), obx(word + " clot.}")) == f"Clear.\n{word} clot."


def test_raw_rtf_keeps_hl7_escapes_and_tildes():
    assert text(obx(HEAD + r"Heart \T\ lungs, ~5\~mm, ~ 6.}")) == "Heart & lungs, ~5 mm, ~ 6."


def test_rtf_table_is_a_line_for_each_row():
    rows = r"\cellx900 Lungs:\cell Clear\cell\row Pleura:\cell Dry\cell\row}"
    assert text(obx(HEAD + rows)) == "Lungs:\tClear\nPleura:\tDry"


def test_rtf_with_other_delimiters():
    data = with_delimiters(exam(obx(r"RTF \T\ more}")), "!@*$%")
    assert fates(data.replace(b"RTF", RTF[:-1].encode())) == [PLAIN + "\n% more"]


def test_text_around_and_between_rtf_documents_is_kept():
    sent = [obx("Title"), obx(f"Part~{HEAD}One.}}~{HEAD}Two.}} Signed"), obx("End"), obx("Page")]
    assert text(*sent).split() == ["Title", "Part", "One.", "Two.", "Signed", "End", "Page"]


def test_rtf_fonts_choose_the_character_set_and_links_keep_their_words():
    fonts = r"{\rtf1{\fonttbl{\f0 Arial;}{\f1\fcharset204{\*\panose 02} Arial Cyr;}}"
    link = r'{\field{\*\fldinst{HYPERLINK "https://pacs.example"}}{\fldrslt{\ul image 4}}}'
    assert text(obx(fonts + r"{\f1\'e4}{\f0\'e4} " + link + ".}")) == "дä image 4."


@pytest.mark.parametrize(
    "value",
    [
        RTF[:-9],
        HEAD + r"One.}}\par Two.}",
        HEAD + r"\u99999999?}",
        TEXT + "not*base64",
        TEXT + encoded("Clot.", "utf-16-le"),
    ],
)
def test_damaged_document_is_rejected(value):
    assert fates(exam(obx(value, "ED"))) == ["bad-encoding"]


@pytest.mark.parametrize(
    "values",
    [
        [TEXT + encoded(REPORT)],
        [TEXT + encoded(REPORT.replace("\n", "\r\n")).rstrip("=")],
        ["RIS^text^plain; charset=utf-8^BASE64^" + encoded("\ufeff" + REPORT)],
        ["^TEXT^^Base64^" + encoded(REPORT)],
        ["^TEXT^Base64^" + encoded(REPORT)],
        [TEXT + "\\.br\\".join(cut(encoded(REPORT), 76))],
        [TEXT + "\r\n".join(cut(encoded(REPORT), 76))],
        cut(TEXT + encoded(REPORT), 50),
        [TEXT + piece for piece in cut(encoded(REPORT), 76)],
        [TEXT + piece for piece in cut(encoded(REPORT), 30)],
        [TEXT + encoded(line) for line in REPORT.split("\n")],
        [TEXT + encoded(REPORT), PDF + A_PDF],
        [PDF + A_PDF, TEXT + encoded(REPORT)],
    ],
)
@pytest.mark.parametrize("kind", ["ED", ""])
def test_encapsulated_text_is_read(values, kind):
    assert text(*(obx(value, kind) for value in values)) == REPORT


def test_encapsulated_text_may_be_hexadecimal_or_not_encoded():
    assert text(obx("^TEXT^PLAIN^Hex^" + REPORT.encode().hex(), "ED")) == REPORT
    for spelling in ("A", "ASCII", "None", ""):
        assert text(obx(f"^TEXT^PLAIN^{spelling}^" + REPORT.replace("\n", "~"), "ED")) == REPORT


HTML = "<html><body><p class='a b'>FINDINGS:</p><p><s>No</s> Clot &amp; fluid.</p></body></html>"


@pytest.mark.parametrize(
    "segments",
    [
        [obx(HTML, "FT")],
        [obx(escape(HTML), "HTML")],
        [obx(HTML, "ED")],
        lines(HTML.replace("<p", "\n<p").replace("; ", ";\n")),
        [obx(HTML.removeprefix("<html><body>").removesuffix("</body></html>"))],
        [obx(f"^TEXT^HTML^A^{escape(HTML)}", "ED")],
        [obx("^TEXT^HTML^A^FINDINGS:~<s>No</s> Clot \\T\\amp; fluid.", "ED")],
        [obx(f"^text^text/html^Base64^{encoded(HTML)}", "ED")],
        [obx(TEXT + encoded(HTML), "ED")],
        *([obx(piece) for piece in cut(escape(HTML), width)] for width in (11, 21, 64, 68)),
        *([obx(escape(piece)) for piece in cut(HTML, width)] for width in (11, 21, 64, 68)),
    ],
)
def test_html_is_read_however_it_is_carried(segments):
    assert text(*segments) == "FINDINGS:\nClot & fluid."


def test_text_around_an_html_document_is_kept():
    sent = [obx("CT <chest>"), obx(HTML), obx("Signed"), obx("End")]
    assert text(*sent) == "CT <chest>\nFINDINGS:\nClot & fluid.\nSigned\nEnd"


@pytest.mark.parametrize("document", [HTML, HEAD + r"FINDINGS:\par{\v No }Clot & fluid.}"])
def test_documents_are_read_in_a_file_and_in_a_cell(engine, document):
    for sent in (f"\n{document}\n", f'id,text\n1,"{document}"\n'):
        assert [one.report.text for one in engine.convert(sent)] == ["FINDINGS:\nClot & fluid."]


def test_encapsulated_text_is_in_the_messages_character_set():
    sent = obx(TEXT + encoded("75°", "latin-1"), "ED")
    assert fates(message(msh(f18="8859/1"), pid(), obr(), sent)) == ["75°"]
    assert fates(exam(sent)) == ["bad-charset"]


@pytest.mark.parametrize(
    "attached",
    [
        [obx(PDF + A_PDF, "ED")],
        [obx(PDF + A_PDF)],
        [obx(A_PDF)],
        [obx(piece) for piece in cut(A_PDF, 76)],
        [obx(piece, "ED") for piece in cut(A_PDF, 76)],
        [obx("^IM^JPEG^Base64^/9j/4AAQ", "ED")],
        [obx(TEXT + encoded(textwrap.fill(REPORT)), "ED")],
    ],
)
def test_other_renditions_stay_out_of_the_text(attached):
    assert text(*attached, *lines()) == text(*lines(), *attached) == REPORT


def test_one_word_line_after_a_pdf_is_text():
    assert text(obx(PDF + A_PDF[:80]), obx("FINDINGS"), obx("No clot.")) == "FINDINGS\nNo clot."


def test_attached_text_that_says_more_is_kept():
    assert text(obx("No clot."), obx(TEXT + encoded("One clot."), "ED")) == "No clot.\nOne clot."


@pytest.mark.parametrize(
    "beside",
    [
        [],
        [obx("")],
        [obx("Please see the attached report.")],
        [obx("Final report")],
        [obx("412", "NM", "DLP")],
        ["NTE|1||Patient moved."],
    ],
)
def test_report_that_is_only_a_pdf_is_rejected(beside):
    assert fates(exam(*beside, obx(PDF + A_PDF, "ED"))) == ["pdf-only"]


@pytest.mark.parametrize(
    "value",
    [
        "^TEXT^HTML^A^<embed src=report.pdf>",
        "^Text^text/xml^ASCII^<?xml version='1.0'?><ClinicalDocument/>",
        TEXT + encoded("<ClinicalDocument><text>No clot.</text></ClinicalDocument>"),
        "^AP^MSWORD^Base64^0M8R",
        "0M8R4KGx",
    ],
)
def test_report_in_another_format_is_rejected(value):
    assert fates(exam(obx(value, "ED"))) == ["attachment-only"]


def test_cancellation_with_only_a_pdf_still_arrives():
    assert fates(exam(obx(PDF + A_PDF, "ED"), f25="X")) == [""]


def test_ten_megabyte_pdf_beside_the_text_is_real_use():
    pdf = encoded("%PDF-" + "x" * 10 * 2**20)
    assert text(*lines(), obx(PDF + pdf, "ED")) == REPORT
    assert text(*lines(), *(f"OBX||ED|||{piece}" for piece in cut(pdf, 76))) == REPORT
