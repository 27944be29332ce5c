"""Reads a DiagnosticReport that radsect wrote back into a result."""

import base64
from typing import Any

from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.report import Coding, Exam, ModelIdentity, Outcome, Report, Result, Sentence


def result_of(resource: Json) -> Result:
    """The result that `fhir.diagnostic_report` would write as this resource.

    A sentence's sections come in reading order, because the resource does not rank them.
    """
    contained = resource.get("contained", [])
    review = tuple(values(resource, fhir.REVIEW_EXTENSION))
    model = next(
        (
            ModelIdentity(device["version"][0]["value"], device["identifier"][0]["value"])
            for device in contained
            if device["resourceType"] == "Device"
        ),
        None,
    )
    exam = Exam.UNKNOWN if "unknown-exam" in review else Exam.CHEST_CT
    return Result(
        Outcome.SECTIONED if model else Outcome.UNSECTIONED,
        _report(resource, exam if model else Exam.OTHER_IMAGING, "unreadable-time" in review),
        _sentences(contained),
        resource.get("conclusion", ""),
        review,
        model,
    )


def values(element: Json, url: str) -> list[Any]:
    """The values of an element's extensions of one kind."""
    return [
        value
        for extension in element.get("extension", [])
        if extension["url"] == url
        for name, value in extension.items()
        if name.startswith("value")
    ]


def _report(resource: Json, exam: Exam, unreadable_time: bool) -> Report:
    identifiers = resource.get("identifier", [])
    accession: Json = next((found for found in identifiers if "type" in found), {})
    row: Json = next((found for found in identifiers if "type" not in found), {})
    patient = resource.get("subject", {}).get("identifier", {})
    codings = resource["code"].get("coding") or [{"display": resource["code"]["text"]}]
    attachments = resource.get("presentedForm", [])
    return Report(
        id=resource["id"],
        text=base64.b64decode(attachments[0]["data"]).decode() if attachments else "",
        exam=exam,
        status=resource["status"],
        codes=tuple(Coding(*(found.get(key, "") for key in Coding._fields)) for found in codings),
        facility=patient.get("assigner", {}).get("display", ""),
        patient_id=patient.get("value", ""),
        accession=accession.get("value", ""),
        effective=resource.get("effectiveDateTime", ""),
        issued=resource.get("issued", ""),
        version_time="".join(values(resource, fhir.VERSION_TIME_EXTENSION)),
        unreadable_time=unreadable_time,
        row_id=row.get("value", ""),
        patient_system=patient.get("system", ""),
        accession_system=accession.get("system", ""),
    )


def _sentences(contained: list[Json]) -> tuple[Sentence, ...]:
    by_start: dict[int, Sentence] = {}
    for observation in contained:
        for component in observation.get("component", []):
            details = component["extension"][0]
            (start,), (end,) = values(details, "start"), values(details, "end")
            earlier = by_start[start].sections if start in by_start else ()
            by_start[start] = Sentence(
                component["valueString"],
                start,
                end,
                (*earlier, observation["id"]),
                float(values(details, "confidence")[0]),
                tuple(values(details, "flag")),
                "".join(values(details, "heading")),
            )
    return tuple(by_start[start] for start in sorted(by_start))
