"""The one consumer group loop. Every service that shares a topic takes its records from it."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from kafka import KafkaProducer, TopicPartition, errors
from kafka.structs import ConsumerGroupMetadata, MemberState, OffsetAndMetadata

from radsect.kafka import gaps, guards, topics, transactions
from radsect.kafka.clients import ANSWER_MS
from radsect.kafka.reader import Reader, reading
from radsect.kafka.record import Output, Partition, Record, next_offsets
from radsect.kafka.settings import GroupSettings
from radsect.process.health import Health

_POLL_MS = 250
_COMMIT_MS = 30_000
_BROKER_CHECK_SECONDS = 5
# A rebalance waits for every member's next poll.
_TURN_SECONDS = 5
# The share of --stall-seconds after which a member that cannot join its group starts afresh.
_JOIN_STALLS = 0.5
# A committed offset carries its topic's id, because a member may commit after the topic is remade.
_TOPIC_ID = "topic-id="


class Member:
    """One consumer, from joining its group until the service stops or Kafka fails.

    A service commits the records of a poll that it has dealt with, in order within each partition.
    Those that it leaves come again in a later poll.

    A followed topic holds the service's own state. The group shares its partitions out, but the
    service says where to start in each, and gets each record once.
    """

    def __init__(self, reader: Reader, health: Health, followed: str = "") -> None:
        self._followed = followed
        # Its partitions for which the service has yet to say where to start.
        self._unplaced: set[Partition] = set()
        self._reader = reader
        self._consumer = reader.consumer
        self._health = health
        # The group as it stood at the last poll. With it the broker fences a stale member.
        self._generation: ConsumerGroupMetadata = self._consumer.group_metadata()
        # For the partitions whose offsets have been checked since the last rebalance.
        self._committed: dict[Partition, int | None] = {}
        self._polled_at = time.monotonic()
        #: A service clears this while it waits for something other than Kafka.
        self.ready = True

    def polls(self) -> Iterator[list[Record]]:
        """The records of each poll, which may be none, until the service is told to stop."""
        checked_at = time.monotonic()
        while not self._health.stopping.is_set():
            jumps = self._reader.jumps
            records = self._poll()
            yield records
            self._return_to_uncommitted(records)
            if self._reader.jumps > jumps:
                self._commit_positions()
            self._report_progress()
            if time.monotonic() - checked_at > _BROKER_CHECK_SECONDS:
                self._reader.publish_lag()
                self._commit_positions()
                checked_at = time.monotonic()
        self._commit_positions()

    @property
    def has_time(self) -> bool:
        """Whether to start more work on this poll's records, or to leave the rest for the next."""
        is_overdue = time.monotonic() - self._polled_at > _TURN_SECONDS
        return not (is_overdue or self._health.stopping.is_set())

    def commit(self, records: Sequence[Record]) -> None:
        offsets = next_offsets(records)
        self._consumer.commit(self._with_topic_ids(offsets), timeout_ms=_COMMIT_MS)
        self._committed.update(offsets)

    def commit_with(
        self, records: Sequence[Record], outputs: Iterable[Output], producer: KafkaProducer
    ) -> None:
        """Commits the records and writes their outputs, in one transaction.

        It also commits in each followed partition, whose next owner then waits for its end.
        """
        offsets = next_offsets(records)
        for partition, position in self.followed().items():
            offsets[partition] = max(position, self._committed[partition] or 0)
        transactions.commit(producer, outputs, self._with_topic_ids(offsets), self._generation)
        self._committed.update(offsets)
        self._health.progressed()

    def committed(self) -> dict[Partition, int]:
        """This member's partitions, and how far the group has got in each."""
        return {partition: offset or 0 for partition, offset in self._committed.items()}

    def pause(self, partitions: Collection[Partition]) -> None:
        """Later polls leave out these partitions, and no others."""
        for partition in self._consumer.assignment():
            change = self._consumer.pause if partition in partitions else self._consumer.resume
            change(partition)

    def topic_id(self, topic: str) -> str:
        return self._reader.topic_ids[topic]

    def followed(self) -> dict[Partition, int]:
        """This member's position in each partition that it has called `follow_from` for."""
        return {
            partition: position
            for partition, position in self._reader.positions().items()
            if partition.topic == self._followed
            and partition in self._committed
            and partition not in self._unplaced
        }

    def newly_followed(self) -> set[Partition]:
        """The partitions that need `follow_from` now."""
        return set(self._unplaced)

    def spans(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        return self._reader.spans(partitions) if partitions else {}

    def follow_from(self, partition: Partition, offset: int) -> None:
        self._reader.seek({partition: offset})
        self._unplaced.remove(partition)

    def follow_again(self, partition: Partition) -> None:
        self._unplaced.add(partition)

    @property
    def is_stable(self) -> bool:
        return bool(self._generation.state == MemberState.STABLE)

    @property
    def generation(self) -> int:
        """It changes with every rebalance, in which another member may have had a partition."""
        return int(self._generation.generation_id)

    def _poll(self) -> list[Record]:
        records = self._reader.poll(_POLL_MS)
        self._polled_at = time.monotonic()
        generation = self._consumer.group_metadata()
        if generation != self._generation:
            self._committed.clear()
            self._unplaced.clear()
        self._generation = generation
        # Every assignment starts from the committed offsets, so these records will come again.
        if not self.is_stable:
            return []
        new = self._reader.positions().keys() - self._committed.keys()
        restarted = {partition for partition in new if not self._adopt(partition)}
        self._unplaced |= {partition for partition in new if partition.topic == self._followed}
        restarted |= self._unplaced
        return [record for record in records if record.position.topic_partition not in restarted]

    def _adopt(self, partition: Partition) -> bool:
        """False if the group's offset is from an earlier topic, so that the partition restarts."""
        found = self._consumer.committed(TopicPartition(*partition), True, ANSWER_MS)
        self._committed[partition] = found.offset if found else None
        _, _, topic_id = ((found and found.metadata) or "").partition(_TOPIC_ID)
        if not topics.differ(topic_id, self._reader.topic_ids[partition.topic]):
            return True
        self._reader.check_topics()
        gaps.report(gaps.Cause.REMADE, partition.topic)
        self._committed[partition] = None
        self._reader.seek({partition: self._reader.beginnings()[partition]})
        return False

    def _return_to_uncommitted(self, records: list[Record]) -> None:
        firsts: dict[Partition, int] = {}
        for record in records:
            partition = record.position.topic_partition
            is_left = record.position.offset >= (self._committed[partition] or 0)
            if is_left and partition.topic != self._followed:
                firsts.setdefault(partition, record.position.offset)
        self._reader.seek(firsts)

    def _commit_positions(self) -> None:
        """Commits what held no record: a partition's start, a gap, or a transaction's marker.

        Then whatever expires beyond the committed offset was unread, and is reported once.
        """
        moved = {
            partition: position
            for partition, position in self._reader.positions().items()
            if partition in self._committed and self._has_moved(partition, position)
        }
        if moved and self.is_stable:
            with suppress(errors.CommitFailedError, errors.RebalanceInProgressError):
                self._consumer.commit(self._with_topic_ids(moved), timeout_ms=ANSWER_MS)
                self._committed.update(moved)

    def _has_moved(self, partition: Partition, position: int) -> bool:
        committed = self._committed[partition]
        # Reading state again is no lag, and must not make an autoscaler add members.
        is_rereading = partition.topic == self._followed and position < (committed or 0)
        return position != committed and not is_rereading

    def _with_topic_ids(
        self, offsets: Mapping[Partition, int]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        ids = self._reader.topic_ids
        return {
            TopicPartition(*partition): OffsetAndMetadata(offset, _TOPIC_ID + ids[partition.topic])
            for partition, offset in offsets.items()
        }

    def _report_progress(self) -> None:
        """A member that cannot join its group makes no progress, however often it polls."""
        if self.is_stable:
            self._health.ready = self.ready
            self._health.progressed()
        elif self._health.stalls > _JOIN_STALLS:
            raise errors.RebalanceInProgressError


@contextmanager
def join(
    settings: GroupSettings,
    health: Health,
    group: str,
    names: Sequence[str],
    most_records: int,
    client_id: str = "radsect",
    followed: str = "",
) -> Iterator[Member]:
    """A member of `group` that reads the topics of these names, and may follow one of them."""
    timeout_ms = int(settings.session_timeout_seconds * 1000)
    with reading(
        settings,
        names,
        client_id=client_id,
        group_id=group,
        max_poll_records=most_records,
        session_timeout_ms=timeout_ms,
        heartbeat_interval_ms=min(1000, timeout_ms // 3),
    ) as reader:
        reader.consumer.subscribe(list(names), listener=guards.FromCommitted(reader.consumer))
        health.progressed()
        yield Member(reader, health, followed)
