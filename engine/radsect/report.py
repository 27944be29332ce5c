"""The types that every stage shares: an input, the report in it, and what became of that."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

from radsect.context import Context, Interpretation
from radsect.errors import Reason, Rejection
from radsect.exam import Exam
from radsect.hl7 import Message, Segment, Syntax, writer
from radsect.sections import PULMONARY_ARTERIES, SECTIONS
from radsect.sentence import Passage, Sentence


class Review(StrEnum):
    """Why a report is tagged needs-review, with the likeliest harm first."""

    EMBOLISM_CONFLICT = "embolism-conflict"
    EMBOLISM_UNSURE = "embolism-unsure"
    PATIENT_CHANGED = "patient-changed"
    UNSIGNED_CHANGE = "unsigned-change"
    CUT_OFF = "cut-off"
    REPORT_MISSING = "report-missing"
    SEVERAL_REPORTS = "several-reports"
    ATTACHMENT_LEFT_OUT = "attachment-left-out"
    TEXT_LEFT_OUT = "text-left-out"
    LOW_CONFIDENCE = "low-confidence"
    NO_FINDINGS = "no-findings"
    NO_PULMONARY_ARTERIES = "no-pulmonary-arteries"
    UNKNOWN_EXAM = "unknown-exam"
    ADDENDUM = "addendum"
    UNREADABLE_TIME = "unreadable-time"


REVIEW_REASONS = {
    Review.EMBOLISM_CONFLICT: "The report's parts disagree about an embolus.",
    Review.EMBOLISM_UNSURE: "The model is unsure what the report says about an embolus.",
    Review.PATIENT_CHANGED: "The report moved to another patient identifier.",
    Review.UNSIGNED_CHANGE: "The signed report holds later text that is not signed.",
    Review.CUT_OFF: "The message or a field seems to end early.",
    Review.REPORT_MISSING: "An addendum, part or note came, and its report is not known.",
    Review.SEVERAL_REPORTS: "The message matches several reports, so it stands alone.",
    Review.ATTACHMENT_LEFT_OUT: "A PDF or other document came beside the text, and was not read.",
    Review.TEXT_LEFT_OUT: "Text that may belong to the findings or impression was left out.",
    Review.LOW_CONFIDENCE: "At least one sentence is flagged low-confidence.",
    Review.NO_FINDINGS: "The report has no findings.",
    Review.NO_PULMONARY_ARTERIES: "No sentence concerns the pulmonary arteries.",
    Review.UNKNOWN_EXAM: "OBR-4 does not identify the exam, so it was told from the text.",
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
UNSIGNED = ("registered", "partial", "preliminary")
REVISED = ("amended", "corrected", "appended")
SIGNED = ("final", *REVISED)
#: The statuses by which a sender takes a report back.
WITHDRAWN = ("cancelled", "entered-in-error")


class Embolism(StrEnum):
    """What the radiologist's report says about pulmonary embolism. It is no diagnosis."""

    PRESENT = "present"
    CHRONIC = "chronic"
    INDETERMINATE = "indeterminate"
    ABSENT = "absent"
    NOT_MENTIONED = "not-mentioned"


EMBOLISM_STATUSES = {
    Embolism.PRESENT: "The report says that there is, or probably is, a pulmonary embolus.",
    Embolism.CHRONIC: "The report describes only chronic emboli or their remains.",
    Embolism.INDETERMINATE: "The report leaves an embolus open, or its parts disagree.",
    Embolism.ABSENT: "The report says that there is no embolus, or that it has resolved.",
    Embolism.NOT_MENTIONED: "The report says nothing about embolism. That does not rule it out.",
}
#: A report with one of these goes to the pulmonary arteries topic, whatever its exam.
ALERTING = (Embolism.PRESENT, Embolism.CHRONIC, Embolism.INDETERMINATE)


class Outcome(StrEnum):
    SECTIONED = "sectioned"
    UNSECTIONED = "unsectioned"
    SKIPPED = "skipped"
    REJECTED = "rejected"


class Part(StrEnum):
    """What a heading, or OBX-3, says about the text that follows."""

    BODY = "body"  # Prose that no heading claims.
    FINDINGS = "findings"
    IMPRESSION = "impression"
    FINDINGS_AND_IMPRESSION = "findings-and-impression"
    DIAGNOSIS = "diagnosis"  # History, findings or impression, according to its place.
    ADDENDUM = "addendum"
    HISTORY = "history"
    TECHNIQUE = "technique"
    COMPARISON = "comparison"
    QUOTED = "quoted"
    NOTE = "note"
    ATTESTATION = "attestation"
    SIGNATURE = "signature"
    DELETED = "deleted"  # Lines that the sender has withdrawn.
    ORNAMENT = "ornament"
    SUBHEADING = "subheading"
    LEAD_IN = "lead-in"  # Any other label on a line of its own, such as "No evidence of:".


class Sign(Enum):
    """What a message's coded fields show about whether it is imaging."""

    IMAGING = auto()
    NONE = auto()
    OTHER_SERVICE = auto()  # OBR-24 alone, which senders fill in loosely.
    NOT_IMAGING = auto()


class Change(StrEnum):
    """What a message says that it does to its report, where its status alone cannot."""

    NONE = ""
    ADDS = "adds"  # OBR-25 A after a final, or an MDM addendum.
    REVISES = "revises"  # OBR-25 M: a correction that is not signed yet.
    CANCELS_ORDER = "cancels-order"


