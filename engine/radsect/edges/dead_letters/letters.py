"""Reads the dead-letter topic, and joins the letters that were written in parts."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from radsect.edges import clients, records
from radsect.edges.clients import KafkaSettings

#: On a replayed input record: the position of the record that was rejected.
REPLAY_HEADER = "radsect-replay-of"


class Letter(NamedTuple):
    time: datetime
    #: The rejected input record, as "topic:partition:offset".
    source: str
    reason: str
    detail: str
    message: bytes
    #: False once some of its parts have expired.
    whole: bool = True


def header(record: Any, name: str) -> str:
    """A record's header as a terminal can show it, or ""."""
    value = dict(record.headers).get(name) or b""
    return re.sub(rb"[^ -~]", b"?", value).decode()


def time_of(record: Any) -> datetime:
    return datetime.fromtimestamp(record.timestamp / 1000, UTC)


def position_of(record: Any) -> str:
    return f"{record.topic}:{record.partition}:{record.offset}"


def read(settings: KafkaSettings) -> Iterator[Letter]:
    # A letter's parts share a key and come in order, but other letters may lie between them.
    begun: dict[bytes, list[Any]] = {}
    for record in clients.scan(settings, [settings.dead_letter_topic]):
        number, _, total = header(record, records.PART_HEADER).partition("/")
        begun.setdefault(record.key, []).append(record)
        if number == total:
            parts = begun.pop(record.key)
            yield _letter(parts, whole=total in ("", str(len(parts))))
    for parts in begun.values():
        yield _letter(parts, whole=False)


def _letter(parts: list[Any], whole: bool) -> Letter:
    first = parts[0]
    return Letter(
        time_of(first),
        header(first, records.SOURCE_HEADER) or position_of(first),
        header(first, records.REASON_HEADER),
        header(first, records.DETAIL_HEADER),
        b"".join([part.value or b"" for part in parts]),
        whole,
    )
