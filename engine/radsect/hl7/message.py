"""Splits one HL7 v2 message into segments and fields, and undoes its escapes.

hl7apy takes a hundred times the budget for a whole report and refuses what real feeds send, so the
hot path has this reader. A property test holds the two equal on conforming messages.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.hl7 import segments
from radsect.hl7.segments import Segment

_HEADER = re.compile(rb"MSH([!-/:-@\[-`{-~])[^\r\n]*")
_DELIMITERS = re.compile(r"[!-/:-@\[-`{-~]{2,5}")
# HAPI writes a line break as \X000d\, and others as \X00D\: a character's code, not its bytes.
_PADDED_CODES = re.compile(r"0..|(?:00..)+")

# HL7 table 0211 and other common spellings, without punctuation or a leading "ISO".
_CHARSETS = {
    **{f"8859{part}": f"iso8859-{part}" for part in (*range(2, 12), *range(13, 17))},
    **{f"{name}{page}": f"cp{page}" for name in ("WINDOWS", "CP") for page in range(1250, 1259)},
    # Senders that declare 8859/1 write Windows punctuation in its unused range.
    **dict.fromkeys(("88591", "IR100", "LATIN1"), "cp1252"),
    **dict.fromkeys(("UNICODEUTF8", "UNICODE", "UTF8", "IR192"), "utf-8"),
    "GB180302000": "gb18030",
    "KSX1001": "euc-kr",
    "BIG5": "big5",
    "IR87": "iso2022-jp",
}
# ASCII is the standard's default, so it says no more than an empty MSH-18.
_UNDECLARED = ("ASCII", "USASCII", "IR6")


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
        # The bytes of one character may each have an escape of their own.
        hexadecimal = r"X[0-9A-Fa-f]{2,}"
        self._sequence = re.compile(
            rf"{escape}([{''.join(self._literals)}HN]"
            rf"|{hexadecimal}(?:{escape}{escape}{hexadecimal}(?={escape})){{0,999}}"
            rf"|(?i:\.(?:br|ce|fi|nf|zt|(?:sp|sk|in|ti) ?[+-]?[0-9]{{0,3}}))){escape}"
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
        if number >= len(segment) or not (value := segment[number]):
            return ""
        return value if len(value) < 100 and value.isalnum() else self.components(value)[0]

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
            escapes = name[1:].split(f"{self.escape * 2}X")
            if all(map(_PADDED_CODES.fullmatch, escapes)):
                return bytes.fromhex("".join(one.zfill(4) for one in escapes)).decode("utf-16-be")
            digits = "".join(escapes)
            if len(digits) % 2:
                return sequence[0]
            return decode(bytes.fromhex(digits), self.charset, "a hexadecimal escape")
        command = name[:3].lower()
        if command == ".sp" and name[3:].strip(" +") not in ("", "0", "1"):
            return "\n\n"
        return {".br": "\n", ".sp": "\n", ".ce": "\n", ".sk": " ", ".zt": "\t"}.get(command, "")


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
    cure = (
        "MSH-18 must name a supported character set, or be empty with --charset set"
        if charset == "ascii"
        else "set --charset to the sender's character set, such as cp1252 or utf-16 "
        "(in HL7, MSH-18 comes first)"
    )
    return Rejection(Reason.BAD_CHARSET, f"{what} is not {charset.removesuffix('-sig')}; {cure}")


def read_header(data: bytes) -> Message:
    """MSH alone, read before the character set is known. Its fields are Latin-1."""
    found = _HEADER.match(data, 0, limits.FIELD_CHARACTERS)
    if not found:
        if not data.strip(b" \t\r\n\x00\x0b\x1c"):
            raise Rejection(Reason.EMPTY, "the message is empty")
        raise Rejection(Reason.NO_HEADER, "the message does not start with an MSH segment")
    separator = found[1].decode()
    header = found[0].decode("latin-1").split(separator)
    header.insert(1, separator)
    if not _DELIMITERS.fullmatch(header[2]) or len(set(header[2])) < len(header[2]):
        segments.check_ends(found[0])
        raise Rejection(Reason.BAD_HEADER, "MSH-2 does not hold distinct delimiters")
    return Message(_syntax(separator, header[2], "latin-1"), [header])


def read(data: bytes, charset: str = "utf-8", escapes: str = "") -> Message:
    """The whole of a message that `read_header` has accepted.

    `escapes` is the character set of its hexadecimal escapes, if that is another.
    """
    if len(data) > limits.MESSAGE_BYTES:
        raise limits.too_large("bytes in a message", limits.MESSAGE_BYTES)
    if len(data) > limits.SEGMENTS:
        if data.count(b"\r") + data.count(b"\n") - data.count(b"\r\n") > limits.SEGMENTS:
            raise limits.too_large("segments in a message", limits.SEGMENTS)
        if data.count(data[3:4]) > limits.FIELDS:
            raise limits.too_large("fields in a message", limits.FIELDS)
    segments.check_ends(data)
    text = decode(data, charset, "the message")
    if not text.startswith("MSH"):
        raise Rejection(Reason.BAD_CHARSET, f"the message is not {charset}; check --charset")
    found = segments.split(text)
    return Message(_syntax(text[3], found[0][2], escapes or charset), found)


def charset_of(header: Message, default: str) -> str:
    """MSH-18, else the site's setting."""
    declared = header.syntax.first(header.segments[0], 18)
    if not declared:
        return default
    name = re.sub(r"[^A-Z0-9]", "", declared.upper()).removeprefix("ISO")
    # Under any other name, only the bytes that all character sets share can be read.
    return default if name in _UNDECLARED else _CHARSETS.get(name, "ascii")