class Coding(NamedTuple):
    code: str
    display: str
    system: str


#: The fields that say who is to be told of a report, how soon and why.
ORC_CONTACT = (7, 12, 14)
OBR_CONTACT = (5, 16, 17, 27, 28, 31)


class Envelope(NamedTuple):
    """The segments that a report came with, to send on as HL7. A missing one is empty."""

    syntax: Syntax
    msh: Segment
    pid: Segment
    pv1: Segment
    orc: Segment
    obr: Segment

    def standardised(self) -> "Envelope":
        """A copy in the standard delimiters, and for UTF-8."""
        segments = [self.msh, self.pid, self.pv1, self.orc, self.obr]
        return Envelope(writer.STANDARD, *writer.standardised(Message(self.syntax, segments)))


class Report(NamedTuple):
    """One exam's report as it was sent. Absent values are empty."""

    id: str
    text: str
    #: As the message's coded fields, or --exam, give it.
    exam: Exam = Exam()
    status: Status = "unknown"
    #: Where the segments change the part, as (offset into text, part).
    marks: tuple[tuple[int, Part], ...] = ()
    codes: tuple[Coding, ...] = ()
    facility: str = ""
    patient_id: str = ""
    #: Who gave the patient that id: PID-3.4.
    patient_authority: str = ""
    accession: str = ""
    placer_order: str = ""
    #: An MDM's own number and its parent's: TXA-12 and TXA-13.
    document: str = ""
    parent_document: str = ""
    effective: str = ""
    issued: str = ""
    #: OBR-22, else MSH-7. It orders the versions of one report.
    version_time: str = ""
    #: MSH-7, which orders versions that have the same time and status.
    sent: str = ""
    #: Its place among the OBRs of a message that has several with the same numbers, or 0.
    position: int = 0
    #: Whether `version_time` came with no zone, in the hour that repeats when clocks go back.
    time_is_ambiguous: bool = False
    change: Change = Change.NONE
    sign: Sign = Sign.IMAGING
    #: The kind of document that came beside the text, as the reason to give if it is all there is.
    attachment: Reason | None = None
    #: What was amiss with the message itself.
    review: tuple[Review, ...] = ()
    #: The id that a CSV or JSON Lines row came with.
    row_id: str = ""
    patient_system: str = ""
    accession_system: str = ""
    context: Context = Context()
    envelope: Envelope | None = None

    @property
    def interpretation(self) -> Interpretation | None:
        """The sender's flag, unless it or the report has been taken back."""
        flag = self.context.interpretation
        return None if flag is Interpretation.REMOVED or self.status in WITHDRAWN else flag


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


MODEL_VERSION = r"^[A-Za-z0-9_.+-]{1,64}$"


@dataclass(frozen=True, slots=True)
class ModelIdentity:
    version: str
    sha256: str


class Reading(NamedTuple):
    """What the model made of a report's text. A result is composed from it."""

    #: The coded exam, or the one that the text shows.
    exam: Exam = Exam()
    #: Every sentence that may reach the sections, the conclusion or the embolism status.
    statements: tuple[Sentence, ...] = ()
    passages: tuple[Passage, ...] = ()
    review: tuple[Review, ...] = ()


class Result(NamedTuple):
    """What became of one report, or of a message without one."""

    outcome: Outcome
    report: Report | None = None
    #: The sentences of the sections.
    sentences: tuple[Sentence, ...] = ()
    conclusion: str = ""
    review: tuple[str, ...] = ()
    model: ModelIdentity | None = None
    #: A code and an explanation, for skipped and rejected input. Neither holds patient data.
    reason: str = ""
    detail: str = ""
    #: None unless the report is published and stands.
    embolism: Embolism | None = None
    embolism_confidence: float = 0.0
    #: The sentences that the embolism status rests on.
    evidence: tuple[Sentence, ...] = ()
    reading: Reading = Reading()
    #: For a message that is not published, such as an order's cancellation: what it still does to
    #: a report that is already known.
    if_known: "Result | None" = None

    @classmethod
    def rejected(cls, rejection: Rejection, row_id: str = "") -> "Result":
        row_id = row_id or rejection.row_id
        report = Report("", "", row_id=row_id) if row_id else None
        reason = rejection.reason.value
        return cls(Outcome.REJECTED, report, reason=reason, detail=rejection.detail)

    @classmethod
    def skipped(cls, reason: str, detail: str) -> "Result":
        return cls(Outcome.SKIPPED, reason=reason, detail=detail)

    @property
    def published(self) -> bool:
        """Whether this result becomes a DiagnosticReport."""
        return self.outcome is Outcome.SECTIONED or self.outcome is Outcome.UNSECTIONED

    @property
    def passages(self) -> tuple[Passage, ...]:
        return self.reading.passages

    def by_section(self) -> dict[str, list[Sentence]]:
        """The sections in reading order. A CT of the chest always has Pulmonary arteries."""
        filed: dict[str, list[Sentence]] = {}
        if self.reading.exam.is_chest_ct:
            filed[PULMONARY_ARTERIES] = []
        for sentence in self.sentences:
            for slug in sentence.sections:
                filed.setdefault(slug, []).append(sentence)
        return {slug: filed[slug] for slug in SECTIONS if slug in filed}
