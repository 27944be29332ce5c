"""Reads the reports out of an ORU or MDM message: whose they are, of what exam, and their text."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from datetime import tzinfo
from functools import lru_cache

from radsect import hl7
from radsect.context import Identifier
from radsect.errors import Reason, Rejection
from radsect.exam import Exam, Modality
from radsect.hl7 import times
from radsect.oru import contexts, exams, imaging, obx, orders, own, patients
from radsect.oru.orders import Order
from radsect.oru.statuses import status_of
from radsect.report import (
    WITHDRAWN,
    Change,
    Coding,
    Envelope,
    Outcome,
    Report,
    Result,
    Review,
    Sign,
    Status,
)
from radsect.sections import Region
from radsect.site import Facility, Feed, Site

_REPORT_TYPES = ("ORU", "MDM")
_MESSAGE_TYPE = re.compile(r"[A-Z][A-Z0-9]{2}")
_ORDER_TYPES = ("ORM", "OMI", "OMG", "ORR", "ORI", "ORG")
# ORC-1, HL7 table 0119: a request to cancel, and the two ways of saying that it was done.
_CANCELLATIONS = ("CA", "OC", "CR")
_CANCELS = re.compile(rb"ORC[^\w\s](?:CA|OC|CR)\b")
_ADDENDUM_EVENTS = {"T05", "T06"}


def report_id(*identifiers: str) -> str:
    """The id that all versions of a report share."""
    digest = hashlib.sha256("\x1f".join(identifiers).encode("utf-8", "surrogatepass"))
    return f"rs-{digest.hexdigest()[:32]}"


def read(data: bytes, site: Site, charset: str = "") -> list[Report | Result]:
    """A report for each OBR, or the result that takes its place. Never an empty list.

    `charset` overrules MSH-18, for a message that has been decoded once already.
    """
    try:
        header = hl7.read_header(data)
        message_type = header.syntax.first(header.segments[0], 9).upper()[:3]
        if not _MESSAGE_TYPE.fullmatch(message_type):
            raise Rejection(Reason.BAD_HEADER, "MSH-9 does not hold a message type")
        feed = _facility(header, site).feed if site.facilities else site
        if not _is_admitted(header, feed):
            return [Result.skipped("not-production", "MSH-11 is not P; see --processing-ids")]
        escapes = _sent_as(header, feed) if charset else ""
        charset = charset or hl7.charset_of(header, feed.charset)
        if message_type in _REPORT_TYPES:
            return _reports(hl7.read(data, charset, escapes), feed)
        skipped = Result.skipped("message-type", "MSH-9 is neither ORU nor MDM")
        if message_type in _ORDER_TYPES and _CANCELS.search(data):
            cancelled = _cancelled_orders(hl7.read(data, charset, escapes), feed)
            return [skipped._replace(if_known=one) for one in cancelled] or [skipped]
        return [skipped]
    except Rejection as rejection:
        return [Result.rejected(rejection)]


def facility_of(data: bytes, site: Site) -> Facility:
    """Whose settings a message is read with, even if it is then rejected."""
    if site.facilities:
        with suppress(Rejection):
            return _facility(hl7.read_header(data), site)
    return Facility("", site)


def _facility(header: hl7.Message, site: Site) -> Facility:
    return site.facility(patients.facility_names(header.segments[0], header.syntax))


def _sent_as(header: hl7.Message, feed: Feed) -> str:
    """Decoding a message leaves its hexadecimal escapes in the sender's character set."""
    charset = hl7.charset_of(header, feed.charset)
    return "utf-8" if charset == "ascii" or charset.startswith("utf") else charset


def _is_admitted(header: hl7.Message, feed: Feed) -> bool:
    sent = header.syntax.first(header.segments[0], 11).upper()
    return sent in ("", "P", "PROD", "PRODUCTION") or sent in map(str.upper, feed.processing_ids)


