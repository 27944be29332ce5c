"""What `radsect evaluate` reports: scores, a table by section, the errors, and an HTML page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from radsect.report import ModelIdentity
from radsect.sections import SECTIONS
from radsect_training.judge import scoring
from radsect_training.judge.scoring import Judged, JudgedReport, Score

_UNCOVERED = "no sentence"
EXAM_SCORES = ("modified", "exact", "unflagged", "unflagged right")
_CONFIDENCE_BINS = (0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.01)


class SectionRow(NamedTuple):
    """The paper's table: of the sentences that are in a section, and of those filed there first."""

    title: str
    sentences: int
    strict: float
    modified: float
    precision: float | None


class Mistake(NamedTuple):
    report: str
    wanted: str
    found: str
    confidence: float | None
    text: str


class Evaluation:
    def __init__(self, model: ModelIdentity, reports: Sequence[JudgedReport]) -> None:
        self.model = model
        self.reports = reports
        self.sentences = [one for report in reports for one in report.sentences]
        self.scores = scoring.scores(reports)

    def by_section(self) -> Iterator[SectionRow]:
        for slug, title in SECTIONS.items():
            own = [one for one in self.sentences if _wanted(one) == slug]
            filed = [one.modified for one in self.sentences if one.found.sections[:1] == (slug,)]
            if own:
                strict, modified = np.mean([(one.strict, one.modified) for one in own], axis=0)
                precision = float(np.mean(filed)) if filed else None
                yield SectionRow(title, len(own), strict, modified, precision)

    def mistakes(self) -> Iterator[Mistake]:
        for report in self.reports:
            for early in report.early_arteries:
                filed = ", ".join(early.sections)
                yield Mistake(
                    report.labelled.id, "before the findings", filed, early.confidence, early.text
                )
            for one in report.sentences:
                if not one.exact or (one.label.embolism and not one.in_arteries):
                    label, found = one
                    wanted = ", ".join(label.sections) or " or ".join(label.also)
                    filed = ", ".join(found.sections) or _UNCOVERED
                    yield Mistake(report.labelled.id, wanted, filed, found.confidence, label.text)
            yield from _misread(report)

    def by_exam(self) -> dict[str, dict[str, Score]]:
        """The scores of each kind of exam that the reports name."""
        exams: dict[str, list[JudgedReport]] = {}
        for report in self.reports:
            if report.labelled.exam and report.sentences:
                exams.setdefault(report.labelled.exam.name, []).append(report)
        return {name: scoring.scores(exams[name]) for name in sorted(exams)}

    def confusion(self) -> Counter[tuple[str, str]]:
        """Counts by labelled and first filed section. An accepted section is on the diagonal."""
        return Counter(
            (_wanted(one), _wanted(one) if one.modified else (*one.found.sections, _UNCOVERED)[0])
            for one in self.sentences
        )

    def reliability(self) -> Iterator[tuple[float, float, int]]:
        """For each band of confidence: its mean, the share that is right, and its size."""
        for low, high in pairwise(_CONFIDENCE_BINS):
            band = [one for one in self.sentences if low <= one.found.confidence < high]
            if band:
                sure, right = np.mean(
                    [(one.found.confidence, one.modified) for one in band], axis=0
                )
                yield sure, right, len(band)

    def coverage(self) -> list[tuple[float, float]]:
        """Modified accuracy as less and less confident sentences are taken in."""
        ranked = sorted(self.sentences, key=lambda one: -one.found.confidence)
        rights = enumerate(accumulate(int(one.modified) for one in ranked), 1)
        points = [(taken / len(ranked), right / taken) for taken, right in rights]
        return points[:: -max(1, len(points) // 200)][::-1]

    def lines(self) -> Iterator[str]:
        yield f"Model {self.model.version}, {len(self.reports)} reports. Intervals are 95%."
        yield from (f"{name:<17}{score}" for name, score in self.scores.items())
        if len(by_exam := self.by_exam()) > 1:
            yield f"\n{'exam':<34}{'sentences':>10}" + "".join(
                f"{name:>17}" for name in EXAM_SCORES
            )
            for exam, scores in by_exam.items():
                shares = [
                    f"{scores[name].share:.1%}" if name in scores else "" for name in EXAM_SCORES
                ]
                yield f"{exam:<34}{scores['modified'].total:>10}" + "".join(
                    f"{x:>17}" for x in shares
                )
        yield f"\n{'section':<34}{'sentences':>10}{'strict':>9}{'modified':>10}{'precision':>11}"
        for title, count, strict, modified, precision in self.by_section():
            shown = "" if precision is None else f"{precision:.1%}"
            yield f"{title:<34}{count:>10}{strict:>9.1%}{modified:>10.1%}{shown:>11}"
        yield ""
        for report, wanted, found, confidence, text in self.mistakes():
            sure = "" if confidence is None else f" ({confidence})"
            yield f"{report}: {wanted} -> {found}{sure}: {text!r}"

    def html(self) -> str:
        templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
        used = {slug for pair in self.confusion() for slug in pair}
        shown = {slug: title for slug, title in SECTIONS.items() if slug in used}
        page = templates.get_template("evaluation.html")
        return page.render(
            evaluation=self, sections=shown, uncovered=_UNCOVERED, exam_scores=EXAM_SCORES
        )


def _misread(report: JudgedReport) -> Iterator[Mistake]:
    """A wrong embolism status, and each wrong role."""
    labelled, result = report.labelled, report.result
    if labelled.embolism and labelled.embolism != result.embolism:
        evidence = " ".join(one.labelled for one in result.evidence)
        yield Mistake(
            labelled.id,
            labelled.embolism,
            str(result.embolism),
            result.embolism_confidence,
            evidence,
        )
    for wanted, found in report.roles():
        if wanted.role is not found:
            yield Mistake(
                labelled.id, wanted.role, str(found), None, labelled.text[wanted.start : wanted.end]
            )


def _wanted(one: Judged) -> str:
    """The main section. Under a combined heading, whichever of its sections was chosen."""
    chosen = one.found.sections[:1] if one.modified and not one.label.sections else ()
    return (*chosen, *one.label.accepted)[0]
