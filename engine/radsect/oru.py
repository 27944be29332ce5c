"""Reads the reports out of an ORU or MDM message: whose they are, of what exam, and their text."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import lru_cache
from itertools import chain

from radsect import exams, hl7, limits, obx, times
from radsect.errors import Reason, Rejection
from radsect.report import Coding, Exam, Outcome, Report, Result
from radsect.site import Site
from radsect.statuses import DOCUMENT_STATUSES, status_of

_REPORT_TYPES = ("ORU", "MDM")
_MESSAGE_TYPE = re.compile(r"[A-Z][A-Z0-9]{2}")
# TXA-2, HL7 table 0270, without diagnostic imaging.
_OTHER_DOCUMENTS = frozenset("AR CD CN DS ED HP OP PC PH PN PR SP TS".split())
_REPORT_HEADING = re.compile(r"\b(?:findings|impression|conclusion)\b", re.IGNORECASE)
_POINTS_AT_ATTACHMENT = re.compile(r"\b(?:attach\w+|pdf|enclosed|scanned)\b", re.IGNORECASE)
_LONGEST_POINTER = 120


@dataclass(slots=True)
class _Order:
    """An OBR, the segments that it inherits, and the OBX and NTE under it."""

    pid: hl7.Segment
    orc: hl7.Segment
    obr: hl7.Segment
    lines: list[hl7.Segment] = field(default_factory=list)


def report_id(*identifiers: str) -> str:
    """The id that all versions of a report share."""
    digest = hashlib.sha256("\x1f".join(identifiers).encode("utf-8", "surrogatepass"))
    return f"rs-{digest.hexdigest()[:32]}"


def patient_id(pid: hl7.Segment, syntax: hl7.Syntax) -> str:
    """The PID-3 repetition typed MR, else the first. Old versions may fill only PID-2."""
    repetitions = hl7.field(pid, 3).split(syntax.repetition, 100)
    identifiers = [found for found in map(syntax.components, repetitions) if found[0]]
    for identifier in identifiers:
        if hl7.field(identifier, 4).upper() == "MR":
            return identifier[0]
    return identifiers[0][0] if identifiers else syntax.first(pid, 2)


def read(data: bytes, site: Site, charset: str = "") -> list[Report | Result]:
    """A report for each OBR, or the result that takes its place. Never an empty list.

    `charset` overrules MSH-18, for a message that has been decoded once already.
    """
    try:
        header = hl7.read_header(data)
        message_type = header.syntax.first(header.segments[0], 9).upper()[:3]
        if not _MESSAGE_TYPE.fullmatch(message_type):
            raise Rejection(Reason.BAD_HEADER, "MSH-9 does not hold a message type")
        if message_type not in _REPORT_TYPES:
            return [_skipped("message-type", "MSH-9 is neither ORU nor MDM")]
        return _reports(hl7.read(data, charset or hl7.charset_of(header, site.charset)), site)
    except Rejection as rejection:
        return [Result.rejected(rejection)]


def _reports(message: hl7.Message, site: Site) -> list[Report | Result]:
    syntax = message.syntax
    orders, txa = _orders(message)
    contents = [obx.gather(order.lines, syntax) for order in orders]
    if len(orders) > 1:
        _share_text(orders, contents, syntax)
    read: list[Report | Result] = []
    for order, content in zip(orders, contents, strict=True):
        report = _report(order, content, txa, message, site)
        read.append(_refusal(report, order, content, txa, syntax) or report)
    return _told_apart(read) if len(read) > 1 else read


def _orders(message: hl7.Message) -> tuple[list[_Order], hl7.Segment]:
    """The message's orders, and its TXA if it has one."""
    orders: list[_Order] = []
    pid: hl7.Segment = []
    orc: hl7.Segment = []
    txa: hl7.Segment = []
    lines: list[hl7.Segment] = []  # Those before a patient's first OBR belong to no exam.
    unplaced = [lines]
    for segment in message.segments:
        name = segment[0]
        if name == "OBX" or name == "NTE":
            lines.append(segment)
        elif name == "OBR":
            orders.append(_Order(pid, orc, segment))
            lines, orc = orders[-1].lines, []
        elif name == "ORC":
            orc = segment
        elif name == "PID":
            pid, lines = segment, []
            unplaced.append(lines)
        elif name == "TXA":
            txa = segment
        elif name == "DSC" and any(segment[1:2]):
            raise Rejection(Reason.INCOMPLETE, "the message ends in DSC: its rest is missing")
    if message.syntax.first(message.segments[0], 14) and not orders:
        raise Rejection(Reason.INCOMPLETE, "MSH-14 marks a fragment whose start is missing")
    if len(orders) > limits.EXAMS:
        raise limits.too_large("OBR segments in a message", limits.EXAMS)
    if not orders and txa:
        return [_Order(pid, orc, _order_of_document(txa), lines)], txa
    if not orders:
        raise Rejection(Reason.NO_ORDER, "the message has no OBR segment")
    for line in chain.from_iterable(unplaced):
        if line[0] == "OBX" and hl7.field(line, 2) in ("TX", "FT") and hl7.field(line, 5):
            raise Rejection(Reason.NO_ORDER, "a text OBX stands before its patient's first OBR")
    return orders, txa


def _order_of_document(txa: hl7.Segment) -> hl7.Segment:
    """An MDM needs no OBR. Its TXA has the same facts in other places."""
    obr = ["OBR"] + [""] * 25
    obr[2] = hl7.field(txa, 14)
    obr[3] = hl7.field(txa, 15) or hl7.field(txa, 12)
    obr[4] = hl7.field(txa, 25) or hl7.field(txa, 2)
    obr[7] = hl7.field(txa, 4)
    obr[22] = hl7.field(txa, 8)
    obr[25] = DOCUMENT_STATUSES.get(hl7.field(txa, 17), "")
    return obr


