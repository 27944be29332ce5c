"""Decides which sentences of a report are findings, and puts its conclusion together."""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from radsect import limits, sentences
from radsect.report import Part, Report
from radsect.sentences import Recogniser, Span


class Claim(Enum):
    """How sure the layout is that a sentence is a finding."""

    FINDINGS = auto()
    ADDENDUM = auto()
    UNCLAIMED = auto()  # No heading claims it, so the model decides.
    DOUBTFUL = auto()  # Probably technique. Only a confident model overrules that.
    HISTORY = auto()  # Never a finding. The model sees it as the context of what follows.
    IMPRESSION = auto()  # Stands in for the findings of a report that has none.


class Passage(NamedTuple):
    """A sentence on its way to the model."""

    text: str
    start: int
    end: int
    heading: str
    claim: Claim


class Layout(NamedTuple):
    passages: list[Passage]
    conclusion: str
    #: Whether any sentence stands under a findings heading.
    headed: bool


_OPENS_FINDINGS = (Part.FINDINGS, Part.FINDINGS_AND_IMPRESSION)
_PREAMBLE = (Part.HISTORY, Part.TECHNIQUE)
_DECORATION = " \t:-.*#=_"
_LOOSE = (Claim.UNCLAIMED, Claim.DOUBTFUL, Claim.HISTORY)
FINDINGS_HEADING = "Findings"


def lay_out(report: Report, recognise: Recogniser) -> Layout:
    text = report.text
    spans = _spans(report, recognise)
    findings_at = _last_findings_heading(spans)
    passages: list[Passage] = []
    quoted: dict[Part, list[str]] = {Part.ADDENDUM: [], Part.IMPRESSION: []}

    part = Part.BODY
    heading = ""
    preamble: Part | None = None  # A history or technique heading that has not run its course.
    fresh = False  # Whether the last span was a heading.
    closing_addendum = False
    previous_end = 0
    for index, (start, end, opens) in enumerate(spans):
        # An addendum's signature may stand above its text.
        if opens is Part.ORNAMENT or (opens is Part.SIGNATURE and part is Part.ADDENDUM and fresh):
            previous_end = end
            continue
        if opens is not None:
            if opens is Part.DIAGNOSIS and findings_at >= 0:
                opens = Part.HISTORY if index < findings_at else Part.IMPRESSION
            is_label = start < end and opens is not Part.SIGNATURE
            label = " ".join(text[start:end].strip(_DECORATION).split()) if is_label else ""
            in_findings = part in _OPENS_FINDINGS and index > findings_at
            preamble, heading = None, ""
            if opens in (Part.SUBHEADING, Part.DIAGNOSIS) or (
                opens is Part.TECHNIQUE and in_findings
            ):
                heading, fresh = label, True
                continue  # In a conclusion, a sub-heading is quoted with its sentence.
            if opens in _PREAMBLE:
                preamble, heading = opens, label or opens.value
                if not (in_findings or closing_addendum):
                    part = Part.BODY
            elif opens is Part.ADDENDUM:
                # An addendum below the report may have findings and an impression of its own.
                closing_addendum = 0 <= findings_at < index or bool(quoted[Part.IMPRESSION])
                part = opens
            elif not closing_addendum or opens is Part.BODY:
                part = Part.BODY if opens is Part.SIGNATURE else opens
                closing_addendum = False
            fresh, previous_end = True, end
            continue

        new_paragraph = bool(heading) and text.count("\n", previous_end, start) > 1
        if new_paragraph and not fresh:
            preamble, heading = None, ""
        claim = _CLAIMS.get(part)
        if preamble and index < findings_at:
            claim = None  # The findings have a heading, so this one claims its whole paragraph.
        elif preamble and fresh:
            is_history = preamble is Part.HISTORY and not new_paragraph
            claim = Claim.HISTORY if is_history else Claim.DOUBTFUL
        elif part in _QUOTED:
            quoted[_QUOTED[part]].append(" ".join(text[previous_end:end].split()))
        if claim and not (claim is Claim.IMPRESSION and findings_at >= 0):
            words = " ".join(text[start:end].split())
            passages.append(Passage(words, start, end, heading, claim))
        fresh, previous_end = False, end
    return Layout(passages, _conclusion(quoted), findings_at >= 0)


_CLAIMS = {
    Part.BODY: Claim.UNCLAIMED,
    Part.FINDINGS: Claim.FINDINGS,
    Part.FINDINGS_AND_IMPRESSION: Claim.FINDINGS,
    Part.ADDENDUM: Claim.ADDENDUM,
    Part.IMPRESSION: Claim.IMPRESSION,
}
_QUOTED = {
    Part.ADDENDUM: Part.ADDENDUM,
    Part.IMPRESSION: Part.IMPRESSION,
    Part.FINDINGS_AND_IMPRESSION: Part.IMPRESSION,
}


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


def _last_findings_heading(spans: Sequence[Span]) -> int:
    """The index of the last findings heading that has a sentence under it, or -1."""
    heading = found = -1
    for index, (_, _, opens) in enumerate(spans):
        if opens is None:
            found = heading if heading >= 0 else found
        elif opens in _OPENS_FINDINGS:
            heading = index
        elif opens is Part.ADDENDUM and found >= 0:
            break
        elif opens not in (Part.SUBHEADING, Part.ORNAMENT):
            heading = -1
    return found


def _conclusion(quoted: dict[Part, list[str]]) -> str:
    """Any addendum, marked as such, then the impression."""
    addendum, impression = (
        "".join(line + (" " if line[-1] == "." else "\n") for line in lines).rstrip()
        for lines in quoted.values()
    )
    return f"Addendum: {addendum}\n\n{impression}".rstrip() if addendum else impression


def as_prose(passage: Passage) -> tuple[str, str]:
    """What the model sees. "Embolism." under a findings heading is no referral question."""
    return passage.text, passage.heading or ("" if passage.claim in _LOOSE else FINDINGS_HEADING)
