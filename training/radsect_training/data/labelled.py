"""Labelled reports: the forms that the corpus, a site's reports and corrections all take."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson
from pydantic import BaseModel, ValidationError, field_validator

from radsect.errors import Rejection, SetupError
from radsect.exam import Exam
from radsect.files import tables
from radsect.report import Embolism, Part
from radsect.sections import SECTIONS
from radsect.sentence import Assertion, Passage, Role
from radsect.site import NamedExam


class Label(NamedTuple):
    """A sentence or a heading, and what is known about it."""

    text: str
    #: Its sections, the main one first. Empty where only `also` is known, or nothing is.
    sections: tuple[str, ...] = ()
    #: Sections that are accepted too. Under a combined heading, the ones to choose from.
    also: tuple[str, ...] = ()
    #: None is "not known", for this and for the role.
    assertion: Assertion | None = Assertion.NOTHING
    role: Role | None = Role.FINDINGS
    #: Whether it names no anatomy, and takes its section from what comes before.
    continues: bool = False
    #: The sub-heading that it stands under.
    heading: str = ""
    #: Whether it is nonsense, or not English.
    unfamiliar: bool = False
    is_heading: bool = False
    is_title: bool = False
    #: The line breaks before it, once it has been laid out.
    breaks: int = 1

    @property
    def accepted(self) -> tuple[str, ...]:
        return self.sections + self.also

    @property
    def embolism(self) -> bool:
        """Whether it is known to state, deny or doubt a pulmonary embolus."""
        return self.assertion not in (None, Assertion.NOTHING)


Labels = Sequence[Label]


class Draft(NamedTuple):
    """A report's labelled sentences, which training lays out in a new way each time."""

    labels: Labels
    exam: Exam
    is_imaging: bool = True
    #: Whether the labels hold their own headings and line breaks already.
    is_laid_out: bool = False
    embolism: Embolism | None = None


class Typeset(NamedTuple):
    """A whole text, and where each label stands in it."""

    text: str
    spans: list[tuple[int, int, Label]]
    marks: tuple[tuple[int, Part], ...] = ()


class LabelledReport(NamedTuple):
    """A report to score a model on. Whatever is not known about it is empty."""

    id: str
    text: str
    #: Its findings in order, each a substring of the text.
    sentences: Labels
    exam: Exam | None = None
    embolism: Embolism | None = None
    passages: Sequence[Passage] = ()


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

    def label(self) -> Label:
        # The file says only that it concerns an embolus. Any assertion stands for that in scores.
        assertion = Assertion.POSSIBLE if self.embolism else Assertion.NOTHING
        return Label(self.text, self.sections, self.also, assertion)


class _StoredReport(BaseModel):
    id: str | int | None = None
    text: str
    sentences: list[_StoredSentence] = []
    exam: NamedExam | None = None
    embolism: Embolism | None = None
    passages: list[Passage] = []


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
            labels = [sentence.label() for sentence in stored.sentences]
            name = str(stored.id or f"line {line}")
            yield LabelledReport(
                name, stored.text, labels, stored.exam, stored.embolism, stored.passages
            )


def write(path: Path, reports: Iterable[LabelledReport]) -> None:
    fields = _StoredSentence.model_fields
    with path.open("wb") as file:
        for report in reports:
            record = {
                "id": report.id,
                "text": report.text,
                "exam": report.exam and report.exam.name,
                "embolism": report.embolism,
                "sentences": [
                    {name: getattr(x, name) for name in fields} for x in report.sentences
                ],
            }
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
