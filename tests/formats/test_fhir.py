"""Every kind of output, through fhir.resources and through HAPI's validator with our profile."""

from typing import get_args

import orjson
import pytest

import radsect
from radsect.current import resources as versions
from radsect.formats import fhir, fhir_reader
from radsect.report import REVIEW_REASONS, PlainText, Status
from radsect.sections import SECTIONS
from radsect.sentence import FLAGS, Sentence
from tests.hapi import drivers
from tests.support import messages, resources
from tests.support.messages import REPORT, oru
from tests.support.resources import ADDENDUM, CLEAR

HEAD_CT = "70450^CT HEAD^C4"
MARKUP = 'FINDINGS:\nA <b>nodule</b> & "cyst" <script>alert(1)</script> ]]> &amp; <!-- of <5 mm.'
CONTROLS = "FINDINGS:\nThe lungs\x00\x01\x08 are\x1b clear \ufffe\uffff\x7f\x85 in C:\\u0001\\b."
INPUTS = {
    "sectioned": oru(f22="20260304101500.1234-0500"),
    "unsectioned": oru(f4=HEAD_CT),
    "no text": oru("", status="X"),
    "unsectioned, no text": oru("", status="X", f4=HEAD_CT),
    "addendum": oru(f"{REPORT}\n\n{ADDENDUM}", status="C"),
    "addendum only": oru(ADDENDUM),
    "impression only": oru("IMPRESSION:\nNo pulmonary embolism."),
    "silent on the arteries": oru("FINDINGS:\nLungs: Clear.\nBones: Normal."),
    "plain text": REPORT,
    "row id": PlainText(REPORT, "row 7/é"),
    "row id with spaces": PlainText(REPORT, " 7\t"),
    "markup": MARKUP,
    "unsectioned markup": oru(MARKUP, f4=HEAD_CT),
    "control characters": CONTROLS,
    "control characters in fields": oru(accession="A\x01", patient="P\x02", f4="X\x03^CT\x04"),
    "beyond ASCII": "FINDINGS:\nLes poumons sont clairs, ≤ 3 µm 🫁.\u2028Both lungs are clear.",
    "date only": oru(f7="20260304", f22="20260305"),
    "year only": oru(f7="2026"),
    "no time": messages.message(messages.msh(f7=""), messages.obr(f7=""), *messages.lines()),
    "unreadable time": oru(f7="20261399"),
    "no accession or patient": oru(accession="", patient=""),
    **{
        f"OBR-4 {exam}": oru(f4=exam)
        for exam in (
            "",
            "^CT CHEST",
            "CTPA",
            "CT  CHEST W^ ^LOCAL",
            " ^ ^LN",
            "71275^CTA CHEST^CPT^79077-4^Whatever^LN",
            "not-a-code^CT chest^LN",
            "241540006^CT of chest^SCT",
            "CT<1>^CT chest \\T\\ abdomen^http://loinc.org",
        )
    },
}


@pytest.fixture(scope="module")
def hapi_errors():
    with drivers.validator() as errors:
        yield errors


def assert_valid(resource, hapi_errors):
    assert radsect.read_report(resource).id.startswith("rs-")
    assert hapi_errors(resource) == []


def assert_outputs_valid(result, hapi_errors):
    assert_valid(fhir.diagnostic_report(result), hapi_errors)
    if result.outcome == "sectioned":
        assert_valid(fhir.pulmonary_arteries_report(result), hapi_errors)


def convert(engine, sent):
    ((result,),) = engine._pipeline.process([PlainText(sent) if isinstance(sent, str) else sent])
    return result


@pytest.mark.parametrize("kind", INPUTS)
def test_each_kind_of_report_and_its_subset_conform(engine, hapi_errors, kind):
    assert_outputs_valid(convert(engine, INPUTS[kind]), hapi_errors)


@pytest.mark.parametrize("status", get_args(Status))
def test_each_status_conforms(engine, hapi_errors, status):
    result = convert(engine, oru())
    report = result.report._replace(status=status)
    assert_valid(fhir.diagnostic_report(result._replace(report=report)), hapi_errors)


