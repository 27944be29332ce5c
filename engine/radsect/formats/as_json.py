"""One line of plain JSON for every outcome. schemas/ has its JSON Schema."""

import orjson

from radsect.formats import Format
from radsect.report import Report, Result

_NO_REPORT = Report("", "")


def render(result: Result) -> bytes:
    report = result.report or _NO_REPORT
    record = {
        "id": report.row_id or report.id or None,
        "outcome": result.outcome,
        "reason": result.reason or None,
        "detail": result.detail or None,
        "status": report.status if result.published else None,
        "embolism": result.embolism,
        "embolism_confidence": result.embolism_confidence if result.embolism else None,
        "embolism_evidence": [{"start": one.start, "end": one.end} for one in result.evidence],
        "exam": result.reading.exam.name if result.published else None,
        "patient_id": report.patient_id or None,
        "accession": report.accession or None,
        "effective": report.effective or None,
        "text": report.text if result.published else None,
        "conclusion": result.conclusion or None,
        "review": result.review,
        "sentences": [
            {
                "text": one.text,
                "start": one.start,
                "end": one.end,
                "sections": one.sections,
                "confidence": one.confidence,
                "flags": one.flags,
                "heading": one.heading or None,
            }
            for one in result.sentences
        ],
        "passages": [passage._asdict() for passage in result.passages],
    }
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


FORMAT = Format(render, "application/x-ndjson")
