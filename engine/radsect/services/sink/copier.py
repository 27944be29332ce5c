"""The sink's loop. The topic is its only queue: what is not yet stored is read again."""

import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from itertools import groupby
from typing import get_args

from kafka import KafkaProducer
from prometheus_client import Counter, Gauge, Histogram

from radsect.errors import SetupError
from radsect.kafka import clients, group, scans
from radsect.kafka.record import Partition, Position, Record, next_offsets
from radsect.process import metrics
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.process.metrics import LATENCY_BUCKETS
from radsect.services.sink import delivery
from radsect.services.sink.delivery import Delivered, Origin
from radsect.services.sink.failures import Cause, Outage, Refusal
from radsect.services.sink.server import Server
from radsect.services.sink.settings import SinkSettings

REPORTS = Counter("radsect_sink_reports", "Reports that the server holds.", ["outcome"])
DEAD_LETTERS = Counter("radsect_sink_set_aside", "Dead letters written.", ["reason"])
WAITING = Gauge("radsect_sink_waiting", "1 while reports wait for the FHIR server.")
LATENCY = Histogram(
    "radsect_sink_latency_seconds",
    "From the timestamp of a batch's oldest report to its commit.",
    buckets=LATENCY_BUCKETS,
)

_BATCH_RECORDS = 1000
# A slow server must not keep the consumer from its next poll.
_BATCH_SECONDS = 10
_KAFKA_SECONDS = 30
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 30

#: What became of each record. Those that were not tried are missing.
_Outcomes = dict[Position, Delivered | Refusal | Outage]


class Copier:
    def __init__(self, settings: SinkSettings, server: Server, vitals: Health) -> None:
        self._settings = settings
        self._server = server
        self._health = vitals
        self._backoff = 0.0
        self._resume_at = 0.0
        #: With --resend, where the topic ended at the start. Later records are new refusals.
        self._ends: dict[Partition, int] = {}
        self._refused = False
        self.resent_all = False
        for outcome in get_args(Delivered):
            REPORTS.labels(outcome)
        for cause in Cause:
            DEAD_LETTERS.labels(cause)

    def session(self) -> None:
        """One pair of Kafka clients, until the sink is stopped or either of them fails."""
        settings = self._settings
        reports, refused = settings.reports_topic, settings.sink_dead_letter_topic
        sizes = clients.check_topics(settings, [reports, refused])
        if sizes[refused] < sizes[reports]:
            raise SetupError(f"topic {refused} needs a max.message.bytes as large as {reports}'s")
        topic, name = reports, f"{settings.group}-sink"
        if settings.resend:
            topic, name = refused, f"{name}-resend"
            self._ends = self._ends or scans.end_offsets(settings, refused)
        with ExitStack() as stack:
            batch_size = min(clients.BATCH_BYTES, sizes[refused] // 2)
            producer = clients.producer(settings, batch_size=batch_size)
            stack.callback(producer.close, timeout=1)
            joined = group.join(settings, self._health, name, [topic], _BATCH_RECORDS)
            member = stack.enter_context(joined)
            threads = stack.enter_context(ThreadPoolExecutor(settings.fhir_connections))
            log.info("sink_started")
            self._copy(member, producer, threads)

    def _copy(
        self, member: group.Member, producer: KafkaProducer, threads: ThreadPoolExecutor
    ) -> None:
        for polled in member.polls():
            if records := [record for record in polled if self._is_due(record.position)]:
                outcomes = {} if self._is_resting else self._deliver(records, threads)
                self._commit(records, outcomes, member, producer)
                self._pace(outcomes)
            member.pause(self._is_resting)
            member.ready = not self._backoff
            if self._ends and member.has_reached(self._ends):
                self.resent_all = not self._refused
                self._health.stopping.set()

    @property
    def _is_resting(self) -> bool:
        return time.monotonic() < self._resume_at

    def _is_due(self, position: Position) -> bool:
        return not self._ends or position.offset < self._ends.get(position.topic_partition, 0)

    def _deliver(self, records: list[Record], threads: ThreadPoolExecutor) -> _Outcomes:
        """Different reports go side by side, and the versions of one report in order."""
        by_report: dict[bytes | None, list[Record]] = defaultdict(list)
        for record in records:
            by_report[record.key].append(record)
        outcomes: _Outcomes = {}
        failed, deadline = threading.Event(), time.monotonic() + _BATCH_SECONDS

        def deliver_in_order(versions: list[Record]) -> None:
            for record in versions:
                if failed.is_set() or self._health.stopping.is_set() or time.monotonic() > deadline:
                    return
                try:
                    outcomes[record.position] = delivery.deliver(record, self._server)
                except Refusal as refusal:
                    outcomes[record.position] = refusal
                except Outage as outage:
                    outcomes[record.position] = outage
                    failed.set()

        for done in as_completed([threads.submit(deliver_in_order, r) for r in by_report.values()]):
            done.result()
            self._health.progressed()
        return outcomes

    def _commit(
        self,
        records: list[Record],
        outcomes: _Outcomes,
        member: group.Member,
        producer: KafkaProducer,
    ) -> None:
        """Commits each partition up to its first record that is neither stored nor refused."""
        done: list[Record] = []
        for _, in_partition in groupby(records, lambda record: record.position.topic_partition):
            for record in in_partition:
                if not isinstance(outcomes.get(record.position), str | Refusal):
                    member.read_again(record.position)
                    break
                done.append(record)
        if not done:
            return
        letters = [
            delivery.dead_letter(record, outcome, self._settings.sink_dead_letter_topic)
            for record in done
            if isinstance(outcome := outcomes[record.position], Refusal)
        ]
        for sent in [producer.send(*letter) for letter in letters]:
            sent.get(timeout=_KAFKA_SECONDS)
        member.commit(next_offsets(done))
        self._refused |= bool(letters)
        _account(done, outcomes)

    def _pace(self, outcomes: _Outcomes) -> None:
        if outages := [one for one in outcomes.values() if isinstance(one, Outage)]:
            # A server that took some reports is busy, not down, and gets no ever longer rest.
            doubled = 0 if {"created", "updated"} & {*outcomes.values()} else 2 * self._backoff
            self._backoff = min(_LONGEST_WAIT_SECONDS, doubled or _FIRST_WAIT_SECONDS)
            asked = max(outage.retry_seconds for outage in outages)
            wait = max(asked, self._backoff * random.uniform(0.5, 1))
            self._resume_at = time.monotonic() + wait
            log.warning("fhir_failed", detail=outages[0].detail, retry_seconds=round(wait, 1))
        elif outcomes:
            self._backoff = 0
        WAITING.set(bool(self._backoff))


def _account(done: list[Record], outcomes: _Outcomes) -> None:
    for record in done:
        if isinstance(outcome := outcomes[record.position], Refusal):
            DEAD_LETTERS.labels(outcome.cause).inc()
            origin = str(Origin.of(record))
            log.warning(
                "report_set_aside", position=origin, reason=outcome.cause, detail=outcome.detail
            )
        else:
            REPORTS.labels(outcome).inc()
    metrics.observe_age(LATENCY, [record.timestamp_ms for record in done])
    log.info("batch_committed", records=len(done))
