"""What the merge writes to the outbound topic, for `radsect forward` to send.

A receiver hears of what the sender changed, and never of what radsect now makes of an old message.
"""

from collections.abc import Iterator

from radsect.current import versions as merged
from radsect.current.family import Update
from radsect.current.versions import report_of
from radsect.formats import hl7_document
from radsect.formats.hl7_document import Addressing, Document
from radsect.kafka import routing, versions
from radsect.kafka.record import Output, Record
from radsect.kafka.settings import OutboundSettings
from radsect.kafka.versions import Entry, Stored
from radsect.report import WITHDRAWN, Report, Result

#: The document's number, as in OBR-3. A later message with the same one takes its place.
DOCUMENT_HEADER = "radsect-document"


def outputs(
    before: Stored,
    arrival: Record,
    version: Result,
    updates: list[Update],
    settings: OutboundSettings,
) -> Iterator[Output]:
    """The messages that an arrival causes. They are keyed by report, so each keeps its order."""
    if _header(arrival, versions.BACKFILL_HEADER) is not None or _is_reread(
        before, arrival, version
    ):
        return
    source = arrival.header(routing.SOURCE_HEADER)
    cause = f"{source} {arrival.header(versions.MESSAGE_HEADER)}"
    receiver = (settings.receiving_application, settings.receiving_facility)
    addressing = Addressing(cause, arrival.time, *receiver)
    for update in updates:
        key = report_of(update.result).id.encode()
        for number, message in documents(update, addressing):
            headers = [(routing.SOURCE_HEADER, source.encode()), (DOCUMENT_HEADER, number.encode())]
            yield Output(settings.outbound_topic, message, key, headers)


def documents(update: Update, addressing: Addressing) -> Iterator[Document]:
    new = report_of(update.result)
    old = report_of(update.before) if update.before else None
    if old and _as_sent(old) == _as_sent(new):
        return
    has_moved = old is not None and old.patient_id != new.patient_id
    if old and _is_shown(old) and (has_moved or new.status in WITHDRAWN):
        taken_back = old._replace(version_time=new.version_time)
        yield hl7_document.withdrawal(taken_back, has_moved, addressing)
    if _is_shown(new):
        earlier = old if old and old.envelope and old.text and not has_moved else None
        yield hl7_document.report(update.result, earlier, addressing)


def _is_shown(report: Report) -> bool:
    """Whether a receiver should hold it. It has no envelope if it came before --outbound was on."""
    return bool(report.envelope and report.text) and report.status not in WITHDRAWN


def _as_sent(report: Report) -> tuple[object, ...]:
    """What a clinician must hear of again if it changes, unlike a new bed or a new model."""
    alarms = (report.interpretation, report.context.confidentiality)
    return merged.words(report.text), report.status, report.patient_id, *alarms


def _is_reread(before: Stored, arrival: Record, version: Result) -> bool:
    """Whether the merge has had this message, although new settings or code may read it anew."""
    digest = _header(arrival, versions.MESSAGE_HEADER)
    for entry, known in zip(before.entries, before.family.versions, strict=True):
        is_same_message = _header(entry, versions.MESSAGE_HEADER) == digest
        is_same_exam = report_of(known).id == report_of(version).id
        if is_same_message and is_same_exam and known.published >= version.published:
            return True
    return False


def _header(entry: Entry, name: str) -> bytes | None:
    return dict(entry.headers).get(name)
