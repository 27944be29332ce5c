"""The worker's second stage, which merges the versions on its partitions of the versions topic.

How far it has got is itself a record of that topic, written with each batch. So a new consumer
group, or one whose offsets have expired, publishes nothing again.
"""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from prometheus_client import Gauge

from radsect.errors import Reason, Rejection, SetupError
from radsect.kafka import versions
from radsect.kafka.group import Member
from radsect.kafka.record import Output, Partition, Position, Record
from radsect.kafka.routing import Routed, Router
from radsect.kafka.versions import Entry, Key, Kind, Stored
from radsect.process.logs import log
from radsect.report import Result
from radsect.services.worker import families
from radsect.services.worker.cache import Caches
from radsect.services.worker.families import Fresh, Step
from radsect.services.worker.share import Share

_BATCH_BYTES = 8 << 20
_BATCH_SECONDS = 1
# With this much written and not yet read back, the input waits. With four times it, all does.
_UNREAD_BYTES = 1 << 20
_TURN_SECONDS = 2
_TIDY_SECONDS = 60
_LARGE_FAMILY = 20
# The share of delete.retention.ms for which a cache may have been out of use.
_TRUSTED_SHARE = 0.9

_BEHIND = Gauge("radsect_merge_behind", "Partitions whose versions are over a minute late.")


@dataclass
class Batch:
    """One transaction's share of the merge."""

    outputs: list[Output] = field(default_factory=list)
    #: Versions that could not be merged. Each becomes a dead letter.
    refused: list[tuple[Record, Rejection]] = field(default_factory=list)
    events: Counter[str] = field(default_factory=Counter)
    arrivals: int = 0
    size: int = 0
    seconds: float = 0

    @property
    def is_full(self) -> bool:
        return self.size > _BATCH_BYTES or self.seconds > _BATCH_SECONDS


