"""Scores a model end to end: whole reports go in as text, as they would in use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from radsect import hl7
from radsect.errors import SetupError
from radsect.model.bundle import Bundle
from radsect.model.network import Model
from radsect.pipeline import Pipeline
from radsect.report import PULMONARY_ARTERIES, Flag, PlainText, Sentence
from radsect.site import Site
from radsect_training.data.labelled import Label, LabelledReport

_RESAMPLES = 2000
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
    id: str
    sentences: list[Judged]
    #: Sentences before the findings that were filed under Pulmonary arteries.
    early_arteries: list[Sentence]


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
        if not self.total:
            return "nothing to score"
        interval = f"{100 * self.low:.1f} to {100 * self.high:.1f}"
        return f"{self.share:.1%} ({self.right}/{self.total}; {interval})"


_MEASURES: dict[str, Callable[[JudgedReport], list[bool]]] = {
    "modified": lambda report: [one.modified for one in report.sentences],
    "exact": lambda report: [one.exact for one in report.sentences],
    "strict": lambda report: [one.strict for one in report.sentences],
    "embolism recall": lambda report: [
        one.in_arteries for one in report.sentences if one.label.embolism
    ],
    "clean start": lambda report: [not report.early_arteries],
    "unflagged": lambda report: [one.unflagged for one in report.sentences],
    "unflagged right": lambda report: [one.modified for one in report.sentences if one.unflagged],
}


def judge(bundle: Bundle, reports: Sequence[LabelledReport]) -> list[JudgedReport]:
    pipeline = Pipeline(Model(bundle), Site(timezone=ZoneInfo("UTC")))
    results = pipeline.process([PlainText(report.text) for report in reports])
    return [
        _judged(report, found[0].sentences) for report, found in zip(reports, results, strict=True)
    ]


def _judged(report: LabelledReport, found: Sequence[Sentence]) -> JudgedReport:
    text = hl7.unify_line_ends(report.text)
    judged = []
    first, end = len(text), 0
    for number, label in enumerate(report.sentences, 1):
        wanted = hl7.unify_line_ends(label.text)
        if (start := text.find(wanted, end)) < 0:
            raise SetupError(f"report {report.id}: sentence {number} is not in its text, in order")
        first, end = min(first, start), start + len(wanted)
        overlaps = [min(end, one.end) - max(start, one.start) for one in found]
        best = max(overlaps, default=0)
        if label.accepted:
            judged.append(Judged(label, found[overlaps.index(best)] if best > 0 else _UNCOVERED))
    early = [one for one in found if one.end <= first and PULMONARY_ARTERIES in one.sections]
    return JudgedReport(report.id, judged, early)


def scores(reports: Sequence[JudgedReport]) -> dict[str, Score]:
    return {name: _score([measure(one) for one in reports]) for name, measure in _MEASURES.items()}


def _score(by_report: list[list[bool]]) -> Score:
    """The wider of Wilson's interval, and a bootstrap over reports, whose errors come in runs."""
    counts = np.array([(sum(marks), len(marks)) for marks in by_report if marks]).reshape(-1, 2)
    right, total = map(int, counts.sum(axis=0))
    if not total:
        return Score(0, 0, 0.0, 1.0)
    generator = np.random.default_rng(0)
    sums = np.array(
        [
            counts[generator.integers(len(counts), size=len(counts))].sum(0)
            for _ in range(_RESAMPLES)
        ]
    )
    low, high = np.quantile(sums[:, 0] / sums[:, 1], (0.025, 0.975))
    z = 1.96
    centre = (right + z * z / 2) / (total + z * z)
    half = z * (right * (total - right) / total + z * z / 4) ** 0.5 / (total + z * z)
    return Score(right, total, min(float(low), centre - half), max(float(high), centre + half))
