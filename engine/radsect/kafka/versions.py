"""The records of the versions topic, which is the merge's whole state, and how to read them.

A family's records share a partition, and their keys start with the family's hash.

    FAMILY:version:ID   one message's result, sent to the worker that has this partition
    FAMILY:kept:ID      one that this worker has merged already: its own, or a repeat's new reading
    FAMILY:erasure:ID   what `radsect erase` asked for. It stays, to keep a replay out
    FAMILY:summary:     the keys of the versions that count, and what has been published
    merged              on each partition: the offset up to which the merge has got
    placement:…         how many partitions are used; see `placement`

A family of one version needs no summary. The merge deletes a version that changed nothing.
"""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

import orjson

from radsect.current import erasing, family, storage
from radsect.current.erasing import Erasure
from radsect.current.family import Family, Published
from radsect.kafka import scans
from radsect.kafka.record import Output, Record
from radsect.kafka.settings import KafkaSettings
from radsect.report import Result

#: On a record of the current topic: the hash that the keys of its versions start with.
FAMILY_HEADER = "radsect-family"
#: On a version: the `digest` of the message that it came from.
MESSAGE_HEADER = "radsect-message"
#: On a version that `radsect backfill` wrote, and that is therefore no news to anyone.
BACKFILL_HEADER = "radsect-backfill"

MERGED_KEY = b"merged"

_KEY = re.compile(rb"(rs-[0-9a-f]{32}):(version|kept|erasure|summary):[0-9a-f]*")

#: A record that was read, or one that is being written.
Entry = Record | Output


class Kind(StrEnum):
    VERSION = "version"
    KEPT = "kept"
    ERASURE = "erasure"
    SUMMARY = "summary"


class Key(NamedTuple):
    family: str
    kind: Kind

    @classmethod
    def of(cls, entry: Entry) -> "Key | None":
        """None for a record that belongs to no family."""
        found = _KEY.fullmatch(entry.key or b"")
        return cls(found[1].decode(), Kind(found[2].decode())) if found else None

    def new(self) -> bytes:
        """No two versions share a key, because compaction would then lose their order."""
        own = "" if self.kind is Kind.SUMMARY else os.urandom(8).hex()
        return f"{self.family}:{self.kind}:{own}".encode()


class Stored(NamedTuple):
    """A family as the topic holds it. `merge.reports(family.versions)` gives its histories."""

    family: Family = Family()
    #: The record of each of the family's versions.
    entries: tuple[Entry, ...] = ()
    #: The marks of the messages that have been erased from it.
    erased: frozenset[str] = frozenset()


def digest(message: bytes) -> str:
    return hashlib.sha256(message).hexdigest()[:32]


def partition_of(family_hash: str, partitions: int) -> int:
    return int(family_hash[-8:], 16) % partitions


def summary(stored: Stored) -> bytes:
    keys = [(entry.key or b"").decode() for entry in stored.entries]
    return orjson.dumps({"versions": keys, "published": stored.family.published}, default=tuple)


def merged_value(offset: int, topic_id: str) -> bytes:
    """No two are alike, so that a worker knows its own when it reads it back."""
    return orjson.dumps({"offset": offset, "topic_id": topic_id, "id": os.urandom(8).hex()})


def merged_to(record: Record, topic_id: str) -> int | None:
    """How far the merge has got, if that is what the record says."""
    if record.key == MERGED_KEY:
        with suppress(ValueError, LookupError, TypeError):
            fields = orjson.loads(record.value or b"")
            # A topic that was copied from another cluster has offsets of its own.
            return (
                int(fields["offset"]) if fields["topic_id"] == topic_id else record.position.offset
            )
    return None


def erasure_value(erasure: Erasure) -> bytes:
    return orjson.dumps({"marks": sorted(erasure.marks), "ids": sorted(erasure.ids)})


def erasure_in(entry: Entry) -> Erasure:
    fields = orjson.loads(entry.value or b"")
    return Erasure(frozenset(fields["marks"]), frozenset(fields["ids"]))


def stored(entries: Iterable[Entry], decoded: Mapping[bytes | None, Result] = {}) -> Stored:
    """A family from its records, in the topic's order. Later versions may still be waiting.

    `decoded` are versions that the caller has already, by key.
    """
    by_kind: defaultdict[Kind, dict[bytes | None, Entry]] = defaultdict(dict)
    for entry in {entry.key: entry for entry in entries}.values():
        if entry.value is not None and (key := Key.of(entry)):
            by_kind[key.kind][entry.key] = entry
    erasures = [erasure_in(entry) for entry in by_kind[Kind.ERASURE].values()]
    erased = frozenset().union(*[erasure.marks for erasure in erasures])
    known = by_kind[Kind.KEPT] | by_kind[Kind.VERSION]
    for entry in by_kind[Kind.SUMMARY].values():
        fields = orjson.loads(entry.value or b"")
        listed = tuple([known[key] for key in map(str.encode, fields["versions"]) if key in known])
        published = {name: Published(*facts) for name, facts in fields["published"].items()}
        held = [decoded.get(one.key) or version_in(one) for one in listed]
        return Stored(Family(held, published), listed, erased)
    for entry in known.values():
        version = version_in(entry)
        if not erasing.is_erased(version, erased):
            return Stored(family.take(Family(), version)[0], (entry,), erased)
    return Stored(erased=erased)


def version_in(entry: Entry) -> Result:
    return storage.decode(entry.value or b"")


def read(settings: KafkaSettings, families: Collection[str]) -> dict[str, Stored]:
    """These families as they stand. It reads the whole topic."""
    found: dict[str, dict[bytes | None, Record]] = {name: {} for name in families}
    for record in scans.scan(settings, [settings.versions_topic]) if families else ():
        if (key := Key.of(record)) and key.family in found:
            found[key.family][record.key] = record
    return {name: stored(records.values()) for name, records in found.items()}
