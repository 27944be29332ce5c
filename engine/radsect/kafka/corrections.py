"""Reviewers' decisions, as records of a compacted topic. See docs/review.md."""

from datetime import UTC, datetime
from typing import Literal

import orjson
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, field_validator

from radsect.errors import SetupError
from radsect.exam import Exam
from radsect.kafka import clients, scans
from radsect.kafka.record import Record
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

    @field_validator("model_sections", "sections")
    @classmethod
    def _in_reading_order(cls, slugs: tuple[str, ...]) -> tuple[str, ...]:
        if not set(slugs) <= set(SECTIONS):
            raise ValueError(f"sections are {', '.join(SECTIONS)}")
        return tuple(slug for slug in SECTIONS if slug in slugs)

    @property
    def key(self) -> str:
        return sentence_key(self.report_id, self.start, self.end)

    @property
    def confirms(self) -> bool:
        return self.sections == self.model_sections


Decision = Correction | StatusCorrection


def sentence_key(report_id: str, start: int, end: int) -> str:
    """The sentence's place. Even a hash of its words could be guessed, so there is none."""
    return f"{report_id}:{start}-{end}"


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


def write(settings: KafkaSettings, correction: Decision) -> None:
    """Returns once Kafka has the record, and raises a KafkaError otherwise."""
    value, key = correction.model_dump_json().encode(), correction.key.encode()
    producer = clients.producer(settings, max_block_ms=_WAIT_SECONDS * 1000)
    try:
        producer.send(settings.corrections_topic, value, key).get(_WAIT_SECONDS)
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
        return (StatusCorrection if "embolism" in fields else Correction).model_validate(fields)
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
