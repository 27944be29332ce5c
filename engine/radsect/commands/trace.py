"""`radsect trace`: what became of each version of a report."""

import re
import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import click
import orjson

from radsect import hl7
from radsect.commands.settings import TraceSettings
from radsect.errors import Rejection
from radsect.kafka import clients, letters, routing, scans
from radsect.kafka import reports as published
from radsect.kafka.record import Position, Record
from radsect.oru import reports
from radsect.process import logs
from radsect.process.options import command
from radsect.report import Outcome, Report

_ORDER_SEGMENT = re.compile(rb"(?:OBR|ORC|TXA)[^\w\s][^\r\n]*", re.IGNORECASE)


@dataclass(slots=True)
class _Version:
    """One input record, and all that came of it. Either may have expired without the other."""

    received: datetime | None = None
    control_id: str = ""
    replay_of: str = ""
    #: Each has an outcome, and what is known of the report and of where it went.
    events: list[dict[str, Any]] = field(default_factory=list)


@command(TraceSettings)
@click.argument("accession")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each version.")
def trace(settings: TraceSettings, accession: str, as_json: bool) -> None:
    """Show each version of ACCESSION that was received, its outcome and where it went.

    Exits 1 if the topics hold nothing about it.
    """
    if not accession.strip():
        raise click.UsageError("ACCESSION is empty.")
    logs.configure("error")
    found = _Search(settings, accession.strip()).versions()
    for source, version in found:
        row = {"source": str(source), **_plain(version, settings)}
        click.echo(orjson.dumps(row) if as_json else _described(row))
    if not found:
        click.echo("The topics hold nothing with that accession. It may have expired.", err=True)
        sys.exit(1)


class _Search:
    def __init__(self, settings: TraceSettings, accession: str) -> None:
        self._settings = settings
        self._accession = accession
        # Letters and digits are the same in every escape and character set.
        self._clue = max(re.findall(rb"[A-Za-z0-9]*", accession.encode()), key=len)
        self._whole = re.compile(rb"(?<![\w.-])%s(?![\w.-])" % re.escape(accession.encode()))
        self._found: defaultdict[Position, _Version] = defaultdict(_Version)

    def versions(self) -> list[tuple[Position, _Version]]:
        # In this order, a record that a worker commits meanwhile is never taken for lost.
        committed = scans.committed(
            self._settings, self._settings.group, self._settings.input_topic
        )
        self._read_outputs()
        for letter in letters.read(self._settings):
            if self._readings(letter.message):
                event = _event(Outcome.REJECTED, reason=letter.reason, detail=letter.detail)
                event |= {"time": letter.time, "topic": self._settings.dead_letter_topic}
                self._found[letter.source].events.append(event)
        for record in scans.scan(self._settings, [self._settings.input_topic]):
            self._read_input(
                record, record.position.offset < committed.get(record.position.topic_partition, 0)
            )
        for version in self._found.values():
            version.events.sort(key=lambda event: event.get("time") or version.received or 0)
        return sorted(self._found.items(), key=_as_received)

    def _read_outputs(self) -> None:
        settings = self._settings
        topics = [settings.reports_topic, settings.pulmonary_arteries_topic]
        refused = settings.sink_dead_letter_topic
        with closing(clients.admin(settings)) as admin:
            # Only a site that runs the sink has this one.
            topics += {refused} & set(admin.list_topics())
        for record in scans.scan(settings, topics):
            if self._clue not in (record.value or b""):
                continue
            if not (found := published.parse(record)):
                continue  # Another producer's record.
            result = found.result
            if result.report and result.report.accession == self._accession:
                event = _event(
                    "refused-by-fhir-server"
                    if record.position.topic == refused
                    else result.outcome,
                    result.report,
                    model=result.model and result.model.version,
                    reason=record.header(routing.REASON_HEADER),
                    detail=record.header(routing.DETAIL_HEADER),
                    time=record.time,
                    held_back=record.is_held_back or None,
                    **record.position._asdict(),
                )
                source = Position.parse(record.header(routing.SOURCE_HEADER)) or record.position
                self._found[source].events.append(event)

    def _read_input(self, record: Record, is_done: bool) -> None:
        source = record.position
        readings = self._readings(record.value or b"")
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

    def _readings(self, value: bytes) -> list[tuple[str, dict[str, Any]]]:
        """The control id and our own reading of whatever in a record concerns the accession."""
        if self._clue not in value:
            return []
        found = []
        for original, taken in routing.messages(value):
            message = taken if isinstance(taken, bytes) else b""
            read = reports.read(message, self._settings)
            own = [r for r in read if isinstance(r, Report) and r.accession == self._accession]
            events = [_event("", report) for report in own]
            refusals = [item for item in read if not isinstance(item, Report)]
            if refusals and not own and self._is_named(original):
                events = [_event(refusals[0].outcome, reason=refusals[0].reason)]
            found += [(_control_id(message), event) for event in events]
        return found

    def _is_named(self, message: bytes) -> bool:
        """Whether a message that gives no report has the accession anywhere in an order."""
        return any(self._whole.search(line[0]) for line in _ORDER_SEGMENT.finditer(message))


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


def _as_received(entry: tuple[Position, _Version]) -> tuple[datetime, Position]:
    source, version = entry
    return version.received or version.events[0]["time"], source


def _plain(version: _Version, settings: TraceSettings) -> dict[str, Any]:
    def shown(time: datetime | None) -> str | None:
        return time.astimezone(settings.timezone).isoformat(timespec="seconds") if time else None

    return {
        "received": shown(version.received),
        "control_id": version.control_id or None,
        "replay_of": version.replay_of or None,
        "events": [event | {"time": shown(event.get("time"))} for event in version.events],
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
        words = [event.get(key) for key in ("outcome", "status", "id", "reason", "detail")]
        words += [event.get("model") and f"model {event['model']}", place and f"to {place}"]
        words += [event.get("held_back") and "(held back by an open transaction)"]
        lines.append("  " + "  ".join(filter(None, [*words, event["time"]])))
    return "\n".join(lines)
