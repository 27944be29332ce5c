"""Turns reviewers' decisions into labelled reports."""

from collections.abc import Callable, Sequence

from radsect.exam import Exam
from radsect.kafka.corrections import Correction, Decision, StatusCorrection
from radsect.model import columns, embolism
from radsect.report import Embolism, Report, Result, Review
from radsect.sentence import Assertion, Role, Sentence
from radsect_training.data import harvest
from radsect_training.data.labelled import Draft, Label

Read = Callable[[Sequence[Report]], list[Result]]

#: What the sentence that a status rests on may assert. The first is taken if the model cannot say.
_ASSERTS = {
    Embolism.PRESENT: (Assertion.PRESENT, Assertion.ACUTE),
    Embolism.CHRONIC: (Assertion.CHRONIC,),
    Embolism.INDETERMINATE: (Assertion.POSSIBLE, Assertion.NOT_EXCLUDED),
    Embolism.ABSENT: (Assertion.ABSENT, Assertion.PARTLY_ABSENT, Assertion.RETRACTED),
    Embolism.NOT_MENTIONED: (Assertion.NOTHING,),
}


def drafts(decisions: Sequence[Decision], read: Read) -> list[tuple[str, Draft]]:
    """Each with its report's id. `read` is the starting model."""
    results = read([Report("", _text(one), Exam.named(one.exam)) for one in decisions])
    return [
        (
            one.report_id,
            _filed(one, result) if isinstance(one, Correction) else _asserted(one, result),
        )
        for one, result in zip(decisions, results, strict=True)
    ]


def _text(decision: Decision) -> str:
    if isinstance(decision, StatusCorrection):
        return decision.text
    return f"FINDINGS:\n{decision.heading}{decision.heading and ': '}{decision.text}"


def _filed(correction: Correction, result: Result) -> Draft:
    """The reviewed sentence between its neighbours, whose sections are not known."""
    read = max(result.reading.statements, key=lambda one: len(one.text), default=None)
    # A reviewer does not rank sections, so the model's own first choice stands if it is among them.
    ranked = sorted(correction.sections, key=lambda slug: not read or slug != read.sections[0])
    label = Label(correction.text, tuple(ranked), assertion=None, heading=correction.heading)
    before, after = (
        [Label(text, assertion=None)] if text else []
        for text in (correction.before, correction.after)
    )
    labels = [*before, harvest.keeping_embolus(label, read) if read else label, *after]
    return Draft(labels, result.reading.exam)


def _asserted(correction: StatusCorrection, result: Result) -> Draft:
    """The chosen sentences assert the status, and no other sentence is taught to contradict it."""
    statements, wanted = result.reading.statements, _ASSERTS[correction.embolism]

    def chance(sentence: Sentence, assertion: Assertion) -> float:
        return (
            sentence.assertions[columns.ASSERTIONS.index(assertion)] if sentence.assertions else 0.0
        )

    chosen = [
        one
        for one in statements
        if any(start < one.end <= end for start, end in correction.evidence)
    ]
    is_disputed = Review.EMBOLISM_CONFLICT in correction.review
    if is_disputed and (correction.embolism is Embolism.INDETERMINATE or not chosen):
        chosen = []  # The status comes from a disagreement, and no one sentence asserts it.
    elif correction.embolism is Embolism.NOT_MENTIONED:
        chosen = list(statements)
    elif not chosen:
        suspects = [one for one in statements if one.assertions]
        chosen = sorted(suspects, key=lambda one: sum(chance(one, x) for x in wanted))[-1:]
    denies = correction.embolism is Embolism.ABSENT and not is_disputed
    labels = []
    for one in statements:
        assertion: Assertion | None = embolism.asserted(one)
        if one in chosen:
            assertion = max(wanted, key=lambda each: chance(one, each))
        elif denies and one.role is Role.FINDINGS and assertion not in wanted:
            assertion = Assertion.NOTHING
        elif assertion is not Assertion.NOTHING:
            assertion = None
        labels.append(Label(one.text, assertion=assertion, role=one.role, heading=one.heading))
    return Draft(labels, result.reading.exam, embolism=correction.embolism)
