"""Every kind of output, through fhir.resources and through HAPI's validator with our profile."""

from typing import get_args

import orjson
import pytest

import radsect
from radsect.current import restoring
from radsect.current.copies import Copy
from radsect.formats import fhir, fhir_reader
from radsect.report import REVIEW_REASONS, PlainText, Status
from radsect.sections import SECTIONS
from radsect.sentence import FLAGS, Sentence
from radsect.services.sink import records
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
    "every field of the context": messages.detailed(),
    "order numbers and no accession": messages.detailed(f3=""),
    **{
        f"class and confidentiality {codes}": messages.detailed()
        .replace(b"|R\r", f"|{codes}\r".encode())
        .replace(b"PV1|1|E", f"PV1|1|{codes}".encode())
        for codes in ("O~V~N~PSY~HIV", "R~EMP~ETH~U~UWM~VIP", "a  local\x01 code")
    },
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
            "71275-26^CTA CHEST^C4",
            "CT9^CTA CHEST^C4",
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
    stored = Copy.of(resources.version(engine, "P", 1, CLEAR, f4=exam))
    for sent in (("F", 2, ""), ("C", 3, ADDENDUM), ("Addendum", 4, "A\x01 <b>."), ("X", 5, "")):
        incoming = Copy.of(resources.version(engine, *sent, f4=exam))
        stored = restoring.merged(stored, incoming, engine._pipeline.results_of)
        resource = orjson.loads(fhir.diagnostic_report(stored.result))
        assert_valid(orjson.dumps(records.with_messages(resource, stored.entries)), hapi_errors)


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


def test_no_name_or_birth_date_is_copied(engine):
    sent = messages.detailed().replace(b"TEST^PATIENT", b"TEST^PATIENT||19610203")
    written = fhir.diagnostic_report(convert(engine, sent))
    assert (b"PATIENT" in written, b"1961-02" in written, b"196102" in written) == (False,) * 3


def test_the_context_is_where_hl7s_mapping_has_it(engine):
    result = convert(engine, messages.detailed())
    resource = orjson.loads(fhir.diagnostic_report(result))
    numbers = [(x["type"]["coding"][0]["code"], x["value"]) for x in resource["identifier"]]
    assert numbers == [("ACSN", "A100"), ("PLAC", "PL9"), ("FILL", "A100")]
    references = [resource["subject"], resource["encounter"], *resource["basedOn"]]
    assert [
        (one["type"], one["identifier"]["system"], one["identifier"]["value"])
        for one in (*references, *resource["imagingStudy"])
    ] == [
        ("Patient", "urn:oid:1.2.840.1.1", "P100"),
        ("Encounter", "urn:oid:1.2.840.1.3", "V7"),
        ("ServiceRequest", "urn:oid:1.2.840.1.2", "PL9"),
        ("ImagingStudy", "urn:dicom:uid", "urn:oid:1.2.840.99.1"),
    ]
    assert resource["resultsInterpreter"][0]["display"] == "RAE READER MD"
    assert [label["code"] for label in resource["meta"]["security"]] == ["R", "AIAST"]
    assert fhir_reader.result_of(resource).report.context == result.report.context


@pytest.mark.parametrize(
    ("sent", "coding"),
    [
        ("71275-26^^C4", {"system": "http://www.ama-assn.org/go/cpt", "code": "71275"}),
        ("0648T^^C4", {"system": "http://www.ama-assn.org/go/cpt", "code": "0648T"}),
        ("CT9^^C4", {"code": "CT9"}),
        ("71275-26^^L", {"code": "71275-26"}),
    ],
)
def test_only_a_cpt_code_gets_that_system(engine, sent, coding):
    resource = orjson.loads(fhir.diagnostic_report(convert(engine, oru(f4=sent))))
    assert resource["code"]["coding"] == [coding]


READ_WITH_THE_RELEASE = """
import sys, orjson, radsect
from radsect import fhir_reader
for record in sys.argv[1:]:
    sentences = radsect.section_sentences(radsect.read_report(record), "pulmonary-arteries")
    print(repr(fhir_reader.result_of(orjson.loads(record)).report.accession), sentences[0].text)
"""


@pytest.mark.slow
def test_the_first_releases_library_reads_a_report_with_its_context(engine, released):
    results = [convert(engine, messages.detailed(f3=accession)) for accession in ("A100", "")]
    writers = (fhir.diagnostic_report, fhir.pulmonary_arteries_report)
    records = [write(result) for result in results for write in writers]
    said = "An embolus fills the left lower lobe pulmonary artery."
    read = released.python("-c", READ_WITH_THE_RELEASE, *records).decode().splitlines()
    assert read == [f"'A100' {said}"] * 2 + [f"'' {said}"] * 2
