"""Takes messages out of what files and records wrap them in: batches, MLLP frames, padding."""

import re
from collections.abc import Iterable, Iterator

from radsect import limits

_BOM = b"\xef\xbb\xbf"
_PADDING = b" \t\r\n\x00\x0b\x1a\x1c"

# "MSH" followed by its delimiters opens a message even where `cat` left no line end before it.
_HEADER = re.compile(rb"MSH([^\w\s])(?:(?!\1)[^\w\s]){2,5}\1")
_BATCH_SEGMENT = re.compile(rb"(?:FHS|BHS|BTS|FTS)(?:[^\w\s][^\r\n]*)?")
_SEGMENT = re.compile(rb"(?:MSH|FHS|BHS|EVN|PID|PV1|ORC|OBR|OBX|NTE|TXA|ADD|DSC|MSA|Z\w\w)\|")
_LONGEST_HEADER = 10


def is_hl7(data: bytes) -> bool:
    """Whether input holds a message, or starts with a segment that has lost its header."""
    return bool(_HEADER.search(data) or _SEGMENT.match(data.removeprefix(_BOM).lstrip(_PADDING)))


def split(data: bytes) -> list[bytes]:
    """The messages in one record. Whatever else it holds is kept too, to be rejected."""
    return list(stream((data,))) or [data]


def stream(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The messages in a stream of any length.

    A message past the size limit is cut just beyond it, so that the reader refuses it and memory
    stays flat.
    """
    pending = bytearray()
    for chunk in chunks:
        searched = max(1, len(pending) - _LONGEST_HEADER + 1)
        pending += chunk
        start = 0
        for header in [found.start() for found in _HEADER.finditer(pending, searched)]:
            if message := _unwrap(bytes(pending[start:header])):
                yield message
            start = header
        del pending[:start]
        del pending[limits.MESSAGE_BYTES + 1 : -_LONGEST_HEADER]
    if message := _unwrap(bytes(pending)):
        yield message


def _unwrap(piece: bytes) -> bytes:
    """Drops the padding and batch segments that lie between one message and the next."""
    if len(piece) > limits.MESSAGE_BYTES:
        return piece
    while True:
        piece = piece.rstrip(_PADDING).removesuffix(_BOM).rstrip(_PADDING)
        line_end = piece.rfind(b"\r")
        line_start = max(line_end, piece.rfind(b"\n", line_end + 1)) + 1
        if not _BATCH_SEGMENT.fullmatch(piece[line_start:].removeprefix(_BOM).lstrip(_PADDING)):
            return piece
        piece = piece[:line_start]
