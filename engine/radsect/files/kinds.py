"""The one judge of what an input is, for the commands, the HTTP API and the Python API."""

import codecs
import re
from typing import Literal

from radsect.errors import Reason, Rejection
from radsect.files import tables
from radsect.hl7 import envelope
from radsect.report import DecodedMessage, Input, PlainText

Kind = Literal["auto", "hl7", "text", "csv", "jsonl"]

_BY_SUFFIX: dict[str, Kind] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_WHOLE_JSON = re.compile(r'\s*+(?:\[\s*+\{|\{[ \r]*+\n)\s*+"')
_NOT_TEXT = {
    b"%PDF-": "a PDF; save its text instead",
    b"PK\x03\x04": "a zip archive or an Office file; unpack it, or save it as CSV or text",
    b"\x1f\x8b": "compressed; unpack it first",
    b"\xd0\xcf\x11\xe0": "an Office file; save it as CSV or text",
}


def of_file(head: bytes, suffix: str, text_column: str, charset: str) -> Kind:
    """What a file is, from its first bytes and the ending of its name."""
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise Rejection(Reason.UNREADABLE_FILE, f"the file is {what}")
    text = codecs.getincrementaldecoder(charset)("surrogateescape").decode(head)
    if _WHOLE_JSON.match(text):
        raise Rejection(Reason.BAD_ROW, "the file is JSON, not JSON Lines; try jq -c '.[]' or '.'")
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if text.lstrip().startswith(('{"', '{ "')):
        return "jsonl"
    is_hl7 = envelope.is_hl7(head)
    # A pipe is CSV's separator too, and a message is never a table.
    if not (is_hl7 and "MSH" in text[:200]) and tables.has_header(text, text_column):
        return "csv"
    return "hl7" if is_hl7 else "text"


def in_text(plain: PlainText) -> list[Input]:
    """What a cell or a text file holds: one report, or HL7 messages."""
    try:
        data = plain.text.encode()
    except UnicodeEncodeError:
        return [unpaired_surrogate(plain.id)]
    if envelope.is_hl7(data):
        return [DecodedMessage(message, plain.id) for message in envelope.split(data)]
    return [plain]


def unpaired_surrogate(row_id: str = "") -> Rejection:
    return Rejection(Reason.BAD_CHARSET, "the text holds an unpaired surrogate", row_id)
