"""Which messages are one report."""

import pytest

from tests.support.histories import CLOT, NEGATIVE, POSITIVE, sent

FIRST = sent(1, "P", POSITIVE)
ABDOMEN = "FINDINGS: The liver is fatty. The appendix is normal.\nIMPRESSION: Fatty liver."


@pytest.mark.parametrize(
    "differs",
    [{"f2": "PLACER"}, {"facility": "MAIN"}, {"f4": "71260^CT chest^C4"}, {"f4": "^CT CAP"}],
)
def test_one_exam_is_one_report_and_keeps_its_first_id(engine, differs):
    (result,) = engine.current([FIRST, sent(2, "F", NEGATIVE, **differs)])
    assert (result.embolism, result.review) == ("absent", ())
    assert result.report.id == engine.convert(FIRST)[0].report.id


@pytest.mark.parametrize(
    "differs",
    [
        {"f4": "74177^CT abdomen and pelvis^C4"},
        {"f4": "71045^XR chest^C4"},
        {"f3": "A200"},
        {"patient": "P100^^^ELSEWHERE^MR"},
        {"patient": "P200^^^GENERAL^MR", "f7": "20260304080000"},
    ],
)
def test_another_exam_or_patient_is_another_report_with_an_id_of_its_own(engine, differs):
    first, second = engine.current([FIRST, sent(2, "F", ABDOMEN, **differs)])
    assert (first.report.text, second.report.text) == (POSITIVE, ABDOMEN)
    assert first.report.id == engine.convert(FIRST)[0].report.id != second.report.id


def test_a_report_moves_to_another_patient_without_the_former_ones_addenda(engine):
    moved = sent(3, "F", NEGATIVE, patient="P200^^^GENERAL^MR")
    (result,) = engine.current([FIRST, sent(2, "C", f"ADDENDUM: {CLOT}"), moved])
    assert (result.report.patient_id, result.embolism) == ("P200", "absent")
    assert result.review == ("patient-changed",)


def test_an_addendum_for_another_patient_joins_nothing(engine):
    stray = sent(2, "C", "ADDENDUM: No embolus after all.", patient="P200^^^GENERAL^MR")
    first, second = engine.current([FIRST, stray])
    assert (first.embolism, "report-missing" in second.review) == ("present", True)


def test_a_message_that_matches_several_joins_the_one_with_its_code_or_stands_alone(engine):
    both = [sent(1, "F", NEGATIVE), sent(1, "F", ABDOMEN, f4="74177^CT abdomen^C4")]
    chest, abdomen = engine.current([*both, sent(2, "C", f"ADDENDUM: {CLOT}")])
    assert (chest.embolism, abdomen.embolism) == ("present", "not-mentioned")
    results = list(engine.current([*both, sent(2, "C", f"ADDENDUM: {CLOT}", f4="^CT CAP")]))
    assert [one.embolism for one in results] == ["absent", "not-mentioned", "present"]
    assert "several-reports" in results[2].review
    assert len({one.report.id for one in results}) == 3
