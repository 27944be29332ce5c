"""Splits one HL7 v2 message into segments and fields, and undoes its escapes.

hl7apy takes a hundred times the budget for a whole report and refuses what real feeds send, so the
hot path has this reader. A property test holds the two equal on conforming messages.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from radsect import limits
from radsect.errors import Reason, Rejection

#: A segment's fields by their HL7 number. Index 0 is its name.
Segment = list[str]

_HEADER = re.compile(rb"MSH([!-/:-@\[-`{-~])[^\r\n]*")
_DELIMITERS = re.compile(r"[!-/:-@\[-`{-~]{2,5}")
_SEGMENT_NAME = re.compile(r"[A-Z][A-Z0-9]{2}")
_USUAL_SEGMENTS = frozenset("PID PV1 ORC OBR OBX NTE TXA EVN".split())
_TEXT_FIELD = {"OBX": 5, "NTE": 3}

# HL7 table 0211. Senders that declare 8859/1 write Windows punctuation in its unused range.
_CHARSETS = {
    "8859/1": "cp1252",
    **{f"8859/{part}": f"iso8859-{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)},
    **dict.fromkeys(("UNICODE UTF-8", "UNICODE", "UTF-8", "UTF8"), "utf-8"),
    **dict.fromkeys(("ISO-8859-1", "ISO IR100", "LATIN1", "WINDOWS-1252", "CP1252"), "cp1252"),
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc-kr",
    "BIG-5": "big5",
}
# ASCII is the standard's default, so it says no more than an empty MSH-18.
_UNDECLARED = ("", "ASCII", "US-ASCII", "ISO IR6", '""')


class Syntax:
    """The delimiters and character set that a message declares."""

    def __init__(self, field: str, encoding_characters: str, charset: str) -> None:
        # A delimiter that MSH-2 leaves out becomes a surrogate, which decoded text cannot hold.
        declared = encoding_characters.ljust(5, "\ud800")
        self.field = field
        self.component, self.repetition, self.escape, self.subcomponent = list(declared[:4])
        self.charset = charset
        characters = dict(zip("FSRETP", field + declared, strict=True))
        self._literals = {key: char for key, char in characters.items() if char != "\ud800"}
        names = {char: key for key, char in self._literals.items()} | {"\n": ".br"}
        names |= {char: f"X{ord(char):02X}" for char in "\x00\x0b\r\x1c"}
        self._escapes = {ord(char): self.escape + key + self.escape for char, key in names.items()}
        escape = re.escape(self.escape)
        self._sequence = re.compile(
            rf"{escape}([{''.join(self._literals)}HN]|X(?:[0-9A-Fa-f]{{2}})+"
            rf"|(?i:\.(?:br|ce|fi|nf|(?:sp|sk|in|ti) ?[+-]?[0-9]{{0,3}}))){escape}"
        )
        self._approximately = re.compile(
            rf"(?<=[ (]){re.escape(self.repetition)}(?=[0-9]++(?![.)] ))"
        )

    def unescape(self, value: str) -> str:
        """Undoes escape sequences. An escape character that opens none stays as typed."""
        return self._sequence.sub(self._expand, value) if self.escape in value else value

    def escaped(self, text: str) -> str:
        """Text as a field may hold it, with every delimiter and line break escaped."""
        return text.translate(self._escapes)

    def text(self, value: str) -> str:
        """A text field, with a line for each repetition. A raw "&" or "^" in it is text."""
        if self.repetition in value and not self._only_approximations(value):
            value = value.replace(self.repetition, "\n")
        return unify_line_ends(self.unescape(value))

    def components(self, value: str) -> list[str]:
        """The components of a field's first repetition."""
        if len(value) > limits.FIELD_CHARACTERS:
            raise limits.too_large("characters in a coded field", limits.FIELD_CHARACTERS)
        parts = value.partition(self.repetition)[0].split(self.component)
        if self.escape in value:
            parts = [self.unescape(part) for part in parts]
        return ["" if part == '""' else part.strip() for part in parts]

    def first(self, segment: Segment, number: int) -> str:
        """The first component of a field, or "" if it was not sent."""
        if number < len(segment) and segment[number]:
            return self.components(segment[number])[0]
        return ""

    def _only_approximations(self, value: str) -> bool:
        # Radiologists type "~5 mm", and senders pass it on unescaped.
        return self.repetition == "~" and value.count("~") == len(
            self._approximately.findall(value)
        )

    def _expand(self, sequence: re.Match[str]) -> str:
        name = sequence[1]
        if name in self._literals:
            return self._literals[name]
        if name[0] == "X":
            return decode(bytes.fromhex(name[1:]), self.charset, "a hexadecimal escape")
        command = name[:3].lower()
        if command == ".sp" and name[3:].strip(" +") not in ("", "0", "1"):
            return "\n\n"
        return {".br": "\n", ".sp": "\n", ".ce": "\n", ".sk": " "}.get(command, "")


_syntax = lru_cache(maxsize=64)(Syntax)


class Message(NamedTuple):
    syntax: Syntax
    segments: list[Segment]


def field(segment: Segment, number: int) -> str:
    """A field as it was sent, or "" if the segment stops short of it."""
    return segment[number] if number < len(segment) else ""


