import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect import limits
from tests.oru.test_documents import A_PDF, PDF, RTF, TEXT, encoded
from tests.support.messages import REPORT, lines, message, msh, obr, obx, oru, pid, segment
from tests.support.reading import exam, fates, read, report

RESULT = obx("1840", "NM", "48065-7")


@pytest.mark.parametrize("kind", ["ADT^A01", "ORM^O01", "OMI^O23", "SIU^S12", "ACK"])
def test_other_message_types_are_skipped_unread(kind):
    assert fates(message(msh(f9=kind), pid(name="É"), "?", charset="cp1252")) == ["message-type"]


@pytest.mark.parametrize("kind", ["ORU", "ORU^R01^ORU_R01", "oru^r01", "ORU_R01", "ORU^R03"])
def test_every_spelling_of_oru_is_read(kind):
    assert fates(message(msh(f9=kind), pid(), obr(), *lines())) == [REPORT]


@pytest.mark.parametrize(
    ("service", "segments"),
    [
        ("LAB", [obx("Consider a chest CT. FINDINGS: none.")]),
        ("SP", [obx("Adenocarcinoma of the lung.")]),
        ("", [RESULT]),
        ("", [RESULT, "NTE|1||Correlate with clinical findings, or CT angiography."]),
        ("", [obx("260385009^Negative^SCT", "CWE"), obx("Nasal swab", "ST")]),
        ("", [obx("^Not detected in this sample", "CE")]),
        ("", [obx("5.4", "ST")]),
    ],
)
def test_laboratory_result_is_skipped(service, segments):
    assert fates(exam(*segments, f4="X1^Panel", f24=service)) == ["not-radiology"]


@pytest.mark.parametrize(
    ("code", "service", "segments"),
    [
        ("X1", "", [RESULT, obx("An embolus.")]),
        ("X1", "", [RESULT, "NTE|1||Findings: an embolus."]),
        ("X1", "", [obx("412", "NM", "DLP"), "NTE|1||An embolus."]),
        ("X1", "", [RESULT, obx("Embolus.", "ST", "&IMP")]),
        ("X1^CT trauma", "", [RESULT, "NTE|1||An embolus."]),
        ("X1", "RAD", [RESULT]),
        ("", "", [obx("An embolus.")]),
    ],
)
def test_unfamiliar_exam_is_not_skipped_on_thin_evidence(engine, code, service, segments):
    (result,) = engine.convert(exam(*segments, f4=code, f24=service))
    assert result.published or result.reason == "unknown-document"


@pytest.mark.parametrize("service", ["", "LAB", "OTH", "CH"])
def test_the_text_alone_can_show_that_a_message_is_imaging(engine, service):
    (result,) = engine.convert(exam(*lines(), f4="X1", f24=service))
    assert (result.embolism, "unknown-exam" in result.review) == ("present", True)


@pytest.mark.parametrize(
    "text",
    [
        "Seen on the ward at the team's request. Mood is low and sleep is poor.\n"
        "She denies thoughts of self-harm.\nIMPRESSION: Adjustment disorder.\nPLAN: Review Friday.",
        "GROSS: Two tan cores of tissue, 12 mm each, in formalin.\n"
        "MICROSCOPY: Sections show glands lined by atypical cells.\nDIAGNOSIS: Adenocarcinoma.",
    ],
)
def test_another_services_prose_is_not_published(engine, text):
    (result,) = engine.convert(exam(*lines(text), f4="X1", f24=""))
    assert result.reason in ("not-radiology", "unknown-document")


@pytest.mark.parametrize(
    ("sent", "fate"), [("T", "not-production"), ("d^T", "not-production"), ("", REPORT)]
)
def test_only_production_messages_are_read_unless_the_site_admits_others(sent, fate):
    data = message(msh(f11=sent), pid(), obr(), *lines())
    assert fates(data) == [fate]
    assert fates(data, processing_ids="P,T,D") == [REPORT]


def test_chest_ct_is_read_whatever_obr_24_says():
    assert fates(exam(*lines(), f24="CH")) == [REPORT]


@pytest.mark.parametrize(
    ("sent", "found"),
    [
        (pid("9^^^SSA^SS~007^^^H&1.2&ISO^MR"), "007"),
        (pid("K7^^^H^PI~K8"), "K7"),
        (pid("^^^H^MR~K\\T\\8"), "K&8"),
        (pid("5^^^OTHER^MR~6^^^GENERAL^PI"), "6"),
        (pid("5^^^GENERAL^AN~6^^^GENERAL^MR"), "6"),
        (pid("123-45-6789^^^GENERAL^SS"), ""),
        ("PID|1|OLD7", "OLD7"),
        ('PID|1||""', ""),
    ],
)
def test_patient_is_the_medical_record_number(sent, found):
    assert report(message(msh(), sent, obr())).patient_id == found


