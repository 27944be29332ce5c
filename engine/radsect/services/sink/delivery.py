"""Brings one record to the server: read what is there, decide, and write if it is still there."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

import orjson
from prometheus_client import Counter

from radsect.current import identity, restoring
from radsect.current.copies import Copy
from radsect.current.family import Changed
from radsect.current.versions import instant
from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.kafka.record import Record
from radsect.kafka.reports import MISSHAPEN
from radsect.kafka.routing import CHANGE_HEADER
from radsect.process.logs import log
from radsect.services.sink import elements, links, records
from radsect.services.sink.directory import Directory, Key
from radsect.services.sink.failures import Cause, Outage, Refusal
from radsect.services.sink.records import Origin
from radsect.services.sink.rereading import Rereader
from radsect.services.sink.server import Server

LINKS = Counter("radsect_sink_links", "Reports written, by whether they have a patient.", ["state"])
HISTORIES_KEPT = Counter("radsect_sink_histories_kept", "Erased reports whose history is left.")

Delivered = Literal["created", "updated", "unchanged", "erased"]

_ATTEMPTS = 5
_FOREIGN = "the server holds something under this id that radsect cannot read back"


class Deliverer:
    """Threads share one. Doing anything twice changes nothing the second time."""

    def __init__(self, server: Server, directory: Directory, model: Rereader | None = None) -> None:
        self._server = server
        self._directory = directory
        self._model = model or Rereader()
        for state in links.Linked:
            LINKS.labels(state)

    def expect(self, coming: Iterable[Record]) -> None:
        """Begins to look up what these records refer to."""
        keys: list[Key] = []
        for record in coming:
            with suppress(*MISSHAPEN):  # Delivery will refuse it.
                if b'"DiagnosticReport"' in (record.value or b""):
                    keys += links.keys(orjson.loads(record.value or b""))
        self._directory.expect(keys)

    def deliver(self, record: Record) -> Delivered:
        """Raises Outage or Refusal."""
        if record.value is None:
            return self._erase(record)
        incoming = records.resource_in(record)
        return self._update(incoming["id"], lambda stored: self._next(stored, incoming, record))

    def link(self, report_id: str) -> None:
        self._update(report_id, lambda stored: stored)

    def probe(self, delivered: Record, is_recent: bool) -> bool:
        """Whether the server still reads a report that it took, and would take a write of it."""
        with suppress(Outage, Refusal):
            report = records.resource_in(delivered)
            stored = self._server.read(report["id"])
            # A replica may not have it yet. Later it must have been deleted, and HAPI would
            # create it.
            if stored.resource or is_recent:
                self._server.probe(stored.resource or report, stored)
                return True
        return False

    def _update(self, report_id: str, change: Callable[[Json], Json]) -> Delivered:
        """`change` gives back the stored report itself if that is to stay. Nothing is {}."""
        for _ in range(_ATTEMPTS):
            stored = self._server.read(report_id)
            try:
                if stored.resource and not records.is_ours(stored.resource):
                    raise ValueError
                if not (changed := change(stored.resource)):
                    return "unchanged"
                wanted, state = links.linked(changed, self._directory)
                if changed is stored.resource and links.targets(wanted) == links.targets(changed):
                    return "unchanged"
            except MISSHAPEN:
                raise Refusal(Cause.FOREIGN_RESOURCE, _FOREIGN) from None
            if self._server.write(wanted, stored):
                LINKS.labels(state).inc()
                return "updated" if stored.resource else "created"
        raise Outage(f"PUT: a version conflict {_ATTEMPTS} times running", is_general=False)

    def _next(self, stored: Json, incoming: Json, record: Record) -> Json:
        """The record's report, with any text that only the server still has."""
        origin, latest = Origin.of(record), Origin.of_resource(stored)
        if not stored:
            return records.with_origin(incoming, origin)
        old, new = records.copy_of(elements.ours(stored)), records.copy_of(incoming)
        is_behind = records.is_behind(record, stored)
        if (is_behind or origin == latest) and new.digests <= old.digests:
            return stored
        if restoring.is_another_exam(old, new):
            if is_behind:
                self._keep_apart(incoming, new)
                return stored
            if not _will_come_again(old, new, record):
                self._keep_apart(stored, old)
            return records.with_origin(incoming, origin)
        merged = restoring.merged(old, new, self._model.read)
        if merged == old:
            return stored
        if merged is not new:
            written = orjson.loads(fhir.diagnostic_report(merged.result))
            incoming = records.with_messages(written, merged.entries)
        report = elements.with_edits_of_others(incoming, stored)
        return records.with_origin(report, latest if is_behind else origin)

    def _keep_apart(self, resource: Json, copy: Copy) -> None:
        """Stores a report under an id of its own, because another exam's has the same numbers."""
        # A resource does not name the patient's authority, which is usually the facility.
        own_id = identity.second_id(copy.report._replace(patient_authority=copy.report.facility))
        meta = {name: value for name, value in resource["meta"].items() if name != "versionId"}
        moved = resource | {"id": own_id, "meta": meta}
        self._update(own_id, lambda stored: stored or moved)

    def _erase(self, record: Record) -> Delivered:
        erased_id = records.report_id(record)
        stored = self._server.read(erased_id)
        if stored.resource:
            if not records.is_ours(stored.resource):
                raise Refusal(Cause.FOREIGN_RESOURCE, _FOREIGN)
            if records.is_behind(record, stored.resource):
                return "unchanged"
            self._server.delete(stored)
        # Also where it is gone already, since the sink may have stopped between the two steps.
        if not self._server.purge_history(stored) and (stored.resource or stored.was_deleted):
            HISTORIES_KEPT.inc()
            log.warning("history_kept", position=str(Origin.of(record)))
        return "erased"


def _will_come_again(stored: Copy, incoming: Copy, record: Record) -> bool:
    """While old messages are read again, those of a later exam are still to come."""
    is_later = instant(stored.report.version_time) >= instant(incoming.report.version_time)
    return is_later and record.header(CHANGE_HEADER) == Changed.MODEL
