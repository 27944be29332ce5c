"""Takes messages out of what files and records wrap them in: batches, MLLP frames, logs."""

import re
from collections.abc import Iterable, Iterator

from radsect import limits

_BOM = b"\xef\xbb\xbf"
_PADDING = b" \t\r\n\x00\x0b\x1a\x1c"

# "MSH" followed by its delimiters opens a message even where `cat` left no line end before it.
# So does a damaged header at the start of a line, which would join the message before it.
_HEADER = re.compile(rb"MSH(?:([^\w\s])(?:(?!\1)[^\w\s]){2,5}\1|(?<=[\r\n\x0b]MSH)\|)")
_LONGEST_HEADER = 12
_BETWEEN_FRAMES = re.compile(rb"\x1c[\r\n\x00]*+\x0b")
# A last line of text may start with "BTS:", for the British Thoracic Society.
_BATCH_SEGMENT = re.compile(
    rb"(?:FHS|BHS)(?:\||[^\w\s]{3}).*|(?:BTS|FTS)(?:\|.*|([^\w\s.:,;)])\d*(?:\1.*)?)?"
)
_FIRST_SEGMENT = re.compile(
    rb"(?i:MSH|FHS|BHS|BTS|FTS|EVN|PID|PV[12]|ORC|OBR|OBX|NTE|TXA|ADD|DSC|MSA|SFT)\||Z\w\w\|"
    rb"|[A-Z][A-Z0-9]{2}(?:\|\d*\||([^\w\s])\d+\1\1)"
)
_LATER_SEGMENT = re.compile(rb"OB[RX](?<=[\r\n]OB[RX])([^\w\s])\d*\1")

_LOG_LINE = re.compile(
    rb"(?<![^\r\n])(?:\xef\xbb\xbf)?\[?(?:[\d/.-]{8,10}[ T]\d\d?:\d\d|\d\d:\d\d:\d\d"
    rb"|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d|(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR)\b)"
)
# What stands before a header on its line: a log's prefix, other cells, or an opening quote.
_LEAD = re.compile(rb"""(?<![^\r\n])(?![A-Z][A-Z0-9]{2}\|)[^\r\n]*[\t "':=>,;|(\[\]]\Z""")
_REST_OF_ROW = re.compile(rb"(?:[,;\t)\]}][^|]*)?")
_LONGEST_LEAD = 500
_QUOTES = (b'"', b"'")


def is_hl7(data: bytes) -> bool:
    """Whether input holds a message, or segments that have lost their header."""
    return bool(
        _HEADER.search(data)
        or _FIRST_SEGMENT.match(data.removeprefix(_BOM).lstrip(_PADDING))
        or _LATER_SEGMENT.search(data)
    )


def split(data: bytes) -> list[bytes]:
    """The messages in one record. Whatever else it holds is kept too, to be rejected."""
    return list(stream((data,))) or [data]


def stream(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The messages in a stream of any length.

    A message past the size limit is cut just beyond it, so that the reader refuses it and memory
    stays flat.
    """
    surroundings = _Surroundings()
    pending = bytearray()
    for chunk in chunks:
        searched = max(1, len(pending) - _LONGEST_HEADER + 1)
        pending += chunk
        start = 0
        for header in [found.start() for found in _HEADER.finditer(pending, searched)]:
            yield from _messages(surroundings.strip(bytes(pending[start:header])))
            start = header
        del pending[:start]
        del pending[limits.MESSAGE_BYTES + 1 : -_LONGEST_HEADER]
    yield from _messages(surroundings.strip(bytes(pending), is_last=True))


class _Surroundings:
    """Takes off the quotes or the log's lines around each message of a stream.

    It does so only where they stand before the first message too. Elsewhere they may be its text.
    """

    def __init__(self) -> None:
        self._is_first = True
        self._in_log = False
        self._lead = b""

    def strip(self, piece: bytes, is_last: bool = False) -> bytes:
        """`piece` runs from one header to the next, or from the start to the first."""
        is_preamble = self._is_first and not is_last and not piece.startswith(b"MSH")
        self._is_first = False
        if not (is_preamble or self._lead or self._in_log) or len(piece) > limits.MESSAGE_BYTES:
            return piece
        quote = self._lead[-1:]
        after_fields = piece.rfind(b"||") + 1
        lead = (
            None if is_last else _LEAD.search(piece, max(after_fields, len(piece) - _LONGEST_LEAD))
        )
        logged = _LOG_LINE.search(piece, after_fields)
        self._in_log |= bool(is_preamble and logged)
        if lead:
            self._lead = lead[0].strip(_PADDING + _BOM)
            piece = piece[: lead.start()]
        elif quote in _QUOTES and not is_last:
            piece = piece.removesuffix(quote)  # The next message opens on the same line.
        if logged and self._in_log:
            piece = piece[: logged.start()]
        return _without_closing(quote, piece) if quote in _QUOTES else piece


def _without_closing(quote: bytes, piece: bytes) -> bytes:
    """Drops a closing quote, and the rest of its row."""
    message, _, rest = piece.rstrip(_PADDING).rpartition(quote)
    return message if message and _REST_OF_ROW.fullmatch(rest) else piece


def _messages(piece: bytes) -> Iterable[bytes]:
    """What lies between one header and the next: a message, then any frames that lack a header."""
    if len(piece) > limits.MESSAGE_BYTES:
        return (piece,)
    frames = _BETWEEN_FRAMES.split(piece, limits.SEGMENTS) if b"\x1c" in piece else (piece,)
    return filter(None, map(_unwrap, frames))


def _unwrap(piece: bytes) -> bytes:
    """Drops the padding and batch segments that follow a message."""
    piece = piece.rstrip(_PADDING)
    line_end = piece.rfind(b"\r")
    if not _is_wrapping(piece[max(line_end, piece.rfind(b"\n", line_end + 1)) + 1 :]):
        return piece.removesuffix(_BOM).rstrip(_PADDING)
    if max(piece.count(b"\r"), piece.count(b"\n")) > limits.SEGMENTS:
        return piece
    lines = piece.splitlines(keepends=True)
    while lines and _is_wrapping(lines[-1]):
        lines.pop()
    return b"".join(lines).rstrip(_PADDING)


def _is_wrapping(line: bytes) -> bool:
    bare = line.strip(_PADDING + _BOM)
    return not bare or _BATCH_SEGMENT.fullmatch(bare) is not None
