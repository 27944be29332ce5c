"""Tells radsect's elements of a stored report from those that others have added on the server."""

from collections.abc import Callable
from typing import Any

from radsect.formats import fhir, fhir_context
from radsect.formats.fhir import Json
from radsect.sections import SECTIONS

#: Each version writes these anew, whoever has changed them.
_WHOLLY_OURS = {
    *("resourceType", "id", "meta", "text", "status", "code", "subject"),
    *("effectiveDateTime", "effectivePeriod", "issued", "conclusion"),
}
#: These place a report in one patient's chart.
_OF_THE_CHART = ("encounter", "basedOn", "imagingStudy", "specimen", "media", "result")
_CONTAINED_IDS = {*SECTIONS, "embolism", "model"}
_REFERENCES = ("encounter", "basedOn", "imagingStudy", "performer", "resultsInterpreter")


def _is_our_reference(reference: Json) -> bool:
    """Ours name a type, and have a target only if they were linked by their identifier."""
    return "type" in reference and ("identifier" in reference or "reference" not in reference)


def _is_our_identifier(identifier: Json) -> bool:
    is_typed = any(fhir_context.typed([identifier], kind) for kind in ("ACSN", "PLAC", "FILL"))
    return is_typed or _is_our_url(identifier.get("system", ""))


def _is_our_url(url: str) -> bool:
    return url.startswith(f"{fhir.BASE}/")


def _codes(concept: Json) -> set[str]:
    return {coding.get("code") for coding in concept.get("coding", [])}


#: The elements that may hold both, and what shows that an item is ours.
_SHARED: dict[str, Callable[[Json], bool]] = {
    "extension": lambda one: _is_our_url(one["url"]),
    "identifier": _is_our_identifier,
    "contained": lambda one: one["id"] in _CONTAINED_IDS,
    "result": lambda one: one.get("reference", "").removeprefix("#") in _CONTAINED_IDS,
    "category": lambda one: _codes(one) in ({"LP29684-5"}, {"RAD"}),
    "presentedForm": lambda one: "data" in one and _is_utf8_text(one.get("contentType", "")),
    **dict.fromkeys(_REFERENCES, _is_our_reference),
}


def _is_utf8_text(content_type: str) -> bool:
    return content_type.replace(" ", "").lower() == "text/plain;charset=utf-8"


def items(resource: Json, name: str) -> list[Any]:
    """An element's items, whether or not it repeats."""
    found = resource.get(name, [])
    return found if isinstance(found, list) else [found]


def with_items(resource: Json, name: str, found: list[Any]) -> Json:
    """FHIR allows no empty list."""
    if not found:
        return {key: value for key, value in resource.items() if key != name}
    return resource | {name: found[-1] if name in ("subject", "encounter") else found}


def ours(stored: Json) -> Json:
    """The report without what others have added."""
    own = {name: value for name, value in stored.items() if name in _WHOLLY_OURS}
    for name, is_ours in _SHARED.items():
        own = with_items(own, name, [one for one in items(stored, name) if is_ours(one)])
    return own


def with_edits_of_others(report: Json, stored: Json) -> Json:
    """A new version, with all that others have added to the one before it."""
    if not stored:
        return report
    is_same_chart = _is_same_patient(report, stored)
    left_behind = () if is_same_chart else _OF_THE_CHART
    for name, value in stored.items():
        if name.removeprefix("_") in _WHOLLY_OURS or name in left_behind:
            continue
        if name not in _SHARED:
            report = {name: value} | report
            continue
        own = [_with_target(one, items(stored, name)) for one in items(report, name)]
        theirs = [one for one in items(stored, name) if not (_SHARED[name](one) or one in own)]
        report = with_items(report, name, own + theirs)
    if is_same_chart and "reference" in stored.get("subject", {}):
        subject = report.get("subject", {}) | {"reference": stored["subject"]["reference"]}
        report = report | {"subject": subject}
    return report | {"meta": _meta(report["meta"], stored["meta"])}


def _is_same_patient(report: Json, stored: Json) -> bool:
    new, old = (one.get("subject", {}).get("identifier", {}) for one in (report, stored))
    systems = {new.get("system"), old.get("system")} - {None}
    return new.get("value") == old.get("value") and len(systems) < 2


def _with_target(own: Json, stored: list[Json]) -> Json:
    """A reference keeps the target that it was given, by the sink or by anyone else."""
    for earlier in stored:
        logical = {name: value for name, value in earlier.items() if name != "reference"}
        if logical == own:
            return earlier
    return own


def _meta(own: Json, stored: Json) -> Json:
    """No security label is ever removed, since a person may have set it."""
    theirs = {
        "profile": [url for url in stored["profile"] if not _is_our_url(url)],
        "tag": [one for one in stored.get("tag", []) if not _is_our_url(one.get("system", ""))],
        "security": stored.get("security", []),
        "extension": stored.get("extension", []),
    }
    for name, found in theirs.items():
        kept = [one for one in items(own, name) if _bare(one) not in map(_bare, found)]
        own = with_items(own, name, kept + found)
    return own


def _bare(label: Json | str) -> object:
    return label if isinstance(label, str) else (label.get("system"), label.get("code"))
