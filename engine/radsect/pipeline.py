"""Bytes or text in, one outcome for each report out. Every interface calls this."""

import traceback
from collections.abc import Sequence
from pathlib import PurePath

from radsect import batching, limits
from radsect.errors import Reason, Rejection
from radsect.exam import Exam
from radsect.model import results
from radsect.model.reader import Read, Reader
from radsect.oru import documents, imaging, reports
from radsect.report import DecodedMessage, Input, Outcome, Report, Result, Review, size_of
from radsect.sentence import Role
from radsect.site import Site
from radsect.text.headings import Headings


class Pipeline:
    def __init__(self, model: Reader, site: Site) -> None:
        self.model = model
        self.site = site
        self._headings = Headings(site.headings)

    def process(self, inputs: Sequence[Input], validate: bool = False) -> list[list[Result]]:
        """The results of each input, at least one. Bad input is a result, never an exception."""
        try:
            done = [
                found
                for batch in batching.batches(inputs, size_of)
                for found in self._process(batch)
            ]
            if validate:
                from radsect.consumer import validated  # fhir.resources is slow to import.

                return [[validated(result) for result in found] for found in done]
            return done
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
        waiting = [item for items in found for item in items if isinstance(item, Report)]
        done = iter(self.results_of(waiting))
        return [
            [next(done) if isinstance(one, Report) else one for one in items] for items in found
        ]

    def results_of(self, waiting: Sequence[Report]) -> list[Result]:
        """A result for each report that has been taken out of its message."""
        if self.site.exam:
            waiting = [_with_exam(report, self.site.exam) for report in waiting]
        reads = self.model.read(waiting, self._headings)
        return [self._result(*pair) for pair in zip(waiting, reads, strict=True)]

    def _result(self, report: Report, read: Read | Rejection) -> Result:
        if isinstance(read, Rejection):
            return Result.rejected(read, report.row_id)
        if report.exam.is_in_doubt and report.envelope:
            report = report._replace(review=(*report.review, Review.UNKNOWN_EXAM))
        result = results.compose(report, read.reading, self.model.identity)
        refusal = imaging.refusal(report, read.reading, read.not_imaging)
        if refusal is None:
            return result
        # A bare status or note under a local code shows no sign of imaging, but its report may.
        has_findings = any(one.role is Role.FINDINGS for one in read.reading.statements)
        if has_findings or report.attachment or not report.accession:
            return refusal
        return refusal._replace(if_known=result._replace(outcome=Outcome.SKIPPED))


def _with_exam(report: Report, exam: Exam) -> Report:
    return report._replace(exam=exam) if report.exam.is_in_doubt else report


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
