"""Reads the dead-letter topic, and joins the letters that were written in parts."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from radsect.errors import Reason
from radsect.kafka import routing, scans
from radsect.kafka.record import Position, Record
from radsect.kafka.settings import KafkaSettings

#: On a replayed input record: the position of the record that was rejected.
REPLAY_HEADER = "radsect-replay-of"


class Letter(NamedTuple):
    time: datetime
    #: The input record that was rejected.
    source: Position
    reason: str
    detail: str
    message: bytes
    #: False once some of its parts have expired, or if the worker could not read its record.
    whole: bool = True


def read(settings: KafkaSettings) -> Iterator[Letter]:
    # A letter's parts share a key and come in order, but other letters may lie between them.
    begun: dict[bytes | None, list[Record]] = {}
    for record in scans.scan(settings, [settings.dead_letter_topic]):
        number, _, total = record.header(routing.PART_HEADER).partition("/")
        begun.setdefault(record.key, []).append(record)
        if number == total:
            parts = begun.pop(record.key)
            yield _letter(parts, whole=total in ("", str(len(parts))))
    for parts in begun.values():
        yield _letter(parts, whole=False)


def _letter(parts: list[Record], whole: bool) -> Letter:
    first = parts[0]
    reason = first.header(routing.REASON_HEADER)
    return Letter(
        first.time,
        Position.parse(first.header(routing.SOURCE_HEADER)) or first.position,
        reason,
        first.header(routing.DETAIL_HEADER),
        b"".join([part.value or b"" for part in parts]),
        whole and (bool(first.value) or reason == Reason.EMPTY),
    )
