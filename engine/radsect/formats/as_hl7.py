"""The sectioned report as an ORU^R01, for a RIS that speaks no FHIR. docs/forward.md has more."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from radsect import hl7
from radsect.context import Interpretation
from radsect.formats import Format, as_text, fhir
from radsect.hl7 import writer
from radsect.hl7.writer import NULL
from radsect.oru.identifiers import OWN_SYSTEM
from radsect.oru.statuses import LETTERS
from radsect.report import Envelope, Part, Report, Result
from radsect.sections import SECTIONS

# The last version in which MSH-7 is optional. The same input must give the same bytes.
_PLAIN_MSH = "MSH||^~\\&|RADSECT||||||||P|2.3.1".split("|")
_STUDY = "18748-4^Diagnostic imaging study^LN"
_PART_CODES = {
    Part.IMPRESSION: "19005-8^Impression^LN",
    Part.ADDENDUM: "55107-7^Addendum^LN",
    Part.HISTORY: "11329-0^History^LN",
}
NOTICE = f"notice^Notice^{OWN_SYSTEM}"
_EMBOLISM = f"embolism^Pulmonary embolism^{OWN_SYSTEM}"
_TITLE_CODES = {title: f"{slug}^{title}^{OWN_SYSTEM}" for slug, title in SECTIONS.items()}
_TITLE_CODES["Conclusion"] = f"conclusion^Conclusion^{OWN_SYSTEM}"


class Block(NamedTuple):
    """Lines that share their OBX-3 and OBX-11."""

    identifier: str
    status: str
    lines: list[str]


def render(result: Result) -> bytes:
    report = result.report
    if not (report and result.published):
        return b""
    sent = _carried_on(report)
    order = sent._replace(orc=_control(sent.orc), obr=_order(sent.obr, report))
    written = body(order, blocks(result, report), report.interpretation)
    msh = header(sent.msh)
    # A receiver drops a control id that it has seen, and one message can give several. But with
    # no order number, the control id is what identifies the report.
    if report.accession or report.placer_order or not msh[10]:
        msh[10] = hashlib.sha256("|".join(msh).encode() + written).hexdigest()[:20]
    return writer.write([msh]).encode() + written


def body(envelope: Envelope, content: Iterable[Block], flag: Interpretation | None) -> bytes:
    """All of an ORU^R01 but its MSH. The envelope is in the standard delimiters."""
    pid = envelope.pid and writer.filled(envelope.pid, {3: NULL, 5: NULL})
    pv1 = envelope.pv1 and writer.filled(envelope.pv1, {2: "U"})
    orc, obr = envelope.orc, envelope.obr
    if hl7.field(envelope.msh, 12) == "2.3":
        # Only that version requires the quantity.
        orc, obr = orc and writer.filled(orc, {7: "1"}), writer.filled(obr, {27: "1"})
    segments = [segment for segment in (pid, pv1, orc, obr) if segment]
    lines = [(block, line) for block in content for line in block.lines]
    for number, (block, line) in enumerate(lines, 1):
        set_id = str(number) if number < 10_000 else ""  # OBX-1 has room for four digits.
        start = ["OBX", set_id, "TX", block.identifier, str(number), writer.text(line)]
        segments.append([*start, "", "", flag or "", "", "", block.status])
    return writer.write(segments).encode()


def _carried_on(report: Report) -> Envelope:
    """The segments that the report came with, or stand-ins for plain text."""
    if report.envelope is None:
        obr = ["OBR", "", writer.text(report.row_id), *[""] * 21, "RAD"]
        return Envelope(writer.STANDARD, _PLAIN_MSH, [], [], [], obr)
    return report.envelope.standardised()


def header(msh: hl7.Segment) -> hl7.Segment:
    """An MSH made fit for an ORU^R01 in UTF-8, of the same version if that is possible."""
    msh = writer.filled(msh[:18], {11: "P", 18: "UNICODE UTF-8"})
    version = msh[12].partition("^")[0]
    if version not in writer.VERSIONS or not writer.is_at_least(version, "2.3"):
        msh[12] = version = writer.USUAL_VERSION
    if writer.is_at_least(version, "2.4"):
        msh[7] = msh[7] or NULL
    msh[9] = "ORU^R01" if version == "2.3" else "ORU^R01^ORU_R01"
    msh[8] = msh[13] = msh[14] = ""  # These belong to the link that the original came over.
    return ["MSH", "|", writer.DELIMITERS, *msh[3:]]


def _control(orc: hl7.Segment) -> hl7.Segment:
    return orc and ["ORC", "RE", *orc[2:]]


def _order(obr: hl7.Segment, report: Report) -> hl7.Segment:
    obr = writer.filled(obr, {4: _STUDY, 25: ""})
    obr[1] = "1"
    # A site's own letter stays, because its RIS knows it.
    if len(obr[25]) != 1 or report.status == "cancelled":
        obr[25] = LETTERS[report.status][0]
    return obr


def blocks(result: Result, report: Report) -> Iterator[Block]:
    """The sections, then the whole text, so that none of it is lost."""
    order_letter, letter = LETTERS[report.status]
    if not report.text:
        if not order_letter and report.status != "unknown":
            yield Block(NOTICE, letter, [fhir.NO_TEXT])
        return
    if result.embolism:
        yield Block(_EMBOLISM, letter, [fhir.embolism_line(result)])
    if result.model:
        review = [f"Needs review: {', '.join(result.review)}."] if result.review else []
        notice = f"Read by AI (radsect model {result.model.version}). The report follows."
        yield Block(NOTICE, letter, [notice, *review, ""])
        # Many systems show OBX-5 alone, so the titles are in the text too.
        for title, lines in as_text.blocks(result):
            if title in _TITLE_CODES:
                yield Block(_TITLE_CODES[title], letter, [f"{title.upper()}:", *lines, ""])
        yield Block(NOTICE, letter, ["ORIGINAL REPORT:"])
    marks = [(0, Part.BODY), *report.marks, (len(report.text) + 1, Part.BODY)]
    for (start, part), (end, _) in pairwise(marks):
        if start < end and start < len(report.text):
            lines = report.text[start : end - 1].split("\n")
            status = "D" if part is Part.DELETED else letter
            yield Block(_PART_CODES.get(part, _STUDY), status, lines)


FORMAT = Format(render, "x-application/hl7-v2+er7; charset=utf-8")
