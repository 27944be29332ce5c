"""What one record of the versions topic does to its family, as records to write."""

from enum import StrEnum
from typing import NamedTuple

from radsect import limits
from radsect.current import erasing, family, storage
from radsect.current.family import Family, Update
from radsect.kafka import outbound, routing, versions
from radsect.kafka.record import Output, Record
from radsect.kafka.routing import Router
from radsect.kafka.settings import OutboundSettings
from radsect.kafka.versions import Entry, Key, Kind, Stored
from radsect.report import Result


class Event(StrEnum):
    """What the merge did, other than change a report. These codes appear in logs and metrics."""

    UNCHANGED = "unchanged"
    ERASED = "erased"
    KEPT_OUT = "kept-out"  # A message of a report that has been erased.
    REFUSED = "refused"


class Step(NamedTuple):
    #: What happened, for the metrics: a change to each report, or why there was none.
    events: list[str]
    #: For the versions topic.
    state: list[Output]
    #: For consumers.
    outputs: list[Output]


class Fresh(NamedTuple):
    """A version that this worker has just converted, and need not read or write again."""

    version: Result
    resource: bytes


def take(before: Stored, arrival: Record, name: str, fresh: Fresh | None, router: Router) -> Step:
    """It raises a Rejection if the family, or a record of it, would be past a limit."""
    version, resource = fresh or (versions.version_in(arrival), None)
    if erasing.is_erased(version, before.erased):
        return Step([Event.KEPT_OUT], [deletion(arrival, arrival)], [])
    is_history = all(map(_is_backfill, (*before.entries, arrival)))
    after, updates = family.take(before.family, version)
    if after is before.family:
        return Step([Event.UNCHANGED], [deletion(arrival, arrival)], [])
    if is_history:
        updates = family.as_history(after, version, updates)
    source = arrival.header(routing.SOURCE_HEADER)
    outputs = []
    for update in updates:
        written = resource if update.result is version else None
        outputs += router.publish(update, name, source, written)
    if isinstance(router.settings, OutboundSettings) and router.settings.outbound:
        outputs += outbound.outputs(before, arrival, version, updates, router.settings)
    state = _changes(before, after, arrival, name, version, router.keeps_envelope)
    router.check_sizes([*outputs, *state])
    return Step(_events(updates), state, outputs)


def erase(before: Stored, arrival: Record, name: str, router: Router) -> Step:
    after, ids = erasing.erase(before.family, versions.erasure_in(arrival))
    outputs = [router.tombstone(report_id, name) for report_id in ids]
    return Step([Event.ERASED] * len(ids), _changes(before, after, arrival, name, None), outputs)


def deletion(entry: Entry, arrival: Record) -> Output:
    return _beside(arrival, entry.key, None)


def _is_backfill(entry: Entry) -> bool:
    return any([name == versions.BACKFILL_HEADER for name, _ in entry.headers])


def _events(updates: list[Update]) -> list[str]:
    return [update.changed for update in updates] or [Event.UNCHANGED]


def _changes(
    before: Stored,
    after: Family,
    arrival: Record,
    name: str,
    version: Result | None,
    keeps_envelope: bool = False,
) -> list[Output]:
    """The records that make the topic hold `after`."""
    if version and not before.entries:
        return []
    known = {
        id(one): entry for one, entry in zip(before.family.versions, before.entries, strict=True)
    }
    if version:
        known[id(version)] = arrival
    writes: list[Output] = []
    entries: list[Entry] = []
    for one in after.versions:
        entry = known.pop(id(one), None)
        if entry is None:
            value = storage.encode(one, keeps_envelope)
            entry = _beside(arrival, Key(name, Kind.KEPT).new(), value)
            entry.headers.extend(arrival.headers)
            writes.append(entry)
        entries.append(entry)
    if sum([len(entry.value or b"") for entry in entries]) > limits.VERSION_BYTES:
        raise limits.too_large("bytes of versions under one accession", limits.VERSION_BYTES)
    summary = versions.summary(Stored(after, tuple(entries))) if entries else None
    writes.append(_beside(arrival, Key(name, Kind.SUMMARY).new(), summary))
    return writes + [deletion(entry, arrival) for entry in known.values()]


def _beside(arrival: Record, key: bytes | None, value: bytes | None) -> Output:
    return Output(arrival.position.topic, value, key, [], arrival.position.partition)
