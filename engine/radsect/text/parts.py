"""Decides which sentences of a report are findings, and puts its conclusion together."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from radsect import limits
from radsect.report import Part, Report
from radsect.text import sentences
from radsect.text.sentences import Recogniser, Span

FINDINGS_HEADING = "Findings"


class Claim(Enum):
    """How sure the layout is that a sentence is a finding."""

    FINDINGS = auto()
    ADDENDUM = auto()
    UNCLAIMED = auto()  # No heading claims it, so the model decides.
    DOUBTFUL = auto()  # Probably history or technique. Only a confident model overrules that.
    HISTORY = auto()  # Never a finding. The model sees it as the context of what follows.
    IMPRESSION = auto()  # Stands in for the findings of a report that has none.


class Passage(NamedTuple):
    """A sentence on its way to the model."""

    text: str
    start: int
    end: int
    #: The sub-heading that it stands under.
    heading: str
    #: The heading that the model is shown, which may be one of history or of the findings.
    cue: str
    claim: Claim


class Layout(NamedTuple):
    passages: list[Passage]
    conclusion: str
    #: Whether any sentence stands under a findings heading.
    headed: bool


#: A heading's part, start and end, and the sentences up to the next. An OBX-3 mark has no length.
_Block = tuple[Part, int, int, list[Span]]


_OPENS_FINDINGS = frozenset({Part.FINDINGS, Part.FINDINGS_AND_IMPRESSION})
_PREAMBLE = frozenset({Part.HISTORY, Part.TECHNIQUE})
_NO_HEADINGS = frozenset({Part.ORNAMENT, Part.SIGNATURE})
_KEEPS_PART = frozenset({Part.SUBHEADING, Part.DIAGNOSIS})
_CLAIMS = {
    Part.BODY: Claim.UNCLAIMED,
    Part.FINDINGS: Claim.FINDINGS,
    Part.FINDINGS_AND_IMPRESSION: Claim.FINDINGS,
    Part.ADDENDUM: Claim.ADDENDUM,
    Part.IMPRESSION: Claim.IMPRESSION,
}
_QUOTED_AS = {
    Part.ADDENDUM: Part.ADDENDUM,
    Part.IMPRESSION: Part.IMPRESSION,
    Part.FINDINGS_AND_IMPRESSION: Part.IMPRESSION,
}
_NO_SPANS: list[Span] = []
_DECORATION = " \t:-.*#=_"
# A longer paragraph of history may have run on into the findings.
_USUAL_PREAMBLE_SENTENCES = 5


def lay_out(report: Report, recognise: Recogniser) -> Layout:
    text = report.text
    blocks = _blocks(report, recognise)
    findings_at = _last_findings_heading(blocks)
    passages: list[Passage] = []
    quoted: dict[Part, list[str]] = {Part.ADDENDUM: [], Part.IMPRESSION: []}
    for index, (opens, part) in enumerate(_parts(blocks, findings_at)):
        as_written, start, end, spans = blocks[index]
        # Where OBX-3 says that text is history, all of it is.
        if not spans or (opens in _PREAMBLE and start == end):
            continue
        label, under = "", _NO_SPANS
        if opens in _PREAMBLE or opens in _KEEPS_PART:
            label = " ".join(text[start:end].strip(_DECORATION).split())
            under = _first_paragraph(text, spans)
        if opens in _PREAMBLE:
            # With no findings heading, the findings may follow on the same line.
            taken = len(under) if index < findings_at else 1
            if index > findings_at or taken > _USUAL_PREAMBLE_SENTENCES:
                is_attached = text.count("\n", end, spans[0][0]) < 2
                is_history = opens is Part.HISTORY and is_attached and part not in _OPENS_FINDINGS
                first = Claim.HISTORY if is_history else Claim.DOUBTFUL
                passages += _passages(text, spans[:1], first, label)
                passages += _passages(text, spans[1:taken], Claim.DOUBTFUL, label)
            end, under, spans = spans[taken - 1][1], under[taken:], spans[taken:]
        if part in _QUOTED_AS:
            lead = f"{label}: " if label and opens in _KEEPS_PART else ""
            quoted[_QUOTED_AS[part]] += _lines(text, lead, end, spans)
        if spans and (part is not Part.IMPRESSION or findings_at < 0):
            if under:
                heading = label if as_written is Part.SUBHEADING else ""
                passages += _passages(text, under, _CLAIMS[part], label, heading)
            # "Embolism." under a findings heading is no referral's question.
            cue = "" if part is Part.BODY else FINDINGS_HEADING
            passages += _passages(text, spans[len(under) :], _CLAIMS[part], cue)
    return Layout(passages, _conclusion(*quoted.values()), findings_at >= 0)


def _passages(
    text: str, spans: list[Span], claim: Claim, cue: str, heading: str = ""
) -> list[Passage]:
    passages = []
    for start, end, _ in spans:
        said = text[start:end]
        if "  " in said or not said.isprintable():
            said = " ".join(said.split())
        passages.append(Passage(said, start, end, heading, cue, claim))
    return passages


def _blocks(report: Report, recognise: Recogniser) -> list[_Block]:
    blocks: list[_Block] = []
    spans: list[Span] = []
    for span in _spans(report, recognise):
        start, end, opens = span
        if opens is None:
            if not blocks:
                blocks.append((Part.BODY, 0, 0, spans))
            spans.append(span)
        elif opens not in _NO_HEADINGS or not _passed_over(opens, blocks):
            spans = []
            blocks.append((opens, start, end, spans))
    return blocks


def _passed_over(opens: Part, blocks: list[_Block]) -> bool:
    """Ornaments open nothing, and an addendum's signature may stand above its text."""
    return opens is Part.ORNAMENT or any(
        before is Part.ADDENDUM and not spans for before, _, _, spans in blocks[-1:]
    )


