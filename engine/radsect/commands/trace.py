"""`radsect trace`: what became of each version of a report."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import click
import orjson

from radsect import hl7, terminal
from radsect.commands import finding
from radsect.commands.finding import Wanted
from radsect.commands.settings import TraceSettings
from radsect.current import erasing, merge
from radsect.current.merge import Current, Step
from radsect.current.versions import report_of
from radsect.errors import Rejection
from radsect.kafka import letters, routing, scans
from radsect.kafka.record import Position, Record
from radsect.kafka.versions import Entry
from radsect.oru import reports
from radsect.process import logs
from radsect.process.options import command
from radsect.report import Outcome, Report, Result


@dataclass(slots=True)
class _Version:
    """One input record, and all that came of it. Either may have expired without the other."""

    received: datetime | None = None
    control_id: str = ""
    replay_of: str = ""
    #: Each has an outcome, and what is known of the report and of where it went.
    events: list[dict[str, Any]] = field(default_factory=list)
    #: The reports that it is merged into: what it did to each, and how that stands now.
    reports: list[dict[str, Any]] = field(default_factory=list)


@command(TraceSettings)
@click.argument("accession", required=False)
@click.option("--patient", help="A patient id, in place of ACCESSION.")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each version.")
def trace(
    settings: TraceSettings, accession: str | None, patient: str | None, as_json: bool
) -> None:
    """Show each version of ACCESSION that was received, where it went, and the report as it stands.

    Exits 1 if the topics hold nothing about it.
    """
    wanted = Wanted.given(accession, patient)
    logs.configure("error")
    search = _Search(settings, wanted)
    rows = [{"source": str(source), **_plain(one, settings)} for source, one in search.versions()]
    for row in rows:
        click.echo(orjson.dumps(row) if as_json else _described(row))
    for current in () if as_json else search.reports:
        click.echo("\n".join(map(terminal.printable, _summary(current))))
    if not rows:
        what = "accession (a patient id needs --patient)" if wanted.accession else "patient id"
        click.echo(f"The topics hold nothing with that {what}. It may have expired.", err=True)
        sys.exit(1)


class _Search:
    def __init__(self, settings: TraceSettings, wanted: Wanted) -> None:
        self._settings = settings
        self._wanted = wanted
        self._clue = wanted.clue
        self._found: defaultdict[Position, _Version] = defaultdict(_Version)
        self._sent: list[tuple[Position, Report]] = []
        self.reports: list[Current] = []

    def versions(self) -> list[tuple[Position, _Version]]:
        # In this order, a record that a worker commits meanwhile is never taken for lost.
        committed = scans.committed(
            self._settings, self._settings.group, self._settings.input_topic
        )
        self._read_outputs()
        for letter in letters.read(self._settings):
            if self._readings(letter.message, letter.source):
                event = _event(Outcome.REJECTED, reason=letter.reason, detail=letter.detail)
                event |= {"time": letter.time, "topic": self._settings.dead_letter_topic}
                self._found[letter.source].events.append(event)
        for record in scans.scan(self._settings, [self._settings.input_topic]):
            self._read_input(
                record, record.position.offset < committed.get(record.position.topic_partition, 0)
            )
        self._read_families()
        for version in self._found.values():
            version.events.sort(key=lambda event: event.get("time") or version.received or 0)
        return sorted(self._found.items(), key=_as_received)

    def _read_outputs(self) -> None:
        settings = self._settings
        refused = settings.sink_dead_letter_topic
        names = [settings.reports_topic, settings.current_topic, settings.pulmonary_arteries_topic]
        for record, result in finding.resources(settings, [*names, refused], self._wanted):
            event = _event(
                "refused-by-fhir-server" if record.position.topic == refused else result.outcome,
                result.report,
                model=result.model and result.model.version,
                change=record.header(routing.CHANGE_HEADER),
                reason=record.header(routing.REASON_HEADER),
                detail=record.header(routing.DETAIL_HEADER),
                time=record.time,
                held_back=record.is_held_back or None,
                **record.position._asdict(),
            )
            self._found[routing.source_of(record)].events.append(event)
            self._sent.append((routing.source_of(record), report_of(result)))

    def _read_families(self) -> None:
        seen = [report for _, report in self._sent]
        families = finding.families(self._settings, self._wanted, seen)
        for stored in families.values():
            records = {
                id(x): y for x, y in zip(stored.family.versions, stored.entries, strict=True)
            }
            for current in merge.reports(stored.family.versions):
                if any(self._wanted.matches(report_of(step.version)) for step in current.history):
                    self.reports.append(current)
                    for step in current.history:
                        self._note_step(records[id(step.version)], step, current.result)
        erased = {mark for stored in families.values() for mark in stored.erased}
        for source in {source for source, report in self._sent if erasing.mark(report) in erased}:
            version = self._found[source]
            version.events.append(_event("erased", time=version.received or _first_time(version)))

    def _note_step(self, record: Entry, step: Step, result: Result) -> None:
        assert isinstance(record, Record)
        version, report = self._found[routing.source_of(record)], report_of(result)
        if not version.events:
            sent = report_of(step.version)
            version.events.append(_event(step.version.outcome, sent, time=record.time))
        now = {"status": report.status, "embolism": result.embolism, "review": result.review}
        version.reports.append({"id": report.id, "effect": step.effect, "current": now})

    def _read_input(self, record: Record, is_done: bool) -> None:
        source = record.position
        readings = self._readings(record.value or b"", source)
        if not (readings or source in self._found):
            return
        version = self._found[source]
        version.received = record.time
        version.replay_of = record.header(letters.REPLAY_HEADER)
        version.control_id = readings[0][0] if readings else ""
        if not version.events:
            for _, event in readings:
                if not is_done:
                    event["outcome"] = "waiting"
                elif event["outcome"] != Outcome.SKIPPED:
                    event["outcome"] = "no-output"
                version.events.append(event)

    def _readings(self, value: bytes, source: Position) -> list[tuple[str, dict[str, Any]]]:
        """The control id and our own reading of whatever in a record is wanted."""
        if self._clue not in value:
            return []
        found = []
        for original, taken in routing.messages(value):
            message = taken if isinstance(taken, bytes) else b""
            read = reports.read(message, self._settings)
            own = [r for r in read if isinstance(r, Report) and self._wanted.matches(r)]
            self._sent += [(source, report) for report in own]
            events = [_event("", report) for report in own]
            refusals = [item for item in read if not isinstance(item, Report)]
            if refusals and not own and self._wanted.is_named_in(original):
                events = [_event(refusals[0].outcome, reason=refusals[0].reason)]
            found += [(_control_id(message), event) for event in events]
        return found


def _event(outcome: str, report: Report | None = None, **facts: object) -> dict[str, Any]:
    about = {"id": report.id, "status": report.status} if report else {}
    given = {name: value for name, value in facts.items() if value not in ("", None)}
    return {"outcome": outcome, **about, **given}


def _control_id(message: bytes) -> str:
    try:
        syntax, (msh,) = hl7.read_header(message)
        return syntax.first(msh, 10)
    except Rejection:
        return ""


def _first_time(version: _Version) -> datetime:
    time: datetime = version.events[0]["time"]
    return time


def _as_received(entry: tuple[Position, _Version]) -> tuple[datetime, Position]:
    source, version = entry
    return version.received or _first_time(version), source


def _plain(version: _Version, settings: TraceSettings) -> dict[str, Any]:
    def shown(time: datetime | None) -> str | None:
        return time.astimezone(settings.timezone).isoformat(timespec="seconds") if time else None

    return {
        "received": shown(version.received),
        "control_id": version.control_id or None,
        "replay_of": version.replay_of or None,
        "events": [event | {"time": shown(event.get("time"))} for event in version.events],
        "reports": version.reports,
    }


def _described(row: dict[str, Any]) -> str:
    arrival = f"received {row['received']}" if row["received"] else "no longer on the input topic"
    facts = [row["source"], arrival]
    facts += [f"control id {row['control_id']!r}"] if row["control_id"] else []
    facts += [f"replay of {row['replay_of']}"] if row["replay_of"] else []
    lines = ["  ".join(facts)]
    for event in row["events"]:
        place = ":".join(
            str(event[key]) for key in ("topic", "partition", "offset") if key in event
        )
        words = [
            event.get(key) for key in ("outcome", "status", "id", "change", "reason", "detail")
        ]
        words += [event.get("model") and f"model {event['model']}", place and f"to {place}"]
        words += [event.get("held_back") and "(held back by an open transaction)"]
        lines.append("  " + "  ".join(filter(None, [*words, event["time"]])))
    return "\n".join(lines)


def _summary(current: Current) -> Iterator[str]:
    result, report = current.result, report_of(current.result)
    yield ""
    whose = f"patient {report.patient_id} at {report.facility}"
    yield f"{report.id}  {whose}  accession {report.accession}"
    for step in current.history:
        sent = report_of(step.version)
        yield f"  {sent.version_time or 'no time'}  {sent.status}  {step.effect}"
    facts = [f"now {report.status}", f"embolism {result.embolism or 'not given'}"]
    yield "  " + ", ".join(facts + [f"review {reason}" for reason in result.review])
