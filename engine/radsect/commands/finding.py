"""Looks through the topics for one patient's or one accession's reports."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from radsect.current import identity
from radsect.current.versions import report_of
from radsect.kafka import reports, scans, topics, versions
from radsect.kafka.record import Record
from radsect.kafka.settings import KafkaSettings
from radsect.kafka.versions import Key, Kind, Stored
from radsect.report import Report, Result

_ORDER_SEGMENT = re.compile(rb"(?:OBR|ORC|TXA)[^\w\s][^\r\n]*", re.IGNORECASE)
_PATIENT_SEGMENT = re.compile(rb"PID[^\w\s][^\r\n]*", re.IGNORECASE)


class Wanted(NamedTuple):
    """Just one of the accession and the patient is given. Without a facility, any will do."""

    accession: str = ""
    patient: str = ""
    facility: str | None = None

    @classmethod
    def given(
        cls, accession: str | None, patient: str | None, facility: str | None = None
    ) -> "Wanted":
        wanted = cls((accession or "").strip(), (patient or "").strip(), facility)
        if (accession is None) == (patient is None) or not wanted.number:
            raise click.UsageError("Give an accession or a patient id, and not both.")
        return wanted

    @property
    def number(self) -> str:
        return self.accession or self.patient

    @property
    def clue(self) -> bytes:
        """What any record about it holds, whatever its escapes and character set."""
        found: list[bytes] = re.findall(rb"[A-Za-z0-9]*", self.number.encode())
        return max(found, key=len)

    def matches(self, report: Report) -> bool:
        is_own = self.facility is None or self.facility.upper() == report.facility.upper()
        return is_own and self.number == (report.accession if self.accession else report.patient_id)

    def is_named_in(self, message: bytes) -> bool:
        """For a message that gives no report: whether the number is anywhere in its segment."""
        whole = re.compile(rb"(?<![\w.-])%s(?![\w.-])" % re.escape(self.number.encode()))
        segments = _ORDER_SEGMENT if self.accession else _PATIENT_SEGMENT
        return any(whole.search(line[0]) for line in segments.finditer(message))


def resources(
    settings: KafkaSettings, names: Iterable[str], wanted: Wanted
) -> Iterator[tuple[Record, Result]]:
    """The records of these topics that hold a wanted DiagnosticReport."""
    clue = wanted.clue
    for record in scans.scan(settings, topics.existing(settings, names)):
        found = clue in (record.value or b"") and reports.parse(record)
        if found and wanted.matches(report_of(found.result)):
            yield record, found.result


def families(settings: KafkaSettings, wanted: Wanted, seen: Iterable[Report]) -> dict[str, Stored]:
    """The families that hold a wanted version, and those of the reports seen elsewhere."""
    if not topics.existing(settings, [settings.versions_topic]):
        return {}
    names, clue = set(map(identity.family_key, seen)), wanted.clue
    for record in scans.scan(settings, [settings.versions_topic]):
        key = Key.of(record) if clue in (record.value or b"") else None
        if key and key.kind in (Kind.VERSION, Kind.KEPT):
            with suppress(*reports.MISSHAPEN):  # The merge makes a dead letter of it.
                if wanted.matches(report_of(versions.version_in(record))):
                    names.add(key.family)
    return versions.read(settings, names)
