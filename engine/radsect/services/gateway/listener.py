"""The senders' connections, and the limits on them."""

import asyncio
import math
import re
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import Counter, Gauge

from radsect.hl7.mllp import Deframer, Fault, Frame
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.services.gateway.answering import answer
from radsect.services.gateway.settings import GatewaySettings
from radsect.services.gateway.writer import Writer

_READ_BYTES = 1 << 18
#: A frame this small is always let in, so that large ones cannot crowd out the usual feed.
_SMALL_FRAME_BYTES = 1 << 16
_GRACE_SECONDS = 10
# Probes keep a firewall from forgetting a quiet connection, and find a dead one in two minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}
# A web page can make a browser post a frame to a loopback port.
_OTHER_PROTOCOL = re.compile(rb"(?:GET|HEAD|POST|PUT|OPTIONS) |\x16\x03")

_OPEN = Gauge("radsect_mllp_connections", "Open MLLP connections.")
_BUFFERED = Gauge("radsect_mllp_buffered_bytes", "Bytes held for frames not yet answered.")
_CLOSED = Counter("radsect_mllp_closed", "MLLP connections that have ended.", ["cause"])
_UNFINISHED = Counter("radsect_mllp_unfinished_frames", "Frames cut short, and never answered.")


@dataclass(slots=True, eq=False)
class _Connection:
    reader: asyncio.StreamReader
    stream: asyncio.StreamWriter
    #: The socket's own, under any TLS.
    transport: asyncio.WriteTransport
    peer: str
    deframer: Deframer
    #: When to stop waiting for the sender. It is infinite while the sender waits for us.
    deadline: float = math.inf
    #: Why it will have ended if the deadline passes, and why it did end.
    waiting_for: str = "idle"
    cause: str = ""
    answering: bool = False
    held: int = 0

    def cut(self, cause: str) -> None:
        self.cause = self.cause or cause
        self.transport.abort()

    def reset(self) -> None:
        """Ends it with an error. Mirth can take a polite close for "sent, with no response"."""
        own = self.transport.get_extra_info("socket")
        own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()


