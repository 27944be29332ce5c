"""`radsect backfill`: gives the merge the messages that were converted before it existed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import click
from kafka import errors

from radsect.commands.settings import BackfillSettings
from radsect.errors import SetupError
from radsect.kafka import clients, letters, placement, scans, topics, transactions, versions
from radsect.kafka.record import Output, Record
from radsect.kafka.routing import Router
from radsect.process import collector, logs
from radsect.process.options import command
from radsect.report import Outcome
from radsect.services.worker import batches


@command(BackfillSettings)
def backfill(settings: BackfillSettings) -> None:
    """Fill the current topic from the input that the workers of --group have already passed.

    The workers then write those reports with radsect-change: model, and alert no one. It is safe
    to repeat.
    """
    logs.configure("error")
    counts: Counter[str] = Counter()
    try:
        topics.make_merge_topics(settings)
        record_bytes = topics.check(
            settings, [settings.versions_topic, settings.reports_topic, settings.dead_letter_topic]
        )
        router = Router(settings, record_bytes, placement.agreed(settings), settings.outbound)
        batch_bytes = min(clients.BATCH_BYTES, record_bytes[settings.versions_topic] // 2)
        with closing(
            clients.producer(settings, batch_size=batch_bytes, linger_ms=1000)
        ) as producer:
            transactions.send(producer, _versions(settings, router, counts))
    except errors.KafkaError as error:
        raise SetupError(f"Kafka failed: {clients.cause_of(error)}; run this again") from None
    summary = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    click.echo(summary or f"The group {settings.group} has passed nothing on the input topic.")


def _versions(settings: BackfillSettings, router: Router, counts: Counter[str]) -> Iterator[Output]:
    pipeline = settings.pipeline()
    collector.settle()
    # No one has had these. They are news, which a replay brings.
    rejected = {one.identity for one in letters.read(settings)}
    runs = batches.runs(_passed(settings))
    while batch := batches.convert_next(runs, pipeline, False):
        for message in batch:
            source = message.record.position
            if (str(source), versions.digest(message.original)) in rejected:
                counts["left to dead-letters replay"] += 1
                continue
            for routed in router.route(message.original, message.results, source):
                result, version = routed.result, routed.version
                counts["sent" if result.published else result.outcome] += 1
                if result.outcome is Outcome.REJECTED:
                    click.echo(f"{source}  {result.reason}  {result.detail}", err=True)
                if version:
                    version.headers.append((versions.BACKFILL_HEADER, b""))
                    yield version


def _passed(settings: BackfillSettings) -> Iterator[Record]:
    """What lies beyond the group's offsets is news, which the workers will bring."""
    committed = scans.committed(settings, settings.group, settings.input_topic)
    for record in scans.scan(settings, [settings.input_topic]):
        if record.position.offset < committed.get(record.position.topic_partition, 0):
            yield record