def _share_text(orders: list[_Order], contents: list[obx.Content], syntax: hl7.Syntax) -> None:
    """Linked exams are read together, and one OBR carries the text for all of them."""
    written = [index for index, content in enumerate(contents) if content.text]
    for index, order in enumerate(orders):
        unreported = syntax.first(order.obr, 25).upper() in ("X", "O", "I", "S")
        own = contents[index]
        if own.text or own.attachment or own.has_results or unreported:
            continue
        same_patient = [other for other in written if orders[other].pid is order.pid]
        following = [other for other in same_patient if other > index]
        if following or len(same_patient) == 1:
            contents[index] = contents[(following or same_patient)[0]]
    if sum(len(content.text) for content in contents) > limits.TEXT_CHARACTERS:
        raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)


def _report(
    order: _Order, content: obx.Content, txa: hl7.Segment, message: hl7.Message, site: Site
) -> Report:
    syntax, msh, obr = message.syntax, message.segments[0], order.obr
    facility = next(filter(None, syntax.components(hl7.field(msh, 4))), "")
    patient = patient_id(order.pid, syntax)
    accession = _accession(order, syntax, site)
    placer = syntax.first(obr, 2) or syntax.first(order.orc, 2)
    # With nothing to tell two reports apart, the text does.
    number = accession or placer or syntax.first(msh, 10) or content.text
    codes = _codings(hl7.field(obr, 4), syntax)

    sent = syntax.first(msh, 7)
    zone: tzinfo = times.zone_of(sent) or site.timezone
    effective = times.to_fhir(syntax.first(obr, 7), zone)
    issued = times.to_fhir(syntax.first(obr, 22), zone)
    version_time = issued if issued and "T" in issued else times.to_fhir(sent, zone)

    status = status_of(syntax.first(obr, 25).upper(), content.statuses, site.statuses)
    if syntax.first(txa, 19) == "CA":
        status = "cancelled"
    return Report(
        id=report_id(facility, patient, number, placer),
        text=content.text,
        exam=exams.classify(codes, site.chest_ct_codes),
        status=status,
        marks=tuple(content.marks) if status != "entered-in-error" else (),
        codes=codes,
        facility=facility,
        patient_id=patient,
        accession=accession,
        placer_order=placer,
        effective=effective or "",
        issued=issued if issued and "T" in issued else "",
        version_time=version_time or issued or "",
        unreadable_time=None in (effective, issued, version_time),
        patient_system=site.patient_system,
        accession_system=site.accession_system,
        envelope=hl7.Message(syntax, [msh, order.pid, order.orc, obr]),
    )


def _accession(order: _Order, syntax: hl7.Syntax, site: Site) -> str:
    for place in site.accession_fields:
        if value := syntax.first(order.obr if place[:3] == "OBR" else order.orc, int(place[4:])):
            return value
    return ""


@lru_cache(maxsize=1024)
def _codings(value: str, syntax: hl7.Syntax) -> tuple[Coding, ...]:
    """OBR-4's code and its alternate."""
    parts = syntax.components(value) + [""] * 5
    return tuple(Coding(*parts[at : at + 3]) for at in (0, 3) if parts[at] or parts[at + 1])


def _refusal(
    report: Report, order: _Order, content: obx.Content, txa: hl7.Segment, syntax: hl7.Syntax
) -> Result | None:
    """Why an OBR gives no report, if it does not."""
    service = syntax.first(order.obr, 24).upper()
    if report.exam is Exam.UNKNOWN and service not in exams.IMAGING_SERVICES:
        if service in exams.NON_IMAGING_SERVICES:
            return _skipped("not-radiology", "OBR-24 names another service")
        if syntax.first(txa, 2) in _OTHER_DOCUMENTS and not _REPORT_HEADING.search(content.text):
            return _skipped("not-radiology", "TXA-2 names another kind of document")
        if content.has_results and not (content.has_prose or _REPORT_HEADING.search(content.text)):
            return _skipped("not-radiology", "it holds coded or numeric results and no report")
    elif report.exam is Exam.OTHER_IMAGING and service in exams.NON_IMAGING_SERVICES:
        return _skipped("not-radiology", "OBR-24 names another service")
    withdrawn = report.status in ("cancelled", "entered-in-error")
    if content.attachment and not withdrawn and not _has_report(content):
        kind = "a PDF" if content.attachment is Reason.PDF_ONLY else "an attachment"
        detail = f"the report is only {kind}; have the sender include its text"
        return Result.rejected(Rejection(content.attachment, detail))
    return None


def _has_report(content: obx.Content) -> bool:
    """Whether the text beside an attachment is more than a note that points at it."""
    if len(content.text) < _LONGEST_POINTER and _POINTS_AT_ATTACHMENT.search(content.text):
        return _REPORT_HEADING.search(content.text) is not None
    return content.has_prose or _REPORT_HEADING.search(content.text) is not None


def _skipped(reason: str, detail: str) -> Result:
    return Result(Outcome.SKIPPED, reason=reason, detail=detail)


def _told_apart(read: list[Report | Result]) -> list[Report | Result]:
    """OBRs of one message that share an id add their position, so neither replaces the other."""
    ids = Counter(item.id for item in read if isinstance(item, Report))
    return [
        item._replace(id=report_id(item.id, str(position)))
        if isinstance(item, Report) and ids[item.id] > 1
        else item
        for position, item in enumerate(read, 1)
    ]
