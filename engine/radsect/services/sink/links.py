"""Gives a report's logical references their targets, so that it is found in the patient's chart."""

from collections.abc import Iterator
from enum import StrEnum

from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.services.sink.directory import PATIENT, Directory, Key, Match
from radsect.services.sink.elements import items, with_items

#: On a report whose patient may yet be found. It is the sink's only note of those.
UNLINKED_TAG = {"system": fhir.TAG_SYSTEM, "code": "unlinked"}

#: The patient's own resources, by the element that refers to them.
_KINDS = {"encounter": "Encounter", "basedOn": "ServiceRequest", "imagingStudy": "ImagingStudy"}
# US Core requires the exam's time, or the reason why there is none.
_ABSENT_REASON = "http://hl7.org/fhir/StructureDefinition/data-absent-reason"
_NOT_KNOWN = {"extension": [{"url": _ABSENT_REASON, "valueCode": "unknown"}]}


class Linked(StrEnum):
    """Whether a report has its patient, or why not. These codes appear in metrics."""

    LINKED = "linked"
    NO_SYSTEM = "no-system"
    NO_MATCH = "no-match"
    SEVERAL_MATCHES = "several-matches"
    SEARCH_FAILED = "search-failed"


def patient_key(report: Json) -> Key | None:
    return _key(PATIENT, report.get("subject", {}))


def keys(report: Json) -> Iterator[Key]:
    """All that `linked` may look up."""
    if patient := patient_key(report):
        yield patient
        for name, kind in _KINDS.items():
            yield from filter(None, [_key(kind, one) for one in items(report, name)])


def linked(report: Json, directory: Directory) -> tuple[Json, Linked]:
    """The report with a target for each reference that has just one. No target is changed."""
    subject = report.get("subject", {})
    if "reference" not in subject:
        if not (key := patient_key(report)):
            return report, Linked.NO_SYSTEM
        matches = directory.find(key)
        if not matches or len(matches) > 1:
            return _tagged(report, is_unlinked=True), _why_not(matches)
        subject = subject | {"reference": matches[0].reference}
    report = report | {"subject": subject}
    if "effectiveDateTime" not in report:
        report["_effectiveDateTime"] = _NOT_KNOWN
    for name, kind in _KINDS.items():
        found = [_linked(one, kind, subject["reference"], directory) for one in items(report, name)]
        report = with_items(report, name, found)
    return _tagged(report, is_unlinked=False), Linked.LINKED


def targets(report: Json) -> list[object]:
    """What `linked` can change."""
    references = [one for name in ("subject", *_KINDS) for one in items(report, name)]
    return [_has_tag(report), *[one.get("reference") for one in references]]


def _why_not(matches: list[Match] | None) -> Linked:
    if matches is None:
        return Linked.SEARCH_FAILED
    return Linked.SEVERAL_MATCHES if matches else Linked.NO_MATCH


def _linked(reference: Json, kind: str, patient: str, directory: Directory) -> Json:
    if not (key := _key(kind, reference)):
        return reference
    # A number that was mistyped must not lead into another patient's chart.
    own = [one for one in directory.find(key) or [] if _is_same(one.subject, patient)]
    return reference | {"reference": own[0].reference} if len(own) == 1 else reference


def _is_same(one: str, other: str) -> bool:
    """Either reference may be absolute, or name a version."""
    return len({tuple(x.partition("/_history/")[0].split("/")[-2:]) for x in (one, other)}) == 1


def _key(kind: str, reference: Json) -> Key | None:
    """A value alone is never looked up: two hospitals give out the same numbers."""
    identifier = reference.get("identifier", {})
    system, value = identifier.get("system"), identifier.get("value")
    is_whole = isinstance(system, str) and isinstance(value, str) and system and value
    return Key(kind, system, value) if is_whole and "reference" not in reference else None


def _is_the_tag(tag: Json) -> bool:
    return UNLINKED_TAG.items() <= tag.items()


def _has_tag(report: Json) -> bool:
    return any(map(_is_the_tag, items(report["meta"], "tag")))


def _tagged(report: Json, is_unlinked: bool) -> Json:
    tags = [tag for tag in items(report["meta"], "tag") if not _is_the_tag(tag)]
    tags += [UNLINKED_TAG] if is_unlinked else []
    return report | {"meta": with_items(report["meta"], "tag", tags)}
