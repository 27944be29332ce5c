"""What a later message does to its report."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.histories import CLOT, NEGATIVE, NO_CLOT, POSITIVE, order_cancelled, sent, whole
from tests.support.messages import lines, message, msh, pid, segment

RETRACTION = "ADDENDUM: The embolus described above is an artefact. There is no embolism."
NODULE = "There is a 6 mm nodule in the lingula."


def shown(result):
    said = [(one.text, one.sections, one.flags) for one in result.sentences]
    return result.report.status, result.embolism, said, result.conclusion, result.review


@pytest.fixture
def current(engine):
    """The one report that the messages leave, which is the same in every order."""

    def current(*messages):
        merged = []
        for order in permutations(messages):
            (result,) = [one for one in engine.current([*order, order[0]]) if one.published]
            merged.append(result)
        assert all(shown(one) == shown(merged[0]) for one in merged)
        return merged[0]

    return current


def said(result):
    return " ".join(one.annotated() for one in result.sentences)


def test_a_signed_report_takes_the_place_of_its_preliminary(current):
    result = current(sent(1, "P", POSITIVE), sent(2, "F", NEGATIVE))
    assert (result.report.status, result.embolism, result.review) == ("final", "absent", ())
    assert result.report.text == NEGATIVE


@pytest.mark.parametrize("status", ["A", "C", "F"])
@pytest.mark.parametrize(
    "addendum",
    [
        f"ADDENDUM: {CLOT}",
        f"On second review: {CLOT}",
        f"ADDENDUM\nFINDINGS: {CLOT}\nIMPRESSION: {CLOT}",
        f"{NEGATIVE}\n\nADDENDUM:\n{CLOT}",
        f"== ADDENDUM ==\nCOMPARISON: None.\nFINDINGS: {CLOT}\nIMPRESSION: {CLOT}",
        f"ADDENDUM\nHISTORY: Dyspnoea.\nFINDINGS: {CLOT}\nIMPRESSION: {CLOT}",
        f"ADDENDUM:\n{CLOT}\n\nORIGINAL REPORT:\n{NEGATIVE}",
    ],
)
def test_an_addendum_keeps_the_findings_and_sets_the_status(current, status, addendum):
    result = current(sent(1, "F", NEGATIVE), sent(2, status, addendum, line="F"))
    assert (result.embolism, "addendum" in result.review) == ("present", True)
    assert said(result).count("The lungs are clear.") == 1
    assert result.conclusion.startswith("Addendum: ")


def test_an_addendum_retracts_an_embolus_and_one_on_another_matter_does_not(current):
    other = sent(3, "C", f"ADDENDUM: {NODULE}")
    assert current(sent(1, "F", POSITIVE), other).embolism == "present"
    result = current(sent(1, "F", POSITIVE), sent(2, "C", RETRACTION), other)
    assert result.embolism == "absent"
    assert all(text in said(result) for text in (CLOT, "artefact", NODULE))


@pytest.mark.parametrize("status", ["F", "P", "C", ""])
@pytest.mark.parametrize(
    "note", ["Result viewed by Dr X", "Critical result phoned to the ward at 14:05.", ""]
)
def test_a_note_or_a_status_keeps_the_findings_and_unsigns_nothing(current, status, note):
    result = current(sent(1, "F", POSITIVE), sent(2, status, note))
    assert (result.embolism, CLOT in said(result)) == ("present", True)
    assert result.report.status == ("corrected" if status == "C" else "final")
    assert note in result.report.text


def test_a_note_sent_as_a_correction_leads_the_conclusion(current):
    result = current(sent(1, "F", POSITIVE), sent(2, "C", "Wrong patient, please disregard."))
    assert result.conclusion.startswith("Addendum: Wrong patient, please disregard.")


def test_a_corrected_impression_replaces_only_the_impression(current):
    result = current(sent(1, "F", NEGATIVE), sent(2, "C", f"IMPRESSION: {NODULE}"))
    assert (result.conclusion, result.embolism) == (NODULE, "absent")
    assert "The lungs are clear." in said(result)


def test_an_unsigned_change_is_appended_and_marked(current):
    result = current(sent(1, "F", NEGATIVE), sent(2, "P", POSITIVE))
    assert (result.report.status, result.embolism) == ("final", "indeterminate")
    assert "unsigned-change" in result.review
    assert f"Unsigned: {CLOT}" in said(result)
    assert said(result).count("The lungs are clear.") == 1
    signed = current(sent(1, "F", NEGATIVE), sent(2, "P", POSITIVE), sent(3, "C", POSITIVE))
    assert (signed.embolism, signed.review, signed.report.text) == ("present", (), POSITIVE)


def test_a_signed_report_keeps_an_addendum_that_it_does_not_repeat(current):
    first = sent(1, "F", NEGATIVE), sent(2, "C", f"ADDENDUM: {CLOT}")
    spelt_better = current(*first, sent(3, "C", whole(NO_CLOT, NODULE)))
    assert (spelt_better.embolism, NODULE in said(spelt_better)) == ("present", True)
    overruled = current(*first, sent(3, "C", whole("On review, there is no embolus.")))
    assert (overruled.embolism, CLOT in said(overruled)) == ("absent", True)


@pytest.mark.parametrize(
    ("withdrawal", "status"),
    [(sent(2, "X", ""), "cancelled"), (sent(2, "C", POSITIVE, line="W"), "entered-in-error")],
)
def test_a_withdrawal_keeps_the_text_and_has_no_embolism_status(current, withdrawal, status):
    result = current(sent(1, "F", POSITIVE), withdrawal)
    assert (result.report.status, result.embolism, result.report.text) == (status, None, POSITIVE)


def test_withdrawing_an_addendum_removes_only_that(current):
    messages = sent(1, "F", POSITIVE), sent(2, "C", RETRACTION), sent(3, "C", RETRACTION, line="W")
    result = current(*messages)
    assert (result.embolism, result.report.text) == ("present", POSITIVE)


def test_an_orders_cancellation_withdraws_only_an_unsigned_report(current):
    draft, final = sent(1, "P", POSITIVE), sent(3, "F", POSITIVE)
    assert current(draft, order_cancelled(2)).report.status == "cancelled"
    assert current(draft, order_cancelled(2), final).report.status == "final"
    assert current(final, order_cancelled(4)).report.status == "final"


def test_an_addendum_alone_says_that_its_report_is_missing(current):
    result = current(sent(2, "C", f"ADDENDUM: {CLOT}"))
    assert (result.embolism, "report-missing" in result.review) == ("present", True)


def test_statuses_decide_in_the_hour_that_happens_twice(current):
    result = current(sent("20261101015000", "P", POSITIVE), sent("20261101011000", "F", NEGATIVE))
    assert (result.embolism, result.review) == ("absent", ())


def test_a_repeat_with_a_later_time_does_not_bring_old_text_back(current):
    result = current(sent(1, "F", NEGATIVE), sent(2, "C", POSITIVE), sent(3, "F", NEGATIVE))
    assert result.report.text == POSITIVE


def document(hour, event, number, parent, text):
    txa = segment("TXA", f2="DI", f12=number, f13=parent, f17="AU", f25="CT pulmonary angiogram")
    return message(msh(f7=f"20260304{hour:02}0000", f9=f"MDM^{event}"), pid(), txa, *lines(text))


def test_documents_follow_their_parent(current):
    report, addendum = document(1, "T02", "D1", "", NEGATIVE), document(2, "T06", "D2", "D1", CLOT)
    assert current(report, addendum).embolism == "present"
    assert current(report, addendum, document(3, "T11", "D2", "D1", "")).embolism == "absent"
    assert current(report, addendum, document(3, "T11", "D1", "", "")).embolism is None


#: What each kind of message says, around a finding of its own, and its status.
KINDS = {
    "signed": (lambda own: whole(NO_CLOT, own), "F"),
    "corrected": (lambda own: whole(CLOT, own), "C"),
    "draft": (lambda own: whole(CLOT, own), "P"),
    "addendum": (lambda own: f"ADDENDUM: {own}", "C"),
    "letter A": (lambda own: f"Addendum: {own} {CLOT}", "A"),
    "impression": (lambda own: f"IMPRESSION: {own}", "C"),
    "note": (lambda _: "Result viewed by Dr X.", "F"),
    "status": (lambda _: "", "F"),
    "withdrawal": (lambda _: "", "X"),
}
WHOLE_AND_SIGNED = {"signed", "corrected"}
#: The later messages that may take a message's finding away.
REPLACED_BY = {
    "signed": WHOLE_AND_SIGNED,
    "corrected": WHOLE_AND_SIGNED,
    "draft": {*WHOLE_AND_SIGNED, "draft"},
    "impression": {*WHOLE_AND_SIGNED, "impression", "draft"},
    "addendum": set(),
    "letter A": set(),
}


@settings(max_examples=300)
@given(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=7), st.randoms())
def test_order_and_repeats_do_not_matter_and_no_finding_is_lost(engine, kinds, random):
    findings = [f"There is a {hour + 3} mm nodule in the lingula." for hour in range(len(kinds))]
    messages = [
        sent(hour + 1, KINDS[kind][1], KINDS[kind][0](findings[hour]), line="F")
        for hour, kind in enumerate(kinds)
    ]
    mixed = [*messages, *random.choices(messages, k=3)]
    random.shuffle(mixed)
    (result,), (again,) = engine.current(messages), engine.current(mixed)
    assert (shown(again), again.report.text) == (shown(result), result.report.text)

    for hour, kind in enumerate(kinds):
        later = set(kinds[hour + 1 :])
        begins_afresh = "withdrawal" in later and later & {*WHOLE_AND_SIGNED, "draft"}
        if kind in REPLACED_BY and not (later & REPLACED_BY[kind] or begins_afresh):
            assert findings[hour] in f"{said(result)} {result.conclusion}"
    text, passages = result.report.text, result.passages
    assert "".join(text[start:end] for start, end, _ in passages) == text
    assert all(text[one.start : one.end] == one.text for one in result.sentences)


@pytest.mark.parametrize("label", ["Revised conclusion:", "CORRECTED IMPRESSION\n"])
def test_a_corrected_impression_takes_the_place_of_the_old_one(current, label):
    report = f"FINDINGS:\n{NODULE}\n\nIMPRESSION:\nA nodule in the right lung."
    result = current(sent(1, "F", report), sent(2, "C", f"{label} A nodule in the left lung."))
    assert "left lung" in result.conclusion and "right lung" not in result.report.text
    assert NODULE in said(result)


@pytest.mark.parametrize("status", ["P", "F"])
def test_a_promise_of_a_report_replaces_nothing_and_is_kept(current, status):
    promise = "FINDINGS:\nDictation in progress.\n\nIMPRESSION:\nPending."
    result = current(sent(1, "P", POSITIVE), sent(2, status, promise))
    assert (result.embolism, result.conclusion) == ("present", CLOT)
    assert promise in result.report.text
