"""An HTTP client whose time-out covers a whole request.

httpx starts its time-out again with every read, so a server that sends a byte a second never
trips it. httpcore's `trace` extension hands over each new connection, and so lets us shorten them.
"""

import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx

_LARGEST_ANSWER_BYTES = 64 << 20
_WRITE_BYTES = 64 << 10


@dataclass(slots=True)
class _Allowance:
    """What one request may still take."""

    deadline: float
    size: int = _LARGEST_ANSWER_BYTES

    def seconds(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise httpx.TimeoutException("the request took too long")
        return left


# Connections are shared, and each is used by the thread that makes the request.
_ALLOWANCE: ContextVar[_Allowance] = ContextVar("allowance")


class Client(httpx.Client):
    def __init__(self, timeout_seconds: float, **options: Any) -> None:
        super().__init__(timeout=timeout_seconds, **options)
        self._timeout_seconds = timeout_seconds

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        _ALLOWANCE.set(_Allowance(time.monotonic() + self._timeout_seconds))
        request.extensions["trace"] = _limit_new_connections
        return super().send(request, **options)


def _limit_new_connections(event: str, facts: dict[str, Any]) -> None:
    if not event.endswith((".connect_tcp.complete", ".start_tls.complete")):
        return
    stream = facts["return_value"]
    read, write = stream.read, stream.write

    def limited_read(max_bytes: int, timeout: float | None = None) -> bytes:
        allowance = _ALLOWANCE.get()
        data: bytes = read(max_bytes, allowance.seconds())
        allowance.size -= len(data)
        if allowance.size < 0:
            raise httpx.ReadError("the answer is too large")
        return data

    def limited_write(buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            write(buffer[start : start + _WRITE_BYTES], _ALLOWANCE.get().seconds())

    stream.read, stream.write = limited_read, limited_write
