"""`radsect demo`: sample reports through a real broker, the real worker and the example service."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files

import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from radsect.errors import SetupError
from radsect.formats import as_text, fhir_reader
from radsect.hl7 import envelope
from radsect.kafka import clients, scans
from radsect.kafka.record import Record
from radsect.kafka.settings import KafkaSettings
from radsect.process.options import command
from radsect.report import Result
from radsect.sandbox import broker
from radsect.sandbox.settings import DemoSettings

_PATIENCE_SECONDS = 120
#: Three reports, and then a preliminary one whose final takes its embolus back.
_SAMPLES = ("reports.hl7", "retraction.hl7")


@command(DemoSettings)
def demo(settings: DemoSettings) -> None:
    """Start a local Kafka and the worker, send sample reports, show the results and clean up."""
    console = Console(highlight=False, markup=False)
    samples = [files("radsect.examples").joinpath(name).read_bytes() for name in _SAMPLES]
    messages = [message for sample in samples for message in envelope.split(sample)]
    broker.exit_on_sigterm()
    console.print("Starting Apache Kafka on loopback. The first run fetches it with Maven.")
    with broker.cluster() as (local,):
        kafka = KafkaSettings(brokers=(local.address,))
        broker.create_topics(kafka, partitions=1)
        flags = [f"--brokers={local.address}", f"--timezone={settings.timezone}"]
        flags += [f"--model={settings.model}"] if settings.model else []
        with _python("radsect", "run", "--log-level=error", *flags) as worker:
            with closing(clients.producer(kafka)) as producer:
                for message in messages:
                    producer.send(kafka.input_topic, message)
                producer.flush()
            console.print(f"Sent {len(messages)} ORU messages to {kafka.input_topic}.\n")
            records = _await_records(kafka, len(messages), worker)
        console.print(_side_by_side(fhir_reader.result_of(orjson.loads(records[0].value or b""))))
        console.print(f"\nThe example PE service, reading {kafka.pulmonary_arteries_topic}:")
        with _python("radsect.examples.pe_service", local.address) as service:
            assert service.stdout is not None
            for _ in records:
                console.print(service.stdout.readline().rstrip(), soft_wrap=True)
    console.print("\nThe broker and its data have been removed.")


@contextmanager
def _python(module: str, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    # The user's RADSECT_* settings are for their own cluster.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RADSECT_")}
    line = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def _await_records(kafka: KafkaSettings, count: int, worker: subprocess.Popen[str]) -> list[Record]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while worker.poll() is None and time.monotonic() < deadline:
        if len(records := list(scans.scan(kafka, [kafka.current_topic]))) == count:
            return records
        time.sleep(0.5)
    raise SetupError("the worker did not deliver the sample reports")


def _side_by_side(result: Result) -> Table:
    assert result.report is not None
    sectioned = Text()
    for title, lines in as_text.blocks(result):
        sectioned.append(f"{title}\n", "bold").append("".join(f"  {line}\n" for line in lines))
    table = Table(expand=True)
    table.add_column("As dictated", ratio=1)
    table.add_column("As sectioned, from the DiagnosticReport", ratio=1)
    table.add_row(Text(result.report.text), sectioned)
    return table
