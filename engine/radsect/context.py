"""What a service needs to act on a report: whom to call, where the patient is, and how soon."""

from enum import StrEnum
from typing import NamedTuple


class Identifier(NamedTuple):
    value: str
    #: A URI, only where one is configured or was sent as a universal id.
    system: str = ""


class Clinician(NamedTuple):
    name: str
    id: str = ""
    system: str = ""


class Interpretation(StrEnum):
    """The sender's own flag on a report, in OBX-8. The gravest comes first."""

    CRITICAL = "AA"
    ABNORMAL = "A"
    NORMAL = "N"
    #: HL7's null, by which a sender takes a flag back.
    REMOVED = '""'


class Context(NamedTuple):
    """Coded fields beside the text. What the sender left out is empty."""

    #: A message names one. A merged report has each whose text stands, the latest first.
    radiologists: tuple[Clinician, ...] = ()
    technologist: Clinician | None = None
    ordering_provider: Clinician | None = None
    callback: str = ""
    #: A code of FHIR's request-priority.
    priority: str = ""
    interpretation: Interpretation | None = None
    visit: Identifier | None = None
    #: PV1-2, HL7 table 0004.
    patient_class: str = ""
    location: str = ""
    placer: Identifier | None = None
    filler: Identifier | None = None
    study_uids: tuple[str, ...] = ()
    #: ORC-28 or TXA-18, HL7 table 0177.
    confidentiality: tuple[str, ...] = ()
