"""Composes what is published from what was read: sections, conclusion, status, review reasons.

A single message's result and a merged report's are both made here.
"""

from collections.abc import Sequence

from radsect.model import embolism
from radsect.report import WITHDRAWN, ModelIdentity, Outcome, Reading, Report, Result, Review
from radsect.sections import OTHER, PULMONARY_ARTERIES
from radsect.sentence import Flag, Role, Sentence

_ONLY_OTHER = (OTHER,)
_ORIGIN = {
    Role.IMPRESSION: Flag.IMPRESSION,
    Role.ADDENDUM: Flag.ADDENDUM,
    Role.TECHNIQUE: Flag.TECHNIQUE,
    Role.NOTE: Flag.NOTE,
    Role.ATTESTATION: Flag.NOTE,
}


def compose(report: Report, reading: Reading, model: ModelIdentity | None) -> Result:
    statements, exam = reading.statements, reading.exam
    verdict = embolism.verdict(statements)
    has_findings = any(
        [one.role is Role.FINDINGS and one.sections != _ONLY_OTHER for one in statements]
    )
    evidence = {one.start for one in verdict.evidence}
    is_sectioned = exam.is_sectioned
    sentences = []
    for one in statements:
        if one.role is Role.FINDINGS and is_sectioned:
            sentences.append(one)
        elif is_sectioned and _is_filed(one, has_findings):
            sentences.append(_with_origin(one))
        elif one.start in evidence or Flag.POSSIBLE_EMBOLISM in one.flags:
            sentences.append(_with_origin(_under_arteries_alone(one)))

    reasons = {*report.review, *reading.review}
    if any([Flag.LOW_CONFIDENCE in one.flags for one in sentences]):
        reasons.add(Review.LOW_CONFIDENCE)
    if is_sectioned and not has_findings:
        reasons.add(Review.NO_FINDINGS)
    if exam.is_chest_ct and not any([PULMONARY_ARTERIES in one.sections for one in sentences]):
        reasons.add(Review.NO_PULMONARY_ARTERIES)
    if any([one.role is Role.ADDENDUM for one in statements]):
        reasons.add(Review.ADDENDUM)
    stands = report.status not in WITHDRAWN
    if stands:
        reasons.update(verdict.review)
    return Result(
        Outcome.SECTIONED if is_sectioned else Outcome.UNSECTIONED,
        report,
        tuple(sentences),
        _conclusion(statements),
        tuple([reason for reason in Review if reason in reasons]) if reasons else (),
        model,
        embolism=verdict.status if stands else None,
        embolism_confidence=verdict.confidence if stands else 0.0,
        evidence=tuple([one for one in sentences if one.start in evidence]) if stands else (),
        reading=reading,
    )


def _is_filed(statement: Sentence, has_findings: bool) -> bool:
    """Whether a sentence from outside the findings goes into the sections as a finding would."""
    if statement.role is Role.ATTESTATION:
        return _adds_finding(statement)
    return statement.role is Role.ADDENDUM or (
        statement.role is Role.IMPRESSION and not has_findings
    )


def _adds_finding(attestation: Sentence) -> bool:
    return attestation.sections != _ONLY_OTHER


def _under_arteries_alone(statement: Sentence) -> Sentence:
    """It is there for what it says about an embolus, so the doubt about its sections is moot."""
    is_doubted = (
        Flag.POSSIBLE_EMBOLISM in statement.flags or Flag.UNFAMILIAR_TEXT in statement.flags
    )
    flags = [flag for flag in statement.flags if is_doubted or flag is not Flag.LOW_CONFIDENCE]
    confidence = min(0.999, round(1 - statement.assertions[0], 3))
    return statement._replace(
        sections=(PULMONARY_ARTERIES,), confidence=confidence, flags=tuple(flags)
    )


def _with_origin(statement: Sentence) -> Sentence:
    origin = _ORIGIN.get(statement.role)
    return statement._replace(flags=(*statement.flags, origin)) if origin else statement


def _conclusion(statements: Sequence[Sentence]) -> str:
    """What came after the report, the newest first and marked as such, then the impression."""
    blocks: dict[tuple[int, str], list[Sentence]] = {}
    for one in statements:
        if one.role is Role.FINDINGS and not one.in_conclusion:
            continue
        unsigned = "Unsigned: " if Flag.UNSIGNED in one.flags else ""
        if one.role is Role.ADDENDUM:
            blocks.setdefault((2 * one.rank + 1, f"{unsigned}Addendum: "), []).append(one)
        elif one.in_conclusion:
            blocks.setdefault((0, unsigned), []).append(one)
        elif one.role is Role.ATTESTATION and _adds_finding(one):
            blocks.setdefault((1, f"{unsigned}Attestation: "), []).append(one)
    return "\n\n".join([key[1] + _paragraph(blocks[key]) for key in sorted(blocks, reverse=True)])


def _paragraph(sentences: list[Sentence]) -> str:
    """Sentences with their list numbers. Each item of a list has a line to itself."""
    words, heading = [], ""
    for number, one in enumerate(sentences):
        if number:
            runs_on = sentences[number - 1].text[-1] == "." and not one.marker
            words.append(" " if runs_on and one.heading == heading else "\n")
        text = one.text if one.heading == heading else one.labelled
        words.append(f"{one.marker} {text}" if one.marker else text)
        heading = one.heading
    return "".join(words)
