import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport

import radsect
from radsect import consumer
from radsect.formats import fhir
from tests.support.messages import oru

EMBOLUS = "An embolus fills the left lower lobe pulmonary artery."


@pytest.mark.parametrize("write", [fhir.diagnostic_report, fhir.pulmonary_arteries_report])
def test_a_record_of_either_topic_gives_the_sections_sentences(engine, write):
    (result,) = engine.convert(oru())
    report = radsect.read_report(write(result))
    sentence, concluded = radsect.section_sentences(report, "pulmonary-arteries")
    assert concluded.flags == ("impression",)
    assert (radsect.embolism(report), radsect.review_reasons(report)) == ("present", ())
    assert isinstance(report, DiagnosticReport)
    assert sentence.text == result.report.text[sentence.start : sentence.end] == EMBOLUS
    assert sentence.confidence == result.sentences[0].confidence


@pytest.mark.parametrize(
    "sent", [oru("", status="X"), oru("No infarct.", f4="70551^MR BRAIN^C4")], ids=["X", "head"]
)
def test_a_report_without_the_section_gives_no_sentences(engine, sent):
    report = radsect.read_report(engine.render(engine.convert(sent)[0]))
    assert radsect.section_sentences(report, "pulmonary-arteries") == []


def test_a_misspelt_section_is_an_error_and_not_silence(engine):
    report = radsect.read_report(engine.render(engine.convert(oru())[0]))
    with pytest.raises(ValueError, match="choose from pulmonary-arteries"):
        radsect.section_sentences(report, "pulmonary_arteries")


def test_a_record_that_is_not_a_report_is_an_error():
    with pytest.raises(ValueError, match="DiagnosticReport"):
        radsect.read_report(b'{"resourceType": "Patient"}')


def test_validation_rejects_a_report_without_quoting_it(engine):
    (result,) = engine.convert(oru())
    assert consumer.validated(result) == result
    refused = consumer.validated(result._replace(report=result.report._replace(issued="SECRET")))
    assert (refused.reason, refused.detail) == ("invalid-output", "fhir.resources refuses issued")
