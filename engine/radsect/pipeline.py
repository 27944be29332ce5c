"""Bytes or text in, one outcome for each report out. Every interface calls this."""

import traceback
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from radsect import documents, envelope, headings, hl7, limits, oru, parts, sections
from radsect.errors import Reason, Rejection
from radsect.model import Model
from radsect.parts import Claim, Layout, Passage
from radsect.report import (
    LOW_CONFIDENCE,
    OTHER,
    PULMONARY_ARTERIES,
    Exam,
    Outcome,
    PlainText,
    Report,
    Result,
    Sentence,
)
from radsect.site import Site

#: One HL7 message as bytes, text that holds a report or HL7, or why a reader could give neither.
Input = bytes | PlainText | str | Rejection

# The network runs fastest on about this many sentences, whose activations fit the CPU's cache.
_SENTENCES_AT_ONCE = 256
_ONLY_OTHER = (OTHER,)
_FINDINGS = Claim.FINDINGS


class _Draft(NamedTuple):
    """A report that waits for the model."""

    report: Report
    layout: Layout


class Pipeline:
    def __init__(self, model: Model, site: Site) -> None:
        self.model = model
        self.site = site
        self._recognise = headings.recogniser(site.headings)

    def process(self, inputs: Sequence[Input], validate: bool = False) -> list[list[Result]]:
        """The results of each input, at least one. Bad input is a result, never an exception."""
        try:
            results = self._process(inputs)
            if validate:
                from radsect.consumer import validated  # fhir.resources is slow to import.

                return [[validated(result) for result in found] for found in results]
            return results
        except Exception as error:
            # Not even a bug of ours may let one message stop a file or a partition.
            if len(inputs) > 1:
                return [self.process([one], validate)[0] for one in inputs]
            frame = traceback.extract_tb(error.__traceback__)[-1]
            detail = f"{type(error).__name__} at {PurePath(frame.filename).name}:{frame.lineno}"
            return [[Result.rejected(Rejection(Reason.INTERNAL_ERROR, detail))]]

    def _process(self, inputs: Sequence[Input]) -> list[list[Result]]:
        # One stage at a time keeps each stage's code in the CPU's caches.
        reports = [read(one, self.site) for one in inputs]
        prepared = [[self._prepare(item) for item in items] for items in reports]
        drafts = [item for items in prepared for item in items if isinstance(item, _Draft)]
        sectioned = self._section(drafts)
        return [
            [next(sectioned) if isinstance(item, _Draft) else item for item in items]
            for items in prepared
        ]

    def _prepare(self, report: Report | Result) -> _Draft | Result:
        if isinstance(report, Result):
            return report
        try:
            layout = parts.lay_out(report, self._recognise)
        except Rejection as rejection:
            return Result.rejected(rejection, report.row_id)
        if report.exam is Exam.OTHER_IMAGING:
            review = ("unreadable-time",) if report.unreadable_time else ()
            return Result(Outcome.UNSECTIONED, report, (), layout.conclusion, review)
        return _Draft(report, layout)

    def _section(self, drafts: list[_Draft]) -> Iterator[Result]:
        for group in _groups(drafts):
            prose = [[(one.text, one.cue) for one in draft.layout.passages] for draft in group]
            decisions = iter(sections.decide(self.model.score(prose), self.model.thresholds))
            for report, layout in group:
                found = _findings(layout, list(islice(decisions, len(layout.passages))))
                yield Result(
                    Outcome.SECTIONED,
                    report,
                    found,
                    layout.conclusion,
                    review_reasons(report, found),
                    self.model.identity,
                )


def read(one: Input, site: Site) -> list[Report | Result]:
    """The reports in one input, before any sectioning."""
    if isinstance(one, bytes):
        return oru.read(one, site)
    if isinstance(one, Rejection):
        return [Result.rejected(one)]
    text, row_id = (one, "") if isinstance(one, str) else one
    try:
        data = text.encode()
        if not envelope.is_hl7(data):
            return [_plain_report(text, row_id)]
    except UnicodeEncodeError:
        rejection = Rejection(Reason.BAD_CHARSET, "the text holds an unpaired surrogate")
        return [Result.rejected(rejection, row_id)]
    except Rejection as rejection:
        return [Result.rejected(rejection, row_id)]
    found = [item for part in envelope.split(data) for item in oru.read(part, site, "utf-8")]
    return [_of_row(item, row_id) for item in found] if row_id else found


