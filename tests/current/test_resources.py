from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect.current import resources as versions
from radsect.formats import fhir_reader
from tests.support import resources
from tests.support.messages import REPORT
from tests.support.resources import ADDENDUM, CLEAR, tags

SECOND_ADDENDUM = "ADDENDUM:\nThere is a small left pleural effusion."
HEAD_CT = "70551^MR BRAIN^C4"


@pytest.fixture(scope="module")
def version(engine):
    return lambda *arguments, **fields: resources.version(engine, *arguments, **fields)


def store(*arriving):
    stored = None
    for incoming in arriving:
        stored = versions.update(stored, incoming) or stored
    return stored


def read(resource):
    return fhir_reader.result_of(resource)


def in_any_order(*sent):
    """What is stored, which must not depend on the order of arrival."""
    first, *others = [store(*order) for order in permutations(sent)]
    assert all(read(other) == read(first) for other in others)
    return first


def test_the_latest_version_is_stored_as_it_is(version):
    corrected = version("C", 3, CLEAR)
    assert in_any_order(version("P", 1), version("F", 2), corrected) == corrected


def test_a_preliminary_report_never_replaces_a_final_one(version):
    final = version("F", 1)
    assert in_any_order(final, version("P", 2, CLEAR), version("I", 3, "")) == final


def test_times_are_compared_across_zones(version):
    later = version("F", text=CLEAR, f22="20260304090000-0800")
    assert in_any_order(version("F", f22="20260304110000-0500"), later) == later


def test_a_date_is_compared_with_a_time_by_its_day(version):
    dated = version("F", text=CLEAR)
    dated["extension"][-1]["valueDateTime"] = "2026-03-05"
    assert in_any_order(version("F", 1), dated) == dated


def test_a_correction_wins_when_the_sender_does_not_move_the_time(version):
    corrected = version("C", 1, CLEAR)
    assert in_any_order(version("F", 1), corrected) == corrected


def test_the_topic_orders_versions_that_nothing_else_does(version):
    first, second = version("C", 1), version("C", 1, CLEAR)
    assert versions.update(first, second) == second
    assert versions.update(second, first, behind=True) is None


@pytest.mark.parametrize(("sent", "status"), [("F", "final"), ("X", "cancelled")])
def test_a_message_without_text_changes_the_status_and_keeps_the_findings(version, sent, status):
    preliminary = version("P", 1)
    merged, before = read(in_any_order(preliminary, version(sent, 2, ""))), read(preliminary)
    assert merged.report.status == status
    assert merged.report.version_time == merged.report.issued == "2026-03-04T10:02:00-05:00"
    assert merged.report.text == REPORT
    assert merged[2:6] == before[2:6]


def test_a_message_with_neither_text_nor_status_changes_nothing(version):
    assert versions.update(version("F", 1), version("", 2, "")) is None


def test_an_addendum_adds_to_the_findings(version):
    stored = in_any_order(version("F", 1, CLEAR), version("C", 2, ADDENDUM))
    merged = read(stored)
    assert merged.report.text == f"{CLEAR}\n\n{ADDENDUM}"
    assert [s.flags[-1:] == ("addendum",) for s in merged.sentences] == [False, False, True]
    assert all(merged.report.text[s.start : s.end] == s.text for s in merged.sentences)
    assert "pulmonary-arteries" in merged.sentences[-1].sections
    assert merged.conclusion == f"Addendum: {merged.sentences[-1].text}\n\nNormal."
    assert "addendum" in merged.review
    assert "no-findings" not in merged.review
    assert "needs-review" in tags(stored)
    assert "right upper lobe" in stored["text"]["div"]


def test_addenda_and_a_status_change_all_survive_in_any_order(version):
    sent = [version("F", 1), version("F", 2, ADDENDUM), version("F", 3, SECOND_ADDENDUM)]
    merged = read(in_any_order(*sent, version("X", 4, "")))
    assert merged.report.text == f"{REPORT}\n\n{ADDENDUM}\n\n{SECOND_ADDENDUM}"
    assert merged.report.status == "cancelled"


