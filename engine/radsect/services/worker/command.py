"""`radsect run`: Kafka to Kafka, exactly once."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from kafka import KafkaProducer

from radsect.kafka import clients, group, routing, transactions
from radsect.kafka.record import Output, Position, Record, next_offsets
from radsect.kafka.routing import Router
from radsect.pipeline import Pipeline
from radsect.process import collector, health, metrics
from radsect.process.logs import log
from radsect.process.options import command
from radsect.report import Input, Outcome, Result
from radsect.services.worker.settings import WorkerSettings


class _Message(NamedTuple):
    record: Record
    original: bytes
    content: Input


@command(WorkerSettings)
def run(settings: WorkerSettings) -> None:
    """Section the reports on the input topic. SIGTERM finishes the batch in hand, then stops."""
    vitals = health.start(settings)
    worker = Worker(settings, settings.pipeline(), vitals)
    collector.settle()
    clients.keep_running(worker.session, vitals)
    log.info("worker_stopped")


class Worker:
    def __init__(self, settings: WorkerSettings, pipeline: Pipeline, vitals: health.Health) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._health = vitals
        self._name = f"{settings.group}-{settings.instance}"
        metrics.initialise()
        metrics.MODEL.labels(pipeline.model.identity.version, pipeline.model.identity.sha256).set(1)

    def session(self) -> None:
        """One pair of clients, until the worker is stopped or either of them fails."""
        settings = self._settings
        outputs = [
            settings.reports_topic,
            settings.pulmonary_arteries_topic,
            settings.dead_letter_topic,
        ]
        record_bytes = clients.check_topics(settings, [settings.input_topic, *outputs])
        router = Router(settings, record_bytes)
        with ExitStack() as stack:
            producer = self._producer(min(record_bytes[topic] for topic in outputs))
            stack.callback(producer.close, timeout=1)
            producer.init_transactions()
            member = stack.enter_context(
                group.join(
                    settings,
                    self._health,
                    settings.group,
                    [settings.input_topic],
                    settings.batch_records,
                    self._name,
                )
            )
            log.info("worker_started", model=self._pipeline.model.identity.version)
            for records in member.polls():
                for batch in _batches(records, settings.batch_records):
                    self._commit(batch, producer, router, member)

    def _producer(self, record_bytes: int) -> KafkaProducer:
        timeout_ms = int(self._settings.transaction_timeout_seconds * 1000)
        return clients.producer(
            self._settings,
            client_id=self._name,
            transactional_id=self._name,
            transaction_timeout_ms=timeout_ms,
            max_block_ms=timeout_ms,
            batch_size=min(clients.BATCH_BYTES, record_bytes // 2),
            linger_ms=1000,  # Each transaction flushes, so this only keeps batches whole.
        )

    def _commit(
        self, batch: list[_Message], producer: KafkaProducer, router: Router, member: group.Member
    ) -> None:
        outputs, results = self._convert(batch, router)
        offsets = next_offsets([message.record for message in batch])
        transactions.commit(producer, outputs, offsets, member.generation)
        _account(batch, results)

    def _convert(
        self, batch: list[_Message], router: Router
    ) -> tuple[list[Output], list[tuple[Position, Result]]]:
        validate = self._settings.validate_fhir
        processed = self._pipeline.process([message.content for message in batch], validate)
        outputs: list[Output] = []
        results: list[tuple[Position, Result]] = []
        for message, found in zip(batch, processed, strict=True):
            source = message.record.position
            routed, checked = router.route(message.original, found, source)
            outputs += routed
            results += [(source, result) for result in checked]
        return outputs, results


def _batches(records: list[Record], size: int) -> Iterator[list[_Message]]:
    """A poll makes one batch, unless its records hold several messages each."""
    batch: list[_Message] = []
    for record in records:
        batch += [_Message(record, *pair) for pair in routing.messages(record.value or b"")]
        if len(batch) >= size:
            yield batch
            batch = []
    if batch:
        yield batch


def _account(batch: list[_Message], results: list[tuple[Position, Result]]) -> None:
    """Counts and logs a batch. Only committed work is counted, so a retry counts once."""
    metrics.count([result for _, result in results])
    metrics.observe_age(metrics.LATENCY, [message.record.timestamp_ms for message in batch])
    for source, result in results:
        if result.outcome is Outcome.REJECTED:
            log.warning(
                "message_rejected", source=str(source), reason=result.reason, detail=result.detail
            )
    log.info("batch_committed", messages=len(batch), outcomes=len(results))
