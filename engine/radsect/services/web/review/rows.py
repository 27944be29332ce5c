"""What the cache lists of a report, so that the queue, search and overview need not open it."""

from datetime import date
from typing import NamedTuple

from radsect.formats import as_html
from radsect.services.web.review.tasks import Case

_NO_FACILITY = "No facility"
_DATE_LENGTH = len("2026-03-04")


class ReportRow(NamedTuple):
    """A row of the table `reports`, in the order of its columns."""

    id: str
    accession: str
    patient_id: str
    facility: str
    exam: str
    title: str
    time: str
    status: str
    #: Empty for a report that has none.
    embolism: str
    family: str
    folded_accession: str
    folded_patient_id: str
    day: str
    #: Whether it had anything for the queue, even if that has been reviewed.
    flagged: bool
    #: How many decisions stand on it, and how many of those differ from the model.
    reviewed: int
    overruled: int


class WaitingRow(NamedTuple):
    """A row of the table `waiting`, in the order of its columns."""

    rank: int
    age: int
    report_id: str
    start: int
    facility: str
    exam: str
    excerpt: str
    #: Slugs, with spaces between them.
    sections: str


class Rows(NamedTuple):
    report: ReportRow
    waiting: list[WaitingRow]


def of(case: Case, family: str) -> Rows:
    """Each of the sender's values is handled as text, which raises if a foreign record's is not."""
    report, result, standing = case.report, case.result, case.standing()
    facility, exam = report.facility.strip() or _NO_FACILITY, result.reading.exam.name
    time = report.effective or report.version_time
    listed = ReportRow(
        id=report.id,
        accession=report.accession,
        patient_id=report.patient_id,
        facility=facility,
        exam=exam,
        title=as_html.exam_title(result).strip(),
        time=time,
        status=report.status,
        embolism=str(result.embolism or ""),
        family=family,
        folded_accession=report.accession.casefold(),
        folded_patient_id=report.patient_id.casefold(),
        day=_day(time),
        flagged=bool(case.tasks),
        reviewed=len(standing),
        overruled=sum(not decision.confirms for decision in standing),
    )
    waiting = [
        WaitingRow(*task.place, facility, exam, task.excerpt, " ".join(task.sections))
        for task in case.waiting()
    ]
    if not all(0 <= sentence.start <= len(report.text) for sentence in result.sentences):
        raise ValueError("a sentence lies outside the text")
    return Rows(listed, waiting)


def _day(time: str) -> str:
    """Empty for a time that names only a year or a month."""
    return date.fromisoformat(time[:_DATE_LENGTH]).isoformat() if len(time) >= _DATE_LENGTH else ""
