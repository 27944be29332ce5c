"""The acknowledgement that a message asks for, in original or enhanced mode, and its reading."""

import re
from enum import Enum
from typing import NamedTuple

from radsect.hl7 import writer
from radsect.hl7.message import Message, Syntax, field, read_header

#: Stands in for the header of a frame that has none.
NO_HEADER = read_header(b"MSH|^~\\&|||RADSECT")

# HL7 table 0155: whether an acknowledgement is wanted after a failure, and after a success.
_WANTED = {"AL": (True, True), "ER": (True, False), "SU": (False, True), "NE": (False, False)}
# An echoed block character could end the answer's own frame.
_BLOCKS = b"\x0b\x1c"
_INTERNAL_ERROR = ("207", "Application internal error", "HL70357")
_MSA = re.compile(rb"(?:\A|[\r\n])MSA([^\w\s])((?i:[AC][AER]))(?:\1|\b)((?:(?!\1)[^\r\n]){0,999})")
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


class Ack(NamedTuple):
    """An answer that another system gave."""

    code: str
    control_id: str
    message: bytes

    @property
    def is_accepted(self) -> bool:
        return self.code in Verdict.STORED.value[:2]

    @property
    def asks_for_resend(self) -> bool:
        return self.code in Verdict.UNAVAILABLE.value[:2]

    def answers(self, control_id: str) -> bool:
        """A receiver that could not read a message cannot name it when it refuses it."""
        return self.control_id == control_id or not (self.control_id or self.is_accepted)


def read(message: bytes) -> Ack | None:
    """None unless it has an MSA with a known code. Its codes are ASCII in any character set."""
    found = _MSA.search(message)
    return (
        Ack(found[2].decode().upper(), found[3].decode("latin-1").strip(), message)
        if found
        else None
    )


def code(header: Message, verdict: Verdict, original_mode: bool = False) -> str:
    """MSA-1, or "" where the sender wants no answer.

    A message gets one answer at most: a sender that reads one for each message would take a
    second for its next message's.
    """
    msh = header.segments[0]
    answer = verdict.value
    accept, application = (_WANTED.get(field(msh, n).strip().upper()) for n in (15, 16))
    if original_mode or not (accept or application):
        return answer.application
    stored = verdict is Verdict.STORED
    if accept and accept[stored]:
        return answer.accept
    return answer.application if application and application[stored] else ""


def build(header: Message, verdict: Verdict, ack_code: str, control_id: str, now: str) -> bytes:
    """The ACK in the sender's delimiters, version and character set. `now` is an HL7 time."""
    syntax, (msh,) = header
    if len(msh[2]) < 4:
        # With no escape character there is no way to write a delimiter as text.
        syntax = writer.STANDARD
        msh = ["MSH", "|", writer.DELIMITERS, *map(syntax.escaped, msh[3:])]
    msh = writer.filled(msh, {11: "P", 12: syntax.escaped(writer.USUAL_VERSION), 18: ""})
    version = msh[12].partition(syntax.component)[0].strip()

    # The answer goes back, so the sender and the receiver change places.
    fields = [*msh[:3], msh[5], msh[6], msh[3], msh[4], syntax.escaped(now), ""]
    fields += [_message_type(msh[9], version, syntax), control_id, msh[11], msh[12]]
    msa = ["MSA", ack_code, msh[10]]
    written = [writer.filled(fields, {18: msh[18]}), msa]
    if text := syntax.escaped(verdict.value.text):
        # ERR took over from MSA-3 in 2.5, and 2.7 withdrew MSA-3.
        if not writer.is_at_least(version, "2.7"):
            msa.append(text)
        if writer.is_at_least(version, "2.5"):
            error = syntax.component.join(verdict.value.error)
            written.append(["ERR", "", "", error, "E", "", "", "", text])
    # The header was read as Latin-1, so this gives back the sender's own bytes.
    return writer.write(written, syntax.field).encode("latin-1").translate(None, _BLOCKS)


def _message_type(answered: str, version: str, syntax: Syntax) -> str:
    if not writer.is_at_least(version, "2.3.1"):
        return "ACK"
    trigger = field(answered.split(syntax.component), 1)
    return syntax.component.join(["ACK", trigger, "ACK"])
