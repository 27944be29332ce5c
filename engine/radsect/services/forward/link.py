"""One MLLP connection to the receiver, which carries one message at a time."""

import socket
import ssl
import time
from enum import StrEnum

from radsect.hl7 import acks, mllp
from radsect.services.forward.settings import ForwardSettings

# Some receivers quote the whole message in their answer.
_LARGEST_ANSWER_BYTES = 32 << 20
_READ_BYTES = 64 << 10


class Cause(StrEnum):
    """Why a message has to wait. These codes appear in logs and metrics."""

    UNREACHABLE = "unreachable"
    TLS = "tls"
    CLOSED = "closed"
    NO_ANSWER = "no-answer"
    WRONG_ANSWER = "wrong-answer"
    REJECTED = "rejected"


class Undelivered(Exception):
    """The detail never quotes the receiver, whose words may name the patient."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


class Link:
    def __init__(self, settings: ForwardSettings) -> None:
        self._address = (settings.receiver_host, settings.receiver_port)
        self._tls = settings.receiver_tls.context() if settings.uses_tls else None
        self._timeout_seconds = settings.ack_timeout_seconds
        self._socket: socket.socket | None = None
        self._frames = mllp.Deframer(_LARGEST_ANSWER_BYTES)

    def send(self, message: bytes, control_id: str) -> acks.Ack:
        """The receiver's answer to this message. It raises Undelivered if there is none."""
        deadline = time.monotonic() + self._timeout_seconds
        if self._socket:
            try:
                return self._try(message, control_id, deadline)
            except Undelivered as failure:
                # Receivers close a quiet connection, and some close after every message.
                if failure.cause is not Cause.CLOSED:
                    raise
        return self._try(message, control_id, deadline)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._frames = mllp.Deframer(_LARGEST_ANSWER_BYTES)

    def _try(self, message: bytes, control_id: str, deadline: float) -> acks.Ack:
        try:
            self._socket = self._socket or self._connect(deadline)
            return self._exchange(self._socket, message, control_id, deadline)
        except Undelivered:
            self.close()
            raise

    def _connect(self, deadline: float) -> socket.socket:
        try:
            plain = socket.create_connection(self._address, _seconds_to(deadline))
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            raise Undelivered(Cause.UNREACHABLE, error.strerror or "timed out") from None
        if not self._tls:
            return plain
        try:
            plain.settimeout(_seconds_to(deadline))
            return self._tls.wrap_socket(plain, server_hostname=self._address[0])
        except ssl.SSLCertVerificationError as error:
            detail = f"its certificate is not trusted ({error.verify_message}); check --receiver-ca"
        except OSError as error:
            reason = error.reason if isinstance(error, ssl.SSLError) else type(error).__name__
            detail = f"no handshake ({reason}); a receiver without TLS needs --receiver-plaintext"
        plain.close()
        raise Undelivered(Cause.TLS, detail)

    def _exchange(
        self, connection: socket.socket, message: bytes, control_id: str, deadline: float
    ) -> acks.Ack:
        has_other_answer = False
        try:
            connection.settimeout(_seconds_to(deadline))
            connection.sendall(mllp.START + message + mllp.END)
            while True:
                connection.settimeout(_seconds_to(deadline))
                if not (data := connection.recv(_READ_BYTES)):
                    raise ConnectionError
                for frame in self._frames.feed(data):
                    ack = acks.read(frame.content)
                    if ack and ack.answers(control_id):
                        return ack
                    has_other_answer = True
        except OSError as error:
            raise _failure(error, has_other_answer) from None


def _seconds_to(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def _failure(error: OSError, has_other_answer: bool) -> Undelivered:
    if isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or ""):
        return Undelivered(Cause.TLS, f"it refused ({error.reason}); check --receiver-certificate")
    if not isinstance(error, TimeoutError):
        return Undelivered(Cause.CLOSED, "it closed the connection without an ACK")
    if has_other_answer:
        return Undelivered(Cause.WRONG_ANSWER, "its answer is no ACK with our MSH-10 in MSA-2")
    return Undelivered(Cause.NO_ANSWER, "no ACK came within --ack-timeout-seconds")
