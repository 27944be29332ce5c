"""The sink's loop. The topic is its only queue: what is not yet stored is read again."""

import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from itertools import chain, takewhile
from typing import Any, get_args

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.structs import MemberState, OffsetAndMetadata
from prometheus_client import Counter, Gauge, Histogram

from radsect.edges import clients, kafka_guards
from radsect.edges.health import Health
from radsect.edges.logs import log
from radsect.edges.metrics import LATENCY_BUCKETS
from radsect.edges.sink import delivery
from radsect.edges.sink.delivery import Delivered, Position
from radsect.edges.sink.failures import Cause, Outage, Refusal
from radsect.edges.sink.server import Server
from radsect.edges.sink.settings import SinkSettings
from radsect.errors import SetupError

REPORTS = Counter("radsect_sink_reports", "Reports that the server holds.", ["outcome"])
SET_ASIDE = Counter("radsect_sink_set_aside", "Records set aside.", ["reason"])
WAITING = Gauge("radsect_sink_waiting", "1 while reports wait for the FHIR server.")
LATENCY = Histogram(
    "radsect_sink_latency_seconds",
    "From the timestamp of a batch's oldest report to its commit.",
    buckets=LATENCY_BUCKETS,
)

_BATCH_RECORDS = 1000
# A slow server must not keep the consumer from its next poll.
_BATCH_SECONDS = 10
_POLL_MS = 250
_KAFKA_SECONDS = 30
_BROKER_CHECK_SECONDS = 5
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 30

_Batch = dict[TopicPartition, list[Any]]
#: What became of each record, by partition and offset. Those not tried are missing.
_Fates = dict[tuple[int, int], Delivered | Refusal | Outage]


