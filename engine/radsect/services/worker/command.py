"""`radsect run`: Kafka to Kafka, exactly once.

It has two stages. The first converts input records, and sends each result to its family's partition
of the versions topic. The second merges the versions on this worker's partitions of that topic.
One transaction serves both.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

from kafka import KafkaProducer
from prometheus_client import Counter

from radsect.current.family import Changed
from radsect.errors import SetupError
from radsect.kafka import clients, group, placement, routing, topics
from radsect.kafka.record import Output, Position, Record
from radsect.kafka.routing import Router
from radsect.pipeline import Pipeline
from radsect.process import collector, health, metrics
from radsect.process.logs import log
from radsect.process.options import command
from radsect.report import Outcome, Result
from radsect.services.worker import batches, families, merging, refusals
from radsect.services.worker.cache import Caches
from radsect.services.worker.settings import WorkerSettings

_MERGED = Counter("radsect_merged", "What the merge did with versions.", ["result"])


class _Done(NamedTuple):
    source: Position
    result: Result
    facility: str = ""


@command(WorkerSettings)
def run(settings: WorkerSettings) -> None:
    """Section the reports on the input topic. SIGTERM finishes the batch in hand, then stops."""
    vitals = health.start(settings)
    with closing(Caches(settings.cache_dir)) as caches:
        worker = Worker(settings, settings.pipeline(), caches, vitals)
        collector.settle()
        clients.keep_running(worker.session, vitals)
    log.info("worker_stopped")


class Worker:
    def __init__(
        self, settings: WorkerSettings, pipeline: Pipeline, caches: Caches, vitals: health.Health
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._caches = caches
        self._health = vitals
        self._name = f"{settings.group}-{settings.instance}"
        self._has_started = False
        metrics.initialise(settings.facilities)
        metrics.MODEL.labels(pipeline.model.identity.version, pipeline.model.identity.sha256).set(1)
        for event in (*Changed, *families.Event):
            _MERGED.labels(event)

    def session(self) -> None:
        """One pair of clients, until the worker is stopped or either of them fails."""
        try:
            self._session()
        except sqlite3.OperationalError as error:
            problem = f"the cache cannot be written ({error}); check --cache-dir, or else TMPDIR"
            raise SetupError(problem) from None
        except sqlite3.DatabaseError:
            self._caches.clear()

    def _session(self) -> None:
        settings = self._settings
        router = self._router()
        tombstone_seconds = topics.tombstone_seconds(settings, settings.versions_topic)
        with ExitStack() as stack:
            producer = self._producer(min(map(router.record_bytes.__getitem__, self._outputs)))
            stack.callback(producer.close, timeout=1)
            producer.init_transactions()
            member = stack.enter_context(
                group.join(
                    settings,
                    self._health,
                    settings.group,
                    [settings.input_topic, settings.versions_topic],
                    settings.batch_records,
                    self._name,
                    followed=settings.versions_topic,
                )
            )
            merger = merging.Merger(member, self._caches, router, tombstone_seconds)
            log.info("worker_started", model=self._pipeline.model.identity.version)
            for records in member.polls():
                merger.follow(_on(settings.versions_topic, records))
                member.ready = merger.is_restored
                runs = batches.runs(_on(settings.input_topic, records))
                while member.has_time and self._commit_next(runs, merger, producer, router, member):
                    pass
                inputs = [one for one in member.committed() if one.topic == settings.input_topic]
                member.pause(inputs if merger.needs_turn else ())

    @property
    def _outputs(self) -> list[str]:
        settings = self._settings
        return [
            settings.reports_topic,
            settings.versions_topic,
            settings.current_topic,
            settings.pulmonary_arteries_topic,
            settings.dead_letter_topic,
            *([settings.outbound_topic] if settings.outbound else []),
        ]

    def _router(self) -> Router:
        settings = self._settings
        # Later on, a missing topic is one that somebody has just deleted.
        if not self._has_started:
            topics.make_merge_topics(settings)
            self._has_started = True
        record_bytes = topics.check(settings, [settings.input_topic, *self._outputs])
        return Router(settings, record_bytes, placement.agreed(settings), settings.outbound)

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
        merger: merging.Merger,
        producer: KafkaProducer,
        router: Router,
        member: group.Member,
    ) -> bool:
        """One transaction, for both stages. False if neither had anything left to do."""
        merged = merger.begin_batch(self._settings.batch_records)
        converted = batches.convert_next(runs, self._pipeline, self._settings.validate_fhir)
        if not (converted or merged.arrivals):
            return False
        results: list[_Done] = []

        def outputs() -> Iterator[Output]:
            yield from refusals.dead_letters(merged.refused, router)
            yield from merged.outputs
            for message in converted:
                source = message.record.position
                for routed in router.route(message.original, message.results, source):
                    results.append(_Done(source, routed.result, message.facility))
                    yield from merger.take_own(routed, merged)
            yield from merger.end_batch()

        records = [message.record for message in converted]
        member.commit_with(records, outputs(), producer)
        _account(records, results, merged, bool(self._settings.facilities))
        return True


def _on(topic: str, records: list[Record]) -> list[Record]:
    return [record for record in records if record.position.topic == topic]


def _account(
    records: list[Record], results: list[_Done], merged: merging.Batch, has_facilities: bool
) -> None:
    """Counts and logs a batch. Only committed work is counted, so a retry counts once."""
    results += [_Done(routing.source_of(one), Result.rejected(why)) for one, why in merged.refused]
    for facility in {one.facility for one in results}:
        own = [one.result for one in results if one.facility == facility]
        metrics.count(own, *([facility] if has_facilities else []))
    metrics.observe_age(metrics.LATENCY, [record.timestamp_ms for record in records])
    for source, result, _ in results:
        if result.outcome is Outcome.REJECTED:
            log.warning(
                "message_rejected", source=str(source), reason=result.reason, detail=result.detail
            )
    for event, count in merged.events.items():
        _MERGED.labels(event).inc(count)
    if records:
        log.info("batch_committed", messages=len(records), outcomes=len(results))
    if merged.events:
        log.info("merge_committed", **merged.events)
