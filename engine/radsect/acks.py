"""The acknowledgement that a message asks for, in original or enhanced mode."""

from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from radsect import hl7

_STANDARD = hl7.Syntax("|", "^~\\&", "latin-1")
#: Stands in for the header of a frame that has none.
NO_HEADER = hl7.read_header(b"MSH|^~\\&|||RADSECT")

# HL7 table 0155: whether an acknowledgement is wanted after a failure, and after a success.
_WANTED = {"AL": (True, True), "ER": (True, False), "SU": (False, True), "NE": (False, False)}
# An echoed block character could end the answer's own frame.
_BLOCKS = b"\x0b\x1c"
_VERSIONS = "2.1 2.2 2.3 2.3.1 2.4 2.5 2.5.1 2.6 2.7 2.7.1 2.8 2.8.1 2.8.2 2.9".split()
_USUAL_VERSION = "2.5.1"
_INTERNAL_ERROR = ("207", "Application internal error", "HL70357")
_SEQUENCE_ERROR = ("100", "Segment sequence error", "HL70357")


class _Answer(NamedTuple):
    #: MSA-1 of an application acknowledgement, and of an accept acknowledgement.
    application: str
    accept: str
    text: str = ""
    error: tuple[str, ...] = _INTERNAL_ERROR


class Verdict(Enum):
    """What became of a frame. AR means "unrelated to the content", so a resend may succeed."""

    STORED = _Answer("AA", "CA")
    UNAVAILABLE = _Answer("AR", "CE", "Not stored: Kafka is unavailable. Send it again.")
    BUSY = _Answer("AR", "CE", "Not stored: the buffers are full. Send it again.")
    TOO_LARGE = _Answer("AE", "CR", "Not stored: past a size limit. Do not send it again.")
    UNREADABLE = _Answer("AE", "CR", "No readable MSH. Kept as a dead letter.", _SEQUENCE_ERROR)
    EMPTY = _Answer("AE", "CR", "The frame is empty.", _SEQUENCE_ERROR)


def code(header: hl7.Message, verdict: Verdict, original_mode: bool = False) -> str:
    """MSA-1, or "" where the sender wants no answer.

    A message gets one answer at most: a sender that reads one for each message would take a
    second for its next message's.
    """
    msh = header.segments[0]
    answer = verdict.value
    accept, application = (_WANTED.get(hl7.field(msh, n).strip().upper()) for n in (15, 16))
    if original_mode or not (accept or application):
        return answer.application
    stored = verdict is Verdict.STORED
    if accept and accept[stored]:
        return answer.accept
    return answer.application if application and application[stored] else ""


def build(header: hl7.Message, verdict: Verdict, ack_code: str, control_id: str, now: str) -> bytes:
    """The ACK in the sender's delimiters, version and character set. `now` is an HL7 time."""
    syntax, (msh,) = header
    if len(msh[2]) < 4:
        # With no escape character there is no way to write a delimiter as text.
        msh = ["MSH", "|", "^~\\&", *map(_STANDARD.escaped, msh[3:])]
        syntax = _STANDARD
    msh = msh + [""] * (19 - len(msh))
    message_type, version, age = _kind(msh[9], msh[12], syntax)
    fields = ["MSH", msh[2], msh[5], msh[6], msh[3], msh[4], syntax.escaped(now), ""]
    fields += [message_type, control_id, msh[11] or "P", version, "", "", "", "", "", msh[18]]
    segments = [fields, ["MSA", ack_code, msh[10]]]
    if text := syntax.escaped(verdict.value.text):
        # ERR took over from MSA-3 in 2.5, and 2.7 withdrew MSA-3.
        if age < _VERSIONS.index("2.7"):
            segments[1].append(text)
        if age >= _VERSIONS.index("2.5"):
            error = syntax.component.join(verdict.value.error)
            segments.append(["ERR", "", "", error, "E", "", "", "", text])
    fields[:] = [syntax.field.join(fields).rstrip(syntax.field)]
    written = "".join([syntax.field.join(segment) + "\r" for segment in segments])
    # The header was read as Latin-1, so this gives back the sender's own bytes.
    return written.encode("latin-1").translate(None, _BLOCKS)


@lru_cache(maxsize=256)
def _kind(message_type: str, version: str, syntax: hl7.Syntax) -> tuple[str, str, int]:
    """The ACK's MSH-9 and MSH-12, and its version's place among the versions."""
    number = version.partition(syntax.component)[0].strip()
    age = _VERSIONS.index(number if number in _VERSIONS else _USUAL_VERSION)
    trigger = hl7.field(message_type.split(syntax.component), 1)
    has_structure = age >= _VERSIONS.index("2.3.1")
    written = syntax.component.join(["ACK", trigger, "ACK"]) if has_structure else "ACK"
    return written, version or syntax.escaped(_USUAL_VERSION), age
