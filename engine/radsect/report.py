"""The few types that every stage shares."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

from radsect.errors import Rejection
from radsect.hl7 import Message

PULMONARY_ARTERIES = "pulmonary-arteries"
OTHER = "other"

#: Slug to title, in the order of the network's outputs and of every rendering.
SECTIONS = {
    PULMONARY_ARTERIES: "Pulmonary arteries",
    "lungs-airways": "Lungs and airways",
    "pleura": "Pleura",
    "mediastinum-nodes": "Mediastinum and lymph nodes",
    "cardiovascular": "Cardiovascular",
    "soft-tissues-bones": "Soft tissues and bones",
    "upper-abdomen": "Upper abdomen",
    "lines-tubes": "Lines/tubes",
    OTHER: "Other",
}


class Flag(StrEnum):
    """What a reader should know about one sentence."""

    LOW_CONFIDENCE = "low-confidence"
    POSSIBLE_EMBOLISM = "possible-embolism"
    UNFAMILIAR_TEXT = "unfamiliar-text"
    ADDENDUM = "addendum"
    IMPRESSION = "impression"


class Review(StrEnum):
    """Why a report is tagged needs-review."""

    LOW_CONFIDENCE = "low-confidence"
    NO_FINDINGS = "no-findings"
    NO_PULMONARY_ARTERIES = "no-pulmonary-arteries"
    UNKNOWN_EXAM = "unknown-exam"
    ADDENDUM = "addendum"
    UNREADABLE_TIME = "unreadable-time"


#: A sentence's flags, and what each tells a reader.
FLAGS = {
    Flag.LOW_CONFIDENCE: "The model is unsure where this sentence belongs.",
    Flag.POSSIBLE_EMBOLISM: "It may concern an embolus, so it is under Pulmonary arteries too.",
    Flag.UNFAMILIAR_TEXT: "It does not read as English radiology.",
    Flag.ADDENDUM: "It comes from an addendum, which may reverse the findings.",
    Flag.IMPRESSION: "It comes from the impression, because the report has no findings.",
}

#: Why a report is tagged needs-review.
REVIEW_REASONS = {
    Review.LOW_CONFIDENCE: "At least one sentence is flagged low-confidence.",
    Review.NO_FINDINGS: "The report has no findings.",
    Review.NO_PULMONARY_ARTERIES: "No sentence concerns the pulmonary arteries.",
    Review.UNKNOWN_EXAM: "OBR-4 does not identify the exam.",
    Review.ADDENDUM: "The report has an addendum.",
    Review.UNREADABLE_TIME: "OBR-7, OBR-22 or MSH-7 is not a valid time, and was left out.",
}

Status = Literal[
    "registered",
    "partial",
    "preliminary",
    "final",
    "amended",
    "corrected",
    "appended",
    "cancelled",
    "entered-in-error",
    "unknown",
]
#: The statuses by which a sender takes a report back.
WITHDRAWN = ("cancelled", "entered-in-error")


class Outcome(StrEnum):
    SECTIONED = "sectioned"
    UNSECTIONED = "unsectioned"
    SKIPPED = "skipped"
    REJECTED = "rejected"


class Exam(Enum):
    CHEST_CT = auto()
    OTHER_IMAGING = auto()
    UNKNOWN = auto()


class Part(StrEnum):
    """What a heading, or an OBX-3 suffix, says about the text that follows."""

    BODY = "body"  # Prose that no heading claims.
    FINDINGS = "findings"
    IMPRESSION = "impression"
    FINDINGS_AND_IMPRESSION = "findings-and-impression"
    DIAGNOSIS = "diagnosis"  # History, findings or impression, according to its place.
    ADDENDUM = "addendum"
    HISTORY = "history"
    TECHNIQUE = "technique"
    SIGNATURE = "signature"
    SUBHEADING = "subheading"
    DELETED = "deleted"  # Lines that the sender has withdrawn.
    ORNAMENT = "ornament"  # A row of dashes or stars.


class Coding(NamedTuple):
    code: str
    display: str
    system: str


class Report(NamedTuple):
    """One exam's report as it was sent. Absent values are empty."""

    id: str
    text: str
    exam: Exam = Exam.CHEST_CT
    status: Status = "unknown"
    #: Where OBX segments change the part, as (offset into text, part).
    marks: tuple[tuple[int, Part], ...] = ()
    codes: tuple[Coding, ...] = ()
    facility: str = ""
    patient_id: str = ""
    accession: str = ""
    placer_order: str = ""
    effective: str = ""
    issued: str = ""
    #: OBR-22, else MSH-7. It orders the versions of one report.
    version_time: str = ""
    unreadable_time: bool = False
    #: The id that a CSV or JSON Lines row came with.
    row_id: str = ""
    patient_system: str = ""
    accession_system: str = ""
    #: The MSH, PID, ORC and OBR that it came with, for `--to hl7` to send on.
    envelope: Message | None = None