def test_every_section_flag_and_review_reason_conforms(engine, hapi_errors):
    sentence = Sentence("Normal.", 0, 7, tuple(SECTIONS), 0.0, tuple(FLAGS), "All")
    result = convert(engine, oru())._replace(sentences=(sentence,), review=tuple(REVIEW_REASONS))
    assert_outputs_valid(result, hapi_errors)


def test_a_sites_identifier_systems_conform(hapi_errors):
    patients, accessions = "urn:oid:2.16.840.1.113883.3.72", "https://general.test/accessions"
    site = radsect.Engine(timezone="UTC", patient_system=patients, accession_system=accessions)
    (result,) = site.convert(oru())
    resource = orjson.loads(fhir.diagnostic_report(result))
    assert resource["subject"]["identifier"]["system"] == patients
    assert resource["identifier"][0]["system"] == accessions
    assert_outputs_valid(result, hapi_errors)


@pytest.mark.parametrize("exam", [messages.CTPA, HEAD_CT])
def test_merged_reports_conform(engine, hapi_errors, exam):
    stored = resources.version(engine, "P", 1, CLEAR, f4=exam)
    for sent in (("F", 2, ""), ("C", 3, ADDENDUM), ("Addendum", 4, "A\x01 <b>."), ("X", 5, "")):
        stored = versions.update(stored, resources.version(engine, *sent, f4=exam))
        assert_valid(orjson.dumps(stored), hapi_errors)


BREAKAGES = {
    "diagnostic-report-status": (b'"corrected","category"', b'"done","category"'),
    "#missing": (b'"reference":"#pleura"', b'"reference":"#missing"'),
    "XHTML": (b"<h3>", b"<h3><script>"),
    "review-reason": (b'"valueCode":"addendum"},{"url":"https', b'"valueCode":"x"},{"url":"https'),
    "sentence-flag": (b'"flag","valueCode":"addendum"', b'"flag","valueCode":"odd"'),
    "section#kidneys": (b'"code":"pleura"', b'"code":"kidneys"'),
    "confidence": (b'"url":"confidence"', b'"url":"certainty"'),
    "rs-confidence": (b'"valueDecimal":0', b'"valueDecimal":2'),
    "rs-span": (b'"url":"start","valueInteger":', b'"url":"start","valueInteger":999'),
    "rs-arteries": (b'"#pulmonary-arteries"', b'"#pleura"'),
    "rs-review": (b'"code":"needs-review"', b'"code":"ai-sectioned"'),
    "category:loinc": (b"LP29684-5", b"LP29708-2"),
    "radsect-section": (b"model-sha256", b"model-md5"),
}


@pytest.mark.parametrize("complaint", BREAKAGES)
def test_the_validator_refuses_a_broken_report(engine, hapi_errors, complaint):
    whole = fhir.diagnostic_report(convert(engine, INPUTS["addendum"]))
    errors = hapi_errors(whole.replace(*BREAKAGES[complaint]))
    assert any(complaint in error for error in errors), errors


def test_the_validator_refuses_a_silent_section_that_does_not_say_so(engine, hapi_errors):
    resource = orjson.loads(fhir.diagnostic_report(convert(engine, INPUTS["no text"])))
    assert resource["contained"][0].pop("dataAbsentReason")["text"] == fhir.SILENCE
    assert any("radsect-section" in error for error in hapi_errors(resource))


@pytest.mark.parametrize("kind", INPUTS)
def test_a_resource_reads_back_into_the_result_that_writes_it(engine, kind):
    result = convert(engine, INPUTS[kind])
    written = fhir.diagnostic_report(result)
    read = fhir_reader.result_of(orjson.loads(written))
    assert fhir.diagnostic_report(read) == written
    assert read.report.text == result.report.text


def test_markup_stays_text_in_the_narrative(engine):
    narrative = orjson.loads(fhir.diagnostic_report(convert(engine, MARKUP)))["text"]["div"]
    assert "&lt;script&gt;" in narrative
    assert "<script>" not in narrative


def test_no_name_is_copied(engine):
    assert b"PATIENT" not in fhir.diagnostic_report(convert(engine, oru()))
