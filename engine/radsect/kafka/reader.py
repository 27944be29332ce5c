"""The consumer under the group loop, the scans and the review queue. It skips nothing unseen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.admin import OffsetSpec
from prometheus_client import Gauge

from radsect.kafka import clients, gaps, guards, topics
from radsect.kafka.clients import ANSWER_MS
from radsect.kafka.record import Partition, Position, Record
from radsect.kafka.settings import KafkaSettings
from radsect.process.logs import log

LAG = Gauge("radsect_lag_records", "Records not yet read.", ["topic", "partition"])


class Reader:
    """Any method may raise `topics.Remade`, after which only a new reader is of use."""

    def __init__(
        self, consumer: KafkaConsumer, admin: KafkaAdminClient, names: Sequence[str]
    ) -> None:
        self.consumer = consumer
        self.topic_ids = topics.ids(admin, names)
        #: How often it has had to find a place in a partition, at the start or after a gap.
        self.jumps = 0
        # The consumer's own connections would answer only after the fetch that waits on them.
        self._admin = admin
        self._reported: dict[Partition, int] = {}

    def poll(self, timeout_ms: int) -> list[Record]:
        """What has come, partition by partition. An unreadable record comes with its `fault`."""
        try:
            records = clients.poll(self.consumer, timeout_ms)
        except errors.NoOffsetForPartitionError as error:
            self._begin(error.args[0])
        except errors.OffsetOutOfRangeError as error:
            self._pass_gaps(error.args[0])
        except errors.LogTruncationError as error:
            self._go_back(error.divergent_offsets)
        else:
            if records:
                # A fetch names its topic and not the id, so it may have come from a successor.
                self.check_topics()
                self._report_faults(records)
            return records
        self.jumps += 1
        return []

    def check_topics(self) -> None:
        """It also raises if the brokers do not answer. A poll only comes back empty."""
        now = topics.ids(self._admin, list(self.topic_ids))
        if any(topics.differ(now[name], known) for name, known in self.topic_ids.items()):
            raise topics.Remade

    def publish_lag(self) -> None:
        self.check_topics()
        ends = self.ends()
        LAG.clear()
        for partition, position in self.positions().items():
            LAG.labels(*partition).set(max(0, ends[partition] - position))

    def assign_all(self) -> None:
        """Takes every partition of the topics, at its start, for a reader outside any group."""
        self.consumer.assign(list(self.partitions()))
        self.seek(self.beginnings())

    def partitions(self) -> set[TopicPartition]:
        """As far as the consumer has heard."""
        return {
            TopicPartition(topic, number)
            for topic in self.topic_ids
            for number in self.consumer.partitions_for_topic(topic) or ()
        }

    def positions(self) -> dict[Partition, int]:
        """The next offset in each assigned partition where that is known yet."""
        return guards.positions(self.consumer)

    def beginnings(self) -> dict[Partition, int]:
        return _typed(self.consumer.beginning_offsets(list(self.consumer.assignment()), ANSWER_MS))

    def ends(self) -> dict[Partition, int]:
        return _typed(self.consumer.end_offsets(list(self.consumer.assignment()), ANSWER_MS))

    def offsets_at(self, time: datetime) -> dict[Partition, int]:
        """Of the first record from that time on, in each partition that has one."""
        wanted = dict.fromkeys(self.consumer.assignment(), max(0, int(time.timestamp() * 1000)))
        found = self.consumer.offsets_for_times(wanted, ANSWER_MS)
        return _typed({partition: first.offset for partition, first in found.items() if first})

    def spans(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        """Each partition's offsets. Unlike `ends`, it sees past an open transaction."""
        firsts, ends = (
            self._admin.list_partition_offsets({TopicPartition(*one): spec for one in partitions})
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        return {one: range(firsts[one].offset, ends[one].offset) for one in partitions}

    def seek(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self.consumer.seek(TopicPartition(*partition), offset)

    def _begin(self, partitions: set[Partition]) -> None:
        """A group that has committed nothing starts at the oldest record."""
        starts = {one: start for one, start in self.beginnings().items() if one in partitions}
        for partition, start in starts.items():
            if start:
                log.warning("group_starts_late", position=str(Position(*partition, start)))
        self.seek(starts)

    def _pass_gaps(self, wanted: Mapping[Partition, int]) -> None:
        self.check_topics()
        beginnings = self.beginnings()
        for partition, offset in wanted.items():
            start, place = beginnings[partition], Position(*partition, offset)
            if offset < start:
                gaps.report(gaps.Cause.EXPIRED, place, start - offset)
            else:
                # It is not known where the log was cut, so all of it is read again.
                gaps.report(gaps.Cause.TRUNCATED, place)
            self.seek({partition: start})

    def _go_back(self, divergent: Mapping[Partition, Any]) -> None:
        self.check_topics()
        beginnings = self.beginnings()
        for partition, found in divergent.items():
            offset = found.offset if found else beginnings[partition]
            gaps.report(gaps.Cause.TRUNCATED, Position(*partition, offset))
            self.seek({partition: offset})

    def _report_faults(self, records: list[Record]) -> None:
        """Each once, although a service that waits reads its records many times."""
        for record in records:
            partition, offset = record.position.topic_partition, record.position.offset
            is_garbled = any("\ufffd" in name for name, _ in record.headers)
            if (record.fault or is_garbled) and offset > self._reported.get(partition, -1):
                self._reported[partition] = offset
                if record.fault:
                    gaps.report(gaps.Cause.UNREADABLE, record.position, 1, detail=record.fault)
                else:
                    log.warning("header_name_not_utf8", position=str(record.position))


@contextmanager
def reading(settings: KafkaSettings, names: Sequence[str], **overrides: Any) -> Iterator[Reader]:
    """`overrides` are settings of kafka-python's consumer."""
    with closing(clients.admin(settings)) as admin:
        topics.require(admin, names)
        # Any other policy would jump over a gap without a word.
        consumer = clients.consumer(settings, auto_offset_reset="none", **overrides)
        try:
            yield Reader(consumer, admin, names)
        finally:
            consumer.close(autocommit=False, timeout_ms=2000)


def _typed(offsets: Mapping[TopicPartition, int]) -> dict[Partition, int]:
    return {Partition(*partition): offset for partition, offset in offsets.items()}
