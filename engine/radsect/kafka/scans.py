"""Reads topics from end to end, without joining a group."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from kafka import KafkaConsumer, TopicPartition, errors

from radsect.errors import SetupError
from radsect.kafka import clients, guards
from radsect.kafka.clients import ANSWER_MS
from radsect.kafka.record import Partition, Record
from radsect.kafka.settings import KafkaSettings


def scan(settings: KafkaSettings, topics: Iterable[str]) -> Iterator[Record]:
    """Every committed record that the topics hold now."""
    with _reader(settings) as reader:
        partitions = _partitions(reader, topics)
        reader.assign(partitions)
        ends = reader.end_offsets(partitions)
        while any((reader.position(one, ANSWER_MS) or 0) < end for one, end in ends.items()):
            if not (records := clients.poll(reader, 100)):
                clients.check_lag(reader)
            for record in records:
                if record.position.offset < ends[record.position.topic_partition]:
                    yield record


def end_offsets(settings: KafkaSettings, topic: str) -> dict[Partition, int]:
    with closing(clients.consumer(settings)) as reader:
        ends = reader.end_offsets(_partitions(reader, [topic]), timeout_ms=ANSWER_MS)
    return {Partition(*partition): end for partition, end in ends.items()}


def committed(settings: KafkaSettings, group: str, topic: str) -> dict[Partition, int]:
    """How far a group has got in each partition of a topic."""
    with _reader(settings, group_id=group) as reader:
        return {
            Partition(*partition): reader.committed(partition, False, ANSWER_MS) or 0
            for partition in _partitions(reader, [topic])
        }


def _partitions(reader: KafkaConsumer, topics: Iterable[str]) -> list[TopicPartition]:
    partitions = []
    for topic in topics:
        if not (numbers := reader.partitions_for_topic(topic)):
            raise SetupError(f"topic {topic} does not exist")
        partitions += [TopicPartition(topic, number) for number in numbers]
    return partitions


@contextmanager
def _reader(settings: KafkaSettings, **overrides: object) -> Iterator[KafkaConsumer]:
    """A consumer for a command that ends by itself, and so does not wait out a failure."""
    try:
        with closing(clients.consumer(settings, **overrides)) as reader:
            yield reader
    except guards.Refused:
        raise
    except errors.KafkaError as error:
        brokers = ",".join(settings.brokers)
        raise SetupError(f"Kafka at {brokers} cannot be read: {clients.cause_of(error)}") from None
