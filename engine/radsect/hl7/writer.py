"""Writes HL7 v2. Acknowledgements and outgoing reports both come through here."""

import re
from collections.abc import Iterable

from radsect.errors import Rejection
from radsect.hl7.message import Message, Syntax
from radsect.hl7.segments import Segment

DELIMITERS = "^~\\&"
STANDARD = Syntax("|", DELIMITERS, "utf-8")
#: How HL7 says that a field is empty on purpose.
NULL = '""'
#: Oldest first.
VERSIONS = "2.1 2.2 2.3 2.3.1 2.4 2.5 2.5.1 2.6 2.7 2.7.1 2.8 2.8.1 2.8.2 2.9".split()
USUAL_VERSION = "2.5.1"

_NEEDS_ESCAPES = re.compile(r"[|^~\\&\x00\n\x0b\r\x1c]")


def write(segments: Iterable[Segment], separator: str = "|") -> str:
    """The segments, each without its trailing empty fields."""
    # MSH-1 is the separator itself, so joining writes it already.
    listed = [[fields[0], *fields[2:]] if fields[0] == "MSH" else fields for fields in segments]
    return "".join([separator.join(fields).rstrip(separator) + "\r" for fields in listed])


def text(value: str) -> str:
    """Text as a field holds it in the standard delimiters."""
    if value == NULL:
        return "\\X2222\\"
    return STANDARD.escaped(value) if _NEEDS_ESCAPES.search(value) else value


def filled(segment: Segment, defaults: dict[int, str]) -> Segment:
    """A copy in which each of these fields exists, and has its default if it was empty."""
    copy = segment + [""] * (max(defaults) + 1 - len(segment))
    for number, value in defaults.items():
        copy[number] = copy[number] or value
    return copy


def is_at_least(version: str, oldest: str) -> bool:
    """A version that is not known counts as the usual one."""
    known = version if version in VERSIONS else USUAL_VERSION
    return VERSIONS.index(known) >= VERSIONS.index(oldest)


def standardised(message: Message) -> list[Segment]:
    """Copies of a message's segments, in the standard delimiters and for UTF-8."""
    is_standard = message.segments[0][1:3] == ["|", DELIMITERS]
    return [
        list(segment)
        if is_standard and _is_plain("".join(segment))
        else [_standardised(value, message.syntax) for value in segment]
        for segment in message.segments
    ]


def _is_plain(values: str) -> bool:
    # A hexadecimal escape is in the sender's character set, so it has to be written again.
    return values.isprintable() and "\\X" not in values


def _standardised(value: str, syntax: Syntax) -> str:
    def leaf(piece: str) -> str:
        try:
            return STANDARD.escaped(syntax.unescape(piece))
        except Rejection:
            return STANDARD.escaped(piece)

    return "~".join(
        "^".join(
            "&".join(map(leaf, component.split(syntax.subcomponent)))
            for component in repetition.split(syntax.component)
        )
        for repetition in value.split(syntax.repetition)
    )
