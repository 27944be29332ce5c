"""A report's status, from the letters and words that senders use."""

import re
from collections.abc import Collection, Mapping

from radsect.hl7.writer import NULL
from radsect.report import Status

_WORDS: dict[str, Status] = {
    "FINAL": "final",
    "FINALIZED": "final",
    "FINALISED": "final",
    "SIGNED": "final",
    "VERIFIED": "final",
    "PRELIM": "preliminary",
    "PRELIMINARY": "preliminary",
    "WETREAD": "preliminary",
    "PROVISIONAL": "preliminary",
    "UNVERIFIED": "preliminary",
    "DICTATED": "preliminary",
    "TRANSCRIBED": "preliminary",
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
# TXA-17, HL7 table 0271.
_DOCUMENT_STATUSES: dict[str, Status] = {
    "AU": "final",
    "LA": "final",
    "DI": "preliminary",
    "DO": "preliminary",
    "PA": "preliminary",
    "IN": "partial",
    "IP": "partial",
}
#: The OBR-25 and OBX-11 that radsect writes. Where table 0123 has no letter, OBX-11 alone says it.
LETTERS: dict[Status, tuple[str, str]] = {
    "registered": ("I", "I"),
    "partial": ("R", "S"),
    "preliminary": ("P", "P"),
    "final": ("F", "F"),
    "amended": ("", "A"),
    "corrected": ("C", "C"),
    "appended": ("", "B"),
    "cancelled": ("X", "X"),
    "entered-in-error": ("", "W"),
    "unknown": ("", NULL),
}
_NOT_THE_WORD = re.compile(r"[^A-Z]|REPORT|RESULTS?")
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


def status_of(
    order: str, lines: Collection[str], site_statuses: Mapping[str, Status], document: str = ""
) -> Status:
    """From OBR-25, else the distinct OBX-11 values and TXA-17. All come in capitals."""
    # A site whose OBR-25 has a "D" of its own may put that in OBX-11 too.
    is_deleted = len(lines) == 1 and "D" in lines and not (order == "D" and order in site_statuses)
    if "W" in lines or is_deleted:
        return "entered-in-error"
    if status := site_statuses.get(order) or _look_up(order, ORDER_STATUSES):
        return status
    sent = {_look_up(line, OBSERVATION_STATUSES) for line in lines}
    sent.add(_DOCUMENT_STATUSES.get(document))
    return next((status for status in _PRECEDENCE if status in sent), "unknown")


def _look_up(sent: str, table: Mapping[str, Status]) -> Status | None:
    """A letter, or a word however it is spelled out, as in "Wet read" or "Final report"."""
    return table.get(sent) or _WORDS.get(_NOT_THE_WORD.sub("", sent))
