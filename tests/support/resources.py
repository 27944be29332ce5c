"""Builds DiagnosticReports for tests, through the real pipeline."""

import orjson

from radsect.formats import fhir
from tests.support import changes, messages

ADDENDUM = "ADDENDUM:\nOn review there is also an embolus in the right upper lobe pulmonary artery."
CLEAR = "FINDINGS:\nThere is no pulmonary embolism.\nBoth lungs are clear.\n\nIMPRESSION:\nNormal."


def version(engine, status="F", minute=0, text=messages.REPORT, **fields):
    """One version of a report, issued at that minute past ten."""
    sent = messages.oru(text, status=status, **{"f22": f"2026030410{minute:02}00"} | fields)
    (result,) = engine.convert(sent)
    return orjson.loads(fhir.diagnostic_report(result))


def record(resource, messages=b""):
    """A resource, or any bytes, as the next record of the current topic."""
    if isinstance(resource, bytes):
        return changes.record(b"key", resource)
    headers = [("radsect-messages", messages)] if messages else []
    return changes.record(resource["id"].encode(), orjson.dumps(resource), headers)


def tags(resource):
    return {tag["code"] for tag in resource["meta"].get("tag", [])}