def _spans(report: Report, recognise: Recogniser) -> list[Span]:
    """The text's own spans, with an empty heading wherever OBX-3 opens a part."""
    if not report.marks:
        return sentences.split(report.text, recognise)
    spans: list[Span] = []
    marks = [(0, Part.BODY), *report.marks, (len(report.text), Part.BODY)]
    for (offset, part), (stop, _) in pairwise(marks):
        if part is not Part.DELETED:
            own = sentences.split(report.text[offset:stop], recognise)
            spans.append((offset, offset, part))
            spans += [(offset + start, offset + end, opens) for start, end, opens in own]
        if len(spans) > limits.SENTENCES:
            raise limits.too_large("sentences in a report", limits.SENTENCES)
    return spans


def _last_findings_heading(blocks: Sequence[_Block]) -> int:
    """The index of the last findings heading that has a sentence under it, or -1."""
    heading = found = -1
    for index, (opens, _, _, spans) in enumerate(blocks):
        if opens in _OPENS_FINDINGS:
            heading = index
        elif opens is Part.ADDENDUM and found >= 0:
            break
        elif opens is not Part.SUBHEADING:
            heading = -1
        if spans and heading >= 0:
            found = heading
    return found


def _parts(blocks: Sequence[_Block], findings_at: int) -> Iterator[tuple[Part, Part]]:
    """For each block: what its heading means in its place, and the part that it lies in."""
    part = Part.BODY
    after_impression = False
    # An addendum that OBX-3 marks, or that stands below the report, may have headings of its own.
    holds = False
    for index, (opens, start, end, _) in enumerate(blocks):
        in_findings = index > findings_at and part in _OPENS_FINDINGS
        if opens is Part.DIAGNOSIS and findings_at >= 0:
            opens = Part.HISTORY if index < findings_at else Part.IMPRESSION
        elif opens is Part.TECHNIQUE and in_findings:
            opens = Part.SUBHEADING
        holds = holds and start < end and opens is not Part.BODY
        if opens is Part.ADDENDUM:
            holds = holds or start == end or after_impression or 0 <= findings_at < index
            part = opens
        elif not (holds or opens in _KEEPS_PART or (opens in _PREAMBLE and in_findings)):
            part = opens if opens in _CLAIMS else Part.BODY
            after_impression = after_impression or part is Part.IMPRESSION
        yield opens, part


def _first_paragraph(text: str, spans: list[Span]) -> list[Span]:
    for count, (before, after) in enumerate(pairwise(spans), 1):
        if text.count("\n", before[1], after[0]) > 1:
            return spans[:count]
    return spans


def _lines(text: str, label: str, position: int, spans: list[Span]) -> list[str]:
    """Sentences for the conclusion, which keeps their list numbers and their sub-heading."""
    lines = []
    for start, end, _ in spans:
        first = max(position, text.rfind("\n", position, start))
        lines.append(label + " ".join(text[first:end].split()))
        label, position = "", end
    return lines


def _conclusion(addendum: list[str], impression: list[str]) -> str:
    """Any addendum, marked as such, then the impression."""
    if addendum:
        return f"Addendum: {_joined(addendum)}\n\n{_joined(impression)}".rstrip()
    return _joined(impression)


def _joined(lines: list[str]) -> str:
    return "".join([line + (" " if line[-1] == "." else "\n") for line in lines]).rstrip()
