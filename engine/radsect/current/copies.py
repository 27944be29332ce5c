"""A report as a FHIR resource holds it, and the messages that can be had from it again."""

import math
from itertools import pairwise
from typing import NamedTuple

from radsect.current import listing
from radsect.current.listing import Entry
from radsect.current.standing import Effect
from radsect.current.versions import instant, report_of
from radsect.exam import Exam, Modality
from radsect.formats import fhir, fhir_reader
from radsect.formats.fhir import Json
from radsect.oru import exams
from radsect.report import Change, Part, Report, Result, Review
from radsect.sentence import Flag, Role, Sentence
from radsect.text import headings

#: Release 0.1.0's sink listed the messages that it had merged in these.
MERGED_EXTENSION = f"{fhir.BASE}/StructureDefinition/merged-version"

_PARTS = {
    role: Part(role)
    for role in (Role.FINDINGS, Role.IMPRESSION, Role.ADDENDUM, Role.HISTORY, Role.QUOTED)
}


class Copy(NamedTuple):
    result: Result
    #: Its messages, the oldest first. There is at least one.
    entries: list[Entry]

    @classmethod
    def of(cls, resource: Json, listed: str = "") -> "Copy":
        """`listed` is from `listing.encode`. Without it, the resource is one message."""
        result = fhir_reader.result_of(resource)
        if not fhir_reader.values(resource, fhir.EXAM_EXTENSION):
            return _of_first_release(resource, result)
        return cls(result, listing.decode(listed) or [listing.whole(report_of(result))])

    @property
    def report(self) -> Report:
        return report_of(self.result)

    @property
    def digests(self) -> set[str]:
        return {entry.digest for entry in self.entries}

    @property
    def withdrawn_addenda(self) -> set[str]:
        """The digests of the messages that withdrew one."""
        return {one.digest for one in self.entries if one.effect is Effect.WITHDREW_ADDENDUM}

    def has_seen(self, other: "Copy") -> bool:
        """Whether its merge knew all the other's messages, and took no repeat for the first."""
        times = {entry.digest: instant(entry.time) for entry in self.entries}
        return all(times.get(one.digest, math.inf) <= instant(one.time) for one in other.entries)

    def has_all(self, entry: Entry) -> bool:
        """Whether a message's text stands as it was sent."""
        return listing.digest(self.message(entry)) == entry.digest

    def message(self, entry: Entry) -> Report:
        """As far as the resource still has it. Its marks give each passage the role that it had."""
        text = self.report.text[entry.start : entry.end]
        # The merge made an addendum of whatever it appended, such as an impression alone.
        is_recast = entry.effect is Effect.APPENDED and headings.main_parts(text)
        return self.report._replace(
            text=text,
            marks=() if is_recast else self._marks(entry),
            status=entry.status,
            change=entry.change,
            version_time=entry.time,
            document=entry.document,
            parent_document=entry.document,
            review=(),
        )

    def sentences(self, entry: Entry) -> list[Sentence]:
        """Those of one message that were published, with offsets into its own text."""
        return [
            one._replace(start=one.start - entry.start, end=one.end - entry.start)
            for one in self.result.sentences
            if entry.start <= one.start and one.end <= entry.end
        ]

    def _marks(self, entry: Entry) -> tuple[tuple[int, Part], ...]:
        marks = [
            (max(0, start - entry.start), _PARTS.get(role, Part.BODY))
            for start, end, role in self.result.passages
            if start < entry.end and entry.start < end and role is not Role.FURNITURE
        ]
        pairs = pairwise([(0, Part.BODY), *marks])
        return tuple(mark for before, mark in pairs if mark[1] is not before[1])


def _of_first_release(resource: Json, result: Result) -> Copy:
    """Release 0.1.0 named no exam and no change, and had a list of its own."""
    report = report_of(result)
    report = report._replace(exam=_exam(report))
    merged = [one for one in resource.get("extension", []) if one["url"] == MERGED_EXTENSION]
    copy = Copy(result._replace(report=report), [_merged(one, report) for one in merged])
    entries = [_with_change(entry, copy) for entry in copy.entries or [listing.whole(report)]]
    return copy._replace(entries=entries)


def _exam(report: Report) -> Exam:
    coded = exams.classify(report.codes)
    if report.exam.modality is Modality.CT and not coded.is_chest_ct:
        return report.exam  # The site's own codes, or the text, showed a CT of the chest.
    return coded


def _merged(extension: Json, report: Report) -> Entry:
    (status,) = fhir_reader.values(extension, "status")
    (start,) = fhir_reader.values(extension, "start")
    (end,) = fhir_reader.values(extension, "end")
    time = "".join(fhir_reader.values(extension, "time"))
    sent = report._replace(text=report.text[start:end], status=status, version_time=time)
    return listing.whole(sent)._replace(start=start, end=end)


def _with_change(entry: Entry, copy: Copy) -> Entry:
    """OBR-25 A and R both gave `partial`. On an addendum it is taken for A."""
    is_addendum = any(Flag.ADDENDUM in one.flags for one in copy.sentences(entry)) or (
        Review.ADDENDUM in copy.result.review and not copy.entries
    )
    adds = entry.status == "appended" or (entry.status == "partial" and is_addendum)
    return entry._replace(change=Change.ADDS) if adds else entry
