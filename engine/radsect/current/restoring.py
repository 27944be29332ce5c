"""Merges with a report that survives only as a FHIR resource, because topics expire."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from radsect.current import merge
from radsect.current.versions import instant, report_of
from radsect.formats import fhir, fhir_reader
from radsect.formats.fhir import Json
from radsect.report import Change, Part, Report, Result, Review
from radsect.sentence import Flag, Role

#: 0.1.0's sink listed the messages that it had merged into a resource.
_MERGED_EXTENSION = f"{fhir.BASE}/StructureDefinition/merged-version"
_OF_THE_HISTORY = (Review.PATIENT_CHANGED, Review.UNSIGNED_CHANGE)
_PARTS = {role: Part(role) for role in (Role.FINDINGS, Role.IMPRESSION, Role.ADDENDUM)}


def merged(
    stored: Json, incoming: Json, read: Callable[[Sequence[Report]], list[Result]]
) -> Result:
    """A `report-missing` record, merged with the copy that a FHIR server still has.

    A resource does not hold all that the merge needs, so `read` reads both texts again.
    """
    old, new = fhir_reader.result_of(stored), fhir_reader.result_of(incoming)
    later = _as_sent(incoming, new)
    # Its report was missing, so it was no whole report, and it came after the one that is stored.
    change = Change.ADDS if later.status == "appended" else Change.NONE
    earlier = _as_sent(stored, old)._replace(version_time="")
    first, second = read([earlier, later._replace(change=change)])
    if not (first.published and second.published):
        raise ValueError("the resource's text is past a limit")
    both = [_as_published(old, first), _as_published(new, second)]
    review = {reason for reason in _OF_THE_HISTORY if reason in old.review}
    result = merge.in_this_order(both, report_of(old).id, review).result
    time = max(report_of(old).version_time, report_of(new).version_time, key=instant)
    return result._replace(report=report_of(result)._replace(version_time=time))


def _as_sent(resource: Json, result: Result) -> Report:
    marks = [(one.start, _PARTS.get(one.role, Part.BODY)) for one in result.passages]
    listed = [one for one in resource.get("extension", []) if one["url"] == _MERGED_EXTENSION]
    marks += [
        (start, Part.ADDENDUM)
        for one in listed
        for start in fhir_reader.values(one, "start")
        if start
    ]
    changes = [
        mark for before, mark in pairwise([(0, Part.BODY), *marks]) if mark[1] is not before[1]
    ]
    return report_of(result)._replace(marks=tuple(changes), review=())


def _as_published(published: Result, reread: Result) -> Result:
    """Only the resource knows what was never signed. And no sentence of it may be lost."""
    unsigned = {one.end for one in published.sentences if Flag.UNSIGNED in one.flags}
    statements = [
        one._replace(flags=(*one.flags, Flag.UNSIGNED)) if one.end in unsigned else one
        for one in reread.reading.statements
    ]
    statements += [
        one
        for one in published.sentences
        if not any(read.start < one.end and one.start < read.end for read in statements)
    ]
    statements.sort(key=lambda one: one.start)
    review = tuple(reason for reason in reread.reading.review if reason in published.review)
    reading = reread.reading._replace(statements=tuple(statements), review=review)
    return reread._replace(reading=reading)
