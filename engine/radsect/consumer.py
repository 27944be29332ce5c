"""For services that read radsect's topics."""

import orjson
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from pydantic import ValidationError

from radsect.errors import Reason, Rejection
from radsect.formats import fhir, fhir_reader
from radsect.report import Embolism, Result
from radsect.sections import SECTIONS
from radsect.sentence import Sentence


def read_report(record: bytes | str) -> DiagnosticReport:
    """A record of the reports or pulmonary arteries topic, as fhir.resources' typed model."""
    report: DiagnosticReport = DiagnosticReport.model_validate_json(record)
    return report


def section_sentences(report: DiagnosticReport, section: str) -> list[Sentence]:
    """The sentences filed under a section's slug. None there is silence, not a normal finding."""
    if section not in SECTIONS:
        raise ValueError(f"{section!r} is not a section; choose from {', '.join(SECTIONS)}")
    return [sentence for sentence in _result(report).sentences if section in sentence.sections]


def embolism(report: DiagnosticReport) -> Embolism | None:
    """What the report says about pulmonary embolism. None if it is withdrawn, or from 0.1.0."""
    return _result(report).embolism


def review_reasons(report: DiagnosticReport) -> tuple[str, ...]:
    return _result(report).review


def _result(report: DiagnosticReport) -> Result:
    return fhir_reader.result_of(orjson.loads(report.model_dump_json()))


def validated(result: Result) -> Result:
    """The result, or a rejection if fhir.resources refuses its DiagnosticReport."""
    try:
        if result.published:
            read_report(fhir.diagnostic_report(result))
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        return Result.rejected(Rejection(Reason.INVALID_OUTPUT, f"fhir.resources refuses {place}"))
    return result
