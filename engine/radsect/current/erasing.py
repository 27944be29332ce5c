"""Takes reports out of a family for good. What stays behind is hashes."""

from collections.abc import Collection
from typing import NamedTuple

from radsect.current import identity
from radsect.current.family import Family
from radsect.current.versions import report_of
from radsect.oru.reports import report_id
from radsect.report import Report, Result

_DATE_LENGTH = len("2026-03-04")


class Erasure(NamedTuple):
    """What to erase from one family."""

    marks: frozenset[str]
    #: Reports that were published, even if the family has never held them.
    ids: frozenset[str]


def mark(report: Report) -> str:
    """A hash that a message has again when it is replayed, and that no later exam has."""
    number = report.accession or report.id
    day = report.effective[:_DATE_LENGTH]
    exam = [one.code or one.display for one in report.codes[:1]]
    return report_id("erased", report.facility, report.patient_id, number, day, *exam)


def is_erased(version: Result, marks: Collection[str]) -> bool:
    return bool(marks) and mark(report_of(version)) in marks


def erase(family: Family, erasure: Erasure) -> tuple[Family, list[str]]:
    """The rest of the family, and the ids to delete. A report goes whole, or not at all."""
    hit = [
        group
        for group in identity.groups(family.versions)
        if any(one.published and is_erased(one, erasure.marks) for one in group.versions)
    ]
    # An order's cancellation may belong to several reports, and is no part of one that stays.
    gone = [version for group in hit for version in group.versions if version.published]
    kept = [
        version
        for version in family.versions
        if not is_erased(version, erasure.marks) and not any(version is one for one in gone)
    ]
    standing = {group.id for group in identity.groups(kept)}
    ids = {*erasure.ids, *[group.id for group in hit], *[report_of(one).id for one in gone]}
    ids |= set() if standing else family.published.keys()
    ids -= standing
    published = {name: facts for name, facts in family.published.items() if name not in ids}
    return Family(kept, published), sorted(ids)