class Merger:
    """Once a batch has begun it must be committed, or else the merger dropped."""

    def __init__(
        self, member: Member, caches: Caches, router: Router, tombstone_seconds: float
    ) -> None:
        self._member = member
        self._caches = caches
        self._router = router
        self._trusted_seconds = tombstone_seconds * _TRUSTED_SHARE
        self._topic_id = member.topic_id(router.settings.versions_topic)
        self._shares: dict[Partition, Share] = {}
        self._tidied_at = self._turn_began = time.monotonic()
        # By key: the versions of the last large family, which is likely to come again.
        self._last_read: dict[bytes | None, Result] = {}

    @property
    def is_restored(self) -> bool:
        return all(share.is_restored for share in self._shares.values())

    @property
    def needs_turn(self) -> bool:
        """Whether to leave the input for a moment. A backlog there would starve the merge."""
        unread_bytes = sum(share.unread_bytes for share in self._shares.values())
        is_behind = not self.is_restored or unread_bytes > _UNREAD_BYTES
        return is_behind and time.monotonic() - self._turn_began < _TURN_SECONDS

    def follow(self, records: Sequence[Record]) -> None:
        """Takes a poll's records of the versions topic, and any change of assignment."""
        positions = self._member.followed()
        self._shares = {one: share for one, share in self._shares.items() if one in positions}
        for partition, own in groupby(records, lambda record: record.position.topic_partition):
            self._copy(self._shares[partition], list(own))
        for partition, span in self._member.spans(self._member.newly_followed()).items():
            self._adopt(partition, span)
        for partition, position in self._member.followed().items():
            share = self._shares[partition]
            if not share.is_restored and position >= share.end:
                share.is_restored, share.merged_to = True, share.cache.merged_to
                share.cache.tidy()
                seconds = round(time.monotonic() - share.assigned_at, 2)
                log.info("state_restored", partition=partition.partition, seconds=seconds)
        if time.monotonic() - self._tidied_at > _TIDY_SECONDS:
            self._tidy()

    def begin_batch(self, most_records: int) -> Batch:
        """Merges what is waiting."""
        batch = Batch()
        for partition, share in list(self._shares.items()):
            if _can_merge(share, batch):
                for arrival in share.cache.arrivals(share.merged_to, most_records):
                    self._take_arrival(share, arrival, batch)
                    if batch.is_full:
                        # It goes to the back, so that a busy partition cannot starve the others.
                        self._shares[partition] = self._shares.pop(partition)
                        break
        return batch

    def take_own(self, routed: Routed, batch: Batch) -> list[Output]:
        """The first stage's outputs, with the version merged at once if its family is here.

        That saves a second transaction, and reading and writing the report again.
        """
        self._turn_began = time.monotonic()
        sent, others = routed.version, routed.others
        share = sent and self._shares.get(Partition(sent.topic, sent.partition or 0))
        if not (sent and share and (key := Key.of(sent))):
            return routed.outputs
        if _can_merge(share, batch) and not share.has_waiting(key.family):
            kept = sent._replace(key=Key(key.family, Kind.KEPT).new())
            fresh = Fresh(routed.result, routed.resource) if routed.resource else None
            # A refusal is left to the usual way, which makes its dead letter.
            with suppress(Rejection):
                step = self._step(share, _as_record(kept), key, fresh, batch)
                state = _with_version(step.state, kept)
                share.write(key.family, state)
                batch.events.update(step.events)
                return [*step.outputs, *state, *others]
        share.sent(key.family, sent)
        return routed.outputs

    def end_batch(self) -> list[Output]:
        """The last records of the transaction."""
        return [note for share in self._shares.values() if (note := share.note(self._topic_id))]

    def _adopt(self, partition: Partition, span: range) -> None:
        cache = self._caches.get(partition, self._topic_id)
        # Kafka forgets a deletion after delete.retention.ms, so an older cache may have missed one.
        is_stale = time.time() - cache.current_at > self._trusted_seconds
        if is_stale or cache.read_to > span.stop:
            cache = self._caches.renew(partition, self._topic_id)
        self._member.follow_from(partition, max(cache.read_to, span.start))
        self._shares[partition] = Share(partition, cache, span.stop)
        self._turn_began = time.monotonic()

    def _copy(self, share: Share, records: list[Record]) -> None:
        if records[0].position.offset >= share.cache.read_to:
            share.copy(records)
        else:
            # The partition has lost its end, which the cache still holds.
            self._caches.renew(share.partition, self._topic_id)
            self._member.follow_again(share.partition)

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

    def _take_arrival(self, share: Share, arrival: Record, batch: Batch) -> None:
        key = Key.of(arrival)
        assert key
        try:
            step = self._step(share, arrival, key, None, batch)
        except Rejection as rejection:
            batch.refused.append((arrival, rejection))
            step = Step([families.Event.REFUSED], [families.deletion(arrival, arrival)], [])
        share.write(key.family, step.state)
        share.merged(key.family, arrival)
        batch.arrivals += 1
        batch.events.update(step.events)
        batch.outputs += [*step.outputs, *step.state]
        batch.size += sum([output.size for output in (*step.outputs, *step.state)])

    def _step(
        self, share: Share, arrival: Record, key: Key, fresh: Fresh | None, batch: Batch
    ) -> Step:
        started, entries = time.monotonic(), share.entries(key.family)
        try:
            before = self._stored(entries) if entries else Stored()
            if key.kind is Kind.ERASURE:
                return families.erase(before, arrival, key.family, self._router)
            # A version that joins others is read as they are, so that they compare alike.
            fresh = None if entries else fresh
            return families.take(before, arrival, key.family, fresh, self._router)
        except (Rejection, SetupError):
            raise
        except Exception as error:
            # Not even a bug of ours may let one version stop a partition.
            detail = f"{type(error).__name__} while merging the report"
            raise Rejection(Reason.INTERNAL_ERROR, detail) from None
        finally:
            batch.seconds += time.monotonic() - started

    def _stored(self, entries: list[Entry]) -> Stored:
        found = versions.stored(entries, self._last_read)
        if len(found.entries) > _LARGE_FAMILY:
            keys = [entry.key for entry in found.entries]
            self._last_read = dict(zip(keys, found.family.versions, strict=True))
        return found


def _can_merge(share: Share, batch: Batch) -> bool:
    return share.is_restored and share.unread_bytes < 4 * _UNREAD_BYTES and not batch.is_full


def _as_record(version: Output) -> Record:
    """As it would have arrived, but that it has no offset."""
    position = Position(version.topic, version.partition or 0, -1)
    return Record(position, int(time.time() * 1000), version.key, version.value, version.headers)


def _with_version(state: list[Output], version: Output) -> list[Output]:
    """A version that has not arrived needs writing if it counts, and no deleting if it does not."""
    others = [output for output in state if output.key != version.key]
    return [version, *state] if len(others) == len(state) else others