class Listener:
    def __init__(self, settings: GatewaySettings, writer: Writer, vitals: Health) -> None:
        self._settings = settings
        self._writer = writer
        self._health = vitals
        self._tls = settings.listener_tls(settings.tls_client_ca)
        self._held = 0
        self.connections: set[_Connection] = set()
        _OPEN.set_function(lambda: len(self.connections))
        _BUFFERED.set_function(lambda: self._held)

    def sweep(self) -> None:
        """Ends the connections that are overdue, and when stopping, all that await no answer."""
        now, stopping = time.monotonic(), self._health.stopping.is_set()
        for connection in self.connections:
            if now > connection.deadline:
                connection.cut(connection.waiting_for)
            elif stopping and not connection.answering:
                connection.cut("stopping")

    async def serve(self, reader: asyncio.StreamReader, stream: asyncio.StreamWriter) -> None:
        peer = str((stream.get_extra_info("peername") or ("",))[0])
        deframer = Deframer(self._settings.max_frame_bytes)
        connection = _Connection(reader, stream, stream.transport, peer, deframer)
        cause = "crashed"
        self.connections.add(connection)
        try:
            cause = await self._admit(connection) or await self._converse(connection)
        except OSError:
            cause = "lost"
        finally:
            self.connections.remove(connection)
            self._hold(connection, 0)
            stream.close()
            # Closing waits for the sender to take its last answers, which it may never do.
            asyncio.get_running_loop().call_later(_GRACE_SECONDS, connection.transport.abort)
            cause = connection.cause or cause
            _CLOSED.labels(cause).inc()
            if connection.deframer.midway:
                _unfinished(peer, 1)
            # A load balancer's checks connect and leave all day.
            report = log.debug if cause in ("closed", "lost", "stopping") else log.warning
            report("connection_ended", peer=peer, cause=cause)

    async def _admit(self, connection: _Connection) -> str:
        """Why the connection is refused, or ""."""
        if len(self.connections) > self._settings.max_connections:
            return "too-many"
        own = connection.stream.get_extra_info("socket")
        own.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            # macOS has its own name for the first.
            if option := getattr(socket, name, None):
                own.setsockopt(socket.IPPROTO_TCP, option, value)
        if self._tls:
            # Here and not in the server, so that handshakes count towards the limit.
            try:
                await connection.stream.start_tls(self._tls, ssl_handshake_timeout=_GRACE_SECONDS)
            except ConnectionResetError:
                return "lost"
            except OSError as error:
                reason = getattr(error, "reason", type(error).__name__)
                log.warning("handshake_failed", peer=connection.peer, error=reason)
                return "handshake"
        return ""

    async def _converse(self, connection: _Connection) -> str:
        """Answers one frame at a time, and returns why it stopped."""
        deframer = connection.deframer
        self._expect(connection)
        data = await connection.reader.read(_READ_BYTES)
        if _OTHER_PROTOCOL.match(data):
            return "not-mllp"
        while data:
            was_midway = deframer.midway
            frames = self._frames(connection, data)
            if frames and (cause := await self._answer(connection, frames)):
                return cause
            if frames or deframer.midway != was_midway:
                self._expect(connection)
            del frames  # A quiet connection must not hold on to its last frame.
            self._hold(connection, deframer.held)
            data = await connection.reader.read(_READ_BYTES)
        return "closed"

    def _frames(self, connection: _Connection, data: bytes) -> list[Frame]:
        deframer = connection.deframer
        self._hold(connection, deframer.held + len(data))
        frames = deframer.feed(data)
        if deframer.held > _SMALL_FRAME_BYTES and self._held > self._settings.max_buffer_bytes:
            deframer.make_room()
            self._hold(connection, len(data))
        return frames

    async def _answer(self, connection: _Connection, frames: list[Frame]) -> str:
        """Why the connection must end after these frames, or ""."""
        settings = self._settings
        ended = [frame for frame in frames if frame.fault is not Fault.UNFINISHED]
        if len(ended) < len(frames):
            _unfinished(connection.peer, len(frames) - len(ended))
        for frame in ended:
            connection.deadline, connection.answering = math.inf, True
            if len(ended) > 1:
                await asyncio.sleep(0)  # Refusals never wait, and a run of them would hog the loop.
            reply = await answer(frame, connection.peer, self._writer, settings, self._health)
            connection.answering = False
            if reply.wants_resend and (settings.when_unavailable == "close" or not reply.frame):
                connection.reset()
                return "resend"
            # Storing what a sender has sent ahead would put it in front of the resend.
            overtaken = reply.wants_resend and (
                frame is not frames[-1] or await _sent_ahead(connection)
            )
            if reply.frame:
                connection.stream.write(reply.frame)
                connection.deadline = time.monotonic() + settings.frame_timeout_seconds
                connection.waiting_for = "ack-unread"
                await connection.stream.drain()
            if overtaken:
                return "resend"
        return "stopping" if self._health.stopping.is_set() else ""

    def _expect(self, connection: _Connection) -> None:
        midway, settings = connection.deframer.midway, self._settings
        seconds = settings.frame_timeout_seconds if midway else settings.idle_timeout_seconds
        connection.deadline = time.monotonic() + (seconds or math.inf)
        connection.waiting_for = "slow-frame" if midway else "idle"

    def _hold(self, connection: _Connection, size: int) -> None:
        self._held += size - connection.held
        connection.held = size


async def _sent_ahead(connection: _Connection) -> bool:
    """Whether more has come already. It takes a byte of it, so the connection must then end."""
    if connection.deframer.midway:
        return True
    with suppress(TimeoutError):
        async with asyncio.timeout(0):
            return bool(await connection.reader.read(1))
    return False


def _unfinished(peer: str, count: int) -> None:
    _UNFINISHED.inc(count)
    log.warning("frames_unfinished", peer=peer, frames=count)
