"""Stores the messages of one frame, and words its answer."""

import os
import time
from itertools import islice
from typing import NamedTuple

from prometheus_client import Counter, Histogram

from radsect import acks, envelope, hl7, mllp
from radsect.acks import Verdict
from radsect.edges.gateway.settings import GatewaySettings
from radsect.edges.gateway.writer import Writer
from radsect.edges.health import Health
from radsect.edges.logs import log
from radsect.errors import Rejection
from radsect.mllp import Fault, Frame

MESSAGES_IN_A_FRAME = 1000
_PIECE = 1 << 16

_FRAMES = Counter("radsect_mllp_frames", "MLLP frames, by what became of them.", ["result"])
_COUNTS = {verdict: _FRAMES.labels(verdict.name.lower().replace("_", "-")) for verdict in Verdict}
_LATENCY = Histogram(
    "radsect_mllp_ack_seconds",
    "From the end of a frame to its answer.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
)


class Answer(NamedTuple):
    #: A whole frame, or nothing where the sender wants no answer.
    frame: bytes
    wants_resend: bool


async def answer(
    frame: Frame, peer: str, writer: Writer, settings: GatewaySettings, vitals: Health
) -> Answer:
    began = time.monotonic()
    messages = _messages(frame.content)
    headers = [header for header in map(_header, messages) if header]
    original = settings.ack_mode == "original"
    if frame.fault or len(messages) > MESSAGES_IN_A_FRAME:
        verdict = Verdict.BUSY if frame.fault is Fault.NO_ROOM else Verdict.TOO_LARGE
        del headers[1:]
    elif not frame.content.strip():
        verdict = Verdict.EMPTY
    else:
        records = messages if len(messages) > 1 else [frame.content]
        verdict = await writer.write(records)
        # A sender that wants no answer will never resend, so its message waits here.
        while (
            verdict is Verdict.UNAVAILABLE
            and _unheard(headers, original)
            and not vitals.stopping.is_set()
        ):
            verdict = await writer.write(records)
        if verdict is Verdict.STORED and not headers:
            verdict = Verdict.UNREADABLE
    _COUNTS[verdict].inc()
    _LATENCY.observe(time.monotonic() - began)
    if verdict is not Verdict.STORED:
        log.warning("frame_refused", peer=peer, result=verdict.name.lower().replace("_", "-"))
    framed = _acknowledge(headers or [acks.NO_HEADER], verdict, original)
    return Answer(framed, verdict in (Verdict.UNAVAILABLE, Verdict.BUSY))


def _messages(content: bytes) -> list[bytes]:
    """A batch's messages, up to one past the limit, each of which needs its own key."""
    pieces = (content[at : at + _PIECE] for at in range(0, len(content), _PIECE))
    return list(islice(envelope.stream(pieces), MESSAGES_IN_A_FRAME + 1))


def _header(message: bytes) -> hl7.Message | None:
    try:
        return hl7.read_header(message)
    except Rejection:
        return None


def _unheard(headers: list[hl7.Message], original: bool) -> bool:
    codes = [acks.code(header, verdict, original) for header in headers for verdict in Verdict]
    return bool(headers) and not any(codes)


def _acknowledge(headers: list[hl7.Message], verdict: Verdict, original: bool) -> bytes:
    now = time.strftime("%Y%m%d%H%M%S+0000", time.gmtime())
    built = [
        acks.build(header, verdict, code, os.urandom(10).hex(), now)
        for header in headers
        if (code := acks.code(header, verdict, original))
    ]
    if len(built) > 1:
        built = [b"BHS|^~\\&\r", *built, b"BTS|%d\r" % len(built)]
    return b"".join([mllp.START, *built, mllp.END]) if built else b""