def test_a_late_correction_goes_under_a_later_addendum(version):
    stored = in_any_order(version("F", 1), version("C", 2, CLEAR), version("C", 3, ADDENDUM))
    assert read(stored).report.text == f"{CLEAR}\n\n{ADDENDUM}"


def test_a_later_whole_report_replaces_the_merged_one(version):
    corrected = version("C", 3, CLEAR)
    assert in_any_order(version("F", 1), version("F", 2, ADDENDUM), corrected) == corrected


@pytest.mark.parametrize("minute", [1, 3])
def test_the_same_report_again_does_not_withdraw_its_addendum(version, minute):
    stored = store(version("F", 1), version("F", 1, ADDENDUM), version("F", minute))
    assert read(stored).report.text == f"{REPORT}\n\n{ADDENDUM}"


@pytest.mark.parametrize("status", ["F", ""])
@pytest.mark.parametrize("text", [REPORT, "Both lungs are clear."])
def test_a_report_that_repeats_itself_above_its_addendum_is_not_doubled(version, text, status):
    cumulative = version(status, 2, f"{text}\n\n{ADDENDUM}")
    assert store(version(status, 1, text), cumulative) == cumulative


def test_an_unsigned_addendum_is_shown_and_the_report_stays_final(version):
    merged = read(in_any_order(version("F", 1, CLEAR), version("P", 2, ADDENDUM)))
    assert (merged.report.status, merged.report.text) == ("final", f"{CLEAR}\n\n{ADDENDUM}")


def test_appended_text_without_a_heading_is_marked_as_an_addendum(version):
    said = "There is an embolus in the right pulmonary artery."
    appended = version("Addendum", 2, said)
    stored = in_any_order(version("F", 1, CLEAR), appended)
    assert read(stored).conclusion == f"Addendum: {said}\n\nNormal."
    assert "addendum" in read(stored).sentences[-1].flags
    assert versions.update(stored, appended) is None


@pytest.mark.parametrize("exam", [HEAD_CT, ""])
def test_an_unsectioned_report_keeps_its_text_too(version, exam):
    sent = [version("F", 1, CLEAR, f4=HEAD_CT), version("F", 2, ADDENDUM, f4=exam)]
    merged = read(in_any_order(*sent, version("X", 3, "", f4="")))
    assert (merged.outcome, merged.report.status) == ("unsectioned", "cancelled")
    assert merged.report.text == f"{CLEAR}\n\n{ADDENDUM}"


def test_a_new_model_replaces_the_sections_of_the_same_version(version):
    again = version("F", 1)
    again["contained"][-1]["version"] = [{"value": "next"}]
    again["contained"][0]["component"][0]["extension"][0]["extension"][2]["valueDecimal"] = 0.123
    assert versions.update(version("F", 1), again) == again
    merged = read(store(version("F", 1), version("F", 2, ADDENDUM), again))
    assert (merged.model.version, merged.sentences[0].confidence) == ("next", 0.123)
    assert merged.report.text.endswith(ADDENDUM)


_MESSAGES = st.tuples(
    st.sampled_from(["I", "P", "F", "C", "X", "Addendum", ""]),
    st.integers(0, 4),
    st.sampled_from([REPORT, CLEAR, ADDENDUM, SECOND_ADDENDUM, ""]),
)


@settings(max_examples=300)
@given(st.lists(_MESSAGES, min_size=1, max_size=6))
def test_findings_are_never_erased_and_a_repeat_changes_nothing(version, sent):
    stored = None
    for fields in sent:
        before, incoming = stored, version(*fields)
        stored = versions.update(stored, incoming) or stored
        result = read(stored)
        assert versions.update(stored, incoming) is None
        assert all(result.report.text[s.start : s.end] == s.text for s in result.sentences)
        if before and "FINDINGS" in read(before).report.text:
            assert "FINDINGS" in result.report.text
        if before and before["status"] in ("final", "corrected") and fields[0] in ("I", "P"):
            assert result.report.status not in ("registered", "preliminary")
