"""`radsect run`: Kafka to Kafka, exactly once."""

from collections.abc import Iterator
from contextlib import ExitStack

from kafka import KafkaProducer

from radsect.kafka import clients, group, topics
from radsect.kafka.record import Output, Position, Record
from radsect.kafka.routing import Router
from radsect.pipeline import Pipeline
from radsect.process import collector, health, metrics
from radsect.process.logs import log
from radsect.process.options import command
from radsect.report import Outcome, Result
from radsect.services.worker import batches
from radsect.services.worker.settings import WorkerSettings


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
        record_bytes = topics.check(settings, [settings.input_topic, *outputs])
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
                runs = batches.runs(records)
                while member.has_time and self._commit_next(runs, producer, router, member):
                    pass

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

    def _commit_next(
        self,
        runs: Iterator[list[Record]],
        producer: KafkaProducer,
        router: Router,
        member: group.Member,
    ) -> bool:
        """False if there was no batch left. A batch's memory is free again when this returns."""
        batch = batches.convert_next(runs, self._pipeline, self._settings.validate_fhir)
        if not batch:
            return False
        results: list[tuple[Position, Result]] = []

        def outputs() -> Iterator[Output]:
            for message in batch:
                source = message.record.position
                for routed in router.route(message.original, message.results, source):
                    results.append((source, routed.result))
                    yield from routed.outputs

        records = [message.record for message in batch]
        member.commit_with(records, outputs(), producer)
        _account(records, results)
        return True


def _account(records: list[Record], results: list[tuple[Position, Result]]) -> None:
    """Counts and logs a batch. Only committed work is counted, so a retry counts once."""
    metrics.count([result for _, result in results])
    metrics.observe_age(metrics.LATENCY, [record.timestamp_ms for record in records])
    for source, result in results:
        if result.outcome is Outcome.REJECTED:
            log.warning(
                "message_rejected", source=str(source), reason=result.reason, detail=result.detail
            )
    log.info("batch_committed", messages=len(records), outcomes=len(results))
