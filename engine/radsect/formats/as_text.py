"""The sectioned report, for people to read."""

import re
from collections.abc import Iterator

from radsect import fhir
from radsect.formats import Format
from radsect.report import SECTIONS, Result

# A report must not be able to send escape sequences to a terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def blocks(result: Result) -> Iterator[tuple[str, list[str]]]:
    """A published result's titles, each with its lines."""
    assert result.report is not None
    for slug, sentences in result.by_section().items():
        yield SECTIONS[slug], [sentence.annotated() for sentence in sentences] or [fhir.SILENCE]
    if not result.model:
        yield "Report", result.report.text.split("\n")
    elif result.conclusion:
        yield "Conclusion", result.conclusion.split("\n")


def render(result: Result) -> bytes:
    report = result.report
    if not (report and result.published):
        return b""
    lines = [f"== {report.accession or report.row_id or report.id} ({report.status}) =="]
    if result.review:
        lines.append(f"Needs review: {', '.join(result.review)}")
    for title, block in blocks(result):
        lines += [f"{title}:", *[f"  {line}".rstrip() for line in block]]
    return _CONTROLS.sub("\ufffd", "\n".join(lines)).encode() + b"\n\n"


FORMAT = Format(render, "text/plain; charset=utf-8")
