"""A server's copy stands in for the messages that have expired."""

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect.current import listing, restoring
from radsect.current.copies import Copy
from radsect.formats import fhir
from radsect.kafka.routing import MESSAGES_HEADER
from tests.current.test_merge import KINDS, document
from tests.support import changes
from tests.support.histories import CLOT, NEGATIVE, NO_CLOT, POSITIVE, sent, whole
from tests.support.messages import message, msh, obr, pid

NODULE, CYST = "There is a 9 mm nodule in the lingula.", "There is a cyst in the liver."
FINAL = sent(1, "F", NEGATIVE)
ADDED = sent(2, "C", f"ADDENDUM: {CLOT}")
VIEWED = "Result viewed by Dr X."
CANCELS_ORDER = message(msh(f7="20260304050000"), pid(), "ORC|CA||A100", obr(f25="X"))

#: What has expired, and what comes afterwards.
HISTORIES = {
    "letter A": ([FINAL], [sent(5, "A", f"ADDENDUM: {CLOT}", line="F")]),
    "letter A, twice and with no heading": (
        [FINAL],
        [sent(5, "A", CLOT, line="F"), sent(6, "A", NODULE, line="F")],
    ),
    "letter R": ([FINAL], [sent(5, "R", CLOT)]),
    "a draft, and then a note": ([FINAL], [sent(5, "P", POSITIVE), sent(6, "F", VIEWED)]),
    "a draft, and then its signing": ([FINAL], [sent(5, "P", POSITIVE), sent(6, "C", POSITIVE)]),
    "three addenda and a note": (
        [FINAL],
        [
            ADDED,
            sent(3, "C", f"ADDENDUM: {NODULE}"),
            sent(4, "F", VIEWED),
            sent(5, "C", f"ADDENDUM: {NO_CLOT}"),
        ],
    ),
    "an impression": ([FINAL], [sent(5, "C", f"IMPRESSION: {NODULE}"), sent(6, "F", VIEWED)]),
    "a withdrawal": ([FINAL, ADDED], [sent(5, "X", "")]),
    "a withdrawal, and a new report": ([FINAL, ADDED], [sent(5, "X", ""), sent(6, "F", POSITIVE)]),
    "an order's cancellation": ([FINAL], [CANCELS_ORDER]),
    "an old addendum is withdrawn": (
        [FINAL, ADDED],
        [sent(5, "C", f"ADDENDUM: {CLOT}", line="W"), sent(6, "F", VIEWED)],
    ),
    "a new addendum is withdrawn": ([FINAL], [ADDED, sent(5, "C", f"ADDENDUM: {CLOT}", line="W")]),
    "a correction leaves an addendum": ([FINAL, ADDED], [sent(5, "C", whole(NO_CLOT, CYST))]),
    "a correction speaks over an addendum": (
        [sent(1, "F", whole(CLOT)), sent(2, "C", f"ADDENDUM: {CLOT} {NODULE}")],
        [sent(5, "C", NEGATIVE), sent(6, "F", VIEWED)],
    ),
    "the report is sent again": ([FINAL, ADDED], [sent(5, "F", NEGATIVE)]),
    "and after a correction": ([FINAL], [sent(2, "C", POSITIVE), sent(5, "F", NEGATIVE)]),
    "a late preliminary": ([sent(2, "F", NEGATIVE)], [sent(1, "P", POSITIVE)]),
    "unsigned text stays so": ([FINAL, sent(2, "P", POSITIVE)], [sent(5, "F", VIEWED)]),
    "another patient": (
        [FINAL, ADDED],
        [sent(4, "F", VIEWED), sent(5, "F", whole(NO_CLOT, CYST), patient="P2^^^GENERAL^MR")],
    ),
    "an addendum's document is cancelled": (
        [document(1, "T02", "D1", "", NEGATIVE)],
        [document(2, "T06", "D2", "D1", CLOT), document(3, "T11", "D2", "D1", "")],
    ),
}


def copies(engine, messages):
    return [
        Copy.of(orjson.loads(one.value), dict(one.headers).get(MESSAGES_HEADER, b"").decode())
        for one in changes.records(engine, *messages)
    ]


def kept(engine, stored, *incoming):
    """What a server holds after these, each read back from its resource."""
    for copy in incoming:
        merged = restoring.merged(stored, copy, engine._pipeline.results_of)
        if merged is not stored:
            resource = orjson.loads(fhir.diagnostic_report(merged.result))
            stored = Copy.of(resource, listing.encode(merged.entries))
    return stored


def shown(result):
    report, sentences = result.report, [one.annotated() for one in result.sentences]
    return report.status, report.text.split(), result.embolism, sentences, result.conclusion


@pytest.mark.parametrize(("expired", "later"), HISTORIES.values(), ids=HISTORIES)
def test_the_result_is_that_of_all_the_messages_however_often_they_come(engine, expired, later):
    (expected,) = engine.current([*expired, *later])
    incoming = copies(engine, later)
    found = kept(engine, copies(engine, expired)[-1], *incoming)
    assert shown(found.result) == shown(expected)
    assert set(found.result.review) - {"patient-changed"} <= set(expected.review)
    assert kept(engine, found, *reversed(incoming)).result == found.result


@settings(max_examples=40)
@given(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4), st.integers(1, 4))
def test_no_signed_finding_is_lost_or_doubled_wherever_the_topics_expire(engine, kinds, cut):
    kinds, cut = ["signed", *kinds], min(cut, len(kinds))
    findings = [f"There is a {hour + 3} mm nodule in the lingula." for hour in range(len(kinds))]
    messages = [
        sent(hour + 1, KINDS[kind][1], KINDS[kind][0](findings[hour]), line="F")
        for hour, kind in enumerate(kinds)
    ]
    (expected,) = engine.current(messages)
    found = kept(engine, copies(engine, messages[:cut])[-1], *copies(engine, messages[cut:]))
    for kind, finding in zip(kinds, findings, strict=True):
        if kind != "impression":  # That replaces a part of whatever stands, a draft too.
            assert found.report.text.count(finding) == expected.report.text.count(finding)


def test_a_record_stands_unread_where_its_merge_saw_all_that_is_stored(engine):
    withdrawn = sent(3, "C", f"ADDENDUM: {CLOT}", line="W")
    *earlier, last = copies(engine, [sent(0, "P", POSITIVE), FINAL, ADDED, withdrawn])
    assert all(restoring.merged(stored, last, read=None) is last for stored in earlier)


def test_an_addendum_that_turns_out_to_be_another_exams_is_not_brought_back(engine):
    either = sent(2, "C", f"ADDENDUM: {CYST}", f4="", f2="O1")
    abdomen = sent(1, "F", f"FINDINGS: {CYST}", f4="74177^CT ABDOMEN PELVIS^C4", f2="O1")
    first, *later = copies(engine, [FINAL, either, abdomen])
    with_it, without = [one for one in later if one.report.id == first.report.id]
    assert CYST in with_it.report.text
    assert kept(engine, with_it, without).report.text == NEGATIVE


def test_the_list_of_messages_holds_no_words_or_identifiers(engine):
    messages = [document(1, "T02", "DOC1", "", NEGATIVE), document(2, "T06", "DOC2", "DOC1", CLOT)]
    listed = dict(changes.records(engine, *messages)[-1].headers)[MESSAGES_HEADER].decode()
    assert len(listing.decode(listed)) == 2
    assert not any(word in listed for word in ("P100", "DOC", "embol"))
