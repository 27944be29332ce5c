"""The one consumer group loop. The worker and the sink take their records from it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.structs import ConsumerGroupMetadata, MemberState, OffsetAndMetadata

from radsect.kafka import clients, guards
from radsect.kafka.record import Partition, Position, Record
from radsect.kafka.settings import GroupSettings
from radsect.process.health import Health

_POLL_MS = 250
_COMMIT_MS = 30_000
_BROKER_CHECK_SECONDS = 5
# The share of --stall-seconds after which a member that cannot join its group starts afresh.
_JOIN_STALLS = 0.5


class Member:
    """One consumer, from joining its group until the service stops or Kafka fails."""

    def __init__(self, consumer: KafkaConsumer, health: Health) -> None:
        self._consumer = consumer
        self._health = health
        #: The group as it stood at the last poll. With it the broker fences a stale member.
        self.generation: ConsumerGroupMetadata = consumer.group_metadata()
        #: A service clears this while it waits for something other than Kafka.
        self.ready = True

    def polls(self) -> Iterator[list[Record]]:
        """The records of each poll, which may be none, until the service is told to stop."""
        checked_at = time.monotonic()
        while not self._health.stopping.is_set():
            records = clients.poll(self._consumer, _POLL_MS)
            self.generation = self._consumer.group_metadata()
            yield records
            self._report_progress()
            if time.monotonic() - checked_at > _BROKER_CHECK_SECONDS:
                clients.check_lag(self._consumer)
                checked_at = time.monotonic()

    def _report_progress(self) -> None:
        """A member that cannot join its group makes no progress, however often it polls."""
        if self.generation.state == MemberState.STABLE:
            self._health.ready = self.ready
            self._health.progressed()
        elif self._health.stalls > _JOIN_STALLS:
            raise errors.RebalanceInProgressError

    def pause(self, paused: bool) -> None:
        """A paused member goes on polling, and so stays in its group, but gets no records."""
        change = self._consumer.pause if paused else self._consumer.resume
        change(*self._consumer.assignment())

    def read_again(self, position: Position) -> None:
        self._consumer.seek(TopicPartition(*position.topic_partition), position.offset)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.commit(as_committed(offsets), timeout_ms=_COMMIT_MS)

    def has_reached(self, ends: Mapping[Partition, int]) -> bool:
        """Whether this member has joined, and has read its own partitions up to these offsets."""
        return self.generation.state == MemberState.STABLE and all(
            self._consumer.position(partition) >= ends.get(partition, 0)
            for partition in self._consumer.assignment()
        )


@contextmanager
def join(
    settings: GroupSettings,
    health: Health,
    group: str,
    topics: Sequence[str],
    most_records: int,
    client_id: str = "radsect",
) -> Iterator[Member]:
    timeout_ms = int(settings.session_timeout_seconds * 1000)
    consumer = clients.consumer(
        settings,
        client_id=client_id,
        group_id=group,
        max_poll_records=most_records,
        session_timeout_ms=timeout_ms,
        heartbeat_interval_ms=min(1000, timeout_ms // 3),
    )
    try:
        guards.weigh_records(consumer)
        consumer.subscribe(list(topics), listener=guards.FromCommitted(consumer))
        health.progressed()
        yield Member(consumer, health)
    finally:
        consumer.close(autocommit=False, timeout_ms=2000)


def as_committed(offsets: Mapping[Partition, int]) -> dict[TopicPartition, OffsetAndMetadata]:
    """Offsets in the types that kafka-python insists on."""
    return {
        TopicPartition(*partition): OffsetAndMetadata(offset, "", -1)
        for partition, offset in offsets.items()
    }
