"""Writes a result as a FHIR R4 DiagnosticReport.

fhir.resources takes 4 ms for a report, so this builds plain dicts. The tests put every kind of
output through fhir.resources and HAPI's validator.
"""

import re
from binascii import b2a_base64
from functools import cache, lru_cache

import orjson
from orjson import Fragment

from radsect import sections
from radsect.formats import fhir_context
from radsect.formats.fhir_elements import BASE as BASE
from radsect.formats.fhir_elements import HL7, concept, fixed
from radsect.formats.fhir_elements import Json as Json
from radsect.oru import exams
from radsect.report import Coding, Embolism, ModelIdentity, Outcome, Report, Result
from radsect.sections import PULMONARY_ARTERIES, SECTIONS, Region
from radsect.sentence import Sentence, section_text

PROFILE = f"{BASE}/StructureDefinition/radsect-report"
SENTENCE_EXTENSION = f"{BASE}/StructureDefinition/sentence"
REVIEW_EXTENSION = f"{BASE}/StructureDefinition/review"
VERSION_TIME_EXTENSION = f"{BASE}/StructureDefinition/version-time"
EXAM_EXTENSION = f"{BASE}/StructureDefinition/exam"
PASSAGES_EXTENSION = f"{BASE}/StructureDefinition/passages"
CONFIDENCE_EXTENSION = f"{BASE}/StructureDefinition/confidence"
EVIDENCE_EXTENSION = f"{BASE}/StructureDefinition/evidence"
EMBOLISM_SYSTEM = f"{BASE}/CodeSystem/embolism"
SECTION_SYSTEM = f"{BASE}/CodeSystem/section"
TAG_SYSTEM = f"{BASE}/CodeSystem/tag"
MODEL_HASH_SYSTEM = f"{BASE}/model-sha256"

_LOINC = "http://loinc.org"
_CPT = "http://www.ama-assn.org/go/cpt"
_SNOMED = "http://snomed.info/sct"
_CODE_SYSTEMS = {
    **dict.fromkeys(("LN", "LOINC"), _LOINC),
    **dict.fromkeys(("SCT", "SNOMEDCT"), _SNOMED),
    **dict.fromkeys(exams.CPT_SYSTEMS, _CPT),
}
_CPT_CODE = re.compile(r"[0-9]{4}[0-9FTU]")
_OBSERVATION_STATUS = {"partial": "preliminary", "appended": "amended"}
_ANY_EXAM = "Radiology report"
NO_TEXT = "The message has no text."
SILENCE = "The findings do not mention the pulmonary arteries. This does not rule out embolism."

# In JSON: an escaped backslash, or a character that neither FHIR strings nor XHTML may hold.
_FORBIDDEN = re.compile(rb"(\\\\)|\\u00[01][0-9a-f]|\\[bf]|\xef\xbf[\xbe\xbf]")
_MAYBE_FORBIDDEN = re.compile(rb"\\[ubf]")


_CATEGORY = fixed([concept(_LOINC, "LP29684-5"), concept(f"{HL7}/v2-0074", "RAD")])
_SENTENCE_CODE = fixed({"text": "Sentence"})
_NOT_MENTIONED = fixed(concept(f"{HL7}/data-absent-reason", "unknown", text=SILENCE))
_MODEL_REFERENCE = fixed({"reference": "#model"})
_SECTION_CODES = {
    slug: fixed(concept(SECTION_SYSTEM, slug, text=title)) for slug, title in SECTIONS.items()
}
_EMBOLISM_CODE = fixed({"text": "What the report says about pulmonary embolism"})
_EMBOLISM_REFERENCE = fixed({"reference": "#embolism", "display": "Pulmonary embolism"})
_EMBOLISM_VALUES = {status: fixed(concept(EMBOLISM_SYSTEM, status)) for status in Embolism}
_SECTION_REFERENCES = {
    slug: fixed({"reference": f"#{slug}", "display": title}) for slug, title in SECTIONS.items()
}


def diagnostic_report(result: Result) -> bytes:
    """The whole DiagnosticReport of a published result."""
    return _resource(result, result.by_section(), whole=True)


