"""One DiagnosticReport a line."""

from radsect.formats import Format, fhir
from radsect.report import Result


def render(result: Result) -> bytes:
    return fhir.diagnostic_report(result) + b"\n" if result.published else b""


FORMAT = Format(render, "application/fhir+ndjson")
