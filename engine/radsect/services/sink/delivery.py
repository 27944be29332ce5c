"""Brings one record to the server: read what is there, decide, and write if it is still there."""

import re
from contextlib import suppress
from typing import Literal, NamedTuple

from radsect.current import resources
from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.kafka import reports
from radsect.kafka.record import Position, Record
from radsect.services.sink.failures import Cause, Outage, Refusal
from radsect.services.sink.server import Server

#: On a dead letter: where it stood on the reports topic.
POSITION_HEADER = "radsect-position"

Delivered = Literal["created", "updated", "unchanged"]

_ATTEMPTS = 5
_URN = "urn:radsect:"
_REPORT_ID = re.compile(r"rs-[0-9a-f]{32}")


class Origin(NamedTuple):
    """Where and when a report was written to its topic. The server keeps it in `meta.source`."""

    position: Position
    timestamp_ms: int

    def __str__(self) -> str:
        return f"{self.position}:{self.timestamp_ms}"

    @classmethod
    def parse(cls, text: str) -> "Origin | None":
        # HAPI appends "#" and a request id.
        place, _, stamp = text.partition("#")[0].rpartition(":")
        position = Position.parse(place)
        is_time = stamp.isdecimal() and len(stamp) < 20
        return cls(position, int(stamp)) if position and is_time else None

    @classmethod
    def of(cls, record: Record) -> "Origin":
        own = cls(record.position, max(0, record.timestamp_ms))
        return cls.parse(record.header(POSITION_HEADER)) or own

    def is_behind(self, other: "Origin | None") -> bool:
        # Offsets start again when a topic is made anew, and timestamps come from several clocks.
        return (
            other is not None
            and self.position.topic_partition == other.position.topic_partition
            and self.position.offset < other.position.offset
            and self.timestamp_ms <= other.timestamp_ms
        )


def deliver(record: Record, server: Server) -> Delivered:
    """Raises Outage or Refusal. Delivering a record twice changes nothing the second time."""
    incoming, origin = _report(record), Origin.of(record)
    for _ in range(_ATTEMPTS):
        stored = server.read(incoming["id"])
        wanted = _wanted(stored.resource or {}, incoming, origin)
        if wanted is None:
            return "unchanged"
        if server.write(wanted, stored):
            return "updated" if stored.resource else "created"
    raise Outage(f"PUT: a version conflict {_ATTEMPTS} times running", is_general=False)


def probe(delivered: Record, server: Server, is_recent: bool) -> bool:
    """Whether the server still reads a report that it took, and would take a write of it."""
    with suppress(Outage, Refusal):
        report = _report(delivered)
        stored = server.read(report["id"]).resource
        # A replica may not have it yet. Later it must have been erased, and HAPI would create it.
        if stored or is_recent:
            server.probe(stored or report)
            return True
    return False


def _report(record: Record) -> Json:
    if published := reports.parse(record):
        resource = published.resource
        with suppress(*reports.MISSHAPEN):
            is_subset = any(tag["code"] == "SUBSETTED" for tag in resource["meta"].get("tag", []))
            if _is_ours(resource) and _REPORT_ID.fullmatch(resource["id"]) and not is_subset:
                return resource
    detail = record.fault or "the record is not a whole DiagnosticReport of radsect's"
    raise Refusal(Cause.NOT_A_REPORT, detail)


def _is_ours(resource: Json) -> bool:
    return any(url.partition("|")[0] == fhir.PROFILE for url in resource["meta"]["profile"])


def _wanted(stored: Json, incoming: Json, origin: Origin) -> Json | None:
    try:
        if stored and not _is_ours(stored):
            raise ValueError
        latest = Origin.parse(stored.get("meta", {}).get("source", "").removeprefix(_URN))
        behind = origin.is_behind(latest)
        wanted = resources.update(stored or None, incoming, behind)
    except reports.MISSHAPEN:
        detail = "the server holds something under this id that radsect cannot read back"
        raise Refusal(Cause.FOREIGN_RESOURCE, detail) from None
    if wanted is None:
        return None
    return wanted | {"meta": wanted["meta"] | {"source": f"{_URN}{latest if behind else origin}"}}
