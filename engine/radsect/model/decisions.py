"""Turns the networks' scores into roles, sections, confidence and flags, and names the exam."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radsect import sections
from radsect.exam import Exam, Modality
from radsect.model import columns
from radsect.model.bundle import Thresholds
from radsect.model.network import Floats
from radsect.sections import BODY, FINE, Region
from radsect.sentence import SAID_NOW, Assertion, Flag, Role

_SAID_NOW = [columns.ROLES.index(role) for role in SAID_NOW]
_FINDINGS = columns.ROLES.index(Role.FINDINGS)
_LEFT_OUT = [
    columns.ROLES.index(role)
    for role in (Role.HISTORY, Role.TECHNIQUE, Role.COMPARISON, Role.FURNITURE)
]
_SAYS_NONE = np.isin(
    columns.ASSERTIONS, (Assertion.NOTHING, Assertion.ABSENT, Assertion.PARTLY_ABSENT)
)
# Leaving a finding out costs more than showing a line of history, so this much doubt keeps it.
_KEEPS_FINDING = 0.3
# The text must be this plain to overrule a code, or to keep a report from being sectioned.
_PLAINLY = 0.97
# Less is needed with a finding that no exam of a neighbouring region could show.
_WITH_TELLTALE = 0.6
_TELLTALES = {Region.ABDOMEN: FINE.index("pelvic-organs"), Region.HEAD: FINE.index("brain")}
# An exam that does not cover the head shows the heart's ventricles, and hardly ever the brain's.
_VENTRICLES, _HARDLY_EVER = FINE.index("ventricles-extra-axial"), 6.0


class Filing(NamedTuple):
    sections: tuple[str, ...]
    confidence: float
    flags: tuple[str, ...]


def sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    return 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    shares: NDArray[np.float64] = odds / odds.sum(axis=1, keepdims=True)
    return shares


def roles(pieces: Floats) -> tuple[list[Role], list[float]]:
    """Each piece's likeliest role, and the chance that it is findings, impression or addendum."""
    chances = softmax(pieces[:, columns.ROLE])
    likeliest = chances.argmax(axis=1)
    may_be_finding = chances[:, _FINDINGS] > _KEEPS_FINDING
    likeliest[np.isin(likeliest, _LEFT_OUT) & may_be_finding] = _FINDINGS
    said_now = chances[:, _SAID_NOW].sum(axis=1)
    return [columns.ROLES[number] for number in likeliest.tolist()], said_now.tolist()


def assertions(scores: Floats, thresholds: Thresholds) -> NDArray[np.float64]:
    """The probability of each Assertion."""
    return softmax(scores / thresholds.temperature - thresholds.caution * _SAYS_NONE).round(4)


class Seen(NamedTuple):
    """What a report's text shows about its exam, as probabilities."""

    ct: float
    chest_radiograph: float
    other_imaging: float
    not_imaging: float
    #: In the order of `columns.REGIONS`.
    covers: list[float]

    def exam(self, coded: Exam) -> Exam:
        """The coded exam, made wider or filled in where the text shows more."""
        if not (coded.is_in_doubt or coded.modality is Modality.CT):
            return coded
        is_known = coded.is_sectioned or coded.regions
        regions = coded.regions
        for region, chance in zip(columns.REGIONS, self.covers, strict=True):
            if chance > (_PLAINLY if is_known else 0.5):
                regions |= region
        if is_known:
            return Exam(Modality.CT, regions) if coded.modality is Modality.CT else self._of(coded)
        if self.other_imaging > _PLAINLY:
            is_unknown = coded.modality is Modality.UNKNOWN
            return Exam(Modality.OTHER if is_unknown else coded.modality, Region.ELSEWHERE)
        if regions & Region.HEAD and regions & Region.ABDOMEN:
            regions |= Region.CHEST  # A scan from the head to the abdomen passes through it.
        likeliest = columns.REGIONS[self.covers.index(max(self.covers))]
        # With no sign of any region, the chest's sections are those that cannot hide an embolus.
        return self._of(
            coded._replace(
                regions=regions or (likeliest if max(self.covers) > 0.2 else Region.CHEST)
            )
        )

    def _of(self, exam: Exam) -> Exam:
        if exam.modality is not Modality.UNKNOWN:
            return exam
        if self.other_imaging > _PLAINLY or not exam.regions & BODY:
            return exam._replace(modality=Modality.OTHER)
        is_radiograph = self.chest_radiograph > _PLAINLY and exam.regions == Region.CHEST
        return exam._replace(modality=Modality.RADIOGRAPH if is_radiograph else Modality.CT)


