"""Turns the network's scores into sections, a confidence and flags."""

import numpy as np
from numpy.typing import NDArray

from radsect.model.bundle import Thresholds
from radsect.model.network import Scores
from radsect.report import PULMONARY_ARTERIES, SECTIONS, Flag

SLUGS = tuple(SECTIONS)

# The network's output columns.
FIRST = slice(0, len(SLUGS))  # Which section comes first, as a softmax.
MEMBER = slice(len(SLUGS), 2 * len(SLUGS))  # Whether the sentence is in each section.
EMBOLISM = 2 * len(SLUGS)  # Whether it states, denies or doubts an embolus.
UNFAMILIAR = EMBOLISM + 1  # Whether it is nonsense, or not English.
COLUMNS = UNFAMILIAR + 1

#: A sentence's sections, confidence and flags.
Decision = tuple[tuple[str, ...], float, tuple[str, ...]]

_ALONE = [(slug,) for slug in SLUGS]
_ARTERIES = SLUGS.index(PULMONARY_ARTERIES)


def sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    return 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)


def evidence(scores: Scores) -> NDArray[np.float64]:
    """What the confidence is calibrated on: the first section's lead, its membership, and 1."""
    ranked = np.sort(scores[:, FIRST], axis=1)
    membership = scores[:, MEMBER][np.arange(len(scores)), scores[:, FIRST].argmax(axis=1)]
    return np.column_stack((ranked[:, -1] - ranked[:, -2], membership, np.ones(len(scores))))


def decide(scores: Scores, thresholds: Thresholds) -> list[Decision]:
    first = scores[:, FIRST].argmax(axis=1)
    probability = sigmoid(scores)
    members = probability[:, MEMBER] > thresholds.second_section
    members[np.arange(len(scores)), first] = True
    # Missing an embolus costs more than showing one sentence too many.
    doubted = (probability[:, EMBOLISM] > thresholds.embolism) & ~members[:, _ARTERIES]
    unfamiliar = probability[:, UNFAMILIAR] >= 0.5
    confidence = sigmoid((evidence(scores) * thresholds.calibration).sum(axis=1))
    confidence = np.where(unfamiliar, confidence * (1 - probability[:, UNFAMILIAR]), confidence)
    confidence = np.minimum(confidence.round(3), 0.999)
    flagged = (confidence < thresholds.confident) | doubted | unfamiliar

    decisions: list[Decision] = [
        (_ALONE[section], sure, ())
        for section, sure in zip(first.tolist(), confidence.tolist(), strict=True)
    ]
    for row in np.flatnonzero(flagged | (members.sum(axis=1) > 1)).tolist():
        (leader,), sure, _ = decisions[row]
        held = zip(scores[row, MEMBER].tolist(), SLUGS, members[row].tolist(), strict=True)
        others = sorted([each for each in held if each[2] and each[1] != leader], reverse=True)
        sections = (leader, *[slug for _, slug, _ in others])
        flags: tuple[str, ...] = (Flag.LOW_CONFIDENCE,) if flagged[row] else ()
        if doubted[row]:
            sections, flags = (*sections, PULMONARY_ARTERIES), (*flags, "possible-embolism")
        if unfamiliar[row]:
            flags = (*flags, "unfamiliar-text")
        decisions[row] = (sections, sure, flags)
    return decisions
