"""Keeps each key of the compacted topics on its partition, even once partitions have been added.

Otherwise a family would split between two workers, and a report would have a last record on each
of two partitions. The first worker notes the two topics' sizes, and all keep to those.
"""

from contextlib import closing
from typing import NamedTuple

import orjson
from kafka import TopicPartition
from kafka.partitioner import murmur2

from radsect.errors import SetupError
from radsect.kafka import clients, scans, topics, versions
from radsect.kafka.reader import reading
from radsect.kafka.record import Partition
from radsect.kafka.settings import KafkaSettings
from radsect.process.logs import log

#: It starts the key of that note, which is at the head of the versions topic's first partition.
KEY = b"placement:"
_WRITE_SECONDS = 30


class Placement(NamedTuple):
    """How many partitions of each topic are used."""

    versions: int
    current: int

    def of_family(self, family_hash: str) -> int:
        return versions.partition_of(family_hash, self.versions)

    def of_report(self, key: bytes) -> int:
        """Where Kafka's own partitioner would put it."""
        return int(murmur2(key) & 0x7FFFFFFF) % self.current


def agreed(settings: KafkaSettings) -> Placement:
    """It raises a KafkaError if the brokers fail."""
    names = (settings.versions_topic, settings.current_topic)
    with closing(clients.admin(settings)) as admin:
        sizes = Placement(*[topics.shape(admin, name).partitions for name in names])
    # Two workers may each write a note. Both then read the first.
    while not (placement := _noted(settings)):
        _note(settings, sizes)
    for name, size, used in zip(names, sizes, placement, strict=True):
        if size < used:
            raise SetupError(f"topic {name} had {used} partitions and has {size}; add the rest")
        if size > used:
            log.warning("partitions_unused", topic=name, used=used, partitions=size)
    return placement


def _noted(settings: KafkaSettings) -> Placement | None:
    first = Partition(settings.versions_topic, 0)
    with reading(settings, [first.topic], **scans.HASTY, **scans.UNCOMMITTED) as reader:
        reader.consumer.assign([TopicPartition(*first)])
        reader.seek(reader.beginnings())
        for record in scans.read_to(reader, reader.ends()):
            if record.value and (record.key or b"").startswith(KEY):
                return Placement(**orjson.loads(record.value))
    return None


def _note(settings: KafkaSettings, sizes: Placement) -> None:
    key, value = KEY + b"%d:%d" % sizes, orjson.dumps(sizes._asdict())
    producer = clients.producer(settings, max_block_ms=_WRITE_SECONDS * 1000)
    try:
        producer.send(settings.versions_topic, value, key, partition=0).get(_WRITE_SECONDS)
    finally:
        producer.close(timeout=1)
