"""Bytes to an HL7 v2 message, and back: envelope, segments, MLLP frames, ACKs and one writer."""

from radsect.hl7.message import (
    Message,
    Syntax,
    charset_of,
    decode,
    field,
    read,
    read_header,
    undecodable,
    unify_line_ends,
)
from radsect.hl7.segments import Segment

__all__ = [
    "Message",
    "Segment",
    "Syntax",
    "charset_of",
    "decode",
    "field",
    "read",
    "read_header",
    "undecodable",
    "unify_line_ends",
]
