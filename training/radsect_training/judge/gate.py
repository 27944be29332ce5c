"""Decides whether a new model may replace the current one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from radsect.model.bundle import Bundle
from radsect_training.data import voices
from radsect_training.data.labelled import LabelledReport
from radsect_training.judge import scoring
from radsect_training.judge.scoring import JudgedReport, Score

SITE = "the site's held-out reports"
CORPUS = "the corpus's held-out voices"
#: How far each score may fall on the corpus. A site's conventions count as errors there, so some
#: loss is expected, but never in finding emboli. On the site's own reports, none may fall.
_ALLOWANCES = {
    "modified": 0.03,
    "exact": 0.03,
    "embolism recall": 0.0,
    "status": 0.02,
    "emboli called": 0.0,
    "roles": 0.01,
}
_MOST_MOVES = 3


class Comparison(NamedTuple):
    reports: str
    score: str
    current: Score
    candidate: Score
    allowance: float
    #: The commonest ways in which sentences that were filed right are now filed wrong.
    moves: str = ""

    @property
    def fails(self) -> bool:
        return self.candidate.share < self.current.share - self.allowance

    def __str__(self) -> str:
        said = f"{self.score} on {self.reports}: {self.current}, now {self.candidate}"
        return f"{said}. Moved: {self.moves}" if self.fails and self.moves else said


def compare(
    current: Bundle, candidate: Bundle, held_out: Sequence[LabelledReport]
) -> list[Comparison]:
    comparisons = []
    for name, reports in ((SITE, held_out), (CORPUS, voices.held_out_reports())):
        old, new = scoring.judge(current, reports), scoring.judge(candidate, reports)
        before, after = scoring.scores(old), scoring.scores(new)
        for score, allowance in _ALLOWANCES.items():
            if score in before:
                allowed = allowance if name == CORPUS else 0.0
                moves = _moves(old, new) if score in ("modified", "exact") else ""
                comparisons.append(
                    Comparison(name, score, before[score], after[score], allowed, moves)
                )
    return comparisons


def _moves(old: Sequence[JudgedReport], new: Sequence[JudgedReport]) -> str:
    moves = Counter(
        (before.found.sections[0], (*after.found.sections, "no section")[0])
        for first, second in zip(old, new, strict=True)
        for before, after in zip(first.sentences, second.sentences, strict=True)
        if before.modified and not after.modified
    )
    listed = moves.most_common(_MOST_MOVES)
    return ", ".join(f"{count} from {source} to {target}" for (source, target), count in listed)


def as_record(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """The candidate's scores, for its manifest."""
    record: dict[str, Any] = {}
    for one in comparisons:
        record.setdefault(one.reports, {})[one.score] = one.candidate.as_record()
    return record