def _reports(message: hl7.Message, feed: Feed) -> list[Report | Result]:
    syntax = message.syntax
    found, txa = orders.group(message)
    contents = [obx.gather(one.lines, syntax, syntax.first(one.obr, 4)) for one in found]
    reports = [_report(*pair, txa, message, feed) for pair in zip(found, contents, strict=True)]
    if len(found) > 1:
        linkable = [number for number, report in enumerate(reports) if _may_be_linked(report)]
        orders.share_text(found, contents, linkable)
        reports = [_report(*pair, txa, message, feed) for pair in zip(found, contents, strict=True)]
    read = [_refusal(*pair) or pair[0] for pair in zip(reports, contents, strict=True)]
    return _with_distinct_ids(read) if len(read) > 1 else read


def _cancelled_orders(message: hl7.Message, feed: Feed) -> list[Result]:
    """Each cancellation in an order message, as a version of the report that it may withdraw."""
    reports = [_report(order, obx.Content(), [], message, feed) for order in orders.placed(message)]
    return [
        Result(Outcome.SKIPPED, report)
        for report in reports
        if report.change is Change.CANCELS_ORDER and not own.is_own(report)
    ]


def _may_be_linked(report: Report) -> bool:
    is_other = report.sign in (Sign.OTHER_SERVICE, Sign.NOT_IMAGING)
    return report.status not in ("cancelled", "registered") and not is_other


def _report(
    order: Order, content: obx.Content, txa: hl7.Segment, message: hl7.Message, feed: Feed
) -> Report:
    syntax, msh, obr = message.syntax, message.segments[0], order.obr
    names = patients.facility_names(msh, syntax)
    facility = names[0] if names else ""
    authorities = [feed.patient_authority] if feed.patient_authority else names
    patient = patients.identify(order.pid, syntax, {name.upper() for name in authorities})
    accession = _accession(order, syntax, feed)
    placer = syntax.first(obr, 2) or syntax.first(order.orc, 2)
    # With nothing to tell two reports apart, the text does.
    number = accession.value or placer or syntax.first(msh, 10) or content.text
    codes = _codings(hl7.field(obr, 4), syntax)

    sent, signed = syntax.first(msh, 7), syntax.first(obr, 22)
    zone: tzinfo = times.zone_of(sent) or feed.timezone
    effective = times.to_fhir(syntax.first(obr, 7), zone)
    issued = times.to_fhir(signed, zone)
    is_timed = issued is not None and "T" in issued
    sent_time = times.to_fhir(sent, zone)
    version_time = issued if is_timed else sent_time

    amiss = {
        Review.UNREADABLE_TIME: None in (effective, issued, version_time),
        Review.CUT_OFF: content.seems_cut_off,
        Review.ATTACHMENT_LEFT_OUT: content.attachment is not None,
    }
    status, change = _status(order, content, txa, message, feed)
    report = Report(
        id=report_id(facility, patient.id, number, placer),
        text=content.text,
        exam=_exam(codes, feed),
        status=status,
        marks=tuple(content.marks),
        codes=codes,
        facility=facility,
        patient_id=patient.id,
        patient_authority=next(filter(None, patient.authority), ""),
        accession=accession.value,
        placer_order=placer,
        document=syntax.first(txa, 12),
        parent_document=syntax.first(txa, 13),
        effective=effective or "",
        issued=issued if issued and is_timed else "",
        version_time=version_time or issued or "",
        time_is_ambiguous=times.is_ambiguous(
            signed if is_timed else sent, version_time or "", zone
        ),
        sent=sent_time or "",
        change=change,
        attachment=content.attachment,
        review=tuple([reason for reason, holds in amiss.items() if holds]),
        patient_system=_patient_system(patient, feed),
        accession_system=accession.system,
        context=contexts.read(order, txa, content.interpretation, syntax, feed),
        envelope=Envelope(syntax, msh, order.pid, order.pv1, order.orc, obr),
    )
    has_only_results = content.has_results and not (
        content.has_prose or orders.has_heading(content)
    )
    service, document_type = syntax.first(obr, 24).upper(), syntax.first(txa, 2).upper()
    sign = imaging.sign_of(report, service, document_type, has_only_results)
    return report if sign is Sign.IMAGING else report._replace(sign=sign)


