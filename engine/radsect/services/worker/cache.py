"""A local copy of a partition of the versions topic, in which a family can be looked up.

It takes only what has been read from Kafka, so it is never ahead of a commit, and it can be
deleted. It holds patient data.
"""

import os
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import lz4.block
import orjson

from radsect.errors import SetupError
from radsect.kafka import placement, reports, versions
from radsect.kafka.record import Partition, Position, Record
from radsect.kafka.versions import Key, Kind
from radsect.process.logs import log

#: A partition that has gone to another worker may soon come back, so its copy stays for this long.
SPARE_SECONDS = 3600

_SUFFIX = ".versions-1.sqlite"
_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS records (
        offset INTEGER PRIMARY KEY, family INTEGER, is_arrival, timestamp, key, headers, value
    );
    CREATE INDEX IF NOT EXISTS by_family ON records (family);
    CREATE INDEX IF NOT EXISTS arrivals ON records (offset) WHERE is_arrival;
    CREATE TABLE IF NOT EXISTS progress (read_to, merged_to, current_at);
"""
_SELECT = "SELECT offset, timestamp, key, headers, value FROM records"
_ARRIVALS = (Kind.VERSION, Kind.ERASURE)


class Cache:
    def __init__(self, path: Path | None, partition: Partition, topic_id: str) -> None:
        """With no path it is a file without a name, which goes when the process does."""
        self._partition = partition
        self._topic_id = topic_id
        self._database = sqlite3.connect(path or "")
        try:
            self._database.executescript(_SCHEMA)
            progress = self._database.execute("SELECT * FROM progress").fetchone()
        except sqlite3.Error:
            self.close()
            raise
        #: The offset to read next.
        self.read_to: int = progress[0] if progress else 0
        #: The versions and erasures before this offset have been merged.
        self.merged_to: int = progress[1] if progress else 0
        #: When it last held all that its partition did.
        self.current_at: float = progress[2] if progress else time.time()

    def add(self, records: Sequence[Record]) -> None:
        """The partition's next records."""
        with self._database:
            for record in records:
                if key := Key.of(record):
                    self._store(key, record)
                else:
                    self._take_other(record)
            self.read_to = records[-1].position.offset + 1
            self._save_progress()

    def arrivals(self, start: int, count: int) -> Iterator[Record]:
        """The versions and erasures from that offset on."""
        # Without the index, each call would pass over every version that was merged at once.
        arriving = f"{_SELECT} INDEXED BY arrivals WHERE is_arrival"
        query = f"{arriving} AND offset >= ? ORDER BY offset LIMIT ?"
        return map(self._record, self._database.execute(query, (start, count)))

    def has_arrival(self, family_hash: str, start: int) -> bool:
        """Whether it may have one from that offset on."""
        query = "SELECT 1 FROM records WHERE family = ? AND offset >= ? AND is_arrival"
        return bool(self._database.execute(query, (_number(family_hash), start)).fetchall())

    def family(self, family_hash: str, before: int) -> list[Record]:
        """Its records, but for the arrivals from that offset on."""
        query = f"{_SELECT} WHERE family = ? AND (offset < ? OR NOT is_arrival) ORDER BY offset"
        found = map(self._record, self._database.execute(query, (_number(family_hash), before)))
        return [one for one in found if (one.key or b"").startswith(family_hash.encode())]

    def tidy(self) -> None:
        """Notes that it is up to date, and empties the journal, which may hold erased reports."""
        self.current_at = time.time()
        with self._database:
            self._save_progress()
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self._database.close()

    def _store(self, key: Key, record: Record) -> None:
        number = _number(key.family)
        if record.value is None or key.kind is Kind.SUMMARY:
            delete = "DELETE FROM records WHERE family = ? AND key = ?"
            self._database.execute(delete, (number, record.key))
        if record.value is not None:
            headers = {name: (value or b"").decode("latin-1") for name, value in record.headers}
            row = (
                record.position.offset,
                number,
                key.kind in _ARRIVALS,
                record.timestamp_ms,
                record.key,
                orjson.dumps(headers),
                lz4.block.compress(record.value),
            )
            self._database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def _take_other(self, record: Record) -> None:
        if (merged_to := versions.merged_to(record, self._topic_id)) is not None:
            self.merged_to = merged_to
        elif not (record.key or b"").startswith(placement.KEY):
            reports.pass_over(record, "not a record of the merge")

    def _save_progress(self) -> None:
        progress = (self.read_to, self.merged_to, self.current_at)
        replace = (
            "REPLACE INTO progress (rowid, read_to, merged_to, current_at) VALUES (1, ?, ?, ?)"
        )
        self._database.execute(replace, progress)

    def _record(self, row: Any) -> Record:
        offset, timestamp, key, headers, value = row
        try:
            named = [(name, text.encode("latin-1")) for name, text in orjson.loads(headers).items()]
            value = lz4.block.decompress(value)
        except (ValueError, lz4.block.LZ4BlockError):
            raise sqlite3.DatabaseError("a row is damaged") from None
        return Record(Position(*self._partition, offset), timestamp, key, value, named)


def _number(family_hash: str) -> int:
    """A short form for the index, which then mostly fits in memory. Families may share one."""
    return int(family_hash[3:15], 16)


class Caches:
    """A worker's caches. They outlast its Kafka clients and its assignments."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._open: dict[str, Cache] = {}
        self._used_at: dict[str, float] = {}
        self._lock = _lock(folder) if folder else None

    def get(self, partition: Partition, topic_id: str) -> Cache:
        name = _name(partition, topic_id)
        if name not in self._open:
            path = self._folder and self._folder / name
            if path:
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                path.touch(0o600)
            self._open[name] = Cache(path, partition, topic_id)
        self._used_at[name] = time.time()
        return self._open[name]

    def renew(self, partition: Partition, topic_id: str) -> Cache:
        """An empty cache, in place of one that cannot be trusted."""
        self._delete(_name(partition, topic_id))
        return self.get(partition, topic_id)

    def drop_spares(self, assigned: Collection[Partition], topic_id: str) -> None:
        """A cache that follows no partition would never hear of an erasure."""
        now = time.time()
        self._used_at |= {_name(partition, topic_id): now for partition in assigned}
        changed_at = {path.name: path.stat().st_mtime for path in self._files()}
        for name, used_at in (changed_at | self._used_at).items():
            if now - used_at > SPARE_SECONDS:
                self._delete(name)

    def clear(self) -> None:
        log.warning("cache_damaged")
        for name in {*self._open, *[path.name for path in self._files()]}:
            self._delete(name)

    def close(self) -> None:
        for cache in self._open.values():
            cache.close()
        if self._lock:
            self._lock.close()

    def _files(self) -> list[Path]:
        return list(self._folder.glob(f"*{_SUFFIX}")) if self._folder else []

    def _delete(self, name: str) -> None:
        self._used_at.pop(name, None)
        if cache := self._open.pop(name, None):
            cache.close()
        for own in (f"{name}-wal", name) if self._folder else ():
            assert self._folder
            (self._folder / own).unlink(missing_ok=True)


def _name(partition: Partition, topic_id: str) -> str:
    return f"{topic_id or partition.topic}-{partition.partition}{_SUFFIX}"


def _lock(folder: Path) -> sqlite3.Connection:
    """Keeps a second worker out of the folder, for as long as the connection is open."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = sqlite3.connect(folder / "worker.lock", timeout=0)
        lock.execute("BEGIN EXCLUSIVE")
    except (OSError, sqlite3.Error) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else error
        raise SetupError(
            f"--cache-dir cannot be used ({cause}); each worker needs a writable folder of its own"
        ) from None
    return lock
