"""Keeps the index up to date with the reports and corrections topics."""

import threading
import time
from contextlib import closing

from kafka import TopicPartition, errors
from prometheus_client import Gauge

from radsect.errors import SetupError
from radsect.kafka import clients, corrections, reports, topics
from radsect.kafka.reader import Reader, reading
from radsect.kafka.record import Partition, Record
from radsect.process.health import Health
from radsect.report import Result
from radsect.services.web.index import Entry, Index
from radsect.services.web.settings import ServeSettings

WAITING = Gauge("radsect_review_waiting", "Flagged sentences that no one has reviewed.")

_CHECK_SECONDS = 5
_FETCH_BYTES = 256 << 10


class Follower:
    """It joins no group, so every replica reads everything and commits nothing."""

    def __init__(self, settings: ServeSettings, stopping: threading.Event) -> None:
        self.index = Index()
        #: How many records are left of those that the topics held on connecting.
        self.behind = 0
        self.unreadable = 0
        self._settings = settings
        self._positions: dict[Partition, int] = {}
        self._topic_ids: dict[str, str] = {}
        self._first_offsets: dict[int, int] = {}
        # Its own, so that losing Kafka does not take POST /convert out of service.
        self._health = Health(settings.stall_seconds)
        self._health.stopping = stopping

    @property
    def connected(self) -> bool:
        return self._health.ready and self._health.stalls < 1

    def run(self) -> None:
        try:
            clients.keep_running(self._session, self._health)
        finally:
            self._health.stopping.set()

    def fetch(self, entry: Entry) -> Result | None:
        """The report, unless the topic has let it go. Raises a KafkaError if it cannot tell."""
        partition = TopicPartition(self._settings.reports_topic, entry.partition)
        # A broker always sends the first batch whole, so a limit of one byte fetches only that.
        only_one = {"max_partition_fetch_bytes": 1, "fetch_max_wait_ms": 10}
        with closing(clients.consumer(self._settings, **only_one)) as reader:
            reader.assign([partition])
            reader.seek(partition, entry.offset)
            deadline = time.monotonic() + clients.ANSWER_MS / 1000
            while time.monotonic() < deadline:
                for record in clients.poll(reader, 200):
                    is_same = record.position.offset == entry.offset
                    is_same = is_same and record.timestamp_ms == entry.timestamp_ms
                    published = reports.parse(record) if is_same else None
                    return published.result if published else None
        raise errors.KafkaTimeoutError

    def _session(self) -> None:
        names = [self._settings.reports_topic, self._settings.corrections_topic]
        topics.check(self._settings, names)
        with reading(self._settings, names, fetch_max_bytes=_FETCH_BYTES) as reader:
            self._resume(reader)
            partitions, ends = reader.consumer.assignment(), reader.ends()
            checked_at = 0.0
            # New partitions end the session, and the next one reads them too.
            while not self._health.stopping.is_set() and partitions == reader.partitions():
                for record in reader.poll(200):
                    self._take(record)
                self._positions = reader.positions()
                self.behind = sum(max(0, end - self._positions[one]) for one, end in ends.items())
                self._health.ready = True
                self._health.progressed()
                if time.monotonic() - checked_at > _CHECK_SECONDS:
                    self._check(reader)
                    checked_at = time.monotonic()

    def _resume(self, reader: Reader) -> None:
        """Goes on from the last session, or starts afresh if a topic has been made again."""
        if any(topics.differ(reader.topic_ids[name], old) for name, old in self._topic_ids.items()):
            self.index.clear()
            self._positions = {}
            self.unreadable = 0
        self._topic_ids = reader.topic_ids
        reader.assign_all()
        assigned = reader.consumer.assignment()
        reader.seek({one: offset for one, offset in self._positions.items() if one in assigned})

    def _check(self, reader: Reader) -> None:
        reader.publish_lag()
        first_offsets = {
            one.partition: offset
            for one, offset in reader.beginnings().items()
            if one.topic == self._settings.reports_topic
        }
        if first_offsets != self._first_offsets:
            self.index.drop_expired(first_offsets)
            self._first_offsets = first_offsets
        WAITING.set(self.index.counts()["waiting"])

    def _take(self, record: Record) -> None:
        key = (record.key or b"").decode(errors="replace")
        try:
            if record.position.topic == self._settings.corrections_topic:
                correction = None if record.value is None else corrections.parse(record)
                if not isinstance(correction, corrections.StatusCorrection):
                    self.index.set_correction(correction.key if correction else key, correction)
            elif record.value is None:
                self.index.drop_report(key)
            elif published := reports.parse(record):
                place = (record.position.partition, record.position.offset, record.timestamp_ms)
                self.index.add_report(published.result, *place)
            else:
                raise ValueError
        except (SetupError, *reports.MISSHAPEN) as error:
            self.unreadable += 1
            detail = str(error) if isinstance(error, SetupError) else reports.NOT_A_REPORT
            reports.pass_over(record, detail)
