"""Cuts a message's text into segments, and mends those that were continued or broken in two."""

import re
from functools import lru_cache

from radsect.errors import Reason, Rejection

#: A segment's fields by their HL7 number. Index 0 is its name.
Segment = list[str]

_NAME = re.compile(r"[A-Z][A-Z0-9]{2}")
_USUAL = frozenset("PID PV1 ORC OBR OBX NTE TXA EVN".split())
# What may follow an OBX or NTE. After unfinished text, any other name is a word such as "RUL".
_AFTER_TEXT = re.compile(
    r"Z..|ADD|DSC|MSH|AL1|ARV|CON|CT[DI]|DG1|FT1|GT1|IN[123]|IPC|NK1|PD1|PR[1T]|PV2|ROL|SPM|TQ[12]"
)
_TEXT_FIELD = {"OBX": 5, "NTE": 3}
_STATUS_FIELD = 11
_STATUS_WORD = re.compile("final|prelim(?:inary)?|corrected", re.IGNORECASE)
# How the segments that matter start, when it is not after a line end. "!" is the field separator.
_RUN_IN = (
    rb"OB(?<=[^\r\n^&]OB)(?:X!(?:\d{1,6}![A-Z]{0,3}|![A-Z]{2,3})!|R!(?:\d{1,3}!|!{1,3}\w))",
    rb"NTE(?<=[^\r\n]NTE)!\d{0,4}![A-Z]?![^\r\n!]{0,80}? ",
    rb"PID(?<=[^\r\n]PID)!\d{0,2}![^\r\n!]{0,200}+![A-Z]{0,9}\d",
)
_INDENT = re.compile(rb"(?:\A|[\r\n])[\s\x00]*\Z")
# "URGENTE" and "LIPID" hold no segment. A status letter or "^M" may stand before one.
_WORD_START = re.compile(rb"(?:[A-Z]{2}|[^|^][A-Z])\Z")


def check_ends(data: bytes) -> None:
    """Refuses a message in which one segment runs into the next, so that its text is misplaced."""
    for pattern in _run_in_segments(data[3:4]):
        for found in pattern.finditer(data):
            before = data[max(found.start() - 40, 0) : found.start()]
            is_in_word = not found[0].startswith(b"OB") and _WORD_START.search(before)
            if not (is_in_word or _INDENT.search(before)):
                raise Rejection(
                    Reason.BAD_SEGMENT,
                    f"the line break before {found[0][:3].decode()} is missing, or is spelt out "
                    "as \\r or ^M; each segment must end in a carriage return",
                )


@lru_cache(maxsize=16)
def _run_in_segments(separator: bytes) -> list[re.Pattern[bytes]]:
    # One search for each literal start is several times quicker than one search for them all.
    return [re.compile(start.replace(b"!", re.escape(separator))) for start in _RUN_IN]


def split(text: str) -> list[Segment]:
    """One segment a line, but for ADD segments and line breaks that senders left in text."""
    if "\n" in text:
        text = text.replace("\r\n", "\r").replace("\n", "\r")
    if "\x00" in text:
        text = text.replace("\x00", "")
    separator = text[3]
    header, *lines = text.split("\r")
    segments = [header.split(separator)]
    segments[0].insert(1, separator)
    # The pieces that continue each field of the last segment. Joining them once keeps time linear.
    tails: dict[int, list[str]] = {}
    breaks = 0
    for line in lines:
        fields = line.split(separator)
        if len(fields) == 1 or fields[0] not in _USUAL:
            if not line.strip():
                breaks += 1
                continue
            last = segments[-1]
            name = _name(fields, last)
            if name in ("", "ADD"):
                if name:
                    fields = fields[1:] or [""]
                    place = _added_to(last, fields)
                else:
                    _check_broken_line(last, fields, len(segments))
                    fields[0] = "\n" * (breaks + 1) + fields[0]
                    place = len(last) - 1
                tails.setdefault(place, []).append(fields[0])
                last += fields[1:]
                breaks = 0
                continue
            fields[0] = name
        if tails:
            _join(segments[-1], tails)
        segments.append(fields)
        breaks = 0
    _join(segments[-1], tails)
    return segments


def _name(fields: Segment, last: Segment) -> str:
    """The name that a line starts with, or "" for a line of text."""
    name = fields[0].lstrip()
    if len(fields) == 1:
        return name if name in ("ADD", "DSC") or name in _USUAL else ""
    if name.upper() in _USUAL:
        return name.upper()
    if not _in_text(last):
        return name if _NAME.fullmatch(name) else ""
    return name if _NAME.fullmatch(name) and _AFTER_TEXT.fullmatch(name) else ""


def _in_text(segment: Segment) -> bool:
    """Whether a segment stops in its text, or in more of it that follows a raw separator."""
    number = len(segment) - 1
    if segment[0] == "OBX" and 5 < number < _STATUS_FIELD:
        return segment[2] in ("TX", "FT") and all(segment[6:])
    return number == _TEXT_FIELD.get(segment[0])


def _added_to(last: Segment, added: list[str]) -> int:
    """The field that an ADD continues: the last one, unless the sender closed the segment first."""
    if last[0] == "MSH":
        raise Rejection(Reason.INCOMPLETE, "ADD continues a message whose start is missing")
    number = len(last) - 1
    text_field = _TEXT_FIELD.get(last[0], number)
    if number <= text_field or not added[0] or _in_text(last):
        return number
    if last[0] == "OBX" and number == _STATUS_FIELD and last[number]:
        is_text = not _STATUS_WORD.fullmatch(last[number] + added[0])
    else:
        is_text = added[0].count(" ") > 1 or added[0].endswith(".")
    if is_text:
        del added[1:]
    return text_field if is_text else number


def _check_broken_line(last: Segment, fields: Segment, position: int) -> None:
    """A line that is no segment must fall inside a field. Anywhere else its text would be lost."""
    if last[0] in _TEXT_FIELD:
        fits = _in_text(last)
    else:
        # "OB|1|TX|..." is a damaged segment, not the rest of an address or a reason for the exam.
        fits = len(fields) > 1 and not (fields[1].isdigit() and len(fields[0]) < 6)
    if not fits:
        raise Rejection(
            Reason.BAD_SEGMENT,
            f"the line after segment {position} is neither a segment nor part of a text field",
        )


def _join(segment: Segment, tails: dict[int, list[str]]) -> None:
    for number, pieces in tails.items():
        segment[number] += "".join(pieces)
    tails.clear()
