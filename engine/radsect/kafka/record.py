"""A Kafka record and its position, typed. kafka-python's own records stay inside this package."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from radsect import terminal
from radsect.kafka.unpacking import Unreadable

Headers = Sequence[tuple[str, bytes]]

_POSITION = re.compile(r"([\w.-]{1,249}):(\d{1,10}):(\d{1,19})", re.ASCII)
_HEADER_BYTES = 500
# A producer may send any number. This is in the year 9000, where every zone still has a date.
_LATEST_MS = 222_000_000_000_000


class Partition(NamedTuple):
    """kafka-python takes this wherever it takes its own TopicPartition."""

    topic: str
    partition: int


class Position(NamedTuple):
    """Where a record stands. It is written "topic:partition:offset", and sorts by number."""

    topic: str
    partition: int
    offset: int

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"

    @classmethod
    def parse(cls, text: str) -> "Position | None":
        """The position that `text` starts with."""
        found = _POSITION.match(text)
        return cls(found[1], int(found[2]), int(found[3])) if found else None

    @classmethod
    def of(cls, placed: Any) -> "Position":
        """Of a record that kafka-python has read or delivered."""
        return cls(placed.topic, placed.partition, placed.offset)

    @property
    def topic_partition(self) -> Partition:
        return Partition(self.topic, self.partition)


class Record(NamedTuple):
    """A record that was read."""

    position: Position
    #: -1 where the record has none.
    timestamp_ms: int
    key: bytes | None
    #: None on a tombstone.
    value: bytes | None
    headers: Headers = ()
    #: Why the record could not be read, in words that may be logged. Its value is then empty.
    fault: str = ""
    #: It is committed, but consumers wait for an open transaction before it. Only scans see these.
    is_held_back: bool = False

    @classmethod
    def of(cls, read: Any) -> "Record":
        """From kafka-python's ConsumerRecord."""
        timestamp = read.timestamp if 0 <= (read.timestamp or 0) < _LATEST_MS else -1
        if isinstance(read.value, Unreadable):
            return cls(Position.of(read), timestamp, None, b"", fault=read.value.fault)
        return cls(Position.of(read), timestamp, read.key, read.value, read.headers)

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp_ms / 1000, UTC)

    def header(self, name: str) -> str:
        """A header as a terminal can show it, or ""."""
        value = dict(self.headers).get(name) or b""
        return terminal.printable(value[:_HEADER_BYTES].decode(errors="replace"))


class Output(NamedTuple):
    """A record to write. Its fields are in the order of the arguments of a producer's `send`."""

    topic: str
    value: bytes | None
    key: bytes | None
    headers: list[tuple[str, bytes]]
    #: None leaves it to the key.
    partition: int | None = None

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"")


def next_offsets(records: Sequence[Record]) -> dict[Partition, int]:
    """What to commit once these records, which are in order, have been dealt with."""
    return {one.position.topic_partition: one.position.offset + 1 for one in records}
