"""The worker's second stage, which merges the versions on its partitions of the versions topic.

How far it has got is itself a record of that topic, written with each batch. So a new consumer
group, or one whose offsets have expired, publishes nothing again.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from prometheus_client import Gauge

from radsect.errors import Reason, Rejection, SetupError
from radsect.kafka import versions
from radsect.kafka.group import Member
from radsect.kafka.record import Output, Partition, Record
from radsect.kafka.routing import Routed, Router
from radsect.kafka.versions import MERGED_KEY, Entry, Key, Kind, Stored
from radsect.process.logs import log
from radsect.report import Result
from radsect.services.worker import families
from radsect.services.worker.cache import Cache, Caches
from radsect.services.worker.families import Fresh, Step

_BATCH_BYTES = 8 << 20
_BATCH_SECONDS = 1
# A partition waits once this much of what it has written has yet to be read back.
_UNREAD_BYTES = 8 << 20
_FRESH_BYTES = 1 << 20
_TURN_SECONDS = 2
_LARGE_FAMILY = 20
_TIDY_SECONDS = 60
# The share of delete.retention.ms for which a cache may have been out of use.
_TRUSTED_SHARE = 0.9

_BEHIND = Gauge("radsect_merge_behind", "Partitions whose versions are over a minute late.")


@dataclass
class Batch:
    """One transaction's share of the merge."""

    partitions: list[Partition] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    #: Versions that could not be merged. Each becomes a dead letter.
    refused: list[tuple[Record, Rejection]] = field(default_factory=list)
    events: Counter[str] = field(default_factory=Counter)
    size: int = 0
    started: float = field(default_factory=time.monotonic)

    @property
    def is_full(self) -> bool:
        return self.size > _BATCH_BYTES or time.monotonic() - self.started > _BATCH_SECONDS


class _Share:
    """One assigned partition. It is thrown away if a commit fails, or the group rebalances."""

    def __init__(self, cache: Cache, end: int) -> None:
        self.cache = cache
        #: The partition's end when it was last asked for. Until the cache first gets there, it
        #: may lack something that the last owner wrote.
        self.end = end
        self.is_restored = False
        self.assigned_at = time.monotonic()
        self.merged_to = 0
        #: By family: what has been written for it, while the cache has yet to read that back.
        self.unread: defaultdict[str, list[Output]] = defaultdict(list)
        self.unread_bytes = 0


