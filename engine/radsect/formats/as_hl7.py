"""The sectioned report as an ORU^R01, for a RIS that speaks no FHIR. docs/mllp.md shows one."""

import hashlib
import re
from collections.abc import Iterator
from itertools import pairwise

from radsect import hl7
from radsect.errors import Rejection
from radsect.formats import Format, as_text
from radsect.report import SECTIONS, Part, Report, Result, Status

_DELIMITERS = "^~\\&"
_SYNTAX = hl7.Syntax("|", _DELIMITERS, "utf-8")
_NULL = '""'
_VERSION = re.compile(r"2\.(?:3|3\.1|4|5|5\.1|6|7|7\.1|8|8\.1|8\.2|9)")
_NEEDS_ESCAPES = re.compile(r"[|^~\\&\x00\x0b\r\x1c]")

# The last version in which MSH-7 is optional. The same input must give the same bytes.
_PLAIN_MSH = "MSH||^~\\&|RADSECT||||||||P|2.3.1".split("|")
_STUDY = "18748-4^Diagnostic imaging study^LN"
_PART_CODES = {
    Part.IMPRESSION: "19005-8^Impression^LN",
    Part.ADDENDUM: "55107-7^Addendum^LN",
    Part.HISTORY: "11329-0^History^LN",
}
_NOTICE = "notice^Notice^99RADSECT"
_TITLE_CODES = {title: f"{slug}^{title}^99RADSECT" for slug, title in SECTIONS.items()}
_TITLE_CODES["Conclusion"] = "conclusion^Conclusion^99RADSECT"

#: OBR-25 and OBX-11. Where table 0123 has no letter, OBX-11 alone says it.
_LETTERS: dict[Status, tuple[str, str]] = {
    "registered": ("I", "I"),
    "partial": ("R", "S"),
    "preliminary": ("P", "P"),
    "final": ("F", "F"),
    "amended": ("", "A"),
    "corrected": ("C", "C"),
    "appended": ("", "B"),
    "cancelled": ("X", "X"),
    "entered-in-error": ("", "W"),
    "unknown": ("", _NULL),
}


def render(result: Result) -> bytes:
    report = result.report
    if not (report and result.published):
        return b""
    msh, pid, orc, obr = _carried_on(report)
    obr = _order(obr, report)
    if hl7.field(msh, 12) == "2.3":
        obr = _filled(obr, {27: "1"})  # Only that version requires the quantity.
    segments = [segment for segment in (_patient(pid), _control(orc), obr) if segment]
    lines = ["|".join(segment).rstrip("|") for segment in segments]
    for identifier, status, block in _blocks(result, report):
        for line in block:
            # OBX-1 has room for four digits.
            number = len(lines) - len(segments) + 1
            set_id = number if number < 10_000 else ""
            lines.append(f"OBX|{set_id}|TX|{identifier}|{number}|{_text(line)}||||||{status}")
    body = "\r".join(lines).encode() + b"\r"
    return "|".join(_header(msh, report, body)).encode() + b"\r" + body


def _carried_on(report: Report) -> list[hl7.Segment]:
    """Copies of the MSH, PID, ORC and OBR, in the standard delimiters and UTF-8."""
    if report.envelope is None:
        return [_PLAIN_MSH, [], [], ["OBR", "", _text(report.row_id), *[""] * 21, "RAD"]]
    syntax, segments = report.envelope
    is_standard = segments[0][1:3] == ["|", _DELIMITERS]
    return [
        list(segment)
        if is_standard and (whole := "".join(segment)).isprintable() and "\\X" not in whole
        else [_rewritten(value, syntax) for value in segment]
        for segment in segments
    ]


def _rewritten(value: str, syntax: hl7.Syntax) -> str:
    def leaf(piece: str) -> str:
        try:
            return _SYNTAX.escaped(syntax.unescape(piece))
        except Rejection:
            return _SYNTAX.escaped(piece)

    return "~".join(
        "^".join(
            "&".join(map(leaf, component.split(syntax.subcomponent)))
            for component in repetition.split(syntax.component)
        )
        for repetition in value.split(syntax.repetition)
    )


def _filled(segment: hl7.Segment, required: dict[int, str]) -> hl7.Segment:
    filled = segment + [""] * (max(required) + 1 - len(segment))
    for number, value in required.items():
        filled[number] = filled[number] or value
    return filled


def _header(msh: hl7.Segment, report: Report, body: bytes) -> hl7.Segment:
    msh = _filled(msh[:18], {11: "P", 18: "UNICODE UTF-8"})
    version = msh[12].partition("^")[0]
    if not _VERSION.fullmatch(version):
        msh[12] = version = "2.5.1"
    if version >= "2.4":
        msh[7] = msh[7] or _NULL
    msh[9] = "ORU^R01" if version == "2.3" else "ORU^R01^ORU_R01"
    # A receiver drops a control id that it has seen, and one message can give several. But with
    # no order number, the control id is what identifies the report.
    if report.accession or report.placer_order or not msh[10]:
        msh[10] = hashlib.sha256("|".join(msh).encode() + body).hexdigest()[:20]
    msh[8] = msh[13] = msh[14] = ""  # These belong to the link that the original came over.
    return ["MSH", _DELIMITERS, *msh[3:]]


def _patient(pid: hl7.Segment) -> hl7.Segment:
    return pid and _filled(pid, {3: _NULL, 5: _NULL})


def _control(orc: hl7.Segment) -> hl7.Segment:
    return orc and ["ORC", "RE", *orc[2:]]


def _order(obr: hl7.Segment, report: Report) -> hl7.Segment:
    obr = _filled(obr, {4: _STUDY, 25: ""})
    obr[1] = "1"
    # A site's own letter stays, because its RIS knows it.
    if len(obr[25]) != 1 or report.status == "cancelled":
        obr[25] = _LETTERS[report.status][0]
    return obr


def _blocks(result: Result, report: Report) -> Iterator[tuple[str, str, list[str]]]:
    """OBX-3, OBX-11 and lines: the sections, then the whole text, so that none of it is lost."""
    order_letter, letter = _LETTERS[report.status]
    if not report.text:
        if not order_letter and report.status != "unknown":
            yield _NOTICE, letter, ["The message has no text."]
        return
    if result.model:
        review = [f"Needs review: {', '.join(result.review)}."] if result.review else []
        notice = f"Sectioned by AI (radsect model {result.model.version}). The report follows."
        yield _NOTICE, letter, [notice, *review, ""]
        # Many systems show OBX-5 alone, so the titles are in the text too.
        for title, lines in as_text.blocks(result):
            yield _TITLE_CODES[title], letter, [f"{title.upper()}:", *lines, ""]
        yield _NOTICE, letter, ["ORIGINAL REPORT:"]
    marks = [(0, Part.BODY), *report.marks, (len(report.text) + 1, Part.BODY)]
    for (start, part), (end, _) in pairwise(marks):
        if start < end and start < len(report.text):
            lines = report.text[start : end - 1].split("\n")
            yield _PART_CODES.get(part, _STUDY), "D" if part is Part.DELETED else letter, lines


def _text(line: str) -> str:
    if line == _NULL:
        return "\\X2222\\"
    return _SYNTAX.escaped(line) if "\n" in line or _NEEDS_ESCAPES.search(line) else line


FORMAT = Format(render, "x-application/hl7-v2+er7; charset=utf-8")
