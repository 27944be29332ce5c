"""Keeps the cache up to date with the current, versions and corrections topics."""

import sqlite3
import threading
import time
from collections.abc import Mapping
from contextlib import closing

from kafka import TopicPartition, errors
from prometheus_client import Gauge

from radsect.errors import SetupError
from radsect.kafka import clients, reports, topics
from radsect.kafka.reader import Reader, reading
from radsect.kafka.record import Partition, Record
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.services.web.review import cache
from radsect.services.web.review.cache import Cache, Kind
from radsect.services.web.review.index import Filter, Index
from radsect.services.web.settings import ServeSettings

WAITING = Gauge("radsect_review_waiting", "Flagged sentences and reports that await a review.")

_CHECK_SECONDS = 5
_WAIT_SECONDS = 10
_ANSWER_MS = 5000
_POLL_RECORDS = 1000
# The share of delete.retention.ms for which a cache may have been out of use.
_TRUSTED_SHARE = 0.9


class Follower:
    """It joins no group, so every replica reads everything and commits nothing."""

    def __init__(self, settings: ServeSettings, stopping: threading.Event) -> None:
        self.cache = Cache(settings.cache_dir)
        #: How many records are left of those that the topics held on connecting.
        self.behind = 0
        self.unreadable = 0
        self._settings = settings
        self._kinds = {
            settings.current_topic: Kind.REPORT,
            settings.versions_topic: Kind.VERSION,
            settings.corrections_topic: Kind.DECISION,
        }
        self._positions: dict[Partition, int] = {}
        self._advanced = threading.Condition()
        # Its own, so that losing Kafka does not take POST /convert out of service.
        self._health = Health(settings.stall_seconds)
        self._health.stopping = stopping

    @property
    def connected(self) -> bool:
        return self._health.ready and self._health.stalls < 1

    def run(self) -> None:
        try:
            clients.keep_running(self._session, self._health)
        except (OSError, sqlite3.OperationalError) as error:
            raise cache.unusable(error) from None
        finally:
            self._health.stopping.set()

    def catch_up_on_decisions(self) -> bool:
        """Waits until the cache has every decision that Kafka has now. False if it cannot."""
        if not self.connected:
            return False
        topic = self._settings.corrections_topic
        partitions = [TopicPartition(*one) for one in self._positions if one.topic == topic]
        try:
            consumer = clients.consumer(self._settings, bootstrap_timeout_ms=_ANSWER_MS)
            with closing(consumer):
                ends = consumer.end_offsets(partitions, _ANSWER_MS)
        except errors.KafkaError:
            return False
        return self.wait_for(ends)

    def wait_for(self, offsets: Mapping[Partition, int]) -> bool:
        """Whether the cache soon holds everything before these offsets."""

        def has_arrived() -> bool:
            return all(self._positions.get(one, 0) >= offset for one, offset in offsets.items())

        with self._advanced:
            return self._advanced.wait_for(has_arrived, _WAIT_SECONDS)

    def _session(self) -> None:
        names = list(self._kinds)
        topics.check(self._settings, names)
        with reading(self._settings, names, max_poll_records=_POLL_RECORDS) as reader:
            try:
                self._resume(reader)
                self._follow(reader)
            except sqlite3.DatabaseError as error:
                if not cache.is_damage(error):
                    raise
                self.cache.is_damaged = True

    def _resume(self, reader: Reader) -> None:
        """Goes on from where the cache stands, or starts afresh if it cannot be trusted."""
        reader.assign_all()
        if cause := self._distrust(reader):
            log.info("review_cache_started", cause=cause)
            self._health.ready = False
            self.cache.start_afresh(reader.topic_ids)
            self.unreadable = 0
        self._positions = self.cache.progress().positions
        reader.seek(self._positions)

    def _distrust(self, reader: Reader) -> str:
        if self.cache.is_damaged:
            return "damaged"
        progress = self.cache.progress()
        if progress.topic_ids != reader.topic_ids:
            return "other-topics" if progress.topic_ids else "empty"
        # Kafka forgets a deletion after delete.retention.ms, so an older cache may have missed one.
        kept = min(topics.tombstone_seconds(self._settings, name) for name in self._kinds)
        if time.time() - progress.read_at > kept * _TRUSTED_SHARE:
            return "too-old"
        spans = reader.spans(reader.partitions())
        if any(one not in spans or at > spans[one].stop for one, at in progress.positions.items()):
            return "truncated"
        return ""

    def _follow(self, reader: Reader) -> None:
        partitions, ends = reader.consumer.assignment(), reader.ends()
        checked_at = 0.0
        # New partitions end the session, and the next one reads them too.
        while not self._health.stopping.is_set() and partitions == reader.partitions():
            records = reader.poll(200)
            positions = reader.positions()
            if reader.jumps:  # Kafka has lost records, which the cache may still hold.
                self.cache.is_damaged = True
            if self.cache.is_damaged:
                return
            self._advance(records, positions)
            self.behind = sum(max(0, end - positions[one]) for one, end in ends.items())
            self._health.ready = True
            self._health.progressed()
            if time.monotonic() - checked_at > _CHECK_SECONDS:
                reader.publish_lag()
                self.cache.tidy(is_up_to_date=not self.behind)
                WAITING.set(Index(self.cache).backlog(Filter()).total())
                checked_at = time.monotonic()

    def _advance(self, records: list[Record], positions: dict[Partition, int]) -> None:
        if positions == self._positions:
            return
        with self.cache.advancing(positions):
            for record in records:
                self._take(record)
        with self._advanced:
            self._positions = positions
            self._advanced.notify_all()

    def _take(self, record: Record) -> None:
        try:
            self.cache.take(self._kinds[record.position.topic], record)
        except (SetupError, *reports.MISSHAPEN) as error:
            self.unreadable += 1
            detail = str(error) if isinstance(error, SetupError) else reports.NOT_A_REPORT
            reports.pass_over(record, detail)