def unify_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def decode(data: bytes, charset: str, what: str) -> str:
    try:
        return data.decode(charset)
    except UnicodeError as error:
        raise undecodable(error, charset, what) from None


def undecodable(error: UnicodeError, charset: str, what: str) -> Rejection:
    if isinstance(error, UnicodeDecodeError):
        what = f"byte 0x{error.object[error.start]:02X} in {what}"
    return Rejection(
        Reason.BAD_CHARSET,
        f"{what} is not {charset}; set --charset to the sender's character set, "
        "such as cp1252 or utf-16 (in HL7, MSH-18 comes first)",
    )


def read_header(data: bytes) -> Message:
    """MSH alone, read before the character set is known. Its fields are Latin-1."""
    found = _HEADER.match(data, 0, limits.FIELD_CHARACTERS)
    if not found:
        if not data.strip():
            raise Rejection(Reason.EMPTY, "the message is empty")
        raise Rejection(Reason.NO_HEADER, "the message does not start with an MSH segment")
    separator = found[1].decode()
    header = found[0].decode("latin-1").split(separator)
    header.insert(1, separator)
    if not _DELIMITERS.fullmatch(header[2]) or len(set(header[2])) < len(header[2]):
        raise Rejection(Reason.BAD_HEADER, "MSH-2 does not hold distinct delimiters")
    return Message(_syntax(separator, header[2], "latin-1"), [header])


def read(data: bytes, charset: str = "utf-8") -> Message:
    """The whole of a message that `read_header` has accepted."""
    if len(data) > limits.MESSAGE_BYTES:
        raise limits.too_large("bytes in a message", limits.MESSAGE_BYTES)
    if max(data.count(b"\r"), data.count(b"\n")) > limits.SEGMENTS:
        raise limits.too_large("segments in a message", limits.SEGMENTS)
    text = decode(data, charset, "the message")
    if not text.startswith("MSH"):
        raise Rejection(Reason.BAD_CHARSET, f"the message is not {charset}; check --charset")
    if "\n" in text:
        text = text.replace("\r\n", "\r").replace("\n", "\r")
    segments = _segments(text.split("\r"), text[3])
    return Message(_syntax(text[3], segments[0][2], charset), segments)


def charset_of(header: Message, default: str) -> str:
    """MSH-18, else the site's setting."""
    declared = header.syntax.first(header.segments[0], 18).upper()
    if declared in _UNDECLARED:
        return default
    if declared in _CHARSETS:
        return _CHARSETS[declared]
    if re.fullmatch(r"(ISO.?8859.(?:[2-9]|1[013-6])|(WINDOWS-|CP)125[0-8])", declared):
        return re.sub(r"^ISO.?8859.", "iso8859-", declared).lower()
    raise Rejection(Reason.BAD_CHARSET, "MSH-18 names a character set that is not supported")


def _segments(lines: list[str], separator: str) -> list[Segment]:
    """One segment a line, but for ADD segments and line breaks that senders left in text."""
    segments = [lines[0].split(separator)]
    segments[0].insert(1, separator)
    # Pieces of the last segment's last field, joined once so that time stays linear.
    tail: list[str] = []
    breaks = 0
    for line in lines[1:]:
        fields = line.split(separator, limits.SEGMENT_FIELDS)
        if len(fields) == 1 or fields[0] not in _USUAL_SEGMENTS:
            if not line.strip(" \t\x00"):
                breaks += 1
                continue
            name = _segment_name(fields)
            if name in ("", "ADD"):
                if name:
                    del fields[0]
                else:
                    _check_continuation(segments, fields)
                    tail.append("\n" * (breaks + 1))
                tail.extend(fields[:1])
                if len(fields) > 1:
                    _append(segments[-1], tail)
                    segments[-1] += fields[1:]
                breaks = 0
                continue
            fields[0] = name
        if tail:
            _append(segments[-1], tail)
        segments.append(fields)
        breaks = 0
    _append(segments[-1], tail)
    return segments


def _segment_name(fields: Segment) -> str:
    """The name that a line starts with, or "" for a line of text."""
    name = fields[0].lstrip()
    if len(fields) == 1:
        return name if name in ("ADD", "DSC") or name in _USUAL_SEGMENTS else ""
    if name.upper() in _USUAL_SEGMENTS:
        return name.upper()
    # A last line of text such as "IVC" is followed by OBX-6 to OBX-10, which are empty.
    ends_text = name[:1] != "Z" and len(fields) > 6 and not any(fields[1:6]) and name != "ADD"
    return name if _SEGMENT_NAME.fullmatch(name) and not ends_text else ""


def _check_continuation(segments: list[Segment], fields: Segment) -> None:
    """A line that is no segment must fall inside a field. Anywhere else its text would be lost."""
    last = segments[-1]
    text_field = _TEXT_FIELD.get(last[0])
    if not (len(last) - 1 == text_field if text_field else len(fields) > 1):
        raise Rejection(
            Reason.BAD_SEGMENT,
            f"the line after segment {len(segments)} is neither a segment nor part of a text field",
        )


def _append(segment: Segment, tail: list[str]) -> None:
    segment[-1] += "".join(tail)
    tail.clear()