class Copier:
    def __init__(self, settings: SinkSettings, server: Server, vitals: Health) -> None:
        self._settings = settings
        self._server = server
        self._health = vitals
        self._backoff = 0.0
        self._resume_at = 0.0
        #: With --resend, where the topic ended at the start. Later records are new refusals.
        self._ends: dict[TopicPartition, int] = {}
        self._refused = False
        self.resent_all = False
        for outcome in get_args(Delivered):
            REPORTS.labels(outcome)
        for cause in Cause:
            SET_ASIDE.labels(cause)

    def session(self) -> None:
        """One pair of Kafka clients, until the sink is stopped or either of them fails."""
        settings = self._settings
        reports, aside = settings.reports_topic, settings.sink_dead_letter_topic
        sizes = clients.check_topics(settings, [reports, aside])
        if sizes[aside] < sizes[reports]:
            raise SetupError(f"topic {aside} needs a max.message.bytes as large as {reports}'s")
        with ExitStack() as stack:
            batch_size = min(clients.BATCH_BYTES, sizes[aside] // 2)
            producer = clients.producer(settings, batch_size=batch_size)
            stack.callback(producer.close, timeout=1)
            consumer = self._consumer()
            stack.callback(consumer.close, autocommit=False, timeout_ms=2000)
            kafka_guards.weigh_records(consumer)
            if settings.resend:
                numbers = consumer.partitions_for_topic(aside)
                consumer.assign([TopicPartition(aside, number) for number in numbers])
                self._ends = self._ends or consumer.end_offsets(list(consumer.assignment()))
            else:
                consumer.subscribe([reports], listener=kafka_guards.FromCommitted(consumer))
            threads = stack.enter_context(ThreadPoolExecutor(settings.fhir_connections))
            log.info("sink_started")
            self._loop(consumer, producer, threads)

    def _consumer(self) -> KafkaConsumer:
        timeout_ms = int(self._settings.session_timeout_seconds * 1000)
        return clients.consumer(
            self._settings,
            group_id=f"{self._settings.group}-sink{'-resend' if self._settings.resend else ''}",
            max_poll_records=_BATCH_RECORDS,
            session_timeout_ms=timeout_ms,
            heartbeat_interval_ms=min(1000, timeout_ms // 3),
        )

    def _loop(
        self, consumer: KafkaConsumer, producer: KafkaProducer, threads: ThreadPoolExecutor
    ) -> None:
        checked_at = time.monotonic()
        while not self._health.stopping.is_set():
            # Polling goes on while the server is away, so that the sink stays in its group.
            waiting = time.monotonic() < self._resume_at
            (consumer.pause if waiting else consumer.resume)(*consumer.assignment())
            batch = self._due(consumer.poll(timeout_ms=_POLL_MS))
            if batch:
                fates = {} if waiting else self._deliver(batch, threads)
                self._settle(batch, fates, consumer, producer)
                self._pace(fates)
            # A sink that cannot join its group makes no progress, however often it polls.
            if self._ends or consumer.group_metadata().state == MemberState.STABLE:
                self._health.ready = not self._backoff
                self._health.progressed()
            if self._ends and all(consumer.position(p) >= end for p, end in self._ends.items()):
                self.resent_all = not self._refused
                self._health.stopping.set()
            elif time.monotonic() - checked_at > _BROKER_CHECK_SECONDS:
                clients.check_lag(consumer)
                checked_at = time.monotonic()

    def _due(self, polled: _Batch) -> _Batch:
        if not self._ends:
            return polled
        due = {
            p: [r for r in found if r.offset < self._ends.get(p, 0)] for p, found in polled.items()
        }
        return {partition: records for partition, records in due.items() if records}

    def _deliver(self, batch: _Batch, threads: ThreadPoolExecutor) -> _Fates:
        """Different reports go side by side, and the versions of one report in order."""
        by_report: dict[bytes | None, list[Any]] = defaultdict(list)
        for record in chain.from_iterable(batch.values()):
            by_report[record.key].append(record)
        fates: _Fates = {}
        failed, deadline = threading.Event(), time.monotonic() + _BATCH_SECONDS

        def deliver_in_order(records: list[Any]) -> None:
            for record in records:
                if failed.is_set() or self._health.stopping.is_set() or time.monotonic() > deadline:
                    return
                try:
                    fates[_place(record)] = delivery.deliver(record, self._server)
                except Refusal as refusal:
                    fates[_place(record)] = refusal
                except Outage as outage:
                    fates[_place(record)] = outage
                    failed.set()

        for done in as_completed([threads.submit(deliver_in_order, r) for r in by_report.values()]):
            done.result()
            self._health.progressed()
        return fates

    def _settle(
        self, batch: _Batch, fates: _Fates, consumer: KafkaConsumer, producer: KafkaProducer
    ) -> None:
        """Commits each partition up to its first record that is neither stored nor set aside."""
        settled: list[tuple[Any, Delivered | Refusal | Outage]] = []
        offsets = {}
        for partition, records in batch.items():
            done = list(
                takewhile(lambda r: isinstance(fates.get(_place(r)), str | Refusal), records)
            )
            if len(done) < len(records):
                consumer.seek(partition, records[len(done)].offset)
            if done:
                offsets[partition] = OffsetAndMetadata(done[-1].offset + 1, "", -1)
                settled += [(record, fates[_place(record)]) for record in done]
        if not settled:
            return
        topic = self._settings.sink_dead_letter_topic
        letters = [
            delivery.set_aside(r, fate, topic) for r, fate in settled if isinstance(fate, Refusal)
        ]
        for sent in [producer.send(*letter) for letter in letters]:
            sent.get(timeout=_KAFKA_SECONDS)
        consumer.commit(offsets, timeout_ms=_KAFKA_SECONDS * 1000)
        self._refused |= bool(letters)
        _account(settled)

    def _pace(self, fates: _Fates) -> None:
        if outages := [fate for fate in fates.values() if isinstance(fate, Outage)]:
            # A server that took some reports is busy, not down, and gets no ever longer rest.
            doubled = 0 if {"created", "updated"} & {*fates.values()} else 2 * self._backoff
            self._backoff = min(_LONGEST_WAIT_SECONDS, doubled or _FIRST_WAIT_SECONDS)
            asked = max(outage.retry_seconds for outage in outages)
            wait = max(asked, self._backoff * random.uniform(0.5, 1))
            self._resume_at = time.monotonic() + wait
            log.warning("fhir_failed", detail=outages[0].detail, retry_seconds=round(wait, 1))
        elif fates:
            self._backoff = 0
        WAITING.set(bool(self._backoff))


def _place(record: Any) -> tuple[int, int]:
    return record.partition, record.offset


def _account(settled: list[tuple[Any, Delivered | Refusal | Outage]]) -> None:
    for record, fate in settled:
        if isinstance(fate, Refusal):
            SET_ASIDE.labels(fate.cause).inc()
            position = str(Position.of(record))
            log.warning(
                "report_set_aside", position=position, reason=fate.cause, detail=fate.detail
            )
        else:
            REPORTS.labels(fate).inc()
    LATENCY.observe(max(0.0, time.time() - min(record.timestamp for record, _ in settled) / 1000))
    log.info("batch_committed", records=len(settled))