class PlainText(NamedTuple):
    """A report that arrives without HL7."""

    text: str
    id: str = ""


class DecodedMessage(NamedTuple):
    """An HL7 message that arrived as text, so that its MSH-18 no longer says how to read it."""

    utf8: bytes
    id: str = ""


#: One HL7 message as it was sent, another form of report, or why a reader could give neither.
Input = bytes | DecodedMessage | PlainText | Rejection


def size_of(one: Input) -> int:
    if isinstance(one, bytes):
        return len(one)
    return 0 if isinstance(one, Rejection) else len(one[0])


class Sentence(NamedTuple):
    """A findings sentence. `start` and `end` count characters of the report's text."""

    text: str
    start: int
    end: int
    sections: tuple[str, ...]
    confidence: float
    flags: tuple[str, ...]
    #: The sub-heading that it stood under. A bare "Normal." means nothing without it.
    heading: str = ""

    def annotated(self) -> str:
        """The text as people read it: with its flags, and its heading if it is short."""
        is_bare = self.heading and self.text.count(" ") < 3
        text = f"{self.heading}: {self.text}" if is_bare else self.text
        return f"{text} [{', '.join(self.flags)}]" if self.flags else text


MODEL_VERSION = r"^[A-Za-z0-9_.+-]{1,64}$"


@dataclass(frozen=True, slots=True)
class ModelIdentity:
    version: str
    sha256: str


class Result(NamedTuple):
    """What became of one report, or of a message without one."""

    outcome: Outcome
    report: Report | None = None
    sentences: tuple[Sentence, ...] = ()
    conclusion: str = ""
    review: tuple[str, ...] = ()
    model: ModelIdentity | None = None
    #: A code and an explanation, for skipped and rejected input. Neither holds patient data.
    reason: str = ""
    detail: str = ""

    @classmethod
    def rejected(cls, rejection: Rejection, row_id: str = "") -> "Result":
        row_id = row_id or rejection.row_id
        report = Report("", "", row_id=row_id) if row_id else None
        reason = rejection.reason.value
        return cls(Outcome.REJECTED, report, reason=reason, detail=rejection.detail)

    @property
    def published(self) -> bool:
        """Whether this result becomes a DiagnosticReport."""
        return self.outcome is Outcome.SECTIONED or self.outcome is Outcome.UNSECTIONED

    def by_section(self) -> dict[str, list[Sentence]]:
        """The sections in reading order. A sectioned report always has Pulmonary arteries."""
        if self.outcome is not Outcome.SECTIONED:
            return {}
        filed: dict[str, list[Sentence]] = {slug: [] for slug in SECTIONS}
        for sentence in self.sentences:
            for slug in sentence.sections:
                filed[slug].append(sentence)
        return {slug: found for slug, found in filed.items() if found or slug == PULMONARY_ARTERIES}