def pulmonary_arteries_report(result: Result) -> bytes:
    """The DiagnosticReport, cut down to that section, the embolism status and the conclusion."""
    found = [sentence for sentence in result.sentences if PULMONARY_ARTERIES in sentence.sections]
    return _resource(result, {PULMONARY_ARTERIES: found}, whole=False)


def _resource(result: Result, filed: dict[str, list[Sentence]], whole: bool) -> bytes:
    report, exam = result.report, result.reading.exam
    assert report is not None
    resource: Json = {
        "resourceType": "DiagnosticReport",
        "id": report.id,
        "meta": _meta(
            result.outcome is Outcome.SECTIONED,
            bool(result.review),
            whole,
            report.context.confidentiality,
            bool(result.model and (filed or result.embolism)),
        ),
        "text": {"status": "generated", "div": _narrative(result, report, filed, whole)},
    }
    status = _OBSERVATION_STATUS.get(report.status, report.status)
    observations = [_observation(slug, own, status, exam.regions) for slug, own in filed.items()]
    references = [_SECTION_REFERENCES[slug] for slug in filed]
    if result.embolism:
        observations.append(_embolism(result, result.embolism, status))
        references.append(_EMBOLISM_REFERENCE)
    if observations and result.model:
        resource["contained"] = [*observations, _device(result.model)]
    extensions = [{"url": REVIEW_EXTENSION, "valueCode": reason} for reason in result.review]
    extensions.append({"url": EXAM_EXTENSION, "valueCode": exam.name})
    if whole and result.passages:
        ends = " ".join([f"{passage.role}:{passage.end}" for passage in result.passages])
        extensions.append({"url": PASSAGES_EXTENSION, "valueString": ends})
    if report.version_time:
        extensions.append({"url": VERSION_TIME_EXTENSION, "valueDateTime": report.version_time})
    resource["extension"] = extensions + fhir_context.extensions(report)
    resource |= fhir_context.elements(report)
    optional = {
        "status": report.status,
        "category": _CATEGORY,
        "code": _code(report.codes),
        "subject": report.patient_id and _subject(report),
        "effectiveDateTime": report.effective,
        "issued": report.issued,
        "result": references,
        "conclusion": result.conclusion,
        "presentedForm": whole and report.text and [_attachment(report.text)],
    }
    resource.update([(name, value) for name, value in optional.items() if value])
    return _printable(orjson.dumps(resource))


@lru_cache
def _meta(
    sectioned: bool,
    needs_review: bool,
    whole: bool,
    confidentiality: tuple[str, ...],
    has_model_output: bool,
) -> Fragment:
    tags = [
        {"system": system, "code": code}
        for system, code, applies in (
            (TAG_SYSTEM, "ai-sectioned", sectioned),
            (TAG_SYSTEM, "needs-review", needs_review),
            (f"{HL7}/v3-ObservationValue", "SUBSETTED", not whole),
        )
        if applies
    ]
    security = fhir_context.security_labels(confidentiality, has_model_output)
    meta = {"profile": [PROFILE], "security": security, "tag": tags}
    return fixed({name: value for name, value in meta.items() if value})


@lru_cache
def _device(model: ModelIdentity) -> Fragment:
    return fixed(
        {
            "resourceType": "Device",
            "id": "model",
            "identifier": [{"system": MODEL_HASH_SYSTEM, "value": model.sha256}],
            "deviceName": [{"name": "radsect", "type": "model-name"}],
            "version": [{"value": model.version}],
        }
    )


@lru_cache(maxsize=1024)
def _code(codes: tuple[Coding, ...]) -> Fragment:
    codings = []
    for code, display, system in codes:
        known = system if system in _CODE_SYSTEMS.values() else _CODE_SYSTEMS.get(system.upper())
        if known == _CPT and not _CPT_CODE.fullmatch(code):
            # "71275-26" is a code with a billing modifier.
            plain = exams.cpt_in(code)
            known, code = (_CPT, plain) if plain else (None, code)
        coding = {"system": known, "code": " ".join(code.split()), "display": display}
        if code:
            codings.append({name: value for name, value in coding.items() if value})
    text = next((display or " ".join(code.split()) for code, display, _ in codes), _ANY_EXAM)
    return fixed({"coding": codings, "text": text} if codings else {"text": text})


