"""Other projects' MLLP servers, each in a process that a test can kill.

As a program, this is python-hl7's server. It prints each message that it accepts on a line.
"""

import asyncio
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import hl7.mllp

from radsect import hl7 as ours
from radsect.sandbox import broker, maven
from radsect.sandbox.broker import HOST
from tests.support.running import eventually

HAPI = (
    "ca.uhn.hapi:hapi-base:2.6.0",
    "ca.uhn.hapi:hapi-structures-v251:2.6.0",
    "org.slf4j:slf4j-simple:1.7.36",
)


class Received:
    """A message, whose fields are read as in `received["OBR", 3]`."""

    def __init__(self, data):
        self.data = data
        self.segments = ours.read(data).segments

    def __getitem__(self, place):
        return next(iter(self.all(*place)), "")

    def all(self, name, number):
        return [ours.field(one, number) for one in self.segments if one[0] == name]

    @property
    def text(self):
        return "\n".join(self.all("OBX", 5))


class Receiver:
    def __init__(self, folder, kind="python-hl7"):
        self.port = broker.free_port()
        self.arguments = ("--receiver-host", HOST, "--receiver-port", self.port)
        self._output, self._answers = folder / f"received-{self.port}", folder / "answers"
        self._output.touch()
        self._answers.touch()
        self._line = [sys.executable, "-m", __name__, str(self.port), self._answers]
        if kind == "hapi":
            source = Path(__file__).with_name("Receive.java")
            self._line = [maven.java(), "-cp", maven.classpath(HAPI), source, str(self.port)]
        elif kind == "bare":
            self._line = [sys.executable, "-m", "benchmarks.receiver", str(self.port)]
        self._process = None

    def start(self):
        with self._output.open("ab") as output:
            self._process = subprocess.Popen(
                self._line, stdout=output, cwd=Path(__file__).parents[2]
            )
        eventually(self._listens)
        return self

    def _listens(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def answer(self, **codes):
        """Has python-hl7's server give these codes to messages that hold these words."""
        self._answers.with_suffix(".new").write_text(" ".join(map("=".join, codes.items())))
        self._answers.with_suffix(".new").replace(self._answers)

    def lines(self):
        return self._output.read_bytes().split(b"\n")[:-1]

    def received(self, count=0):
        eventually(lambda: len(self.lines()) >= count)
        return [Received(line) for line in self.lines()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


async def _serve(port, answers):
    async def converse(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                message = await reader.readmessage()
                text, rules = str(message), [one.split("=") for one in answers.read_text().split()]
                code = next((code for word, code in rules if word in text), "AA")
                if code == "AA":
                    sys.stdout.buffer.write(text.encode() + b"\n")
                    sys.stdout.flush()
                writer.writemessage(message.create_ack(code))
                await writer.drain()

    server = await hl7.mllp.start_hl7_server(converse, HOST, port, encoding="utf-8")
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), Path(sys.argv[2])))
