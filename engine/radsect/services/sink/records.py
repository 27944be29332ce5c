"""What a record of the current topic holds, and where it stands among its report's."""

import re
from contextlib import suppress
from typing import NamedTuple

from radsect.current import listing
from radsect.current.copies import Copy
from radsect.formats import fhir, fhir_reader
from radsect.formats.fhir import Json
from radsect.kafka import reports
from radsect.kafka.record import Position, Record
from radsect.kafka.routing import MESSAGES_HEADER
from radsect.services.sink.failures import Cause, Refusal

#: On a dead letter: where it stood on the current topic.
POSITION_HEADER = "radsect-position"
#: On the server's copy: the record's MESSAGES_HEADER, with what the sink has merged in.
MESSAGES_EXTENSION = f"{fhir.BASE}/StructureDefinition/messages"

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

    @classmethod
    def of_resource(cls, stored: Json) -> "Origin | None":
        return cls.parse(stored.get("meta", {}).get("source", "").removeprefix(_URN))


def is_behind(record: Record, stored: Json) -> bool:
    """Whether the server's copy was written from a later record than this."""
    own, latest = Origin.of(record), Origin.of_resource(stored)
    if latest is None:
        return False
    is_letter = own.position != record.position
    if own.position.topic_partition != latest.position.topic_partition:
        return own.timestamp_ms < latest.timestamp_ms
    # Offsets start again when a topic is made anew, and timestamps come from several clocks.
    if own.position.offset < latest.position.offset:
        return own.timestamp_ms <= latest.timestamp_ms
    return is_letter and own.timestamp_ms < latest.timestamp_ms


def report_id(record: Record) -> str:
    """That of an erasure, which has only its key."""
    key = (record.key or b"").decode(errors="replace")
    if not _REPORT_ID.fullmatch(key):
        raise Refusal(Cause.NOT_A_REPORT, "the record has no value, and its key is no report's id")
    return key


def resource_in(record: Record) -> Json:
    """The record's report, with the list of its messages. It raises a Refusal."""
    if published := reports.parse(record):
        resource = published.resource
        with suppress(*reports.MISSHAPEN):
            is_subset = any(tag["code"] == "SUBSETTED" for tag in resource["meta"].get("tag", []))
            if is_ours(resource) and _REPORT_ID.fullmatch(resource["id"]) and not is_subset:
                listed = (dict(record.headers).get(MESSAGES_HEADER) or b"").decode()
                return with_messages(resource, listing.decode(listed))
    detail = record.fault or "the record is not a whole DiagnosticReport of radsect's"
    raise Refusal(Cause.NOT_A_REPORT, detail)


def is_ours(resource: Json) -> bool:
    profiles = resource.get("meta", {}).get("profile", [])
    return any(url.partition("|")[0] == fhir.PROFILE for url in profiles)


def copy_of(resource: Json) -> Copy:
    return Copy.of(resource, "".join(fhir_reader.values(resource, MESSAGES_EXTENSION)))


def with_messages(resource: Json, entries: list[listing.Entry]) -> Json:
    if not entries:
        return resource
    others = [one for one in resource.get("extension", []) if one["url"] != MESSAGES_EXTENSION]
    listed = {"url": MESSAGES_EXTENSION, "valueString": listing.encode(entries)}
    return resource | {"extension": [*others, listed]}


def with_origin(resource: Json, origin: Origin | None) -> Json:
    return resource | {"meta": resource["meta"] | {"source": f"{_URN}{origin}"}}
