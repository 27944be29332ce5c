"""Reads a DiagnosticReport that radsect wrote back into a result."""

import base64

from radsect.context import Identifier
from radsect.exam import CHEST_CT, Exam, Modality
from radsect.formats import fhir, fhir_context
from radsect.formats.fhir_elements import Json
from radsect.formats.fhir_elements import values as values
from radsect.report import Coding, Embolism, ModelIdentity, Outcome, Reading, Report, Result, Review
from radsect.sections import SECTIONS
from radsect.sentence import Passage, Role, Sentence

_OF_THE_MESSAGE = (Review.UNREADABLE_TIME, Review.ATTACHMENT_LEFT_OUT, Review.PATIENT_CHANGED)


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
    tags = [tag["code"] for tag in resource.get("meta", {}).get("tag", [])]
    is_sectioned = "ai-sectioned" in tags
    # 0.1.0 named no exam, and sectioned only the chest.
    named = values(resource, fhir.EXAM_EXTENSION)
    exam = Exam.named(named[0]) if named else CHEST_CT if is_sectioned else Exam(Modality.OTHER)
    sentences = _sentences(contained)
    result = Result(
        Outcome.SECTIONED if is_sectioned else Outcome.UNSECTIONED,
        _report(resource, exam, review),
        sentences,
        resource.get("conclusion", ""),
        review,
        model,
        reading=Reading(exam, passages=_passages(resource)),
    )
    status = next((one for one in contained if one["id"] == "embolism"), None)
    return _with_embolism(result, status) if status else result


def _with_embolism(result: Result, observation: Json) -> Result:
    starts = [
        values(extension, "start")[0]
        for extension in observation["extension"]
        if extension["url"] == fhir.EVIDENCE_EXTENSION
    ]
    return result._replace(
        embolism=Embolism(observation["valueCodeableConcept"]["coding"][0]["code"]),
        embolism_confidence=float(values(observation, fhir.CONFIDENCE_EXTENSION)[0]),
        evidence=tuple(sentence for sentence in result.sentences if sentence.start in starts),
    )


def _passages(resource: Json) -> tuple[Passage, ...]:
    passages: list[Passage] = []
    for run in " ".join(values(resource, fhir.PASSAGES_EXTENSION)).split():
        role, _, end = run.partition(":")
        passages.append(Passage(passages[-1].end if passages else 0, int(end), Role(role)))
    return tuple(passages)


def _report(resource: Json, exam: Exam, review: tuple[str, ...]) -> Report:
    identifiers = resource.get("identifier", [])
    accession = fhir_context.typed(identifiers, "ACSN") or Identifier("")
    row: Json = next((x for x in identifiers if x.get("system") == fhir_context.ROW_ID_SYSTEM), {})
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
        accession=accession.value,
        effective=resource.get("effectiveDateTime", ""),
        issued=resource.get("issued", ""),
        version_time="".join(values(resource, fhir.VERSION_TIME_EXTENSION)),
        review=tuple(reason for reason in _OF_THE_MESSAGE if reason in review),
        row_id=row.get("value", ""),
        patient_system=patient.get("system", ""),
        accession_system=accession.system,
        context=fhir_context.context_of(resource),
    )


def _sentences(contained: list[Json]) -> tuple[Sentence, ...]:
    by_start: dict[int, Sentence] = {}
    for observation in contained:
        for component in observation.get("component", []):
            if observation["id"] not in SECTIONS:
                raise ValueError("the resource has a section that this radsect does not know")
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
