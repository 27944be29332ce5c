"""The one judge of what an input is, for the commands, the HTTP API and the Python API."""

import codecs
import re
from typing import Literal

from radsect.errors import Reason, Rejection
from radsect.files import tables
from radsect.hl7 import envelope
from radsect.oru.markup import html_syntax
from radsect.report import DecodedMessage, Input, PlainText

Kind = Literal["auto", "hl7", "text", "html", "csv", "jsonl"]

_BY_SUFFIX: dict[str, Kind] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".html": "html",
    ".htm": "html",
}
_BY_MEDIA_TYPE: dict[str, Kind] = {
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
    "text/html": "html",
}
_JSON = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"|\s*+\[\s*+\]\s*+\Z')
_NOT_TEXT = {
    re.compile(rb"\s*+%PDF-"): "a PDF; save its text instead",
    re.compile(rb"\xd0\xcf\x11\xe0"): "an old or encrypted Office file; save it as CSV or text",
    re.compile(rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18"): (
        "packed with 7-Zip, RAR, Zstandard or LZ4; unpack it first"
    ),
    re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*"): "a picture",
    re.compile(rb"(?s).{128}DICM\x02\x00"): "DICOM; save the report as text",
    re.compile(rb"PAR1\x15|SQLite format 3\x00"): "a database; export it as CSV",
}
# NULs pad some files, but not between each two letters.
_HALVES_OF_CHARACTERS = re.compile(r"(?s).{0,3}(?:[^\x00]\x00){3}")
_NUL_PADDING = re.compile(r"(?<!\x00)\x00++(?![^\r\n])")
_OFFICE_PARTS = ("[Content_Types].xml", "mimetype")


def is_workbook(names_in_zip: list[str]) -> bool:
    """Whether a zip is an Excel workbook. Any other office document is refused."""
    if "xl/workbook.xml" in names_in_zip:
        return True
    if any(part in names_in_zip for part in _OFFICE_PARTS):
        raise _unreadable("an office document other than .xlsx; save it as RTF, CSV or text")
    return False


def of_media_type(content_type: str) -> Kind:
    return _BY_MEDIA_TYPE.get(content_type.partition(";")[0].strip().lower(), "auto")


def of_file(head: bytes, suffix: str, named: Kind, text_column: str, charset: str) -> Kind:
    """What a file is, from its first bytes and the ending of its name, unless the user named it."""
    for start, what in _NOT_TEXT.items():
        if start.match(head):
            raise _unreadable(what)
    text = codecs.getincrementaldecoder(charset)("surrogateescape").decode(head)
    if _HALVES_OF_CHARACTERS.match(text):
        raise Rejection(Reason.BAD_CHARSET, "the file seems to be UTF-16; set --charset utf-16")
    if named != "auto":
        return named
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if _JSON.match(text):
        return "jsonl"
    if html_syntax.is_xml(text):
        raise _unreadable("XML; save its reports as HL7, CSV or text")
    is_hl7 = envelope.is_hl7(head)
    # A pipe is CSV's separator too, and a message is never a table.
    if not (is_hl7 and "MSH" in text[:200]) and tables.has_header(text, text_column):
        return "csv"
    if is_hl7:
        return "hl7"
    return "csv" if tables.is_table(text) else "text"


def _unreadable(what: str) -> Rejection:
    return Rejection(Reason.UNREADABLE_FILE, f"the file is {what}")


def in_text(plain: PlainText) -> list[Input]:
    """What a cell or a text file holds: one report, or HL7 messages."""
    try:
        data = plain.text.encode()
    except UnicodeEncodeError:
        return [unpaired_surrogate(plain.id)]
    if envelope.is_hl7(data):
        return [DecodedMessage(message, plain.id) for message in envelope.split(data)]
    if "\x00" not in plain.text:
        return [plain]
    text = _NUL_PADDING.sub("", plain.text)
    if "\x00" in text:
        detail = "the text holds NUL bytes; is it binary, or is --charset utf-16 needed?"
        return [Rejection(Reason.BAD_CHARSET, detail, plain.id)]
    return [PlainText(text, plain.id)]


def unpaired_surrogate(row_id: str = "") -> Rejection:
    return Rejection(Reason.BAD_CHARSET, "the text holds an unpaired surrogate", row_id)
