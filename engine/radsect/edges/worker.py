"""`radsect run`: Kafka to Kafka, exactly once."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, NamedTuple

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.structs import MemberState
from pydantic import Field

from radsect.edges import clients, collector, health, kafka_guards, metrics, records, transactions
from radsect.edges.clients import KafkaSettings
from radsect.edges.logs import log
from radsect.edges.records import Output, Router
from radsect.edges.settings import ModelSettings, ServiceSettings, Validating, command
from radsect.pipeline import Input, Pipeline
from radsect.report import Outcome, Result

_POLL_MS = 500
_BROKER_CHECK_SECONDS = 5
# The share of --stall-seconds after which a worker that cannot join its group starts afresh.
_JOIN_STALLS = 0.5


class _Message(NamedTuple):
    record: Any
    original: bytes
    content: Input


class WorkerSettings(Validating, ServiceSettings, KafkaSettings, ModelSettings):
    group: str = Field("radsect", min_length=1, description="The consumer group.")
    instance: str = Field(
        default_factory=lambda: uuid.uuid4().hex,
        description="A name that no other running worker has. If it outlasts a restart, the "
        "transaction that a crash left open is aborted at once, not at its time-out.",
    )
    batch_records: int = Field(500, ge=1, description="The most records in one transaction.")
    session_timeout_seconds: float = Field(
        15, gt=0, description="How long a silent worker keeps its partitions."
    )
    transaction_timeout_seconds: float = Field(
        20, gt=0, le=900, description="How long an open transaction may hold up its readers."
    )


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
            consumer = self._consumer()
            stack.callback(consumer.close, autocommit=False, timeout_ms=2000)
            kafka_guards.weigh_records(consumer)
            consumer.subscribe(
                [settings.input_topic], listener=kafka_guards.FromCommitted(consumer)
            )
            self._health.progressed()
            log.info("worker_started", model=self._pipeline.model.identity.version)
            self._loop(consumer, producer, router)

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

    def _consumer(self) -> KafkaConsumer:
        timeout_ms = int(self._settings.session_timeout_seconds * 1000)
        return clients.consumer(
            self._settings,
            client_id=self._name,
            group_id=self._settings.group,
            max_poll_records=self._settings.batch_records,
            session_timeout_ms=timeout_ms,
            heartbeat_interval_ms=min(1000, timeout_ms // 3),
        )

    def _loop(self, consumer: KafkaConsumer, producer: KafkaProducer, router: Router) -> None:
        checked_at = time.monotonic()
        while not self._health.stopping.is_set():
            polled = consumer.poll(timeout_ms=_POLL_MS)
            group = consumer.group_metadata()
            for batch in _batches(polled.values(), self._settings.batch_records):
                outputs, results = self._convert(batch, router)
                transactions.commit(producer, outputs, _positions(batch), group)
                _account(batch, results)
                del outputs, results  # Or two batches would be in memory at once.
            if group.state == MemberState.STABLE:
                self._health.ready = True
                self._health.progressed()
            elif self._health.stalls > _JOIN_STALLS:
                raise errors.RebalanceInProgressError
            if time.monotonic() - checked_at > _BROKER_CHECK_SECONDS:
                clients.check_lag(consumer)
                checked_at = time.monotonic()

    def _convert(
        self, batch: list[_Message], router: Router
    ) -> tuple[list[Output], list[tuple[str, Result]]]:
        validate = self._settings.validate_fhir
        processed = self._pipeline.process([message.content for message in batch], validate)
        outputs: list[Output] = []
        results: list[tuple[str, Result]] = []
        for (record, original, _), found in zip(batch, processed, strict=True):
            source = f"{record.topic}:{record.partition}:{record.offset}"
            own, settled = router.route(original, found, source)
            outputs += own
            results += [(source, result) for result in settled]
        return outputs, results


def _batches(polled: Iterable[list[Any]], size: int) -> Iterator[list[_Message]]:
    """A poll makes one batch, unless its records hold several messages each."""
    batch: list[_Message] = []
    for record in chain.from_iterable(polled):
        batch += [_Message(record, *pair) for pair in records.messages(record.value or b"")]
        if len(batch) >= size:
            yield batch
            batch = []
    if batch:
        yield batch


def _positions(batch: list[_Message]) -> dict[TopicPartition, int]:
    ends = {(record.topic, record.partition): record.offset + 1 for record, _, _ in batch}
    return {TopicPartition(*partition): end for partition, end in ends.items()}


def _account(batch: list[_Message], results: list[tuple[str, Result]]) -> None:
    """Counts and logs a batch. Only committed work is counted, so a retry counts once."""
    metrics.count([result for _, result in results])
    # A record without a timestamp has -1.
    if stamps := [record.timestamp for record, _, _ in batch if record.timestamp >= 0]:
        metrics.LATENCY.observe(max(0.0, time.time() - min(stamps) / 1000))
    for source, result in results:
        if result.outcome is Outcome.REJECTED:
            log.warning(
                "message_rejected", source=source, reason=result.reason, detail=result.detail
            )
    log.info("batch_committed", messages=len(batch), outcomes=len(results))
