"""Which sentences are published once the model has spoken, and why a report needs review."""

from collections.abc import Iterable, Sequence

from radsect.model import decisions
from radsect.report import OTHER, PULMONARY_ARTERIES, Exam, Flag, Report, Sentence
from radsect.text.parts import Claim, Layout, Passage

_ONLY_OTHER = (OTHER,)
_FINDINGS = Claim.FINDINGS


def published(layout: Layout, decided: list[decisions.Decision]) -> tuple[Sentence, ...]:
    """The sentences to publish, now that the model has had its say on the doubtful ones."""
    pairs: Iterable[tuple[Passage, decisions.Decision]] = zip(layout.passages, decided, strict=True)
    if any(passage.claim is not _FINDINGS for passage in layout.passages):
        pairs = _settled(list(pairs), layout.headed)
    return tuple(
        [
            Sentence(text, start, end, filed, confidence, flags, heading)
            for (text, start, end, heading, _, _), (filed, confidence, flags) in pairs
        ]
    )


def _settled(
    pairs: list[tuple[Passage, decisions.Decision]], headed: bool
) -> list[tuple[Passage, decisions.Decision]]:
    def is_finding(claim: Claim, decision: decisions.Decision) -> bool:
        filed, _, flags = decision
        if filed == _ONLY_OTHER or "unfamiliar-text" in flags:
            return False
        if claim is Claim.DOUBTFUL:
            return not flags or filed[0] == PULMONARY_ARTERIES
        return not (headed and flags) or PULMONARY_ARTERIES in filed

    loose = (Claim.UNCLAIMED, Claim.DOUBTFUL)
    has_loose = any(p.claim in loose and is_finding(p.claim, d) for p, d in pairs)
    stands_in = not (headed or has_loose) and any(p.claim is Claim.IMPRESSION for p, _ in pairs)
    kept = []
    for passage, decision in pairs:
        claim = passage.claim
        if claim is Claim.ADDENDUM or (claim is Claim.IMPRESSION and stands_in):
            kept.append((passage, (*decision[:2], (*decision[2], claim.name.lower()))))
        elif (
            claim is Claim.FINDINGS
            # Titles and banners around a findings heading or an impression are not findings.
            or (claim is Claim.UNCLAIMED and (has_loose or not (headed or stands_in)))
            or (claim is Claim.DOUBTFUL and is_finding(claim, decision))
        ):
            kept.append((passage, decision))
    return kept


def review_reasons(report: Report, sentences: Sequence[Sentence]) -> tuple[str, ...]:
    flags: set[str] = set()
    has_findings = has_arteries = False
    for _, _, _, filed, _, own, _ in sentences:
        if own:
            flags.update(own)
        has_arteries = has_arteries or PULMONARY_ARTERIES in filed
        has_findings = has_findings or not (
            filed == _ONLY_OTHER or "impression" in own or "addendum" in own
        )
    applies = {
        Flag.LOW_CONFIDENCE: Flag.LOW_CONFIDENCE in flags,
        "no-findings": not has_findings,
        "no-pulmonary-arteries": not has_arteries,
        "unknown-exam": report.exam is Exam.UNKNOWN,
        "addendum": "addendum" in flags,
        "unreadable-time": report.unreadable_time,
    }
    return tuple([reason for reason, holds in applies.items() if holds])
