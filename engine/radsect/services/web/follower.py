"""Keeps the index up to date with the reports and corrections topics."""

import threading
import time
from contextlib import closing

import orjson
from kafka import KafkaConsumer, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType
from prometheus_client import Gauge

from radsect.errors import SetupError
from radsect.formats import fhir_reader
from radsect.kafka import clients, corrections
from radsect.kafka.record import Partition, Record
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.report import Result
from radsect.services.web.index import Entry, Index
from radsect.services.web.settings import ServeSettings

WAITING = Gauge("radsect_review_waiting", "Flagged sentences that no one has reviewed.")

_CHECK_SECONDS = 5
_NOT_A_REPORT = (ValueError, LookupError, TypeError, AttributeError)


class Follower:
    """It joins no group, so every replica reads everything and commits nothing."""

    def __init__(self, settings: ServeSettings, stopping: threading.Event) -> None:
        self.index = Index()
        #: How many records are left of those that the topics held on connecting.
        self.behind = 0
        self.unreadable = 0
        self._settings = settings
        self._positions: dict[Partition, int] = {}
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
                    return _result(record) if is_same else None
        raise errors.KafkaTimeoutError

    def _session(self) -> None:
        topics = [self._settings.reports_topic, self._settings.corrections_topic]
        clients.check_topics(self._settings, topics)
        self._check_compacted()
        # Reports compress well, so a larger fetch would unpack to far more memory than the index.
        with closing(clients.consumer(self._settings, fetch_max_bytes=256 << 10)) as reader:
            partitions = _partitions(reader, topics)
            reader.assign(list(partitions))
            for partition, position in self._positions.items():
                if partition in partitions:
                    reader.seek(TopicPartition(*partition), position)
            ends = reader.end_offsets(list(partitions), timeout_ms=clients.ANSWER_MS)
            checked_at = 0.0
            # New partitions end the session, and the next one reads them too.
            while not self._health.stopping.is_set() and partitions == _partitions(reader, topics):
                for record in clients.poll(reader, 200):
                    self._take(record)
                    self._positions[record.position.topic_partition] = record.position.offset + 1
                self.behind = sum(
                    max(0, end - (reader.position(partition, timeout_ms=clients.ANSWER_MS) or 0))
                    for partition, end in ends.items()
                )
                self._health.ready = True
                self._health.progressed()
                if time.monotonic() - checked_at > _CHECK_SECONDS:
                    self._check(reader)
                    checked_at = time.monotonic()

    def _check_compacted(self) -> None:
        topic = self._settings.corrections_topic
        with closing(clients.admin(self._settings)) as admin:
            wanted = [ConfigResource(ConfigResourceType.TOPIC, topic)]
            described = admin.describe_configs(wanted, config_filter="all")
        policy = described.get("topic", {}).get(topic, {}).get("cleanup.policy", {}).get("value")
        if policy != "compact":
            raise SetupError(
                f"topic {topic} needs cleanup.policy=compact, or Kafka would delete old "
                f"corrections; it has {policy or 'a policy that this user may not describe'}"
            )

    def _check(self, reader: KafkaConsumer) -> None:
        clients.check_lag(reader)
        own = [each for each in reader.assignment() if each.topic == self._settings.reports_topic]
        firsts = reader.beginning_offsets(own, timeout_ms=clients.ANSWER_MS)
        first_offsets = {each.partition: offset for each, offset in firsts.items()}
        if first_offsets != self._first_offsets:
            self.index.drop_expired(first_offsets)
            self._first_offsets = first_offsets
        WAITING.set(self.index.counts()["waiting"])

    def _take(self, record: Record) -> None:
        key = (record.key or b"").decode(errors="replace")
        try:
            if record.position.topic == self._settings.corrections_topic:
                correction = None if record.value is None else corrections.parse(record)
                self.index.set_correction(correction.key if correction else key, correction)
            elif record.value is None:
                self.index.drop_report(key)
            else:
                place = (record.position.partition, record.position.offset, record.timestamp_ms)
                self.index.add_report(_result(record), *place)
        except (SetupError, *_NOT_A_REPORT) as error:
            self.unreadable += 1
            log.warning(
                "record_unreadable",
                source=str(record.position),
                detail=str(error) if isinstance(error, SetupError) else "not a radsect report",
            )


def _result(record: Record) -> Result:
    return fhir_reader.result_of(orjson.loads(record.value or b""))


def _partitions(reader: KafkaConsumer, topics: list[str]) -> set[TopicPartition]:
    return {
        TopicPartition(topic, number)
        for topic in topics
        for number in reader.partitions_for_topic(topic) or ()
    }
