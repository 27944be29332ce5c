"""Reads the dead-letter topic, and joins the letters that were written in parts."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from radsect.errors import Reason
from radsect.kafka import routing, scans, topics, versions
from radsect.kafka.record import Position, Record
from radsect.kafka.settings import KafkaSettings

#: On a replayed input record: the position of the record that was rejected.
REPLAY_HEADER = "radsect-replay-of"


class Identity(NamedTuple):
    """One record can hold several rejected messages."""

    source: str
    digest: str


class Letter(NamedTuple):
    time: datetime
    #: The input record that was rejected.
    source: Position
    reason: str
    detail: str
    message: bytes
    #: False once some of its parts have expired, or if the worker could not read its record.
    whole: bool = True

    @property
    def identity(self) -> Identity:
        return Identity(str(self.source), versions.digest(self.message))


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


def replays(settings: KafkaSettings, since: datetime) -> dict[Identity, str]:
    """Where each letter was sent again. Only the input topic knows, so nothing can disagree."""
    return {
        Identity(source, versions.digest(record.value or b"")): str(record.position)
        for record in scans.scan(settings, [settings.input_topic], since)
        if (source := record.header(REPLAY_HEADER))
    }


def cured(settings: KafkaSettings, rejected: Mapping[Identity, datetime]) -> set[Identity]:
    """Of letters and their times, those that were replayed, or whose message was taken later.

    A message that is rejected again has a new letter.
    """
    if not rejected:
        return set()
    since = min(rejected.values())
    taken_at = {identity.digest: since for identity in rejected}
    for record in scans.scan(settings, topics.existing(settings, [settings.versions_topic]), since):
        if (digest := record.header(versions.MESSAGE_HEADER)) in taken_at:
            taken_at[digest] = max(taken_at[digest], record.time)
    taken = {identity for identity, time in rejected.items() if taken_at[identity.digest] > time}
    return taken | (replays(settings, since).keys() & rejected.keys())


def _letter(parts: list[Record], whole: bool) -> Letter:
    first = parts[0]
    reason = first.header(routing.REASON_HEADER)
    return Letter(
        first.time,
        routing.source_of(first),
        reason,
        first.header(routing.DETAIL_HEADER),
        b"".join([part.value or b"" for part in parts]),
        whole and (bool(first.value) or reason == Reason.EMPTY),
    )
