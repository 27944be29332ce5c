"""A TCP proxy on loopback that can break a Kafka connection at a chosen request."""

import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum

from radsect.sandbox.broker import HOST


class Request(IntEnum):
    """Kafka's API keys."""

    PRODUCE = 0
    JOIN_GROUP = 11
    SYNC_GROUP = 14
    ADD_PARTITIONS = 24
    ADD_OFFSETS = 25
    END_TRANSACTION = 26
    COMMIT_OFFSETS = 28


@dataclass
class Trap:
    """Springs once, on the next such request from a client whose id ends in `client`."""

    request: Request
    client: str = ""
    #: It runs while the request is held.
    action: Callable[[], object] = lambda: None
    deliver: bool = True
    cut: bool = False
    sprung: threading.Event = field(default_factory=threading.Event)

    def wait(self):
        assert self.sprung.wait(120), f"no {self.request.name} came from {self.client!r}"


class Proxy:
    """It listens once for each broker. The brokers must advertise `ports`."""

    def __init__(self, targets):
        #: Requests that are swallowed for as long as they are here, as by a broker that hangs.
        self.swallowed = set()
        self._trap = None
        self._lock = threading.Lock()
        self._listeners = [socket.create_server((HOST, 0)) for _ in targets]
        self.ports = [listener.getsockname()[1] for listener in self._listeners]
        self._away = False
        self._open = set()
        for listener, target in zip(self._listeners, targets, strict=True):
            _spawn(self._accept, listener, target)

    def set(self, trap):
        self._trap = trap
        return trap

    def go_away(self):
        """Cuts every connection, and each new one, until `mend`."""
        self._away = True
        _shut(*self._open.copy())

    def mend(self):
        self._away = False
        self._trap = None
        self.swallowed.clear()

    def close(self):
        _shut(*self._listeners)
        self.go_away()

    def _accept(self, listener, target):
        with listener, suppress(OSError):
            while True:
                _spawn(self._serve, listener.accept()[0], target)

    def _serve(self, client, target):
        self._open.add(client)
        with client, suppress(OSError), socket.create_connection((HOST, target)) as broker:
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = _spawn(_copy, broker, client)
            with suppress(OSError):
                self._forward(client, broker)
            _shut(client, broker)
            answers.join()
        self._open.discard(client)

    def _forward(self, client, broker):
        with client.makefile("rb") as requests:
            while not self._away and len(size := requests.read(4)) == 4:
                body = requests.read(length := int.from_bytes(size))
                if len(body) < length:
                    return
                key, _, _, id_length = struct.unpack_from(">hhih", body)
                if key in self.swallowed:
                    # Answers come in order, so nothing behind it is answered either.
                    requests.read()
                    return
                if not (trap := self._take(key, body[10 : 10 + id_length].decode())):
                    broker.sendall(size + body)
                    continue
                trap.action()
                if trap.cut:
                    _shut(client)
                if trap.deliver:
                    broker.sendall(size + body)
                trap.sprung.set()

    def _take(self, key, client_id):
        with self._lock:
            trap = self._trap
            if trap and trap.request == key and client_id.endswith(trap.client):
                self._trap = None
                return trap
        return None


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    _shut(sink)


def _shut(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _spawn(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
