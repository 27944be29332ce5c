"""Bytes or text in, one outcome for each report out. Every interface calls this."""

import traceback
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from radsect import (
    batching,
    documents,
    envelope,
    findings,
    headings,
    hl7,
    limits,
    oru,
    parts,
    sections,
)
from radsect.errors import Reason, Rejection
from radsect.model import Model
from radsect.parts import Layout
from radsect.report import (
    Exam,
    Outcome,
    PlainText,
    Report,
    Result,
)
from radsect.site import Site

#: One HL7 message as bytes, text that holds a report or HL7, or why a reader could give neither.
Input = bytes | PlainText | str | Rejection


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
            results = [
                found
                for batch in batching.batches(inputs, size_of)
                for found in self._process(batch)
            ]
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
        prose = [[(one.text, one.cue) for one in draft.layout.passages] for draft in drafts]
        decisions = iter(sections.decide(self.model.score(prose), self.model.thresholds))
        for report, layout in drafts:
            found = findings.published(layout, list(islice(decisions, len(layout.passages))))
            yield Result(
                Outcome.SECTIONED,
                report,
                found,
                layout.conclusion,
                findings.review_reasons(report, found),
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


def size_of(one: Input) -> int:
    content = one.text if isinstance(one, PlainText) else one
    return 0 if isinstance(content, Rejection) else len(content)
