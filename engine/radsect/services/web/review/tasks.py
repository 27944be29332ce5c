"""What a report asks of reviewers, and which of that they have done."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from radsect.current import versions
from radsect.current.versions import report_of
from radsect.kafka import corrections
from radsect.kafka.corrections import Correction, Decision, StatusCorrection
from radsect.report import WITHDRAWN, Result, Review
from radsect.sections import PULMONARY_ARTERIES
from radsect.sentence import Flag, Sentence, section_text

#: The `start` of a task that is about the whole report.
WHOLE = -1
#: Why something waits, the likeliest harm first. The other review reasons need no look.
REASONS = (
    Review.EMBOLISM_CONFLICT,
    Review.EMBOLISM_UNSURE,
    Flag.POSSIBLE_EMBOLISM,
    Review.PATIENT_CHANGED,
    Review.UNSIGNED_CHANGE,
    Review.CUT_OFF,
    Review.REPORT_MISSING,
    Review.SEVERAL_REPORTS,
    Review.ATTACHMENT_LEFT_OUT,
    Review.TEXT_LEFT_OUT,
    PULMONARY_ARTERIES,
    Flag.LOW_CONFIDENCE,
)
OF_ARTERIES = (Flag.POSSIBLE_EMBOLISM, PULMONARY_ARTERIES)
OF_WHOLE_REPORTS = tuple(one for one in REASONS if one not in (*OF_ARTERIES, Flag.LOW_CONFIDENCE))

_EXCERPT_CHARACTERS = 160


class Place(NamedTuple):
    """Where a task stands. Its fields sort the queue: by harm, and then the newest first."""

    #: Its reason's number among REASONS.
    rank: int
    age: int
    report_id: str
    start: int

    @property
    def address(self) -> str:
        return address(self.report_id, self.start)

    def just_after(self) -> "Place":
        return self._replace(start=self.start + 1)


class Task(NamedTuple):
    place: Place
    excerpt: str = ""
    sections: tuple[str, ...] = ()


def address(report_id: str, start: int = WHOLE) -> str:
    return f"/reports/{report_id}" if start == WHOLE else f"/reports/{report_id}/{start}"


class Case:
    """A report as it stands, with the decisions on it."""

    def __init__(self, result: Result, decisions: Sequence[Decision]) -> None:
        self.result = result
        self.report = report_of(result)
        self.decisions = decisions
        filed = [one for one in decisions if isinstance(one, Correction)]
        self.on_sentences = corrections.by_sentence(result, filed) if filed else {}
        #: It may be about an earlier version.
        self.on_status = next((x for x in decisions if isinstance(x, StatusCorrection)), None)
        self.tasks = {task.place.start: task for task in self._tasks()}

    @property
    def status_decision(self) -> StatusCorrection | None:
        """The decision on the embolism status, if it is about this very text."""
        decision = self.on_status
        return decision if decision and decision.text == self.report.text else None

    @property
    def can_review_status(self) -> bool:
        return bool(self.result.embolism and self.result.model and self.report.text)

    def decision_at(self, start: int) -> Decision | None:
        """The one that a save there would replace."""
        if start == WHOLE:
            return self.on_status
        return self.on_sentences[start][0] if start in self.on_sentences else None

    def standing(self) -> list[Decision]:
        on_sentences: list[Decision] = [newest for newest, *_ in self.on_sentences.values()]
        return [*on_sentences, self.status_decision] if self.status_decision else on_sentences

    def waiting(self) -> list[Task]:
        done = set(self.on_sentences)
        if self.status_decision and set(self.reasons()) <= set(self.status_decision.review):
            done.add(WHOLE)
        return [task for start, task in self.tasks.items() if start not in done]

    def reasons(self) -> list[str]:
        """Why the whole report needs a look."""
        return [reason for reason in OF_WHOLE_REPORTS if reason in self.result.review]

    def _tasks(self) -> Iterator[Task]:
        if self.report.status in WITHDRAWN or not self.result.model:
            return
        if self.can_review_status and (reasons := self.reasons()):
            yield Task(self._place(reasons[0], WHOLE))
        for sentence in self.result.sentences:
            if Flag.LOW_CONFIDENCE in sentence.flags:
                place = self._place(_reason(sentence), sentence.start)
                yield Task(place, _excerpt(sentence), sentence.sections)

    def _place(self, reason: str, start: int) -> Place:
        age = -int(versions.instant(self.report.version_time))
        return Place(REASONS.index(reason), age, self.report.id, start)


def _reason(sentence: Sentence) -> str:
    if Flag.POSSIBLE_EMBOLISM in sentence.flags:
        return Flag.POSSIBLE_EMBOLISM
    return PULMONARY_ARTERIES if PULMONARY_ARTERIES in sentence.sections else Flag.LOW_CONFIDENCE


def _excerpt(sentence: Sentence) -> str:
    text = section_text([sentence])
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}…"
