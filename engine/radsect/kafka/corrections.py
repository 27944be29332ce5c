"""Reviewers' decisions, as records of a compacted topic. See docs/review.md."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

import orjson
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, field_validator

from radsect.current.versions import report_of, words
from radsect.errors import SetupError
from radsect.exam import Exam
from radsect.kafka import clients, scans
from radsect.kafka.record import Position, Record
from radsect.kafka.settings import KafkaSettings
from radsect.report import Embolism, Result
from radsect.sections import SECTIONS

FORMAT = 2
_WAIT_SECONDS = 10


class _Decision(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, protected_namespaces=())

    format: Literal[1, 2] = 2
    reviewer: str = Field(min_length=1)
    reviewed_at: AwareDatetime
    report_id: str = Field(min_length=1)
    model_version: str
    #: Format 1 has none, because it knew only the chest.
    exam: str = "chest-ct"

    @field_validator("exam")
    @classmethod
    def _is_an_exam(cls, name: str) -> str:
        return Exam.named(name).name


class StatusCorrection(_Decision):
    """The embolism status that a reviewer reads. It teaches the model, and alerts no one."""

    #: The report's whole text.
    text: str = Field(min_length=1)
    model_embolism: Embolism
    embolism: Embolism
    #: The start and end of each sentence that the reviewer's status rests on, if any were chosen.
    evidence: tuple[tuple[int, int], ...] = ()
    #: The review reasons that the reviewer saw. A later one puts the report back in the queue.
    review: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.report_id}:embolism"

    @property
    def confirms(self) -> bool:
        return self.embolism == self.model_embolism


class Correction(_Decision):
    """Where a reviewer files one sentence. A confirmation is one that agrees with the model."""

    text: str = Field(min_length=1)
    heading: str = ""
    start: int = Field(ge=0)
    end: int = Field(ge=0)
    #: The text of the neighbouring sentences, which the model looks at too. Empty at either end.
    before: str = ""
    after: str = ""
    #: Both lists are in reading order, not ranked, as in the DiagnosticReport.
    model_sections: tuple[str, ...] = Field(min_length=1)
    sections: tuple[str, ...] = Field(min_length=1)
    #: Its record's key, where that is not its place. A sentence that has moved keeps its first key.
    stored_under: str = Field("", exclude=True)

    @field_validator("model_sections", "sections")
    @classmethod
    def _in_reading_order(cls, slugs: tuple[str, ...]) -> tuple[str, ...]:
        if not set(slugs) <= set(SECTIONS):
            raise ValueError(f"sections are {', '.join(SECTIONS)}")
        return tuple(slug for slug in SECTIONS if slug in slugs)

    @property
    def key(self) -> str:
        """The sentence's place. Even a hash of its words could be guessed, so there is none."""
        return self.stored_under or f"{self.report_id}:{self.start}-{self.end}"

    @property
    def wording(self) -> str:
        return words(f"{self.heading}: {self.text}" if self.heading else self.text)

    def under(self, key: str) -> "Correction":
        return self if key == self.key else self.model_copy(update={"stored_under": key})

    @property
    def confirms(self) -> bool:
        return self.sections == self.model_sections


Decision = Correction | StatusCorrection


def of(result: Result, number: int, sections: tuple[str, ...], reviewer: str) -> Correction:
    """A decision, made now, on `result.sentences[number]`."""
    assert result.report and result.model
    sentence = result.sentences[number]
    texts = ["", *[each.text for each in result.sentences], ""]
    return Correction(
        reviewer=reviewer,
        reviewed_at=datetime.now(UTC),
        report_id=result.report.id,
        model_version=result.model.version,
        exam=result.reading.exam.name,
        text=sentence.text,
        heading=sentence.heading,
        start=sentence.start,
        end=sentence.end,
        before=texts[number],
        after=texts[number + 2],
        model_sections=sentence.sections,
        sections=sections,
    )


def of_status(
    result: Result, embolism: Embolism, evidence: Iterable[tuple[int, int]], reviewer: str
) -> StatusCorrection:
    """A decision, made now, on a report that has an embolism status."""
    assert result.report and result.model and result.embolism
    return StatusCorrection(
        reviewer=reviewer,
        reviewed_at=datetime.now(UTC),
        report_id=result.report.id,
        model_version=result.model.version,
        exam=result.reading.exam.name,
        text=result.report.text,
        model_embolism=result.embolism,
        embolism=embolism,
        evidence=tuple(evidence),
        review=result.review,
    )


