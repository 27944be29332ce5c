"""A report's status, from the letters and words that senders use."""

from collections.abc import Collection, Mapping

from radsect.report import Status

_WORDS: dict[str, Status] = {
    "FINAL": "final",
    "SIGNED": "final",
    "PRELIM": "preliminary",
    "PRELIMINARY": "preliminary",
    "WET READ": "preliminary",
    "DRAFT": "preliminary",
    "PARTIAL": "partial",
    "CORRECTED": "corrected",
    "CORRECTION": "corrected",
    "AMENDED": "amended",
    "ADDENDUM": "appended",
    "ADDENDED": "appended",
    "APPENDED": "appended",
    "CANCELLED": "cancelled",
    "CANCELED": "cancelled",
}
#: OBR-25, HL7 table 0123.
ORDER_STATUSES: dict[str, Status] = {
    "F": "final",
    "P": "preliminary",
    "M": "preliminary",
    "C": "corrected",
    "R": "partial",
    "A": "partial",
    "X": "cancelled",
    "O": "registered",
    "I": "registered",
    "S": "registered",
    **_WORDS,
}
#: OBX-11, HL7 table 0085.
OBSERVATION_STATUSES: dict[str, Status] = {
    "F": "final",
    "U": "final",
    "P": "preliminary",
    "R": "preliminary",
    "S": "partial",
    "C": "corrected",
    "A": "amended",
    "B": "appended",
    "I": "registered",
    "O": "registered",
    "X": "cancelled",
    "W": "entered-in-error",
    "D": "entered-in-error",
    **_WORDS,
}
#: TXA-17, HL7 table 0271, for a document that comes without an OBR.
DOCUMENT_STATUSES: dict[str, Status] = {
    "AU": "final",
    "LA": "final",
    "DI": "preliminary",
    "DO": "preliminary",
    "PA": "preliminary",
    "IN": "partial",
    "IP": "partial",
}
# Where lines disagree, the report is no more final than its least final line.
_PRECEDENCE: tuple[Status, ...] = (
    "partial",
    "preliminary",
    "registered",
    "corrected",
    "amended",
    "appended",
    "final",
    "cancelled",
)


def status_of(order: str, lines: Collection[str], site_statuses: Mapping[str, Status]) -> Status:
    """`order` is OBR-25, and `lines` are the distinct OBX-11 values, all in capitals."""
    if "W" in lines or (len(lines) == 1 and "D" in lines):
        return "entered-in-error"
    if status := site_statuses.get(order) or ORDER_STATUSES.get(order):
        return status
    sent = {OBSERVATION_STATUSES.get(line) for line in lines}
    return next((status for status in _PRECEDENCE if status in sent), "unknown")
