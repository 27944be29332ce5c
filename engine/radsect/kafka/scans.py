"""Reads topics from end to end, without joining a group."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from kafka import TopicPartition, errors

from radsect.errors import SetupError
from radsect.kafka import clients, guards
from radsect.kafka.clients import ANSWER_MS
from radsect.kafka.reader import Reader, reading
from radsect.kafka.record import Partition, Position, Record
from radsect.kafka.settings import KafkaSettings

_CLOCK_ERROR = timedelta(hours=1)
UNCOMMITTED = {"isolation_level": "read_uncommitted"}
#: For a reader that knows its records to be there already.
HASTY = {"fetch_max_wait_ms": 10}


def scan(
    settings: KafkaSettings, topics: Sequence[str], since: datetime | None = None
) -> Iterator[Record]:
    """Every committed record that the topics hold now, in order within each partition.

    A broker holds back all that follows the start of an open transaction, whoever wrote it. Those
    records come last, marked `is_held_back`. With `since`, it may leave out what is older.
    """
    if not topics:
        return
    with _reader(settings, topics) as reader:
        stable = reader.ends()
        if since:
            reader.seek(stable | reader.offsets_at(since - _CLOCK_ERROR))
        yield from read_to(reader, stable)
    with _reader(settings, topics, **UNCOMMITTED) as reader:
        ends = {one: end for one, end in reader.ends().items() if end > stable.get(one, end)}
        yield from _held_back(reader, {one: stable[one] for one in ends}, ends)


def committed(settings: KafkaSettings, group: str, topic: str) -> dict[Partition, int]:
    """How far a group has got in each partition of a topic."""
    # A committed reader would wait for a worker's open transaction to end.
    with _reader(settings, [topic], group_id=group, **UNCOMMITTED) as reader:
        return {
            Partition(*partition): reader.consumer.committed(partition, False, ANSWER_MS) or 0
            for partition in reader.partitions()
        }


def at(settings: KafkaSettings, positions: Collection[Position]) -> Iterator[Record]:
    """Those of the records that are still there. It raises a KafkaError if the brokers fail."""
    if not positions:
        return
    names = list({position.topic for position in positions})
    with reading(settings, names, **HASTY, **UNCOMMITTED) as reader:
        reader.assign_all()
        beginnings, ends = reader.beginnings(), reader.ends()
        for position in sorted(positions):
            partition = position.topic_partition
            if beginnings.get(partition, 0) <= position.offset < ends.get(partition, 0):
                reader.consumer.resume(TopicPartition(*partition))
                reader.seek({partition: position.offset})
                yield from read_to(reader, {partition: position.offset + 1})


def read_to(reader: Reader, ends: Mapping[Partition, int]) -> Iterator[Record]:
    """From the reader's positions to these offsets. A partition that has got there is paused."""
    while True:
        finished = [one for one, at in reader.positions().items() if at >= ends.get(one, 0)]
        if len(finished) == len(reader.consumer.assignment()):
            return
        reader.consumer.pause(*[TopicPartition(*partition) for partition in finished])
        if not (records := reader.poll(100)):
            reader.publish_lag()
        for record in records:
            if record.position.offset < ends.get(record.position.topic_partition, 0):
                yield record


def _held_back(
    reader: Reader, starts: Mapping[Partition, int], ends: Mapping[Partition, int]
) -> Iterator[Record]:
    """It reads twice: to learn how each transaction ended, and then for the records."""
    outcomes = _Outcomes()
    guards.unpack_safely(reader.consumer, outcomes.note)
    reader.seek(starts)
    for _ in read_to(reader, ends):
        pass
    guards.unpack_safely(reader.consumer)
    reader.consumer.resume(*reader.consumer.assignment())
    reader.seek(starts)
    for record in read_to(reader, ends):
        if outcomes.is_committed(record.position):
            yield record._replace(is_held_back=True)


class _Outcomes:
    """Which records belong to no transaction, or to one that was committed."""

    def __init__(self) -> None:
        # By partition and producer. A marker ends all of that producer's batches before it.
        self._open: defaultdict[tuple[Partition, int], list[range]] = defaultdict(list)
        self._committed: defaultdict[Partition, set[int]] = defaultdict(set)

    def note(self, partition: Partition, batch: guards.Seen) -> None:
        if batch.producer is None:
            self._committed[partition].update(batch.offsets)
        elif batch.marker is None:
            self._open[partition, batch.producer].append(batch.offsets)
        else:
            ended = self._open.pop((partition, batch.producer), [])
            if batch.marker == "commit":
                self._committed[partition].update(*ended)

    def is_committed(self, position: Position) -> bool:
        return position.offset in self._committed[position.topic_partition]


@contextmanager
def _reader(settings: KafkaSettings, topics: Sequence[str], **overrides: Any) -> Iterator[Reader]:
    """A reader for a command that ends by itself, and so does not wait out a failure."""
    try:
        with reading(settings, topics, **HASTY, **overrides) as reader:
            reader.assign_all()
            yield reader
    except guards.Refused:
        raise
    except errors.KafkaError as error:
        brokers = ",".join(settings.brokers)
        raise SetupError(f"Kafka at {brokers} cannot be read: {clients.cause_of(error)}") from None
