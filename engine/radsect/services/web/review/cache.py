"""A local copy of the current, versions and corrections topics, and the queue that they give.

It takes only what has been read from Kafka, so it can be deleted. It holds patient data.
"""

import re
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import zstandard

from radsect.errors import SetupError
from radsect.formats import fhir_reader
from radsect.kafka import corrections, reports, versions
from radsect.kafka.corrections import Decision
from radsect.kafka.record import Partition, Position, Record
from radsect.process.logs import log
from radsect.report import Result
from radsect.services.web.review import rows
from radsect.services.web.review.tasks import Case

_FILE = "review.sqlite"
_SCHEMA = (files(__package__) / "cache.sql").read_text("utf-8")
_SCHEMA_VERSION = zlib.crc32(_SCHEMA.encode()) >> 1
# The lock keeps a second server out, and secure_delete overwrites what is erased.
_PRAGMAS = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 25000;
"""
# A key moves to another partition when partitions are added. Only times then give its order.
_STORE = """
    REPLACE INTO records SELECT :kind, :key, :partition, :time, :value WHERE NOT EXISTS (
        SELECT 1 FROM records WHERE kind = :kind AND key = :key
        AND partition != :partition AND timestamp_ms > :time
    )"""
_LIST_REPORT = f"INSERT INTO reports VALUES ({', '.join('?' * len(rows.ReportRow._fields))})"
_LIST_TASK = f"INSERT INTO waiting VALUES ({', '.join('?' * len(rows.WaitingRow._fields))})"
#: The keys that start with an owner and a colon.
_OWNED = "kind = :kind AND key > :owner || ':' AND key < :owner || ';'"
_FHIR_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]{0,63}")


class Kind(StrEnum):
    """Which topic a record is from."""

    REPORT = "report"
    VERSION = "version"
    DECISION = "decision"


class Progress(NamedTuple):
    """How far the cache has read."""

    #: By topic.
    topic_ids: dict[str, str]
    positions: dict[Partition, int]
    #: When it last held all that the topics did.
    read_at: float


class Cache:
    """One thread adds to it, and any may read it."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder it is a file without a name, which goes when the process does."""
        self._path = folder / _FILE if folder else None
        self._lock = threading.RLock()
        #: Whether a read has found the file damaged, so that it must be made again.
        self.is_damaged = False
        try:
            self._database = self._open()
        except (OSError, sqlite3.OperationalError) as error:
            raise unusable(error) from None

    def select(self, query: str, values: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return self._database.execute(query, values).fetchall()
            except sqlite3.DatabaseError as error:
                self.is_damaged |= is_damage(error)
                raise

    def case(self, report_id: str) -> Case | None:
        with self._lock:
            query = "SELECT value FROM records WHERE kind = ? AND key = ? AND value IS NOT NULL"
            for (value,) in self.select(query, (Kind.REPORT, report_id)):
                result = fhir_reader.result_of(orjson.loads(self._unpacked(value)))
                return Case(result, self._decisions(report_id))
        return None

    def family(self, report_id: str) -> Sequence[Result]:
        """The versions that the report was merged from, among those of its accession."""
        for (family,) in self.select("SELECT family FROM reports WHERE id = ?", [report_id]):
            try:
                return versions.stored(self._owned(Kind.VERSION, family)).family.versions
            except (SetupError, *reports.MISSHAPEN):
                log.warning("history_unreadable", report_id=report_id)
        return ()

    def progress(self) -> Progress:
        topics = self.select("SELECT name, id, read_at FROM topics")
        positions = self.select("SELECT topic, partition, offset FROM positions")
        return Progress(
            {name: topic_id for name, topic_id, _ in topics},
            {Partition(topic, number): offset for topic, number, offset in positions},
            min((read_at for *_, read_at in topics), default=0.0),
        )

    def start_afresh(self, topic_ids: Mapping[str, str]) -> None:
        with self._lock:
            self._database.close()
            self._delete_files()
            self._database = self._open()
            self.is_damaged = False
            with self._database:
                values = [(name, topic_id, time.time()) for name, topic_id in topic_ids.items()]
                self._database.executemany("INSERT INTO topics VALUES (?, ?, ?)", values)

    @contextmanager
    def advancing(self, positions: Mapping[Partition, int]) -> Iterator[None]:
        """One transaction, for the records that lead up to these positions."""
        with self._lock, self._database:
            yield
            values = [(*partition, offset) for partition, offset in positions.items()]
            self._database.executemany("REPLACE INTO positions VALUES (?, ?, ?)", values)

    def take(self, kind: Kind, record: Record) -> None:
        """Raises a SetupError, or one of `reports.MISSHAPEN`, if the record is not one of ours."""
        key = (record.key or b"").decode(errors="replace")
        if kind is Kind.REPORT:
            self._take_report(key, record)
        elif kind is Kind.DECISION:
            if record.value is not None:
                corrections.parse(record)
            self._store(kind, key, record)
            self._relist(key.partition(":")[0])
        elif versions.Key.of(record):
            self._store(kind, key, record)

    def tidy(self, is_up_to_date: bool) -> None:
        """Empties the journal, which may hold erased reports."""
        with self._lock:
            with self._database:
                if is_up_to_date:
                    self._database.execute("UPDATE topics SET read_at = ?", [time.time()])
            self.select("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _open(self) -> sqlite3.Connection:
        if self._path:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
            # A cluster may open a volume's files to its group when it mounts them.
            self._path.chmod(0o600)
        database = sqlite3.connect(self._path or "", timeout=0, check_same_thread=False)
        try:
            database.executescript(_PRAGMAS)
            if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
                version = f"PRAGMA user_version = {_SCHEMA_VERSION}"
                database.executescript(f"BEGIN; {_SCHEMA}; {version}; COMMIT")
            if database.execute("PRAGMA user_version").fetchall() == [(_SCHEMA_VERSION,)]:
                return database
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        database.close()
        self._delete_files()
        return self._open()

    def _delete_files(self) -> None:
        if self._path:
            self._path.with_name(f"{_FILE}-wal").unlink(missing_ok=True)
            self._path.unlink(missing_ok=True)

    def _store(self, kind: Kind, key: str, record: Record) -> bool:
        """False if a later record under that key has been stored already."""
        packed = None if record.value is None else zstandard.compress(record.value, 1)
        values = {
            "kind": kind.value,
            "key": key,
            "partition": record.position.partition,
            "time": record.timestamp_ms,
            "value": packed,
        }
        return bool(self._database.execute(_STORE, values).rowcount)

    def _unpacked(self, value: bytes) -> bytes:
        try:
            return zstandard.decompress(value)
        except zstandard.ZstdError:
            self.is_damaged = True
            raise sqlite3.DatabaseError("a row is damaged") from None

    def _owned(self, kind: Kind, owner: str) -> list[Record]:
        query = f"SELECT key, value FROM records WHERE {_OWNED} AND value IS NOT NULL"
        found = self.select(f"{query} ORDER BY rowid", {"kind": kind.value, "owner": owner})
        place = Position(kind, 0, 0)
        return [Record(place, -1, key.encode(), self._unpacked(value)) for key, value in found]

    def _decisions(self, report_id: str) -> list[Decision]:
        return [corrections.parse(record) for record in self._owned(Kind.DECISION, report_id)]

    def _take_report(self, key: str, record: Record) -> None:
        if record.value is None:
            if self._store(Kind.REPORT, key, record):
                self._unlist(key)
                forget = f"UPDATE records SET value = NULL WHERE {_OWNED}"
                self._database.execute(forget, {"kind": Kind.DECISION.value, "owner": key})
            return
        published = reports.parse(record)
        if not (published and published.resource["id"] == key and _FHIR_ID.fullmatch(key)):
            raise ValueError
        case = Case(published.result, self._decisions(key))
        listed = rows.of(case, record.header(versions.FAMILY_HEADER))
        if self._store(Kind.REPORT, key, record):
            self._list(listed)

    def _relist(self, report_id: str) -> None:
        for (family,) in self.select("SELECT family FROM reports WHERE id = ?", [report_id]):
            if case := self.case(report_id):
                self._list(rows.of(case, family))

    def _list(self, listed: rows.Rows) -> None:
        self._unlist(listed.report.id)
        self._database.execute(_LIST_REPORT, listed.report)
        self._database.executemany(_LIST_TASK, listed.waiting)

    def _unlist(self, report_id: str) -> None:
        self._database.execute("DELETE FROM reports WHERE id = ?", [report_id])
        self._database.execute("DELETE FROM waiting WHERE report_id = ?", [report_id])


def is_damage(error: sqlite3.Error) -> bool:
    """SQLite's other errors, such as a full disk, are subclasses."""
    return type(error) is sqlite3.DatabaseError


def unusable(error: OSError | sqlite3.Error) -> SetupError:
    cause = error.strerror if isinstance(error, OSError) else error
    return SetupError(
        f"the review cache cannot be used ({cause}); give each server a --cache-dir of its own, "
        "which it may write and which has room"
    )