def by_sentence(result: Result, decided: Iterable[Correction]) -> dict[int, list[Correction]]:
    """The decisions on each sentence, by its `start`, the newest first.

    A decision follows its sentence's words wherever a later version moves them. Where the report
    has them twice, the neighbouring sentences tell which is meant, and then the place does.
    """
    text, sentences = report_of(result).text, result.sentences
    texts = ["", *[words(one.text) for one in sentences], ""]
    worded: dict[str, list[int]] = {}
    dictated: dict[str, list[int]] = {}
    for number, sentence in enumerate(sentences):
        worded.setdefault(words(sentence.labelled), []).append(number)
        dictated.setdefault(words(text[sentence.start : sentence.end]), []).append(number)

    def distance(decision: Correction, number: int) -> tuple[int, int]:
        is_after_another = texts[number] != words(decision.before)
        is_before_another = texts[number + 2] != words(decision.after)
        return is_after_another + is_before_another, abs(sentences[number].start - decision.start)

    found: dict[int, list[Correction]] = {}
    for decision in sorted(decided, key=lambda one: one.reviewed_at, reverse=True):
        numbers = worded.get(decision.wording)
        if not numbers and decision.format == 1:
            # Release 0.1.0 left out some of the labels and lead-ins that a sentence now has.
            numbers = dictated.get(words(decision.text))
        if numbers:
            _, nearest = min((distance(decision, number), number) for number in numbers)
            found.setdefault(sentences[nearest].start, []).append(decision)
    return found


def standing(decisions: Sequence[Decision]) -> list[Decision]:
    """Of `read_all`'s, those that no later one overrules.

    Release 0.1.0 kept a record for each place at which a sentence had been reviewed.
    """
    kept, later = [], set[tuple[str, ...]]()
    for one in reversed(decisions):
        marks = set()
        if isinstance(one, Correction):
            marks.add((one.report_id, one.wording, "follows", words(one.before)))
            marks.add((one.report_id, one.wording, "precedes", words(one.after)))
        if not marks & later:
            kept.append(one)
        later |= marks
    return kept[::-1]


def write(settings: KafkaSettings, decision: Decision, withdrawn: Iterable[str] = ()) -> Position:
    """Returns once Kafka has the record, and raises a KafkaError otherwise.

    `withdrawn` are the keys of other records on the same sentence. They go first, so that a failure
    leaves none that disagrees with it.
    """
    topic = settings.corrections_topic
    producer = clients.producer(settings, max_block_ms=_WAIT_SECONDS * 1000)
    try:
        for key in withdrawn:
            producer.send(topic, None, key.encode()).get(_WAIT_SECONDS)
        sent = producer.send(topic, decision.model_dump_json().encode(), decision.key.encode())
        return Position.of(sent.get(_WAIT_SECONDS))
    finally:
        producer.close(timeout=1)


def parse(record: Record) -> Decision:
    """The correction in a Kafka record. A refusal gives its position, and none of its text."""
    place = f"the record at {record.position}"
    try:
        fields = orjson.loads(record.value or b"")
        if fields["format"] > FORMAT:
            raise SetupError(
                f"{place} has format {fields['format']}, and this radsect reads up to {FORMAT}; "
                "upgrade radsect"
            )
        if "embolism" in fields:
            return StatusCorrection.model_validate(fields)
        return Correction.model_validate(fields).under((record.key or b"").decode(errors="replace"))
    except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise SetupError(
            f"{place} is not a correction; delete it with a null value under its key"
        ) from None


def read_all(settings: KafkaSettings) -> list[Decision]:
    """The latest record for each sentence and status, oldest first. A null withdraws one."""
    latest: dict[bytes | None, Record] = {}
    for record in scans.scan(settings, [settings.corrections_topic]):
        known = latest.setdefault(record.key, record)
        # A key moves to another partition when partitions are added.
        has_moved = record.position.partition != known.position.partition
        if not has_moved or record.timestamp_ms >= known.timestamp_ms:
            latest[record.key] = record
    found = [parse(record) for record in latest.values() if record.value is not None]
    return sorted(found, key=lambda correction: (correction.reviewed_at, correction.key))
