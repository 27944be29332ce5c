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
        "patient_id": report.patient_id or None,
        "accession": report.accession or None,
        "effective": report.effective or None,
        "text": report.text if result.published else None,
        "conclusion": result.conclusion or None,
        "review": result.review,
        "sentences": [
            {
                "text": text,
                "start": start,
                "end": end,
                "sections": sections,
                "confidence": confidence,
                "flags": flags,
                "heading": heading or None,
            }
            for text, start, end, sections, confidence, flags, heading in result.sentences
        ],
    }
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


FORMAT = Format(render, "application/x-ndjson")
