import pytest

from tests.oru.test_documents import A_PDF, PDF
from tests.support.messages import message, msh, obr, obx, pid, segment
from tests.support.reading import fates, read, report

CHEST, HEAD = obr(f3="A1"), obr(f3="A2", f4="1^CT head")
LAB = obr(f3="L1", f4="2^Plasma D-dimer", f24="LAB")
CLOT, BLEED = obx("An embolus."), obx("No bleed.")


def texts(*segments):
    return fates(message(msh(), pid(), *segments))


def test_each_obr_has_its_own_text():
    assert texts(CHEST, CLOT, HEAD, BLEED) == ["An embolus.", "No bleed."]


@pytest.mark.parametrize(
    "segments",
    [
        [CHEST, HEAD, CLOT],
        [HEAD, CLOT, CHEST],
        [CHEST, obx(""), HEAD, CLOT],
        [CHEST, obx("412", "NM", "DLP"), obx("0.9", "NM", "RATIO"), HEAD, CLOT],
        ["ORC|CN", CHEST, pid(), "ORC|RE", HEAD, CLOT],
        [CHEST, HEAD, "NTE|1||An embolus."],
    ],
)
def test_linked_exams_share_one_text(segments):
    assert texts(*segments) == ["An embolus."] * 2


def test_linked_exam_keeps_its_note_and_the_shared_parts():
    data = message(msh(), pid(), CHEST, "NTE|1||Moved.", HEAD, CLOT, obx("PE.", code="&IMP"))
    chest = read(data)[0]
    assert chest.text == "Moved.\n\nAn embolus.\nPE."
    assert chest.marks == ((chest.text.index("PE."), "impression"),)


def test_linked_exams_share_a_refusal():
    assert texts(CHEST, HEAD, obx(PDF + A_PDF, "ED")) == ["pdf-only"] * 2
    assert texts(CHEST, HEAD, obx("{\\rtf1 cut")) == ["bad-encoding"] * 2


@pytest.mark.parametrize("status", ["X", "Cancelled", "S"])
def test_exam_that_was_not_done_borrows_no_text(status):
    assert texts(obr(f25=status), HEAD, BLEED) == ["", "No bleed."]


def test_cancelled_exam_lends_no_text():
    assert texts(CHEST, obr(f3="A2", f25="X"), obx("Patient refused.")) == ["", "Patient refused."]


def test_text_is_not_lent_across_patients_or_by_the_laboratory():
    assert texts(CHEST, pid("P2"), HEAD, BLEED) == ["", "No bleed."]
    assert texts(CHEST, LAB, obx("Sample was haemolysed.")) == ["", "not-radiology"]


def test_one_unreadable_exam_does_not_hold_up_the_others():
    broken = "OBX|1|TX|x||a | b c"
    found = texts(CHEST, CLOT, HEAD, broken, LAB, broken)
    assert found == ["An embolus.", "bad-segment", "not-radiology"]


def test_each_patient_keeps_their_own_exams():
    found = read(message(msh(), pid("P1"), CHEST, CLOT, pid("P2"), HEAD, BLEED))
    assert [one.patient_id for one in found] == ["P1", "P2"]


@pytest.mark.parametrize("orc_first", [True, False])
def test_orc_belongs_to_its_own_obr(orc_first):
    first, second = ([f"ORC|RE||{n}", obr(f3="")][:: 1 if orc_first else -1] for n in ("A1", "A2"))
    found = read(message(msh(), pid(), *first, CLOT, *second, BLEED))
    assert [one.accession for one in found] == ["A1", "A2"]


@pytest.mark.parametrize(
    "segments",
    [
        [],
        [CLOT],
        [CLOT, CHEST],
        [obx("There is an embolus.", ""), CHEST],
        [obx(PDF + A_PDF, "ED"), CHEST],
        [CHEST, CLOT, pid("P2"), BLEED],
        [CHEST, CLOT, "NTE|1", "ORC|RE||A2", BLEED],
    ],
)
def test_text_without_an_obr_is_rejected(segments):
    assert texts(*segments) == ["no-order"]


def test_patients_own_observations_and_notes_are_not_the_report():
    assert texts(obx("80", "NM"), obx("Yes", "ST"), "NTE|1||Deaf.", CHEST, CLOT) == ["An embolus."]


def txa(**fields):
    usual = {"f2": "DI", "f4": "202603040915", "f12": "D1", "f15": "A7", "f17": "AU"}
    return segment("TXA", **usual | fields)


def test_mdm_is_read_from_its_obr():
    found = report(message(msh(f9="MDM^T02^MDM_T02"), "EVN|T02", pid(), CHEST, txa(), CLOT))
    assert (found.accession, found.text) == ("A1", "An embolus.")


@pytest.mark.parametrize(
    ("event", "fields", "line", "status"),
    [
        ("T02", {}, "", "final"),
        ("T02", {"f17": "PA"}, "F", "preliminary"),
        ("T02", {}, "P", "preliminary"),
        ("T10", {}, "C", "corrected"),
        ("T04", {"f19": "CA"}, "F", "cancelled"),
        ("T11", {}, "F", "cancelled"),
        ("T02", {"f17": ""}, "", "unknown"),
    ],
)
def test_mdm_without_an_obr_is_read_from_its_txa(event, fields, line, status):
    found = report(message(msh(f9=f"MDM^{event}"), pid(), txa(**fields), obx("Clot.", status=line)))
    assert (found.accession, found.status, found.text) == ("A7", status, "Clot.")
    assert found.effective == "2026-03-04T09:15:00-05:00"


def test_mdm_of_another_kind_is_skipped():
    data = message(msh(f9="MDM^T02"), pid(), txa(f2="DS"), obx("Home today, findings discussed."))
    assert fates(data) == ["not-radiology"]
