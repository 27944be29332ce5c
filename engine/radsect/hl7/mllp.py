"""Cuts a byte stream into MLLP frames, however the network splits and joins them."""

import re
from enum import StrEnum
from typing import NamedTuple

from radsect import limits

START, END = b"\x0b", b"\x1c\r"

_MOST_PADDING = 256
# How a frame may begin: as a message, a batch or a file of batches; in UTF-16; with a segment that
# has lost its header; or with its end.
_OPENING = (
    rb"(?:\xef\xbb\xbf|[ \t\r\n\x00]){0,%d}+"
    rb"(?:(?i:MSH|BHS|FHS)(?:\||[^\w\s\x1c]{3})|\xff\xfe|\xfe\xff"
    rb"|(?:EVN|PID|PV1|ORC|OBR|OBX|NTE|TXA)\|\d{1,4}\|)"
    rb"|(?=\x1c[\r\n])"
) % _MOST_PADDING
# Text may hold either block character: Word writes a line break as 0x0B. So inside a frame, only
# a whole trailer ends it, and only such an opening after a start block begins another.
_INSIDE = re.compile(rb"\x1c[\r\n]|\x0b(?:%s)" % _OPENING)
_OUTSIDE = re.compile(rb"\x1c[\r\n]|\x0b")
_LONGEST_BOUNDARY = 3 * _MOST_PADDING + 24
_PADDING = b" \t\r\n\x00"
_HEAD_BYTES = limits.FIELD_CHARACTERS


class Fault(StrEnum):
    TOO_LARGE = "too-large"
    NO_ROOM = "no-room"
    #: Bytes that no end block followed. They may be half a report, and await no answer.
    UNFINISHED = "unfinished"


class Frame(NamedTuple):
    #: With a fault, only the start of the frame, for an answer to quote its header.
    content: bytes
    fault: Fault | None = None


class Deframer:
    """One connection's frames. Time is linear in the stream, and memory in the limit."""

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._pending = bytearray()
        self._inside = False
        self._discarding = False
        #: What a frame that is being discarded will give at its end.
        self._remnant: list[Frame] = []

    @property
    def held(self) -> int:
        """Bytes of a frame that has not ended."""
        return len(self._pending)

    @property
    def midway(self) -> bool:
        return self._inside or bool(self._pending)

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that `data` ends. One that is too large is reported as soon as it is."""
        pending = self._pending
        start, searched = 0, max(0, len(pending) - _LONGEST_BOUNDARY + 1)
        pending += data
        frames: list[Frame] = []
        while boundary := (_INSIDE if self._inside else _OUTSIDE).search(pending, searched):
            at = boundary.start()
            ends = pending[at] == END[0]
            frames += self._cut(bytes(pending[start:at]), ends)
            self._inside, self._discarding, self._remnant = not ends, False, []
            start = searched = boundary.end() if ends else at + 1
        del pending[:start]
        if not (self._inside or self._discarding) and pending and pending[0] in _PADDING:
            self._pending = pending.lstrip(_PADDING)
        if self._discarding:
            del pending[: 1 - _LONGEST_BOUNDARY]
        elif self.held >= self._largest + _LONGEST_BOUNDARY:
            frames.append(self._discard(Fault.TOO_LARGE))
        return frames

    def make_room(self) -> None:
        """Gives up the frame in hand. It is reported at its end, when its sender can resend it."""
        if not self._discarding:
            self._remnant = [self._discard(Fault.NO_ROOM)]

    def _discard(self, fault: Fault) -> Frame:
        frame = Frame(bytes(self._pending[:_HEAD_BYTES]), fault)
        self._pending = self._pending[1 - _LONGEST_BOUNDARY :]
        self._discarding = True
        return frame

    def _cut(self, content: bytes, ends: bool) -> list[Frame]:
        if self._discarding:
            return self._remnant if ends else []
        if not self._inside:
            content = content.lstrip(_PADDING)
        if not (content or (ends and self._inside)):
            return []
        if len(content) > self._largest:
            return [Frame(content[:_HEAD_BYTES], Fault.TOO_LARGE)]
        return [Frame(content) if ends else Frame(content[:_HEAD_BYTES], Fault.UNFINISHED)]