def seen(reports: Floats, pieces: Floats, lengths: Sequence[int]) -> list[Seen]:
    """`lengths` says how many of the pieces each report has."""
    kinds = softmax(reports[:, columns.KIND]).tolist()
    covers = sigmoid(reports[:, columns.COVERS])
    is_finding = pieces[:, columns.ROLE].argmax(axis=1) == _FINDINGS
    leaders = np.where(is_finding, pieces[:, columns.FIRST].argmax(axis=1), -1)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    for region, section in _TELLTALES.items():
        rows, column = owners[leaders == section], columns.REGIONS.index(region)
        covers[rows[covers[rows, column] > _WITH_TELLTALE], column] = 1
    return [Seen(*kind, own) for kind, own in zip(kinds, covers.tolist(), strict=True)]  # type: ignore[call-arg]


@cache
def _collapsing(covered: Region) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The fine sections sorted by the section that shows them, and where each of those starts."""
    slugs = sections.of_exam(covered)
    shown = np.array([slugs.index(sections.shown_as(slug, covered)) for slug in FINE])
    order = np.argsort(shown, kind="stable")
    return order, np.searchsorted(shown[order], np.arange(len(slugs)))


def collapsed(pieces: Floats, covered: Region) -> tuple[Floats, Floats]:
    """The scores for coming first, and for membership, in the sections of `sections.of_exam`."""
    order, starts = _collapsing(covered)
    first = pieces[:, columns.FIRST][:, order]
    if not covered & Region.HEAD:
        first[:, order == _VENTRICLES] -= _HARDLY_EVER
    odds = np.exp(first - first.max(axis=1, keepdims=True))
    member = np.maximum.reduceat(pieces[:, columns.MEMBER][:, order], starts, axis=1)
    return np.log(np.add.reduceat(odds, starts, axis=1) + 1e-30), member


def evidence(first: Floats, member: Floats) -> NDArray[np.float64]:
    """What the confidence is calibrated on: the first section's lead, its membership, and 1."""
    ranked = np.sort(first, axis=1)
    membership = member[np.arange(len(first)), first.argmax(axis=1)]
    return np.column_stack((ranked[:, -1] - ranked[:, -2], membership, np.ones(len(first))))


def file(
    first: Floats, member: Floats, unfamiliar: Floats, slugs: Sequence[str], thresholds: Thresholds
) -> list[Filing]:
    """`slugs` names the columns of `first` and `member`."""
    leaders = first.argmax(axis=1)
    members = sigmoid(member) > thresholds.second_section
    members[np.arange(len(first)), leaders] = True
    is_unfamiliar = unfamiliar >= 0
    confidence = sigmoid(evidence(first, member) @ thresholds.calibration)
    confidence = np.where(is_unfamiliar, confidence * sigmoid(-unfamiliar), confidence)
    confidence = np.minimum(confidence.round(3), 0.999)
    is_flagged = (confidence < thresholds.confident) | is_unfamiliar

    alone = [(slug,) for slug in slugs]
    filings = [
        Filing(alone[leader], sure, ())
        for leader, sure in zip(leaders.tolist(), confidence.tolist(), strict=True)
    ]
    for row in np.flatnonzero(is_flagged | (members.sum(axis=1) > 1)).tolist():
        (leader,), sure, _ = filings[row]
        held = zip(member[row].tolist(), slugs, members[row].tolist(), strict=True)
        others = sorted([(score, slug) for score, slug, is_in in held if is_in and slug != leader])
        flags = (Flag.LOW_CONFIDENCE,) if is_flagged[row] else ()
        filings[row] = Filing(
            (leader, *[slug for _, slug in reversed(others)]),
            sure,
            (*flags, Flag.UNFAMILIAR_TEXT) if is_unfamiliar[row] else flags,
        )
    return filings
