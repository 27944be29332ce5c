"""Chooses a bundle's thresholds, and calibrates its confidence, on reports that it never saw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from radsect.model import bundle, decisions
from radsect.model.bundle import Bundle
from radsect.report import Embolism
from radsect_training.data.labelled import LabelledReport
from radsect_training.judge import scoring
from radsect_training.judge.scoring import Judged, JudgedReport

_FLAGGED_SHARE = 0.055
_SECOND_SECTION_STEPS = (0.5, 0.6, 0.7, 0.8, 0.9)
_TEMPERATURES = (1.0, 1.25, 1.5, 1.75, 2.0, 2.5)
# Lower than the last, and most sentences about any vessel would join Pulmonary arteries.
_EMBOLISM_STEPS = (0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005)
_CAUTION_STEPS = (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0)
# With these weights a confidence gives its evidence back, to within its three decimals.
_PROBES = ((0.1, 0.0, 0.0), (0.0, 0.1, 0.0))


def calibrated(model: Bundle, reports: Sequence[LabelledReport]) -> Bundle:
    sectioned = [report for report in reports if report.sentences]
    with_status = [report for report in reports if report.embolism]

    def sentences(**values: object) -> list[Judged]:
        return _sentences(scoring.judge(_with(model, **values), sectioned))

    probed = [sentences(calibration=weights) for weights in _PROBES]
    is_read = np.array([one.found.confidence > 0 for one in probed[0]])
    sure = np.array([[one.found.confidence for one in found] for found in probed]).T[is_read]
    evidence = np.column_stack((10 * np.log(sure / (1 - sure)), np.ones(len(sure))))
    right = np.array([one.modified for one in probed[0]])[is_read]
    model = _with(model, calibration=_logistic_weights(evidence, right))

    confidences = [one.found.confidence for one in sentences()]
    return _with(
        model,
        confident=round(float(np.quantile(confidences, _FLAGGED_SHARE)), 3),
        second_section=max(
            _SECOND_SECTION_STEPS, key=lambda at: sum(x.exact for x in sentences(second_section=at))
        ),
        temperature=min(
            _TEMPERATURES,
            key=lambda at: _surprise(scoring.judge(_with(model, temperature=at), with_status)),
        ),
        embolism=_EMBOLISM_STEPS[0],
    )


def keeping_recall(model: Bundle, base: Bundle, reports: Sequence[LabelledReport]) -> Bundle:
    """The model, made more cautious until it finds as many emboli as its base."""
    with_sentences = [one for one in reports if any(label.embolism for label in one.sentences)]
    with_embolus = [one for one in reports if one.embolism is Embolism.PRESENT]
    for name, steps, score, chosen in (
        ("caution", _CAUTION_STEPS, "emboli called", with_embolus),
        ("embolism", _EMBOLISM_STEPS, "embolism recall", with_sentences),
    ):
        wanted = scoring.scores(scoring.judge(base, chosen))[score].right
        now = getattr(model.manifest.thresholds, name)
        for step in steps[steps.index(now) + 1 if now in steps else 0 :]:
            if scoring.scores(scoring.judge(model, chosen))[score].right >= wanted:
                break
            model = _with(model, **{name: step})
    return model


def _with(model: Bundle, **values: object) -> Bundle:
    thresholds = model.manifest.thresholds.model_copy(update=values)
    return bundle.seal(model.files, model.manifest.version, thresholds, {})


def _sentences(reports: Sequence[JudgedReport]) -> list[Judged]:
    return [one for report in reports for one in report.sentences]


def _surprise(reports: Sequence[JudgedReport]) -> float:
    """The log loss of the embolism status's confidence, as the chance that the status is right."""
    sure = np.array([report.result.embolism_confidence for report in reports]).clip(0.001, 0.999)
    right = np.array([report.result.embolism == report.labelled.embolism for report in reports])
    return float(-np.log(np.where(right, sure, 1 - sure)).sum())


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
