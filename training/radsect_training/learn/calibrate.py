"""Chooses a bundle's thresholds, and calibrates its confidence, on reports that it never saw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from radsect.model import bundle, decisions
from radsect.model.bundle import Bundle, Thresholds
from radsect.model.network import Model, Scores
from radsect.report import Sentence
from radsect_training.data import labelled
from radsect_training.data.labelled import Label, LabelledReport
from radsect_training.judge import scoring
from radsect_training.judge.scoring import Judged

_FLAGGED_SHARE = 0.055
_EMBOLISM_RECALL = 0.999
_SECOND_SECTION_STEPS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
# Lower than the last, and most sentences about any vessel would join Pulmonary arteries.
_EMBOLISM_STEPS = (0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005)


def thresholds(model: Bundle, reports: Sequence[LabelledReport]) -> Thresholds:
    labels = [label for report in reports for label in report.sentences]
    scores = Model(model).score(labelled.for_model(report.sentences for report in reports))

    def judged(**values: object) -> list[Judged]:
        return _judged(labels, scores, Thresholds.model_validate(values))

    right = np.array([one.modified for one in judged()])
    calibration = _logistic_weights(decisions.evidence(scores), right)
    confidences = [one.found.confidence for one in judged(calibration=calibration)]
    second = max(
        _SECOND_SECTION_STEPS, key=lambda at: sum(one.exact for one in judged(second_section=at))
    )
    for embolism in _EMBOLISM_STEPS[:3]:
        found = judged(second_section=second, embolism=embolism)
        if np.mean([one.in_arteries for one in found if one.label.embolism]) >= _EMBOLISM_RECALL:
            break
    confident = round(float(np.quantile(confidences, _FLAGGED_SHARE)), 3)
    return Thresholds(
        second_section=second, embolism=embolism, confident=confident, calibration=calibration
    )


def keeping_recall(model: Bundle, base: Bundle, reports: Sequence[LabelledReport]) -> Bundle:
    """The model, with its embolism threshold lowered until it finds as many emboli as its base."""
    wanted = _emboli_found(base, reports)
    for step in _EMBOLISM_STEPS:
        if step < model.manifest.thresholds.embolism:
            if _emboli_found(model, reports) >= wanted:
                break
            lowered = model.manifest.thresholds.model_copy(update={"embolism": step})
            model = bundle.seal(model.files, model.manifest.version, lowered, {})
    return model


def _emboli_found(model: Bundle, reports: Sequence[LabelledReport]) -> int:
    judged = [one for report in scoring.judge(model, reports) for one in report.sentences]
    return sum(one.in_arteries for one in judged if one.label.embolism)


def _judged(labels: Sequence[Label], scores: Scores, chosen: Thresholds) -> list[Judged]:
    decided = zip(labels, decisions.decide(scores, chosen), strict=True)
    return [Judged(label, Sentence(label.text, 0, 0, *decision)) for label, decision in decided]


def _logistic_weights(
    evidence: NDArray[np.float64], right: NDArray[np.bool_]
) -> tuple[float, float, float]:
    """Logistic regression by Newton's method, with a slight ridge."""
    weights = np.zeros(3)
    for _ in range(30):
        expected = decisions.sigmoid(evidence @ weights)
        curvature = (evidence.T * expected * (1 - expected)) @ evidence + np.eye(3)
        weights += np.linalg.solve(curvature, evidence.T @ (right - expected) - weights)
    lead, membership, bias = weights.round(4).tolist()
    return lead, membership, bias
