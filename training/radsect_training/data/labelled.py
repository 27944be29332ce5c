"""Labelled reports: the one form that the corpus, a site's reports and corrections all take."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson
from pydantic import BaseModel, ValidationError, field_validator

from radsect.errors import Rejection, SetupError
from radsect.files import tables
from radsect.report import OTHER, SECTIONS


class Label(NamedTuple):
    """A sentence and where it belongs."""

    text: str
    #: Its sections, the main one first. Empty where only `also` is known, or nothing is.
    sections: tuple[str, ...]
    #: Sections that are accepted too. Under a combined heading, the ones to choose from.
    also: tuple[str, ...] = ()
    #: Whether it states, denies or doubts a pulmonary embolus. None is "not known".
    embolism: bool | None = False
    #: Whether it names no anatomy, and takes its section from what comes before.
    continues: bool = False
    heading: str = ""
    #: Whether it is nonsense, or not English.
    unfamiliar: bool = False

    @property
    def accepted(self) -> tuple[str, ...]:
        return self.sections + self.also


Labels = Sequence[Label]


class LabelledReport(NamedTuple):
    """A whole text, and its findings sentences in order, each a substring of it."""

    id: str
    text: str
    sentences: Labels


def for_model(reports: Iterable[Labels]) -> list[list[tuple[str, str]]]:
    return [[(label.text, label.heading) for label in labels] for labels in reports]


def opening(labels: Labels) -> int:
    """How many sentences of history and technique stand before the findings."""
    return next((at for at, x in enumerate(labels) if x.sections != (OTHER,)), len(labels))


def as_prose(report_id: str, labels: Labels) -> LabelledReport:
    """A report without the headings that gave its labels, unless a sentence needs its heading."""
    lines, findings = [], []
    heading, first = "", opening(labels)
    for at, label in enumerate(labels):
        shown = label.heading if label.continues and label.heading != heading else ""
        lines.append(f"{shown}: {label.text}" if shown else label.text)
        heading = label.heading
        if at >= first:
            findings.append(label._replace(heading=shown))
    return LabelledReport(report_id, "\n\n".join(lines), findings)


class _StoredSentence(BaseModel):
    text: str
    sections: tuple[str, ...]
    also: tuple[str, ...] = ()
    embolism: bool | None = False

    @field_validator("sections", "also")
    @classmethod
    def _known(cls, slugs: tuple[str, ...]) -> tuple[str, ...]:
        slugs = tuple(slug.strip().lower() for slug in slugs)
        if not set(slugs) <= set(SECTIONS):
            raise ValueError(f"sections are {', '.join(SECTIONS)}")
        return slugs


class _StoredReport(BaseModel):
    id: str | int | None = None
    text: str
    sentences: list[_StoredSentence]


def read(path: Path) -> Iterator[LabelledReport]:
    """Labelled reports from JSON Lines. Scores on part of a file would mislead, so errors stop."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for line, record in tables.json_objects(file):
            if isinstance(record, Rejection):
                raise SetupError(f"{path}, line {line}: {record}")
            try:
                stored = _StoredReport.model_validate(record)
            except ValidationError as error:
                problem = error.errors()[0]
                place = ".".join(map(str, problem["loc"]))
                raise SetupError(f"{path}, line {line}: {place}: {problem['msg']}") from None
            labels = [Label(**sentence.model_dump()) for sentence in stored.sentences]
            yield LabelledReport(str(stored.id or f"line {line}"), stored.text, labels)


def write(path: Path, reports: Iterable[LabelledReport]) -> None:
    fields = _StoredSentence.model_fields
    with path.open("wb") as file:
        for report_id, text, labels in reports:
            sentences = [{name: getattr(label, name) for name in fields} for label in labels]
            file.write(
                orjson.dumps({"id": report_id, "text": text, "sentences": sentences}) + b"\n"
            )
