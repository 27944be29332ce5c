"""The sectioned report, for people to read."""

from collections.abc import Iterator

from radsect import terminal
from radsect.formats import Format, fhir
from radsect.report import Outcome, Result
from radsect.sections import SECTIONS
from radsect.sentence import section_text


def blocks(result: Result) -> Iterator[tuple[str, list[str]]]:
    """A published result's titles, each with its lines."""
    assert result.report is not None
    for slug, sentences in result.by_section().items():
        said = section_text(sentences, with_flags=True, gap="\n") or fhir.SILENCE
        yield SECTIONS[slug], said.split("\n")
    if result.outcome is Outcome.UNSECTIONED:
        yield "Report", result.report.text.split("\n")
    elif result.conclusion:
        yield "Conclusion", result.conclusion.split("\n")


def render(result: Result) -> bytes:
    report = result.report
    if not (report and result.published):
        return b""
    lines = [f"== {report.accession or report.row_id or report.id} ({report.status}) =="]
    if result.embolism:
        lines.append(fhir.embolism_line(result))
    if result.review:
        lines.append(f"Needs review: {', '.join(result.review)}")
    for title, block in blocks(result):
        lines += [f"{title}:", *[f"  {line}".rstrip() for line in block]]
    return "\n".join(map(terminal.printable, lines)).encode() + b"\n\n"


FORMAT = Format(render, "text/plain; charset=utf-8")
