"""One partition of the versions topic, as the worker that has been given it knows it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from radsect.kafka import versions
from radsect.kafka.record import Output, Partition, Record
from radsect.kafka.versions import MERGED_KEY, Entry
from radsect.services.worker.cache import Cache


@dataclass
class _Written:
    """What one transaction writes to the partition."""

    by_family: defaultdict[str, list[Output]] = field(default_factory=lambda: defaultdict(list))
    size: int = 0
    #: The value of its last record. Once the cache has read that, it has read them all.
    note: bytes = b""


class Share:
    """It runs ahead of Kafka, so it is thrown away if a commit fails or the group rebalances."""

    def __init__(self, partition: Partition, cache: Cache, end: int) -> None:
        self.partition = partition
        self.cache = cache
        #: The partition's end when it was last asked for. Until the cache first gets there, it
        #: may lack something that the last owner wrote.
        self.end = end
        self.is_restored = False
        self.assigned_at = time.monotonic()
        self.merged_to = 0
        # By family: the key of the last version that this worker has sent, and has yet to merge.
        self._on_the_way: dict[str, bytes | None] = {}
        # What the cache has yet to read back, the oldest first.
        self._unread: list[_Written] = []

    @property
    def unread_bytes(self) -> int:
        return sum([written.size for written in self._unread])

    def copy(self, records: Sequence[Record]) -> None:
        self.cache.add(records)
        notes = {record.value for record in records if record.key == MERGED_KEY}
        read = [count for count, one in enumerate(self._unread, 1) if one.note in notes]
        del self._unread[: max(read, default=0)]

    def entries(self, family: str) -> list[Entry]:
        """A family's records, as the merge has left them."""
        unread = [one for written in self._unread for one in written.by_family.get(family, ())]
        return [*self.cache.family(family, self.merged_to), *unread]

    def has_waiting(self, family: str) -> bool:
        return family in self._on_the_way or self.cache.has_arrival(family, self.merged_to)

    def sent(self, family: str, version: Output) -> None:
        self._on_the_way[family] = version.key

    def merged(self, family: str, arrival: Record) -> None:
        self.merged_to = arrival.position.offset + 1
        if self._on_the_way.get(family) == arrival.key:
            del self._on_the_way[family]

    def write(self, family: str, outputs: Sequence[Output]) -> None:
        """Adds to the transaction in hand."""
        if not self._unread or self._unread[-1].note:
            self._unread.append(_Written())
        self._unread[-1].by_family[family] += outputs
        self._unread[-1].size += sum([output.size for output in outputs])

    def note(self, topic_id: str) -> Output | None:
        """The last record of the transaction in hand, if that has merged anything here."""
        if not self._unread or self._unread[-1].note:
            return None
        note = self._unread[-1].note = versions.merged_value(self.merged_to, topic_id)
        return Output(self.partition.topic, note, MERGED_KEY, [], self.partition.partition)
