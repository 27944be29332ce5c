"""A real Apache Kafka on loopback, for `radsect broker`, the demo and the tests."""

import base64
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import click
from kafka.admin import NewTopic

from radsect.errors import SetupError
from radsect.kafka import clients
from radsect.kafka.settings import KafkaSettings
from radsect.kafka.topics import COMPACTED
from radsect.process.options import command
from radsect.sandbox import maven
from radsect.sandbox.settings import BrokerSettings

KAFKA = ("org.apache.kafka:kafka_2.13:4.4.0", "org.slf4j:slf4j-simple:1.7.36")
HOST = "127.0.0.1"

_JVM = (
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # A short-lived broker never repays the optimising compiler.
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)
_START_SECONDS = 180
# Each is offered once. They lie below the ports that systems give to outgoing connections, one of
# which could otherwise take a port while its broker starts or restarts.
_PORTS = iter(random.sample(range(20_000, 32_000), 2000))


def free_port() -> int:
    for port in _PORTS:
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise SetupError("no port on loopback is free")


class Broker:
    """One Kafka process, which is also a controller. It keeps its data across restarts."""

    def __init__(self, folder: Path, port: int, properties: Mapping[str, object]) -> None:
        self.port = port
        self.address = f"{HOST}:{port}"
        self.process: subprocess.Popen[bytes] | None = None
        self._java = [maven.java(), *_JVM, "-cp", maven.classpath(KAFKA)]
        self._log = folder / "broker.log"
        self._properties = folder / "server.properties"
        folder.mkdir()
        settings = {"log.dirs": (folder / "data").as_posix(), **properties}
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def format(self, cluster_id: str, arguments: Sequence[str]) -> None:
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
        self._launch([*tool, "--config", str(self._properties), *arguments])
        if self.process and self.process.wait():
            raise self._failure("could not format its storage")

    def start(self) -> None:
        self._launch(["kafka.Kafka", str(self._properties)])

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and self.process and self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return
            time.sleep(0.1)
        raise self._failure("did not start")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _launch(self, arguments: Sequence[str]) -> None:
        with self._log.open("ab") as log:
            self.process = subprocess.Popen([*self._java, *arguments], stdout=log, stderr=log)

    def _failure(self, what: str) -> SetupError:
        return SetupError(f"Kafka {what}:\n{self._log.read_text(errors='replace')[-1500:]}")


@contextmanager
def cluster(
    size: int = 1,
    port: int | None = None,
    properties: Mapping[str, object] | None = None,
    format_arguments: Sequence[str] = (),
) -> Iterator[list[Broker]]:
    """Running brokers, whose processes and data are removed afterwards.

    In `properties`, "{port}" and "{controller_port}" stand for each broker's own, and a list
    holds one value for each broker.
    """
    ports = [(port if port and not node else free_port(), free_port()) for node in range(size)]
    voters = ",".join(f"{node}@{HOST}:{pair[1]}" for node, pair in enumerate(ports))
    cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="radsect-kafka-")))
        brokers = []
        for node, (own, controller) in enumerate(ports):
            settings = _properties(node, size, voters) | dict(properties or {})
            filled = {
                key: str(value[node] if isinstance(value, list) else value).format(
                    port=own, controller_port=controller
                )
                for key, value in settings.items()
            }
            brokers.append(Broker(folder / str(node), own, filled))
            stack.callback(brokers[-1].kill)
            brokers[-1].format(cluster_id, format_arguments)
        # Together, because a broker gives up if its quorum is long in coming.
        for formatted in brokers:
            formatted.start()
        for started in brokers:
            started.wait_until_listening()
        yield brokers


def _properties(node: int, size: int, voters: str) -> dict[str, object]:
    in_sync = size // 2 + 1
    return {
        "process.roles": "broker,controller",
        "node.id": node,
        "controller.quorum.voters": voters,
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://{HOST}:{{port}},CONTROLLER://{HOST}:{{controller_port}}",
        "initial.broker.registration.timeout.ms": _START_SECONDS * 1000,
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "default.replication.factor": size,
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": size,
        "offsets.topic.num.partitions": 3,
        "transaction.state.log.replication.factor": size,
        "transaction.state.log.min.isr": in_sync,
        "transaction.state.log.num.partitions": 3,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
    }


def create_topics(settings: KafkaSettings, partitions: int = 3) -> None:
    """Every topic that the settings name, sized for the largest message."""
    sized = {"max.message.bytes": str(clients.RECORD_BYTES)}
    compacted = dict.fromkeys(settings.compacted_topics, COMPACTED)
    topics = [
        NewTopic(topic, partitions, -1, topic_configs=sized | compacted.get(topic, {}))
        for name, topic in settings
        if name.endswith("_topic")
    ]
    with closing(clients.admin(settings)) as admin:
        admin.create_topics(topics, wait_for_metadata=True)


def exit_on_sigterm() -> None:
    """Makes SIGTERM unwind the stack as Ctrl-C does, so that no broker is left behind."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


@command(BrokerSettings)
def broker(settings: BrokerSettings) -> None:
    """Run a single Kafka broker with radsect's topics. Its data goes when it is stopped."""
    try:
        socket.create_server((HOST, settings.port)).close()
    except OSError as error:
        raise SetupError(f"--port {settings.port} cannot be opened: {error.strerror}") from None
    exit_on_sigterm()
    with cluster(port=settings.port) as (local,), suppress(KeyboardInterrupt):
        create_topics(KafkaSettings(brokers=(local.address,)))
        click.echo(f"Kafka is ready at {local.address}. Stop it with Ctrl-C.")
        if local.process and local.process.wait() > 0:
            raise SetupError("Kafka has stopped by itself")