def _subject(report: Report) -> Json:
    identifier = fhir_context.identifier(report.patient_id, report.patient_system)
    if report.facility:
        identifier["assigner"] = {"display": report.facility}
    return {"type": "Patient", "identifier": identifier}


def _attachment(text: str) -> Json:
    data = b2a_base64(text.encode(), newline=False).decode()
    return {"contentType": "text/plain; charset=utf-8", "data": data}


def _observation(slug: str, sentences: list[Sentence], status: str, covered: Region) -> Json:
    observation: Json = {
        "resourceType": "Observation",
        "id": slug,
        "status": status,
        "code": _SECTION_CODES[slug],
        "device": _MODEL_REFERENCE,
    }
    if site := _body_site(slug, covered):
        observation["bodySite"] = site
    if sentences:
        observation["valueString"] = section_text(sentences)
        observation["component"] = [_component(sentence) for sentence in sentences]
    else:
        observation["dataAbsentReason"] = _NOT_MENTIONED
    return observation


@cache
def _body_site(slug: str, covered: Region) -> Fragment | None:
    code = sections.body_site(slug, covered)
    return fixed(concept(_SNOMED, code)) if code else None


def _component(sentence: Sentence) -> Json:
    details: list[Json] = [
        {"url": "start", "valueInteger": sentence.start},
        {"url": "end", "valueInteger": sentence.end},
        {"url": "confidence", "valueDecimal": sentence.confidence},
    ]
    if sentence.flags:
        details += [{"url": "flag", "valueCode": flag} for flag in sentence.flags]
    if sentence.heading:
        details.append({"url": "heading", "valueString": sentence.heading})
    return {
        "extension": [{"url": SENTENCE_EXTENSION, "extension": details}],
        "code": _SENTENCE_CODE,
        "valueString": sentence.text,
    }


def _embolism(result: Result, said: Embolism, status: str) -> Json:
    """It has no components, because 0.1.0's library reads every component as a sentence."""
    evidence = [
        {
            "url": EVIDENCE_EXTENSION,
            "extension": [
                {"url": "start", "valueInteger": sentence.start},
                {"url": "end", "valueInteger": sentence.end},
                {"url": "text", "valueString": section_text([sentence])},
            ],
        }
        for sentence in result.evidence
    ]
    confidence = {"url": CONFIDENCE_EXTENSION, "valueDecimal": result.embolism_confidence}
    return {
        "resourceType": "Observation",
        "id": "embolism",
        "extension": [confidence, *evidence],
        "status": status,
        "code": _EMBOLISM_CODE,
        "device": _MODEL_REFERENCE,
        "valueCodeableConcept": _EMBOLISM_VALUES[said],
    }


def _narrative(
    result: Result, report: Report, filed: dict[str, list[Sentence]], whole: bool
) -> str:
    blocks = [f"<p>Status: {report.status}</p>"]
    if result.embolism:
        blocks.append(f"<p>{embolism_line(result)}</p>")
    for slug, sentences in filed.items():
        said = section_text(sentences, with_flags=True) or SILENCE
        blocks.append(f"<h3>{SECTIONS[slug]}</h3><p>{_escaped(said)}</p>")
    if whole and result.outcome is Outcome.UNSECTIONED:
        blocks.append(f"<h3>Report</h3><p>{_escaped(report.text or NO_TEXT)}</p>")
    elif result.conclusion:
        blocks.append(f"<h3>Conclusion</h3><p>{_escaped(result.conclusion)}</p>")
    return f'<div xmlns="http://www.w3.org/1999/xhtml">{"".join(blocks)}</div>'


def embolism_line(result: Result) -> str:
    """The embolism status as every form for people shows it."""
    return f"Pulmonary embolism, as the report states it: {result.embolism}"


def _escaped(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace("\n", "<br/>")


def _printable(json: bytes) -> bytes:
    """Shows control characters as U+FFFD. `presentedForm` is base64, and keeps them as sent."""
    if not _MAYBE_FORBIDDEN.search(json) and b"\xef" not in json:
        return json
    return _FORBIDDEN.sub(lambda found: found[1] or "\ufffd".encode(), json)
