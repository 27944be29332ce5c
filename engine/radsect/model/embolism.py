"""Combines what a report's sentences assert into its embolism status. It diagnoses nothing.

1. Within a part, the strongest assertion leads. A retraction takes back the one before it.
2. The impression and the findings are weighed, and then any note. If one has an embolus and the
   other denies it, the status is indeterminate.
3. An attestation overrules the text above it, and each addendum all that came before it.
4. Unsigned text overrules nothing. If it disagrees, the status is indeterminate.
5. If the model is torn between an embolus and none, the status is indeterminate.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from radsect.model.columns import ASSERTIONS
from radsect.report import Embolism, Review
from radsect.sentence import Assertion, Flag, Role, Sentence

#: The strongest first.
_STATUS = {
    Assertion.ACUTE: Embolism.PRESENT,
    Assertion.PRESENT: Embolism.PRESENT,
    Assertion.POSSIBLE: Embolism.INDETERMINATE,
    Assertion.CHRONIC: Embolism.CHRONIC,
    Assertion.NOT_EXCLUDED: Embolism.INDETERMINATE,
    Assertion.ABSENT: Embolism.ABSENT,
    Assertion.PARTLY_ABSENT: Embolism.ABSENT,
    Assertion.NOTHING: Embolism.NOT_MENTIONED,
}
_STRENGTH = {assertion: -place for place, assertion in enumerate(_STATUS)}
_FOUND = (Assertion.ACUTE, Assertion.PRESENT)
_SEEN = (*_FOUND, Assertion.POSSIBLE)
#: Where the findings say the first and the impression the second, the impression is the answer.
_IMPRESSION_DECIDES = {
    (Assertion.PRESENT, Assertion.CHRONIC),
    (Assertion.PRESENT, Assertion.POSSIBLE),
    (Assertion.POSSIBLE, Assertion.CHRONIC),
    (Assertion.NOT_EXCLUDED, Assertion.ABSENT),
}
_EMBOLUS = (Embolism.PRESENT, Embolism.CHRONIC)
_NONE = (Embolism.ABSENT, Embolism.NOT_MENTIONED)
# A missed embolus costs more than a needless look, so less doubt is borne on that side.
_TORN_FROM_NONE, _TORN_FROM_EMBOLUS = 0.2, 0.4
_SURE = 0.8
_NEGLIGIBLE = 0.001
_MOST_DOUBTED = 100
_STATUSES = tuple(Embolism)

#: A sentence's part and rank, and what it asserts.
_Claim = tuple[Role | Flag, int, Assertion]


class Verdict(NamedTuple):
    status: Embolism
    confidence: float
    evidence: tuple[Sentence, ...]
    review: tuple[Review, ...]


def asserted(sentence: Sentence) -> Assertion:
    return likeliest(sentence.assertions)


def likeliest(chances: Sequence[float]) -> Assertion:
    return ASSERTIONS[chances.index(max(chances))] if chances else Assertion.NOTHING


def verdict(statements: Sequence[Sentence]) -> Verdict:
    suspects = [one for one in statements if one.assertions]
    claims = tuple(
        [
            (Flag.UNSIGNED if Flag.UNSIGNED in one.flags else one.role, one.rank, asserted(one))
            for one in suspects
        ]
    )
    status, conflicts = _status(claims)

    others, confidence = _doubts(suspects, claims)
    torn_from_none = status in _NONE and sum([others[x] for x in _EMBOLUS]) > _TORN_FROM_NONE
    torn_from_embolus = status in _EMBOLUS and sum([others[x] for x in _NONE]) > _TORN_FROM_EMBOLUS
    is_torn = torn_from_none or torn_from_embolus
    is_unread = status in _NONE and any([Flag.UNFAMILIAR_TEXT in one.flags for one in statements])

    review = (Review.EMBOLISM_CONFLICT,) if conflicts else ()
    is_unsure = is_torn or is_unread or confidence < _SURE
    evidence = [
        one
        for one, (_, _, assertion) in zip(suspects, claims, strict=True)
        if assertion is not Assertion.NOTHING or (is_torn and Flag.POSSIBLE_EMBOLISM in one.flags)
    ]
    return Verdict(
        Embolism.INDETERMINATE if is_torn else status,
        round(min(confidence, 0.5) if is_torn or is_unread else confidence, 3),
        tuple(evidence),
        (*review, Review.EMBOLISM_UNSURE) if is_unsure else review,
    )


def _doubts(
    suspects: Sequence[Sentence], claims: tuple[_Claim, ...]
) -> tuple[dict[Embolism, float], float]:
    """The chance of each other status, by one misread sentence, and the chance of none of them."""
    status, _ = _status(claims)
    others = dict.fromkeys(_STATUSES, 0.0)
    confidence = 0.999
    for number, (part, rank, _) in enumerate(claims[:_MOST_DOUBTED]):
        changes = 0.0
        for assertion, chance in zip(ASSERTIONS, suspects[number].assertions, strict=True):
            if chance > _NEGLIGIBLE:
                other, _ = _status(
                    (*claims[:number], (part, rank, assertion), *claims[number + 1 :])
                )
                if other is not status:
                    others[other] += chance
                    changes += chance
        confidence *= max(0.0, 1 - changes)
    return others, confidence


@lru_cache(maxsize=512)
def _status(claims: tuple[_Claim, ...]) -> tuple[Embolism, bool]:
    """The status, and whether the report's parts disagree."""
    parts: dict[tuple[Role | Flag, int], list[Assertion]] = {}
    for part, rank, assertion in claims:
        if assertion is not Assertion.NOTHING:
            own = Role.FINDINGS if part is Role.TECHNIQUE else part
            parts.setdefault((own, rank if own is Role.ADDENDUM else 0), []).append(assertion)
    findings = parts.get((Role.FINDINGS, 0), [])
    standing, conflicts = _leading(findings), False
    for part in (Role.IMPRESSION, Role.NOTE):
        if (part, 0) in parts:
            standing, disagrees = _weighed(standing, _leading(parts[part, 0]))
            conflicts |= disagrees
    if (Role.IMPRESSION, 0) not in parts:
        # A template's denial beside a dictated embolus, with no impression to settle it.
        conflicts |= standing in _FOUND and Assertion.ABSENT in findings
    if attested := parts.get((Role.ATTESTATION, 0)):
        conflicts |= _disagree(standing, _overruled(standing, attested))
        standing = _overruled(standing, attested)
    for rank in sorted(rank for part, rank in parts if part is Role.ADDENDUM):
        if rank >= 0 or standing is Assertion.NOTHING:
            added = parts[Role.ADDENDUM, rank]
            standing = _overruled(standing, added)
            conflicts = standing in _FOUND and Assertion.ABSENT in added
    if unsigned := parts.get((Flag.UNSIGNED, 0)):
        proposed = _overruled(standing, unsigned)
        if _STATUS[proposed] is not _STATUS[standing] and {standing, proposed} & set(_SEEN):
            return Embolism.INDETERMINATE, True
        standing = max(standing, proposed, key=_STRENGTH.__getitem__)
    return _STATUS[standing], conflicts


