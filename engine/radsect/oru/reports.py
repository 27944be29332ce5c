"""Reads the reports out of an ORU or MDM message: whose they are, of what exam, and their text."""

import hashlib
import re
from collections import Counter
from datetime import tzinfo
from functools import lru_cache

from radsect import hl7
from radsect.errors import Reason, Rejection
from radsect.hl7 import times
from radsect.oru import exams, obx, orders
from radsect.oru.orders import Order
from radsect.oru.statuses import status_of
from radsect.report import WITHDRAWN, Coding, Exam, Outcome, Report, Result
from radsect.site import Site

_REPORT_TYPES = ("ORU", "MDM")
_MESSAGE_TYPE = re.compile(r"[A-Z][A-Z0-9]{2}")
# TXA-2, HL7 table 0270, without diagnostic imaging.
_OTHER_DOCUMENTS = frozenset("AR CD CN DS ED HP OP PC PH PN PR SP TS".split())
_POINTS_AT_ATTACHMENT = re.compile(
    r"\b(?:attach\w+|pdf|enclosed|embedded|scanned (?:report|document)"
    r"|(?:see|refer to) (?:the )?(?:\w+ )?(?:report|document))\b",
    re.IGNORECASE,
)
_LONGEST_POINTER = 200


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
    found, txa = orders.group(message)
    contents = [obx.gather(order.lines, syntax) for order in found]
    if len(found) > 1:
        linkable = [
            index
            for index, (order, content) in enumerate(zip(found, contents, strict=True))
            if _may_be_linked(order, content, txa, syntax, site)
        ]
        orders.share_text(found, contents, linkable)
    read: list[Report | Result] = []
    for order, content in zip(found, contents, strict=True):
        report = _report(order, content, txa, message, site)
        read.append(
            _not_radiology(report.exam, order, content, txa, syntax)
            or _refusal(report, content)
            or report
        )
    return _told_apart(read) if len(read) > 1 else read


def _may_be_linked(
    order: Order, content: obx.Content, txa: hl7.Segment, syntax: hl7.Syntax, site: Site
) -> bool:
    status = status_of(syntax.first(order.obr, 25).upper(), (), site.statuses)
    exam = exams.classify(_codings(hl7.field(order.obr, 4), syntax), site.chest_ct_codes)
    return status not in ("cancelled", "registered") and not _not_radiology(
        exam, order, content, txa, syntax
    )


def _report(
    order: Order, content: obx.Content, txa: hl7.Segment, message: hl7.Message, site: Site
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

    completion = syntax.first(txa, 17).upper()
    status = status_of(syntax.first(obr, 25).upper(), content.statuses, site.statuses, completion)
    if txa and (syntax.first(txa, 19) == "CA" or "T11" in syntax.components(msh[9])):
        status = "cancelled"
    return Report(
        id=report_id(facility, patient, number, placer),
        text=content.text,
        exam=exams.classify(codes, site.chest_ct_codes),
        status=status,
        marks=tuple(content.marks),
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


def _accession(order: Order, syntax: hl7.Syntax, site: Site) -> str:
    for place in site.accession_fields:
        if value := syntax.first(order.obr if place[:3] == "OBR" else order.orc, int(place[4:])):
            return value
    return ""


@lru_cache(maxsize=1024)
def _codings(value: str, syntax: hl7.Syntax) -> tuple[Coding, ...]:
    """OBR-4's code and its alternate."""
    parts = syntax.components(value) + [""] * 5
    return tuple(Coding(*parts[at : at + 3]) for at in (0, 3) if parts[at] or parts[at + 1])


def _not_radiology(
    exam: Exam, order: Order, content: obx.Content, txa: hl7.Segment, syntax: hl7.Syntax
) -> Result | None:
    """The evidence, if any, that an OBR is no radiology report."""
    if exam is Exam.CHEST_CT:
        return None
    service = syntax.first(order.obr, 24).upper()
    if service in exams.NON_IMAGING_SERVICES:
        return _skipped("not-radiology", "OBR-24 names another service")
    if exam is Exam.OTHER_IMAGING or service in exams.IMAGING_SERVICES:
        return None
    names_ct = exams.names_ct(_codings(hl7.field(order.obr, 4), syntax))
    if orders.has_heading(content) or (names_ct and (content.text or content.attachment)):
        return None
    if syntax.first(txa, 2) in _OTHER_DOCUMENTS:
        return _skipped("not-radiology", "TXA-2 names another kind of document")
    if content.has_results and not content.has_prose:
        return _skipped("not-radiology", "it holds coded or numeric results and no report")
    return None


def _refusal(report: Report, content: obx.Content) -> Result | None:
    """Why an exam's text cannot be had, if it cannot."""
    if content.rejection:
        return Result.rejected(content.rejection)
    if content.attachment and report.status not in WITHDRAWN and not _has_report(content):
        kind = "a PDF" if content.attachment is Reason.PDF_ONLY else "an attachment"
        detail = f"the report is only {kind}; have the sender include its text"
        return Result.rejected(Rejection(content.attachment, detail))
    return None


def _has_report(content: obx.Content) -> bool:
    """Whether the text beside an attachment is more than a title, or a note that points at it."""
    text = content.text
    if len(text) >= _LONGEST_POINTER or orders.has_heading(content):
        return True
    is_title = len(text.split()) < 4 and not text.endswith(".")
    return content.has_prose and not is_title and not _POINTS_AT_ATTACHMENT.search(text)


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
