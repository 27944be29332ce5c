"""`radsect run`: Kafka to Kafka, exactly once."""

import gc
import time
import uuid
from contextlib import ExitStack
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from pydantic import Field

from radsect import envelope
from radsect.edges import clients, health, metrics, transactions
from radsect.edges.clients import KafkaSettings
from radsect.edges.logs import log
from radsect.edges.records import Output, Router
from radsect.edges.settings import ModelSettings, ServiceSettings, Validating, command
from radsect.pipeline import Pipeline
from radsect.report import Outcome, Result

_POLL_MS = 500
_BROKER_CHECK_SECONDS = 5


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
        20, gt=0, description="How long an open transaction may hold up its readers."
    )


@command(WorkerSettings)
def run(settings: WorkerSettings) -> None:
    """Section the reports on the input topic. SIGTERM finishes the batch in hand, then stops."""
    vitals = health.start(settings)
    worker = Worker(settings, settings.pipeline(), vitals)
    gc.freeze()  # The libraries' objects live for ever, so the collector need not visit them.
    clients.keep_running(worker.session, vitals)
    log.info("worker_stopped")


class Worker:
    def __init__(self, settings: WorkerSettings, pipeline: Pipeline, vitals: health.Health) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._health = vitals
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
            consumer.subscribe([settings.input_topic])
            self._health.ready = True
            log.info("worker_started", model=self._pipeline.model.identity.version)
            self._loop(consumer, producer, router)

    def _producer(self, record_bytes: int) -> KafkaProducer:
        timeout_ms = int(self._settings.transaction_timeout_seconds * 1000)
        return clients.producer(
            self._settings,
            transactional_id=f"{self._settings.group}-{self._settings.instance}",
            transaction_timeout_ms=timeout_ms,
            max_block_ms=timeout_ms,
            batch_size=min(clients.BATCH_BYTES, record_bytes // 2),
            linger_ms=1000,  # Each transaction flushes, so this only keeps batches whole.
        )

    def _consumer(self) -> KafkaConsumer:
        timeout_ms = int(self._settings.session_timeout_seconds * 1000)
        return clients.consumer(
            self._settings,
            group_id=self._settings.group,
            max_poll_records=self._settings.batch_records,
            session_timeout_ms=timeout_ms,
            heartbeat_interval_ms=min(1000, timeout_ms // 3),
        )

    def _loop(self, consumer: KafkaConsumer, producer: KafkaProducer, router: Router) -> None:
        checked_at = time.monotonic()
        while not self._health.stopping.is_set():
            polled = consumer.poll(timeout_ms=_POLL_MS)
            if polled:
                group = consumer.group_metadata()
                records = [record for records in polled.values() for record in records]
                outputs, results = self._convert(records, router)
                positions = {partition: found[-1].offset + 1 for partition, found in polled.items()}
                transactions.commit(producer, outputs, positions, group)
                _account(records, results)
            self._health.progressed()
            if time.monotonic() - checked_at > _BROKER_CHECK_SECONDS:
                clients.check_lag(consumer)
                checked_at = time.monotonic()

    def _convert(
        self, records: list[Any], router: Router
    ) -> tuple[list[Output], list[tuple[str, Result]]]:
        messages = [
            (f"{record.topic}:{record.partition}:{record.offset}", message)
            for record in records
            for message in envelope.split(record.value or b"")
        ]
        validate = self._settings.validate_fhir
        processed = self._pipeline.process([message for _, message in messages], validate)
        outputs: list[Output] = []
        results: list[tuple[str, Result]] = []
        for (source, message), found in zip(messages, processed, strict=True):
            own, settled = router.route(message, found, source)
            outputs += own
            results += [(source, result) for result in settled]
        return outputs, results


def _account(records: list[Any], results: list[tuple[str, Result]]) -> None:
    """Counts and logs a batch. Only committed work is counted, so a retry counts once."""
    metrics.count([result for _, result in results])
    oldest_ms = min(record.timestamp for record in records)
    metrics.LATENCY.observe(max(0.0, time.time() - oldest_ms / 1000))
    for source, result in results:
        if result.outcome is Outcome.REJECTED:
            log.warning(
                "message_rejected", source=source, reason=result.reason, detail=result.detail
            )
    log.info("batch_committed", records=len(records), outcomes=len(results))
