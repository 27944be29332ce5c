"""Runs radsect's commands as users do, and reads topics with a client that we did not write."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import closing
from typing import NamedTuple

import httpx
import orjson
from kafka.admin import NewTopic

from radsect.kafka import clients
from radsect.kafka.settings import KafkaSettings
from radsect.sandbox import broker

RADSECT = [sys.executable, "-m", "radsect"]


def run(*arguments, stdin=b"", env=None, timeout=300):
    """Runs a command to its end."""
    line = [*RADSECT, *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(line, input=stdin, capture_output=True, env=environment, timeout=timeout)


def eventually(check, seconds=90):
    """The first truthy result of `check`. Patient, because the machine may be busy."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.1)
    return result


class Service:
    """A command that runs until it is stopped, with its output in a file."""

    def __init__(self, log_path, arguments, env=None):
        self.log_path = log_path
        self.metrics_port = broker.free_port()
        environment = os.environ | {"RADSECT_METRICS_PORT": str(self.metrics_port)} | (env or {})
        with log_path.open("ab") as log:
            line = [*RADSECT, *map(str, arguments)]
            self.process = subprocess.Popen(line, stdout=log, stderr=log, env=environment)

    def log(self):
        return self.log_path.read_text()

    def get(self, path):
        """A probe's or the metrics' response, or None while nothing listens."""
        try:
            return httpx.get(f"http://127.0.0.1:{self.metrics_port}{path}")
        except httpx.TransportError:
            assert self.process.poll() is None, self.log()
            return None

    def wait_until_ready(self):
        eventually(lambda: (answer := self.get("/readyz")) and answer.status_code == 200)
        return self

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Record(NamedTuple):
    key: str | None
    value: str | None
    headers: dict[str, str]
    partition: int
    offset: int

    def json(self):
        return orjson.loads(self.value)


class Topics:
    """A set of topics and a consumer group that belong to one test."""

    def __init__(self, address, create=True, partitions=3):
        self.prefix = f"t{uuid.uuid4().hex[:8]}"
        fields = [name for name in KafkaSettings.model_fields if name.endswith("_topic")]
        names = {name: f"{self.prefix}.{name}" for name in fields}
        self.settings = KafkaSettings(brokers=address, **names)
        #: Variables that point any command at these topics.
        self.env = {f"RADSECT_{name.upper()}": topic for name, topic in names.items()}
        self.env |= {"RADSECT_BROKERS": address, "RADSECT_TIMEZONE": "America/New_York"}
        self.env["RADSECT_GROUP"] = self.prefix
        if create:
            broker.create_topics(self.settings, partitions)

    def create(self, *fields, **config):
        """Just these topics, with one partition. `cleanup_policy` stands for cleanup.policy."""
        dotted = {name.replace("_", "."): str(value) for name, value in config.items()}
        names = [getattr(self.settings, f"{field}_topic") for field in fields]
        with closing(clients.admin(self.settings)) as admin:
            wanted = [NewTopic(name, 1, 1, topic_configs=dotted) for name in names]
            admin.create_topics(wanted, wait_for_metadata=True)

    def send(self, values, key=None, topic=None):
        with closing(clients.producer(self.settings)) as producer:
            sent = [producer.send(topic or self.settings.input_topic, v, key) for v in values]
            return [delivery.get(60) for delivery in sent]

    def read(self, topic):
        """The committed records of a topic, through kcat."""
        line = ["kcat", "-C", "-e", "-q", "-J", "-b", ",".join(self.settings.brokers), "-t", topic]
        line += ["-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=10"]
        output = subprocess.run(line, capture_output=True, check=True, timeout=120).stdout
        found = [orjson.loads(row.decode(errors="replace")) for row in output.splitlines()]
        return [
            Record(
                row["key"],
                row["payload"],
                dict(zip(*[iter(row.get("headers", []))] * 2, strict=True)),
                row["partition"],
                row["offset"],
            )
            for row in found
        ]

    def wait_for(self, topic, count):
        """A topic's records, once there are at least `count`."""
        return eventually(lambda: len(records := self.read(topic)) >= count and records)
