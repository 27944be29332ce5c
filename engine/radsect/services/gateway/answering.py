"""Stores the messages of one frame, and words its answer."""

import os
import time
from typing import NamedTuple

from prometheus_client import Counter, Histogram

from radsect import hl7
from radsect.errors import Rejection
from radsect.hl7 import acks, mllp
from radsect.hl7.acks import Verdict
from radsect.hl7.mllp import Fault, Frame
from radsect.kafka import routing
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.services.gateway.settings import GatewaySettings
from radsect.services.gateway.writer import Writer

_FRAMES = Counter("radsect_mllp_frames", "MLLP frames, by what became of them.", ["result"])
_RESULTS = {verdict: verdict.name.lower().replace("_", "-") for verdict in Verdict}
_COUNTS = {verdict: _FRAMES.labels(result) for verdict, result in _RESULTS.items()}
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
    # Each message of a batch is a record of its own, because each has its own key.
    values, messages = zip(*routing.messages(frame.content), strict=True)
    is_too_many = isinstance(messages[0], Rejection)
    headers = [found for found in map(_header, values if is_too_many else messages) if found]
    original = settings.ack_mode == "original"
    if frame.fault or is_too_many:
        verdict = Verdict.BUSY if frame.fault is Fault.NO_ROOM else Verdict.TOO_LARGE
        del headers[1:]
    elif not frame.content.strip():
        verdict = Verdict.EMPTY
    else:
        verdict = await writer.write(values)
        # A sender that wants no answer will never resend, so its message waits here.
        while (
            verdict is Verdict.UNAVAILABLE
            and _unheard(headers, original)
            and not vitals.stopping.is_set()
        ):
            verdict = await writer.write(values)
        if verdict is Verdict.STORED and not headers:
            verdict = Verdict.UNREADABLE
    _COUNTS[verdict].inc()
    _LATENCY.observe(time.monotonic() - began)
    if verdict is not Verdict.STORED:
        log.warning("frame_refused", peer=peer, result=_RESULTS[verdict])
    framed = _acknowledge(headers or [acks.NO_HEADER], verdict, original)
    return Answer(framed, verdict in (Verdict.UNAVAILABLE, Verdict.BUSY))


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
