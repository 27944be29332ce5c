"""Decides whether a new model may replace the current one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from radsect.model.bundle import Bundle
from radsect_training.data import voices
from radsect_training.data.labelled import LabelledReport
from radsect_training.judge import scoring
from radsect_training.judge.scoring import Score

SITE = "the site's held-out reports"
CORPUS = "the corpus's held-out voices"
# A site's conventions count as errors on the corpus, so some loss there is expected.
_CORPUS_ALLOWANCE = 0.03


class Comparison(NamedTuple):
    reports: str
    score: str
    current: Score
    candidate: Score
    allowance: float

    @property
    def fails(self) -> bool:
        return self.candidate.share < self.current.share - self.allowance

    def __str__(self) -> str:
        return f"{self.score} on {self.reports}: {self.current}, now {self.candidate}"


def compare(
    current: Bundle, candidate: Bundle, held_out: Sequence[LabelledReport]
) -> list[Comparison]:
    comparisons = []
    for name, reports in ((SITE, held_out), (CORPUS, voices.held_out_reports())):
        before, after = (scoring.scores(scoring.judge(m, reports)) for m in (current, candidate))
        for score in ("modified", "exact", "embolism recall"):
            lenient = name == CORPUS and score != "embolism recall"
            allowance = _CORPUS_ALLOWANCE if lenient else 0.0
            if before[score].total:
                comparisons.append(Comparison(name, score, before[score], after[score], allowance))
    return comparisons


def as_record(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """The candidate's scores, for its manifest."""
    record: dict[str, Any] = {}
    for one in comparisons:
        record.setdefault(one.reports, {})[one.score] = one.candidate.as_record()
    return record
