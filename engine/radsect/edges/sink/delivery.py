"""Brings one record to the server: read what is there, decide, and write if it is still there."""

import re
from typing import Any, Literal, NamedTuple

import orjson

from radsect import fhir, fhir_reader, versions
from radsect.edges.records import DETAIL_HEADER, REASON_HEADER, SOURCE_HEADER, Output
from radsect.edges.sink.failures import Cause, Outage, Refusal
from radsect.edges.sink.server import Server
from radsect.fhir import Json

#: On a record that was set aside: where it stood on the reports topic.
POSITION_HEADER = "radsect-position"

Delivered = Literal["created", "updated", "unchanged"]

_ATTEMPTS = 5
_URN = "urn:radsect:"
_POSITION = re.compile(r"([\w.-]{1,249}:\d{1,10}):(\d{1,19}):(\d{1,19})", re.ASCII)
_REPORT_ID = re.compile(r"rs-[0-9a-f]{32}")
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)


class Position(NamedTuple):
    """A record's place on the reports topic, which the server keeps in `meta.source`."""

    partition: str
    offset: int
    timestamp: int

    def __str__(self) -> str:
        return f"{self.partition}:{self.offset}:{self.timestamp}"

    @classmethod
    def parse(cls, text: str) -> "Position | None":
        found = _POSITION.match(text)  # HAPI appends "#" and a request id.
        return cls(found[1], int(found[2]), int(found[3])) if found else None

    @classmethod
    def of(cls, record: Any) -> "Position":
        header = dict(record.headers).get(POSITION_HEADER) or b""
        own = cls(f"{record.topic}:{record.partition}", record.offset, max(0, record.timestamp))
        return cls.parse(header.decode(errors="replace")) or own

    def is_behind(self, other: "Position | None") -> bool:
        # Offsets start again when a topic is made anew, and timestamps come from several clocks.
        return (
            other is not None
            and self.partition == other.partition
            and self.offset < other.offset
            and self.timestamp <= other.timestamp
        )


def deliver(record: Any, server: Server) -> Delivered:
    """Raises Outage or Refusal. Delivering a record twice changes nothing the second time."""
    incoming, position = _report(record.value), Position.of(record)
    for _ in range(_ATTEMPTS):
        stored = server.read(incoming["id"])
        wanted = _wanted(stored.resource or {}, incoming, position)
        if wanted is None:
            return "unchanged"
        if server.write(wanted, stored):
            return "updated" if stored.resource else "created"
    raise Outage(f"PUT: a version conflict {_ATTEMPTS} times running")


def _report(value: bytes | None) -> Json:
    try:
        resource: Json = orjson.loads(value or b"")
        fhir_reader.result_of(resource)
        is_subset = any(tag["code"] == "SUBSETTED" for tag in resource["meta"].get("tag", []))
        if _is_ours(resource) and _REPORT_ID.fullmatch(resource["id"]) and not is_subset:
            return resource
    except _UNREADABLE:
        pass
    raise Refusal(Cause.NOT_A_REPORT, "the record is not a whole DiagnosticReport of radsect's")


def _is_ours(resource: Json) -> bool:
    return any(url.partition("|")[0] == fhir.PROFILE for url in resource["meta"]["profile"])


def _wanted(stored: Json, incoming: Json, position: Position) -> Json | None:
    try:
        if stored and not _is_ours(stored):
            raise ValueError
        latest = Position.parse(stored.get("meta", {}).get("source", "").removeprefix(_URN))
        behind = position.is_behind(latest)
        wanted = versions.update(stored or None, incoming, behind)
    except _UNREADABLE:
        detail = "the server holds something under this id that radsect cannot read back"
        raise Refusal(Cause.FOREIGN_RESOURCE, detail) from None
    if wanted is None:
        return None
    return wanted | {"meta": wanted["meta"] | {"source": f"{_URN}{latest if behind else position}"}}


def set_aside(record: Any, refusal: Refusal, topic: str) -> Output:
    """The record as the sink's dead-letter topic holds it."""
    headers = [
        *[(name, value) for name, value in record.headers if name == SOURCE_HEADER],
        (POSITION_HEADER, str(Position.of(record)).encode()),
        (REASON_HEADER, refusal.cause.encode()),
        (DETAIL_HEADER, refusal.detail.encode()),
    ]
    return Output(topic, record.value or b"", record.key, headers)
