"""Bytes or text in, one outcome for each report out. Every interface calls this."""

import traceback
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from radsect import batching, limits
from radsect.errors import Reason, Rejection
from radsect.model import decisions, findings
from radsect.model.network import Model
from radsect.oru import documents, reports
from radsect.report import (
    DecodedMessage,
    Exam,
    Input,
    Outcome,
    Report,
    Result,
    size_of,
)
from radsect.site import Site
from radsect.text import headings, parts
from radsect.text.parts import Layout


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
        found = [read(one, self.site) for one in inputs]
        prepared = [[self._prepare(item) for item in items] for items in found]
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
        decided = iter(decisions.decide(self.model.score(prose), self.model.thresholds))
        for report, layout in drafts:
            found = findings.published(layout, list(islice(decided, len(layout.passages))))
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
        return reports.read(one, site)
    if isinstance(one, Rejection):
        return [Result.rejected(one)]
    if isinstance(one, DecodedMessage):
        found = reports.read(one.utf8, site, "utf-8")
        return [_of_row(item, one.id) for item in found] if one.id else found
    try:
        return [_plain_report(one.text, one.id)]
    except Rejection as rejection:
        return [Result.rejected(rejection, one.id)]


def _of_row(item: Report | Result, row_id: str) -> Report | Result:
    if isinstance(item, Report):
        return item._replace(row_id=row_id)
    return item._replace(report=Report("", "", row_id=row_id))


def _plain_report(text: str, row_id: str) -> Report:
    text = documents.plain_text(text.removeprefix("\ufeff"))
    if len(text) > limits.TEXT_CHARACTERS:
        raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)
    if not text.strip():
        raise Rejection(Reason.EMPTY, "the text is empty")
    return Report(reports.report_id(row_id, " ".join(text.split())), text, row_id=row_id)