class Merger:
    def __init__(
        self, member: Member, caches: Caches, router: Router, tombstone_seconds: float
    ) -> None:
        self._member = member
        self._caches = caches
        self._router = router
        self._trusted_seconds = tombstone_seconds * _TRUSTED_SHARE
        self._topic_id = member.topic_id(router.settings.versions_topic)
        self._shares: dict[Partition, _Share] = {}
        self._tidied_at = time.monotonic()
        #: By key: the versions that this worker has sent to its own partitions, until they arrive.
        self._fresh: dict[bytes | None, Fresh] = {}
        self._fresh_bytes = 0
        #: By key: the versions of the last large family, which is likely to come again.
        self._last_read: dict[bytes | None, Result] = {}
        self._turn_began = time.monotonic()

    @property
    def is_restored(self) -> bool:
        return all(share.is_restored for share in self._shares.values())

    @property
    def needs_turn(self) -> bool:
        """Whether to leave the input for a moment. A backlog there would starve the merge."""
        is_behind = not self.is_restored or self._fresh_bytes > _FRESH_BYTES
        return is_behind and time.monotonic() - self._turn_began < _TURN_SECONDS

    def expect(self, routed: Routed) -> None:
        """Takes note of what the first stage is writing."""
        self._turn_began = time.monotonic()
        settings = self._router.settings
        by_topic = {output.topic: output for output in routed.outputs}
        sent, report = by_topic.get(settings.versions_topic), by_topic.get(settings.reports_topic)
        share = sent and self._shares.get(Partition(sent.topic, sent.partition or 0))
        has_room = share and share.is_restored and self._fresh_bytes < _BATCH_BYTES
        if has_room and sent and report and report.value:
            self._fresh[sent.key] = Fresh(routed.result, report.value)
            self._fresh_bytes += len(report.value)

    def follow(self, records: Sequence[Record]) -> None:
        """Takes a poll's records of the versions topic, and any change of assignment."""
        positions = self._member.followed()
        self._shares = {one: share for one, share in self._shares.items() if one in positions}
        for partition, own in groupby(records, lambda record: record.position.topic_partition):
            self._copy(partition, list(own))
        for partition, span in self._member.spans(self._member.newly_followed()).items():
            self._adopt(partition, span)
        for partition, position in self._member.followed().items():
            share = self._shares[partition]
            if not share.is_restored and position >= share.end:
                share.is_restored, share.merged_to = True, share.cache.merged_to
                seconds = round(time.monotonic() - share.assigned_at, 2)
                share.cache.tidy()
                log.info("state_restored", partition=partition.partition, seconds=seconds)
        if time.monotonic() - self._tidied_at > _TIDY_SECONDS:
            self._tidy()

    def next_batch(self, most_records: int) -> Batch:
        """Merges what is waiting. The batch must be committed, or else this merger dropped."""
        batch = Batch()
        for partition, share in list(self._shares.items()):
            is_free = share.is_restored and share.unread_bytes < _UNREAD_BYTES
            if is_free and not batch.is_full and self._merge(share, batch, most_records):
                value = versions.merged_value(share.merged_to, self._topic_id)
                batch.outputs.append(Output(partition.topic, value, MERGED_KEY, [], partition[1]))
                batch.partitions.append(partition)
                # It goes to the back, so that a busy partition cannot starve the others.
                self._shares[partition] = self._shares.pop(partition)
        if time.monotonic() - self._turn_began > _TURN_SECONDS:
            self._fresh.clear()
            self._fresh_bytes = 0
        return batch

    def _adopt(self, partition: Partition, span: range) -> None:
        cache = self._caches.get(partition, self._topic_id)
        # Kafka forgets a deletion after delete.retention.ms, so an older cache may have missed one.
        is_stale = time.time() - cache.current_at > self._trusted_seconds
        if is_stale or cache.read_to > span.stop:
            cache = self._caches.renew(partition, self._topic_id)
        self._member.follow_from(partition, max(cache.read_to, span.start))
        self._shares[partition] = _Share(cache, span.stop)
        self._turn_began = time.monotonic()

    def _copy(self, partition: Partition, records: list[Record]) -> None:
        share = self._shares[partition]
        if records[0].position.offset < share.cache.read_to:
            # The partition has lost its end, which the cache still holds.
            self._caches.renew(partition, self._topic_id)
            self._member.follow_again(partition)
            return
        share.cache.add(records)
        if share.cache.merged_to >= share.merged_to:
            share.unread.clear()
            share.unread_bytes = 0

    def _tidy(self) -> None:
        self._tidied_at = time.monotonic()
        self._last_read.clear()
        self._caches.drop_spares(self._shares, self._topic_id)
        positions = self._member.followed()
        timely = [one for one, share in self._shares.items() if positions.get(one, -1) >= share.end]
        _BEHIND.set(len(self._shares) - len(timely))
        for partition, span in self._member.spans(timely).items():
            self._shares[partition].end = span.stop
            self._shares[partition].cache.tidy()

    def _merge(self, share: _Share, batch: Batch, most_records: int) -> bool:
        """False if nothing was waiting."""
        start = share.merged_to
        for arrival in share.cache.arrivals(start, most_records):
            key = Key.of(arrival)
            assert key
            known = share.cache.family(key.family, arrival.position.offset)
            try:
                step = self._step([*known, *share.unread.get(key.family, ())], arrival, key)
            except Rejection as rejection:
                batch.refused.append((arrival, rejection))
                step = Step([families.Event.REFUSED], [families.deletion(arrival, arrival)], [])
            if step.state:
                share.unread[key.family] += step.state
                share.unread_bytes += sum(map(_weight, step.state))
            share.merged_to = arrival.position.offset + 1
            batch.events.update(step.events)
            batch.outputs += [*step.outputs, *step.state]
            batch.size += sum(map(_weight, (*step.outputs, *step.state)))
            if batch.is_full:
                break
        return share.merged_to > start

    def _step(self, entries: list[Entry], arrival: Record, key: Key) -> Step:
        if fresh := self._fresh.pop(arrival.key, None):
            self._fresh_bytes -= len(fresh.resource)
        try:
            before = self._stored(entries) if entries else Stored()
            if key.kind is Kind.ERASURE:
                return families.erase(before, arrival, key.family, self._router)
            # A version that joins others is read as they are, so that they compare alike.
            return families.take(
                before, arrival, key.family, None if entries else fresh, self._router
            )
        except (Rejection, SetupError):
            raise
        except Exception as error:
            # Not even a bug of ours may let one version stop a partition.
            detail = f"{type(error).__name__} while merging the report"
            raise Rejection(Reason.INTERNAL_ERROR, detail) from None

    def _stored(self, entries: list[Entry]) -> Stored:
        found = versions.stored(entries, self._last_read)
        if len(found.entries) > _LARGE_FAMILY:
            keys = [entry.key for entry in found.entries]
            self._last_read = dict(zip(keys, found.family.versions, strict=True))
        return found


def _weight(output: Output) -> int:
    return len(output.key or b"") + len(output.value or b"")
