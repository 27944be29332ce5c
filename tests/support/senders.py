"""The sending side of MLLP, for tests of the gateway."""

import socket

from radsect.sandbox import broker


def framed(message):
    return b"\x0b" + message + b"\x1c\r"


def msa(ack):
    """MSA-1 and MSA-2 of an ACK."""
    (segment,) = [line for line in ack.decode().split("\r") if line.startswith("MSA|")]
    return tuple(segment.split("|")[1:3])


class Sender:
    def __init__(self, port, tls=None):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=90)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self._received = b""

    def write(self, data):
        self.socket.sendall(data)

    def read(self):
        """The next answer, or None once the gateway has closed the connection."""
        while b"\x1c\r" not in self._received:
            try:
                data = self.socket.recv(65536)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self._received += data
        frame, _, self._received = self._received.partition(b"\x1c\r")
        assert frame.startswith(b"\x0b")
        return frame[1:]

    def send(self, message):
        self.write(framed(message))
        return msa(self.read())

    def close(self):
        self.socket.close()


def start_gateway(start, topics, *arguments):
    """A gateway that is ready, with its `port`."""
    port = broker.free_port()
    gateway = start("mllp", "--port", port, *arguments, env=topics.env).wait_until_ready()
    gateway.port = port
    return gateway
