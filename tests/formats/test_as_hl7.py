import pytest
from hl7apy.parser import parse_message
from hypothesis import given
from hypothesis import strategies as st

from radsect import hl7
from radsect.formats import as_hl7
from radsect.oru import reports
from radsect.process.settings import ModelSettings
from radsect.report import Outcome, Part, PlainText, Report, Result
from tests.support import messages, running
from tests.support.messages import REPORT, lines, message, msh, obr, obx, pid, segment

SITE = ModelSettings(timezone="America/New_York")
KEPT = ("id", "status", "facility", "patient_id", "accession", "codes", "effective", "version_time")


@pytest.fixture(scope="module")
def convert():
    pipeline = SITE.pipeline()
    return lambda one: pipeline.process([one])[0]


def sent_on(result):
    """A result's message, which hl7apy must find valid, and the report that radsect reads in it."""
    written = as_hl7.render(result)
    assert parse_message(written.decode()).validate()
    (again,) = reports.read(written, SITE)
    return written, again


def assert_same_report(result):
    written, again = sent_on(result)
    assert [getattr(again, name) for name in KEPT] == [getattr(result.report, n) for n in KEPT]
    assert again.text == result.report.text
    return written


def test_the_sections_come_first_and_the_whole_report_follows(convert):
    order = segment("ORC", f1="SC", f2="PL9")
    (result,) = convert(message(msh(), pid(), order, obr(f16="7^DOE"), *lines()))
    segments = hl7.read(assert_same_report(result)).segments
    assert segments[0][3:7] == ["RIS", "GENERAL", "RADSECT", "GENERAL"]
    assert ["|".join(found) for found in segments[1:4]] == [pid(), "ORC|RE|PL9", obr(f16="7^DOE")]
    assert [found[5] for found in segments if found[3:4] and found[3].startswith("pulmonary-")] == [
        "PULMONARY ARTERIES:",
        "An embolus fills the left lower lobe pulmonary artery.",
        "Impression: Left lower lobe embolism.",
        "",
    ]


@pytest.mark.parametrize(
    ("order", "line"),
    [*((letter, "F") for letter in "FPMCRAXOIS"), ("Prelim", "F"), ("F", "W"), ("F", "D")]
    + [("", letter) for letter in ("A", "B", "C", "S", "")],
)
def test_every_status_reads_back(convert, order, line):
    (result,) = convert(message(msh(), pid(), obr(f25=order), *lines("No embolus.", status=line)))
    assert_same_report(result)


@pytest.mark.parametrize("version", ["2.3", "2.3.1", "2.4", "2.5", "2.6", "2.7"])
def test_the_senders_version_is_kept(convert, version):
    (result,) = convert(message(msh(f12=version), pid("P1^^^G^MR"), obr(), *lines("No embolus.")))
    assert hl7.read(assert_same_report(result)).segments[0][12] == version


def test_an_unsectioned_report_keeps_its_text_and_its_impression(convert):
    body = [obx("No bleed."), obx("Normal.", code="X&IMP")]
    (result,) = convert(message(msh(), pid(), obr(f4="70551^MR BRAIN^C4"), *body))
    (again,) = convert(assert_same_report(result))
    assert (again.outcome, again.conclusion) == (Outcome.UNSECTIONED, "Normal.")
    assert again.report.text == result.report.text


def test_plain_text_becomes_a_message_that_is_not_final(convert):
    (result,) = convert(PlainText(REPORT, "row|7"))
    _, again = sent_on(result)
    assert (again.status, again.placer_order) == ("unknown", "row|7")
    assert again.text.endswith(REPORT)


def test_a_cancellation_gains_no_text(convert):
    (result,) = convert(messages.oru("", status="X"))
    assert b"OBX" not in assert_same_report(result)


def test_withdrawn_lines_stay_withdrawn(convert):
    body = [obx("There is an embolus.", status="D"), obx("The lungs are clear.")]
    (result,) = convert(message(msh(), pid(), obr(), *body))
    _, again = sent_on(result)
    ((start, part),) = again.marks
    assert part is Part.DELETED
    assert "embolus" in again.text[start:]
    assert "an embolus" not in again.text[:start]


def test_other_delimiters_and_character_sets_become_the_standard_ones(convert):
    usual = message(msh(f18="8859/1"), pid(name="M\\XDC\\LLER^JOSÉ"), obr(), *lines(), charset="l1")
    other = usual.translate(bytes.maketrans(b"|^", b"#$")).replace(b"A100", b"A|1^0")
    (result,) = convert(other)
    assert "|MÜLLER^JOSÉ".encode() in assert_same_report(result)
    assert result.report.accession == "A|1^0"


def test_each_exam_of_a_message_has_its_own_control_id(convert):
    results = convert(message(msh(), pid(), obr(f3="A1"), *lines(), obr(f3="A2"), *lines()))
    assert len({hl7.read(assert_same_report(result)).segments[0][10] for result in results}) == 2


def test_a_report_that_only_its_control_id_identifies_keeps_it(convert):
    (result,) = convert(messages.oru(accession=""))
    assert b"|M1|" in assert_same_report(result)


@given(st.lists(st.sampled_from([*"|^~\\&\n a5é\x0b\x1c", '""', "\\.br\\", "MSH|^~\\&|"])))
def test_any_text_reads_back_as_it_was(pieces):
    text = f"Start{''.join(pieces)}end"
    written = as_hl7.render(Result(Outcome.UNSECTIONED, Report("id", text)))
    assert reports.read(written, SITE)[0].text == text


def test_convert_writes_a_message_for_each_report_and_none_for_the_rest():
    given = b"\r".join([messages.oru(), message(msh(f9="ADT^A01")), messages.oru(accession="A2")])
    done = running.run("convert", "--to", "hl7", stdin=given)
    assert (done.returncode, done.stdout.count(b"|ORU^R01^ORU_R01|")) == (0, 2)