def test_a_site_names_the_authority_of_its_record_numbers():
    data = message(msh(), pid("5^^^GENERAL^MR~6^^^REGION^PI"), obr())
    assert report(data, patient_authority="region").patient_id == "6"


@pytest.mark.parametrize(
    ("obr_3", "orc_3", "site", "found"),
    [
        ("A^RIS", "B", {}, "A"),
        ("^RIS", "B", {}, "B"),
        ('""', "", {}, "C"),
        ("A", "B", {"accession_fields": "OBR-19,OBR-18"}, "C"),
    ],
)
def test_accession_is_the_first_one_sent(obr_3, orc_3, site, found):
    data = message(msh(), pid(), segment("ORC", f3=orc_3), obr(f3=obr_3, f18="C"))
    assert report(data, **site).accession == found


def test_versions_of_a_report_share_an_id():
    later = message(msh(f7="20270101", f10="M2"), pid(), obr(f25="C"), obx("Changed."))
    assert report(later).id == report(oru(status="P")).id
    assert re.fullmatch("rs-[0-9a-f]{32}", report(later).id)


def test_different_reports_never_share_an_id():
    sent = [
        oru(),
        oru(accession="A2"),
        oru(patient="P2"),
        oru(f2="PLACER"),
        message(msh(f4="^1.2.3^ISO"), pid(), obr()),
        oru(accession=""),
        message(msh(f10="M2"), pid(), obr(f3="")),
        message(msh(f10=""), pid(), obr(f3=""), obx("One.")),
        message(msh(f10=""), pid(), obr(f3=""), obx("Two.")),
        message(msh(), pid(), obr(), obx("One."), obr(), obx("Two.")),
    ]
    assert len({found.id for data in sent for found in read(data)}) == len(sent) + 1


@pytest.mark.parametrize(
    "data",
    [
        lambda: exam(obx("x" * limits.MESSAGE_BYTES, "ED")),
        lambda: exam(*["ZZZ|1"] * limits.SEGMENTS),
        lambda: exam("ZZZ" + "|" * limits.FIELDS),
        lambda: exam(*[obr()] * limits.EXAMS),
        lambda: exam(obx("x" * (limits.TEXT_CHARACTERS + 1))),
        lambda: exam(obr(), obx("x" * (limits.TEXT_CHARACTERS // 2 + 1))),
        lambda: exam(obx("{\\rtf1" + "{}" * (limits.MARKUP_CHARACTERS // 2) + "}")),
        lambda: exam(f4="x" * (limits.FIELD_CHARACTERS + 1)),
    ],
)
def test_input_past_a_limit_is_refused(data):
    (found,) = read(data())
    assert (found.reason, "limit of" in found.detail) == ("too-large", True)


SAMPLES = [
    oru(),
    exam(obx(RTF), "NTE|1||A note.", obx(TEXT + encoded(RTF), "ED"), obx(PDF + A_PDF, "ED")),
    exam("OBX|1|FT|&GDT||a\\.br\\b\\X41\\", "ADD|c||||||D", obr(), obx("a^b", "CE", "&IMP")),
    message(msh(f9="MDM^T02", f18="8859/1"), pid(), "ORC|RE", "TXA|1|DI", *lines()),
]
PIECES = st.binary(max_size=4) | st.sampled_from(
    b"| ^ ~ \\ & \r \n \x0b \x1c \x00 { } \\X \\u \rADD| \rOBX| \rOBR \rMSH| \rBTS| \rNTE".split(
        b" "
    )
)


@st.composite
def damaged(draw):
    data = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 6))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(PIECES) + data[at + draw(st.sampled_from([0, 1, 5, 60])) :]
    return data


@settings(max_examples=600)
@given(damaged() | st.binary())
def test_any_bytes_give_an_outcome(engine, data):
    (as_one_record,) = engine._pipeline.process([data])
    assert as_one_record
    # As a file, it may be an empty batch or table.
    for result in (*as_one_record, *engine.convert(data)):
        assert result.reason != "internal-error", result.detail
        assert engine.render(result, "json")
        assert bool(engine.render(result)) == result.published