def _leading(assertions: Sequence[Assertion]) -> Assertion:
    standing = [Assertion.NOTHING]
    for assertion in assertions:
        if assertion is Assertion.RETRACTED:
            if standing[-1] is not Assertion.ABSENT:
                standing[-1] = Assertion.PARTLY_ABSENT
        else:
            standing.append(assertion)
    return max(standing, key=_STRENGTH.__getitem__)


def _weighed(findings: Assertion, impression: Assertion) -> tuple[Assertion, bool]:
    if _disagree(findings, impression):
        return Assertion.POSSIBLE, True
    if (findings, impression) in _IMPRESSION_DECIDES:
        return impression, False
    return max(findings, impression, key=_STRENGTH.__getitem__), False


def _disagree(one: Assertion, other: Assertion) -> bool:
    return Assertion.ABSENT in (one, other) and (one in _SEEN or other in _SEEN)


def _overruled(standing: Assertion, later: Sequence[Assertion]) -> Assertion:
    """What stands after an attestation or an addendum."""
    said = _leading(later)
    if Assertion.RETRACTED in later and _STATUS[said] is Embolism.ABSENT:
        return Assertion.ABSENT
    # "No other emboli", or "no acute embolus" beside old ones, corrects nothing.
    adds_only = said in (Assertion.PARTLY_ABSENT, Assertion.NOT_EXCLUDED) or (
        said is Assertion.ABSENT and standing is Assertion.CHRONIC
    )
    return max(standing, said, key=_STRENGTH.__getitem__) if adds_only else said