def _of_row(item: Report | Result, row_id: str) -> Report | Result:
    if isinstance(item, Report):
        return item._replace(row_id=row_id)
    return item._replace(report=Report("", "", row_id=row_id))


def _plain_report(text: str, row_id: str) -> Report:
    text = hl7.unify_line_ends(text.removeprefix("\ufeff"))
    if text.startswith("{\\rtf"):
        text = documents.strip_rtf(text)
    if len(text) > limits.TEXT_CHARACTERS:
        raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)
    if not text.strip():
        raise Rejection(Reason.EMPTY, "the text is empty")
    return Report(oru.report_id(row_id, " ".join(text.split())), text, row_id=row_id)


def _groups(drafts: list[_Draft]) -> Iterator[list[_Draft]]:
    group: list[_Draft] = []
    size = 0
    for draft in drafts:
        group.append(draft)
        size += len(draft.layout.passages)
        if size >= _SENTENCES_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group


def _findings(layout: Layout, decisions: list[sections.Decision]) -> tuple[Sentence, ...]:
    """The sentences to publish, now that the model has had its say on the doubtful ones."""
    pairs: Iterable[tuple[Passage, sections.Decision]] = zip(
        layout.passages, decisions, strict=True
    )
    if any(passage.claim is not _FINDINGS for passage in layout.passages):
        pairs = _settled(list(pairs), layout.headed)
    return tuple(
        [
            Sentence(text, start, end, filed, confidence, flags, heading)
            for (text, start, end, heading, _, _), (filed, confidence, flags) in pairs
        ]
    )


def _settled(
    pairs: list[tuple[Passage, sections.Decision]], headed: bool
) -> list[tuple[Passage, sections.Decision]]:
    def is_finding(claim: Claim, decision: sections.Decision) -> bool:
        filed, _, flags = decision
        if filed == _ONLY_OTHER or "unfamiliar-text" in flags:
            return False
        if claim is Claim.DOUBTFUL:
            return not flags or filed[0] == PULMONARY_ARTERIES
        return not (headed and flags) or PULMONARY_ARTERIES in filed

    loose = (Claim.UNCLAIMED, Claim.DOUBTFUL)
    has_loose = any(p.claim in loose and is_finding(p.claim, d) for p, d in pairs)
    stands_in = not (headed or has_loose) and any(p.claim is Claim.IMPRESSION for p, _ in pairs)
    kept = []
    for passage, decision in pairs:
        claim = passage.claim
        if claim is Claim.ADDENDUM or (claim is Claim.IMPRESSION and stands_in):
            kept.append((passage, (*decision[:2], (*decision[2], claim.name.lower()))))
        elif (
            claim is Claim.FINDINGS
            # Titles and banners around a findings heading or an impression are not findings.
            or (claim is Claim.UNCLAIMED and (has_loose or not (headed or stands_in)))
            or (claim is Claim.DOUBTFUL and is_finding(claim, decision))
        ):
            kept.append((passage, decision))
    return kept


def review_reasons(report: Report, sentences: Sequence[Sentence]) -> tuple[str, ...]:
    flags: set[str] = set()
    has_findings = has_arteries = False
    for _, _, _, filed, _, own, _ in sentences:
        if own:
            flags.update(own)
        has_arteries = has_arteries or PULMONARY_ARTERIES in filed
        has_findings = has_findings or not (
            filed == _ONLY_OTHER or "impression" in own or "addendum" in own
        )
    applies = {
        LOW_CONFIDENCE: LOW_CONFIDENCE in flags,
        "no-findings": not has_findings,
        "no-pulmonary-arteries": not has_arteries,
        "unknown-exam": report.exam is Exam.UNKNOWN,
        "addendum": "addendum" in flags,
        "unreadable-time": report.unreadable_time,
    }
    return tuple([reason for reason, holds in applies.items() if holds])
