"""The one merge: a report as it stands, from the set of its messages. It is a pure function.

`identity` says which messages are one report, `versions` puts them in order, and `standing` takes
them one by one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from radsect.current import contexts, identity, versions
from radsect.current.blocks import Block
from radsect.current.standing import Effect, Standing
from radsect.current.versions import report_of
from radsect.report import WITHDRAWN, Change, Report, Result, Review

_ADDITIONS = (Effect.APPENDED, Effect.APPENDED_UNSIGNED)


class Step(NamedTuple):
    version: Result
    effect: Effect


class Current(NamedTuple):
    result: Result
    #: Its messages, the oldest first and without repeats.
    history: list[Step]
    #: Where its first message stands among the family's.
    first: int = 0
    #: What its text was joined from. None where one message is simply the report.
    blocks: Sequence[Block] | None = None


def reports(family: Sequence[Result]) -> list[Current]:
    """Each report among versions that share a family key. They are in their order of arrival."""
    return [_merged(group)._replace(first=group.first) for group in identity.groups(family)]


def _merged(group: identity.Group) -> Current:
    first = group.versions[0]
    is_alone = len(group.versions) == 1 and not group.is_ambiguous
    is_plain = report_of(first).id == group.id and report_of(first).change is Change.NONE
    if is_alone and is_plain and versions.may_be_whole(first):
        return Current(first, [Step(first, Effect.REPLACED)])
    review = {Review.SEVERAL_REPORTS} if group.is_ambiguous else set()
    return in_this_order(versions.in_order(group.versions), group.id, review)


def in_this_order(ordered: Sequence[Result], report_id: str, review: set[Review]) -> Current:
    wholes = [version for version in ordered if versions.may_be_whole(version)]
    patient = report_of((wholes or ordered)[-1]).patient_id
    if any(report_of(version).patient_id != patient for version in wholes):
        review = {*review, Review.PATIENT_CHANGED}
    standing = Standing()
    history = [
        # What was said of the former patient does not carry over.
        Step(one, standing.take(one) if report_of(one).patient_id == patient else Effect.NOTHING)
        for one in ordered
    ]
    took_effect = [step.version for step in history if step.effect is not Effect.NOTHING]
    result = standing.result(report_id, took_effect or ordered, review)
    own = [step for step in history if report_of(step.version).patient_id == patient]
    sent = [report_of(step.version) for step in own]
    report = contexts.merged(report_of(result), sent, _standing(own, standing))
    return Current(result._replace(report=report), history, blocks=standing.parts)


def _standing(history: Sequence[Step], standing: Standing) -> list[Report]:
    """The versions that no later whole report has replaced, and no withdrawal has removed."""
    replacements = [n for n, step in enumerate(history) if step.effect is Effect.REPLACED]
    start = max(replacements, default=0)
    return [
        report_of(version)
        for number, (version, effect) in enumerate(history)
        if (standing.holds(version) if effect in _ADDITIONS else number >= start)
        and report_of(version).status not in WITHDRAWN
    ]
