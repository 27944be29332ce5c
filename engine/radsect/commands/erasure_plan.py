"""Works out what `radsect erase` would remove, and what it would have to leave."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

import orjson

from radsect.commands import finding
from radsect.commands.finding import Wanted
from radsect.commands.settings import EraseSettings
from radsect.current import erasing, identity, merge
from radsect.current.erasing import Erasure
from radsect.current.versions import report_of
from radsect.errors import SetupError
from radsect.formats import fhir, fhir_reader
from radsect.kafka import letters, routing, scans, topics
from radsect.kafka.record import Record
from radsect.kafka.versions import Stored
from radsect.oru import reports
from radsect.report import Report
from radsect.services.sink import elements
from radsect.services.sink.failures import Outage, Refusal
from radsect.services.sink.server import Server, token


@dataclass
class Plan:
    #: By family.
    erasures: dict[str, Erasure] = field(default_factory=dict)
    #: By id, for the preview.
    reports: dict[str, Report] = field(default_factory=dict)
    #: Reports that were the patient's once, and are another's now.
    spared: list[Report] = field(default_factory=list)
    #: By topic: when each record was written that cannot be removed.
    remains: defaultdict[str, list[datetime]] = field(default_factory=lambda: defaultdict(list))

    @property
    def ids(self) -> set[str]:
        return {one for erasure in self.erasures.values() for one in erasure.ids}


def make(settings: EraseSettings, wanted: Wanted) -> Plan:
    plan = Plan()
    seen = [*_in_messages(settings, wanted, plan), *_in_resources(settings, wanted, plan)]
    seen += _on_server(settings, wanted) if settings.fhir_url else ()
    doomed: defaultdict[str, list[Report]] = defaultdict(list)
    spared: set[str] = set()
    known: set[str] = set()
    for name, stored in finding.families(settings, wanted, seen).items():
        own = [report_of(version) for version in stored.family.versions]
        spared |= _spared(stored, wanted)
        known |= {*map(erasing.mark, own), *stored.erased}
        doomed[name] += filter(wanted.matches, own)
        for report, sent in _wanted_reports(stored, wanted):
            if spared.isdisjoint(map(erasing.mark, sent)):
                plan.reports[report.id] = report
                doomed[name] += [report, *sent]
            else:
                plan.spared.append(report)
    for report in seen:
        doomed[identity.family_key(report)].append(report)
        # The merge has never had it, but it may be waiting, or be on the FHIR server.
        if erasing.mark(report) not in known:
            plan.reports[report.id] = report
    for name, own in doomed.items():
        if free := [report for report in own if erasing.mark(report) not in spared]:
            marks, ids = map(erasing.mark, free), [report.id for report in free]
            plan.erasures[name] = Erasure(frozenset(marks), frozenset(ids))
    _note_outbound(settings, plan)
    return plan


def _wanted_reports(stored: Stored, wanted: Wanted) -> Iterator[tuple[Report, list[Report]]]:
    """Each report that has a wanted version: as it stands, and all that was sent for it."""
    held = stored.family.versions
    for current, group in zip(merge.reports(held), identity.groups(held), strict=True):
        sent = [report_of(version) for version in group.versions if version.published]
        if any(map(wanted.matches, sent)):
            yield report_of(current.result), sent


def _spared(stored: Stored, wanted: Wanted) -> set[str]:
    """The marks of the reports that have moved from the wanted patient to another."""
    return {
        erasing.mark(one)
        for report, sent in _wanted_reports(stored, wanted)
        if wanted.patient not in ("", report.patient_id)
        for one in sent
    }


def _in_resources(settings: EraseSettings, wanted: Wanted, plan: Plan) -> Iterator[Report]:
    logs = [
        settings.reports_topic,
        settings.pulmonary_arteries_topic,
        settings.sink_dead_letter_topic,
    ]
    for record, result in finding.resources(settings, [settings.current_topic, *logs], wanted):
        if record.position.topic in logs:
            plan.remains[record.position.topic].append(record.time)
        yield report_of(result)


def _in_messages(settings: EraseSettings, wanted: Wanted, plan: Plan) -> Iterator[Report]:
    """These could be replayed. Some may never have reached the merge."""
    for topic, time, value in _messages(settings, wanted.clue):
        read = list(_read(value, settings))
        found = list(filter(wanted.matches, read))
        if found or (not read and wanted.is_named_in(value)):
            plan.remains[topic].append(time)
        yield from found


def _messages(settings: EraseSettings, clue: bytes) -> Iterator[tuple[str, datetime, bytes]]:
    for record in scans.scan(settings, [settings.input_topic]):
        if clue in (record.value or b""):
            yield settings.input_topic, record.time, record.value or b""
    for letter in letters.read(settings):
        if clue in letter.message:
            yield settings.dead_letter_topic, letter.time, letter.message


def _read(value: bytes, settings: EraseSettings) -> Iterator[Report]:
    for _, message in routing.messages(value):
        if isinstance(message, bytes):
            # Any bytes are Latin-1, so this also reads what only a new --charset would admit.
            for item in (
                *reports.read(message, settings),
                *reports.read(message, settings, "latin-1"),
            ):
                if isinstance(item, Report):
                    yield item
                elif item.if_known:
                    yield report_of(item.if_known)


def _on_server(settings: EraseSettings, wanted: Wanted) -> Iterator[Report]:
    """A server cannot search by a patient whom it has not linked, so that reads every subject."""
    criteria = {"_profile": fhir.PROFILE}
    if wanted.accession:
        criteria["identifier"] = token("", wanted.accession).removeprefix("|")
    clue = wanted.clue
    try:
        with closing(Server(settings.model_copy(update={"fhir_connections": 1}))) as server:
            for listed in chain.from_iterable(server.listed(criteria)):
                if clue in orjson.dumps(listed) and (stored := server.read(listed["id"]).resource):
                    report = report_of(fhir_reader.result_of(elements.ours(stored)))
                    yield from filter(wanted.matches, [report])
    except (Outage, Refusal) as error:
        raise SetupError(f"the FHIR server cannot be searched: {error.detail}") from None


def _note_outbound(settings: EraseSettings, plan: Plan) -> None:
    keys = {one.encode() for one in plan.ids}
    names = topics.existing(settings, [settings.outbound_topic, settings.forward_dead_letter_topic])
    for record in scans.scan(settings, names if keys else []):
        if record.key in keys and record.value:
            plan.remains[record.position.topic].append(record.time)


def corrections(settings: EraseSettings, ids: set[str]) -> list[Record]:
    """The last record of each decision on these reports, on each partition that has one."""
    latest: dict[tuple[int, bytes | None], Record] = {}
    for topic in topics.existing(settings, [settings.corrections_topic]):
        for record in scans.scan(settings, [topic]):
            if (record.key or b"").partition(b":")[0].decode(errors="replace") in ids:
                latest[record.position.partition, record.key] = record
    return [record for record in latest.values() if record.value is not None]
