"""Reads a report back from a topic, where another producer may have written anything."""

from typing import NamedTuple, get_args

import orjson
from prometheus_client import Counter

from radsect.formats import fhir_reader
from radsect.formats.fhir import Json
from radsect.kafka.record import Record
from radsect.process.logs import log
from radsect.report import Result, Status
from radsect.sections import SECTIONS

NOT_A_REPORT = "not a radsect report"
#: What reading JSON of an unexpected shape can raise.
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)

_PASSED_OVER = Counter("radsect_foreign_records", "Records passed over as not radsect's own.")


class Published(NamedTuple):
    resource: Json
    result: Result


def parse(record: Record) -> Published | None:
    """None unless the value is a DiagnosticReport of the kind that this release writes."""
    # JSON takes many times its size to hold, so what is plainly something else is not parsed.
    if b'"DiagnosticReport"' not in (record.value or b""):
        return None
    try:
        resource = orjson.loads(record.value or b"")
        result = fhir_reader.result_of(resource)
        return Published(resource, result) if _is_sound(result) else None
    except MISSHAPEN:
        return None


def pass_over(record: Record, detail: str = NOT_A_REPORT) -> None:
    """For a reader that has no dead-letter topic."""
    _PASSED_OVER.inc()
    log.warning("record_unreadable", source=str(record.position), detail=detail)


def _is_sound(result: Result) -> bool:
    """Whether the values that readers sort by, or look up, are of their kinds."""
    report = result.report
    assert report
    texts = [report.id, report.accession, report.effective, result.conclusion, *result.review]
    for sentence in result.sentences:
        texts += [sentence.text, *sentence.flags]
    return (
        report.status in get_args(Status)
        and all(isinstance(text, str) for text in texts)
        and all(
            isinstance(sentence.start, int)
            and isinstance(sentence.end, int)
            and 0 <= sentence.confidence <= 1
            and all(slug in SECTIONS for slug in sentence.sections)
            for sentence in result.sentences
        )
    )
