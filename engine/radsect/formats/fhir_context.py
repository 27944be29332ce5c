"""A report's identifiers and context as elements of its DiagnosticReport, and back.

HL7's v2-to-FHIR mapping puts some of these on a ServiceRequest or an Encounter. Those belong to
the hospital's server, so the report refers to them by identifier, and has the values as extensions.
"""

from functools import lru_cache
from typing import Any

from orjson import Fragment

from radsect.context import Clinician, Context, Identifier, Interpretation
from radsect.formats.fhir_elements import BASE, HL7, Json, concept, fixed, values
from radsect.report import Report

ORDERING_PROVIDER_EXTENSION = f"{BASE}/StructureDefinition/ordering-provider"
CALLBACK_EXTENSION = f"{BASE}/StructureDefinition/callback"
PRIORITY_EXTENSION = f"{BASE}/StructureDefinition/priority"
INTERPRETATION_EXTENSION = f"{BASE}/StructureDefinition/interpretation"
PATIENT_CLASS_EXTENSION = f"{BASE}/StructureDefinition/patient-class"
LOCATION_EXTENSION = f"{BASE}/StructureDefinition/location"
ROW_ID_SYSTEM = f"{BASE}/row-id"

_DICOM_SYSTEM, _OID_PREFIX = "urn:dicom:uid", "urn:oid:"
_TYPES = {code: fixed(concept(f"{HL7}/v2-0203", code)) for code in ("ACSN", "PLAC", "FILL", "VN")}
_TECHNOLOGIST = {
    "url": "http://hl7.org/fhir/StructureDefinition/event-performerFunction",
    "valueCodeableConcept": concept(f"{HL7}/v3-ParticipationType", "SPRF"),
}


def _codings(system: str, **codes: str) -> dict[str, Json]:
    return {sent: {"system": f"{HL7}/{system}", "code": code} for sent, code in codes.items()}


# A code that is in neither table is a local one, and is kept without a system.
_PATIENT_CLASSES = {
    **_codings("v3-ActCode", E="EMER", I="IMP", O="AMB", P="PRENC"),
    **_codings("v2-0004", R="R", B="B", C="C", N="N", U="U"),
}
_CONFIDENTIALITY = {
    **_codings("v3-Confidentiality", V="V", R="R", N="N", PSY="PSY", HIV="HIV", AID="HIV"),
    **_codings("v3-ActCode", EMP="EMP", ETH="ETHUD"),
    **_codings("v2-0177", U="U", UWM="UWM", VIP="VIP"),
}
_AI_ASSERTED = {"system": f"{HL7}/v3-ObservationValue", "code": "AIAST"}


def security_labels(confidentiality: tuple[str, ...], has_model_output: bool) -> list[Json]:
    labels = [_CONFIDENTIALITY.get(code, {"code": code}) for code in confidentiality]
    return [*labels, _AI_ASSERTED] if has_model_output else labels


def identifier(value: str, system: str, kind: str = "") -> Json:
    written = {"system": system, "value": value} if system else {"value": value}
    return {"type": _TYPES[kind], **written} if kind else written


def elements(report: Report) -> Json:
    """The identifiers and references that the report has."""
    context = report.context
    numbers = (("PLAC", context.placer), ("FILL", context.filler))
    orders = [identifier(*number, kind) for kind, number in numbers if number]
    found: Json = {}
    identifiers = []
    # 0.1.0's library takes the first identifier with a type for the accession.
    if report.accession:
        identifiers = [identifier(report.accession, report.accession_system, "ACSN"), *orders]
    if report.row_id:
        identifiers.append(identifier(report.row_id, ROW_ID_SYSTEM))
    if identifiers:
        found["identifier"] = identifiers
    if orders:
        # Both numbers name one order, and only a number with a system can be looked up.
        number = orders[0] if "system" in orders[0] or "system" not in orders[-1] else orders[-1]
        found["basedOn"] = [{"type": "ServiceRequest", "identifier": number}]
    if context.visit:
        found["encounter"] = {"type": "Encounter", "identifier": identifier(*context.visit, "VN")}
    if context.technologist:
        found["performer"] = [_practitioner(context.technologist, is_technologist=True)]
    if context.radiologists:
        found["resultsInterpreter"] = [_practitioner(one) for one in context.radiologists]
    if context.study_uids:
        found["imagingStudy"] = [
            {"type": "ImagingStudy", "identifier": identifier(_OID_PREFIX + uid, _DICOM_SYSTEM)}
            for uid in context.study_uids
        ]
    return found


