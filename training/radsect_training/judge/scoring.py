"""Scores a model end to end: whole reports go in as text, as they would in use."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from radsect import batching, hl7
from radsect.errors import SetupError
from radsect.exam import Exam
from radsect.model.bundle import Bundle
from radsect.model.reader import Reader
from radsect.pipeline import Pipeline
from radsect.report import Embolism, Report, Result
from radsect.sections import PULMONARY_ARTERIES
from radsect.sentence import Flag, Passage, Role, Sentence
from radsect.site import Site
from radsect_training.data.labelled import Label, LabelledReport

S = TypeVar("S", Sentence, Passage)

_RESAMPLES = 1000
_UNCOVERED = Sentence("", 0, 0, (), 0.0, ())


class Judged(NamedTuple):
    """A labelled sentence, and the output sentence that overlaps it most."""

    label: Label
    found: Sentence

    @property
    def modified(self) -> bool:
        return bool(self.found.sections) and self.found.sections[0] in self.label.accepted

    @property
    def strict(self) -> bool:
        """The paper's stricter score, in which a sentence of two sections is always wrong."""
        return self.modified and len(self.label.sections) <= 1

    @property
    def exact(self) -> bool:
        wanted, found = set(self.label.sections), set(self.found.sections)
        complete = wanted <= found or len(wanted) == 1
        return bool(found) and found <= set(self.label.accepted) and complete

    @property
    def in_arteries(self) -> bool:
        return PULMONARY_ARTERIES in self.found.sections

    @property
    def unflagged(self) -> bool:
        return Flag.LOW_CONFIDENCE not in self.found.flags


class JudgedReport(NamedTuple):
    labelled: LabelledReport
    result: Result
    sentences: list[Judged]
    #: Sentences before the findings that were filed under Pulmonary arteries.
    early_arteries: list[Sentence]

    def roles(self) -> Iterator[tuple[Passage, Role | None]]:
        """Each labelled passage, and the role that most of it was given."""
        for wanted in self.labelled.passages:
            found = _most_overlapping(wanted.start, wanted.end, self.result.passages)
            yield wanted, found and found.role


class Score(NamedTuple):
    right: int
    total: int
    #: A 95% interval.
    low: float
    high: float

    @property
    def share(self) -> float:
        return self.right / self.total if self.total else 1.0

    def as_record(self) -> dict[str, float]:
        return {name: round(value, 4) for name, value in self._asdict().items()}

    def __str__(self) -> str:
        interval = f"{100 * self.low:.1f} to {100 * self.high:.1f}"
        return f"{self.share:.1%} ({self.right}/{self.total}; {interval})"


_MEASURES: dict[str, Callable[[JudgedReport], list[bool]]] = {
    "modified": lambda report: [one.modified for one in report.sentences],
    "exact": lambda report: [one.exact for one in report.sentences],
    "strict": lambda report: [one.strict for one in report.sentences],
    "embolism recall": lambda report: [
        one.in_arteries for one in report.sentences if one.label.embolism
    ],
    "clean start": lambda report: [not report.early_arteries] if report.sentences else [],
    "unflagged": lambda report: [one.unflagged for one in report.sentences],
    "unflagged right": lambda report: [one.modified for one in report.sentences if one.unflagged],
    "status": lambda report: [
        report.result.embolism == wanted for wanted in [report.labelled.embolism] if wanted
    ],
    "emboli called": lambda report: [
        report.result.embolism in (Embolism.PRESENT, Embolism.INDETERMINATE)
        for wanted in [report.labelled.embolism]
        if wanted is Embolism.PRESENT
    ],
    "roles": lambda report: [wanted.role is found for wanted, found in report.roles()],
}


def judge(
    bundle: Bundle, reports: Sequence[LabelledReport], as_bare_text: bool = False
) -> list[JudgedReport]:
    """The model is told each report's exam, as OBR-4 would tell it, unless it is bare text."""
    pipeline = Pipeline(Reader(bundle), Site(timezone=ZoneInfo("UTC")))
    judged: list[JudgedReport] = []
    for batch in batching.batches(reports, lambda report: len(report.text)):
        sent = [
            Report(
                "", hl7.unify_line_ends(one.text), Exam() if as_bare_text else one.exam or Exam()
            )
            for one in batch
        ]
        judged += map(_judged, batch, pipeline.results_of(sent))
    return judged


def _judged(report: LabelledReport, result: Result) -> JudgedReport:
    text = hl7.unify_line_ends(report.text)
    judged = []
    first, end = len(text), 0
    for number, label in enumerate(report.sentences, 1):
        wanted = hl7.unify_line_ends(label.text)
        if (start := text.find(wanted, end)) < 0:
            raise SetupError(f"report {report.id}: sentence {number} is not in its text, in order")
        first, end = min(first, start), start + len(wanted)
        if label.accepted:
            judged.append(
                Judged(label, _most_overlapping(start, end, result.sentences) or _UNCOVERED)
            )
    early = [
        one
        for one in result.sentences
        if judged and one.end <= first and PULMONARY_ARTERIES in one.sections
        if not {Flag.TECHNIQUE, Flag.NOTE} & set(one.flags)
    ]
    return JudgedReport(report, result, judged, early)


def _most_overlapping(start: int, end: int, spans: Sequence[S]) -> S | None:
    overlaps = [min(end, one.end) - max(start, one.start) for one in spans]
    best = max(overlaps, default=0)
    return spans[overlaps.index(best)] if best > 0 else None


def scores(reports: Sequence[JudgedReport]) -> dict[str, Score]:
    """Each score that the reports have labels for."""
    found = {name: _score([measure(one) for one in reports]) for name, measure in _MEASURES.items()}
    return {name: score for name, score in found.items() if score.total}


def _score(by_report: list[list[bool]]) -> Score:
    """The wider of Wilson's interval, and a bootstrap over reports, whose errors come in runs."""
    counts = np.array([(sum(marks), len(marks)) for marks in by_report if marks]).reshape(-1, 2)
    right, total = map(int, counts.sum(axis=0))
    if not total:
        return Score(0, 0, 0.0, 1.0)
    generator = np.random.default_rng(0)
    draws = generator.multinomial(len(counts), np.full(len(counts), 1 / len(counts)), _RESAMPLES)
    sums = draws @ counts
    low, high = np.quantile(sums[:, 0] / sums[:, 1], (0.025, 0.975))
    z = 1.96
    centre = (right + z * z / 2) / (total + z * z)
    half = z * (right * (total - right) / total + z * z / 4) ** 0.5 / (total + z * z)
    return Score(right, total, min(float(low), centre - half), max(float(high), centre + half))