def _status(
    order: Order, content: obx.Content, txa: hl7.Segment, message: hl7.Message, feed: Feed
) -> tuple[Status, Change]:
    syntax = message.syntax
    letter, completion = syntax.first(order.obr, 25).upper(), syntax.first(txa, 17).upper()
    status = status_of(letter, content.statuses, feed.statuses, completion)
    events = set(syntax.components(message.segments[0][9])) if txa else set()
    if syntax.first(txa, 19) == "CA" or "T11" in events:
        return "cancelled", Change.NONE
    is_cancelled = syntax.first(order.orc, 1).upper() in _CANCELLATIONS
    is_order = syntax.first(message.segments[0], 9).upper()[:3] in _ORDER_TYPES
    if is_cancelled and (is_order or not (content.text or status in WITHDRAWN)):
        return "cancelled", Change.CANCELS_ORDER
    adds = (letter == "A" and letter not in feed.statuses) or events & _ADDENDUM_EVENTS
    if adds or status == "appended":
        return status, Change.ADDS
    return status, Change.REVISES if letter == "M" else Change.NONE


def _exam(codes: tuple[Coding, ...], feed: Feed) -> Exam:
    exam = exams.classify(codes)
    for coding in codes:
        if coding.code in feed.exam_codes:
            return feed.exam_codes[coding.code]
        if coding.code in feed.chest_ct_codes:
            return Exam(Modality.CT, exam.regions | Region.CHEST)
    return exam


def _accession(order: Order, syntax: hl7.Syntax, feed: Feed) -> Identifier:
    for place in feed.accession_fields:
        segment, number = order.obr if place[:3] == "OBR" else order.orc, int(place[4:])
        if value := syntax.first(segment, number):
            sent = contexts.entity(segment[number], syntax, feed.accession_system)
            return Identifier(value, sent.system if sent else feed.accession_system)
    return Identifier("")


def _patient_system(patient: patients.Patient, feed: Feed) -> str:
    """The configured system is the facility's own, so another authority's id does not get it."""
    is_named = feed.patient_authority and any(patient.authority)
    if is_named and feed.patient_authority.upper() not in patient.authority[:2]:
        return patient.system
    return feed.patient_system or patient.system


@lru_cache(maxsize=1024)
def _codings(value: str, syntax: hl7.Syntax) -> tuple[Coding, ...]:
    """OBR-4's code and its alternate."""
    parts = syntax.components(value) + [""] * 5
    return tuple(Coding(*parts[at : at + 3]) for at in (0, 3) if parts[at] or parts[at + 1])


def _refusal(report: Report, content: obx.Content) -> Result | None:
    """Why an exam's text cannot be had, or is not wanted."""
    if own.is_own(report):
        return Result.skipped("own-message", "radsect forwarded it, and it has come back")
    is_only_attached = report.attachment and not (content.has_prose or orders.has_heading(content))
    if not content.rejection and (not is_only_attached or report.status in WITHDRAWN):
        return None
    if report.sign is Sign.NOT_IMAGING:
        return imaging.not_radiology()
    return (
        Result.rejected(content.rejection) if content.rejection else imaging.only_attached(report)
    )


def _with_distinct_ids(read: list[Report | Result]) -> list[Report | Result]:
    """OBRs of one message that share an id add their position, so neither replaces the other."""
    ids = Counter(item.id for item in read if isinstance(item, Report))
    return [
        item._replace(id=report_id(item.id, str(position)), position=position)
        if isinstance(item, Report) and ids[item.id] > 1
        else item
        for position, item in enumerate(read, 1)
    ]