def extensions(report: Report) -> list[Json]:
    context = report.context
    found: list[Json] = []
    if flag := report.interpretation:
        found.append({"url": INTERPRETATION_EXTENSION, "valueCode": flag})
    if context.priority:
        found.append({"url": PRIORITY_EXTENSION, "valueCode": context.priority})
    if context.ordering_provider:
        provider = _practitioner(context.ordering_provider)
        found.append({"url": ORDERING_PROVIDER_EXTENSION, "valueReference": provider})
    if context.callback:
        telephone = {"system": "phone", "value": context.callback}
        found.append({"url": CALLBACK_EXTENSION, "valueContactPoint": telephone})
    if context.patient_class:
        coding = _PATIENT_CLASSES.get(context.patient_class, {"code": context.patient_class})
        found.append({"url": PATIENT_CLASS_EXTENSION, "valueCoding": coding})
    if context.location:
        found.append({"url": LOCATION_EXTENSION, "valueString": context.location})
    return found


@lru_cache(maxsize=4096)
def _practitioner(clinician: Clinician, is_technologist: bool = False) -> Fragment:
    reference: Json = {"extension": [_TECHNOLOGIST]} if is_technologist else {}
    reference["type"] = "Practitioner"
    if clinician.id:
        reference["identifier"] = identifier(clinician.id, clinician.system)
    if clinician.name:
        reference["display"] = clinician.name
    return fixed(reference)


def typed(identifiers: list[Json], kind: str) -> Identifier | None:
    """The first of these identifiers that has this code of HL7 table 0203 as its type."""
    for one in identifiers:
        if any(coding.get("code") == kind for coding in one.get("type", {}).get("coding", [])):
            return Identifier(one.get("value", ""), one.get("system", ""))
    return None


def context_of(resource: Json) -> Context:
    """Undoes the rest of this module. What others have added on a server is passed over."""

    def first(url: str, default: Any) -> Any:
        return next(iter(values(resource, url)), default)

    def referred(references: list[Json]) -> list[Json]:
        return [one["identifier"] for one in references if "identifier" in one]

    orders = [*resource.get("identifier", []), *referred(resource.get("basedOn", []))]
    performers = resource.get("performer", [])
    technologists = [one for one in performers if _TECHNOLOGIST in one.get("extension", [])]
    studies = referred(resource.get("imagingStudy", []))
    flag = first(INTERPRETATION_EXTENSION, None)
    labels = [_sent(one, _CONFIDENTIALITY) for one in resource.get("meta", {}).get("security", [])]
    return Context(
        radiologists=tuple(filter(None, map(_clinician, resource.get("resultsInterpreter", [])))),
        technologist=_clinician(technologists[0]) if technologists else None,
        ordering_provider=_clinician(first(ORDERING_PROVIDER_EXTENSION, {})),
        callback=first(CALLBACK_EXTENSION, {}).get("value", ""),
        priority=first(PRIORITY_EXTENSION, ""),
        interpretation=Interpretation(flag) if flag else None,
        visit=typed(referred([resource.get("encounter", {})]), "VN"),
        patient_class=_sent(first(PATIENT_CLASS_EXTENSION, {}), _PATIENT_CLASSES),
        location=first(LOCATION_EXTENSION, ""),
        placer=typed(orders, "PLAC"),
        filler=typed(orders, "FILL"),
        study_uids=tuple(
            one["value"].removeprefix(_OID_PREFIX)
            for one in studies
            if one.get("system") == _DICOM_SYSTEM
        ),
        confidentiality=tuple(filter(None, labels)),
    )


def _clinician(reference: Json) -> Clinician | None:
    name, number = reference.get("display", ""), reference.get("identifier", {})
    found = Clinician(name, number.get("value", ""), number.get("system", ""))
    return found if any(found) else None


def _sent(coding: Json, table: dict[str, Json]) -> str:
    """The HL7 v2 code that gave a coding, or "" if none did."""
    if "system" not in coding:
        return str(coding.get("code", ""))
    bare = {"system": coding["system"], "code": coding.get("code")}
    return next((sent for sent, written in table.items() if written == bare), "")
