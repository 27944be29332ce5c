"""Topics expire, so the server may hold the only copy of a report."""

import base64

import orjson
import pytest

from radsect.formats import fhir_reader
from radsect.kafka.record import Position, Record
from tests.support.histories import CLOT, NEGATIVE, NO_CLOT, POSITIVE

NODULE, CYST = "There is a 9 mm nodule in the lingula.", "There is a cyst in the liver."
ABDOMEN = "74177^CT ABDOMEN PELVIS^C4"
#: Each report as release 0.1.0's sink stores it, from its messages.
RELEASED_SINK = """
import base64, sys, orjson, radsect
from radsect import versions
engine = radsect.Engine(timezone="America/New_York")
for messages in sys.argv[1:]:
    stored = None
    for message in messages.split():
        sent = orjson.loads(engine.render(engine.convert(base64.b64decode(message))[0]))
        stored = versions.update(stored, sent) or stored
    print(orjson.dumps(stored).decode())
"""


def said(report):
    result = fhir_reader.result_of(report)
    sentences = [one.annotated() for one in result.sentences]
    return result.report.status, result.report.text, result.embolism, sentences, result.conclusion


def as_merged(hospital, *messages):
    return said(orjson.loads(hospital.records(*messages)[-1].value))


def test_what_the_first_release_stored_is_merged_and_linked(hapi, hospital, deliver, released):
    old = [
        hospital.sent(1, "P", NEGATIVE),
        hospital.sent(2, "F", ""),
        hospital.sent(3, "C", f"ADDENDUM: {CLOT}"),
    ]
    refused = hospital.sent(4, "C", f"ADDENDUM: {CYST}")
    histories = [b" ".join(map(base64.b64encode, one)) for one in (old, [refused])]
    printed = released.python("-c", RELEASED_SINK, *histories).splitlines()
    copy, letter = orjson.loads(printed[0]), printed[1]
    assert "merged-version" in str(copy["extension"])
    hospital.edit(copy, meta=copy["meta"] | {"source": "urn:radsect:radsect.reports:0:7:0"})
    patient = hospital.add()
    assert deliver(hapi, *hospital.records(old[-1])) == ["updated"]
    assert said(*hospital.chart(patient)) == as_merged(hospital, *old)

    later = [hospital.sent(5, "A", NODULE, line="F"), hospital.sent(6, "F", "Viewed by Dr X.")]
    first, second = hospital.records(*later)
    assert deliver(hapi, first, first) == ["updated", "unchanged"]
    assert said(*hospital.chart(patient)) == as_merged(hospital, *old, later[0])

    # Its dead letter holds one message, as the reports topic had it.
    position = [("radsect-position", b"radsect.reports:0:8:0")]
    resent = Record(Position("letters", 0, 0), 1 << 40, first.key, letter, position)
    assert deliver(hapi, resent, second) == ["updated"] * 2
    assert deliver(hapi, second, resent, first) == ["unchanged"] * 3
    assert said(*hospital.chart(patient)) == as_merged(hospital, *old, refused, *later)


@pytest.mark.parametrize("is_compacted", [False, True])
def test_later_messages_join_the_copy_once(hapi, hospital, deliver, stored, is_compacted):
    old = [hospital.sent(1, "F", POSITIVE), hospital.sent(2, "C", f"ADDENDUM: {CYST}")]
    later = [
        hospital.sent(3, "C", f"ADDENDUM: {NODULE}"),
        hospital.sent(4, "C", f"ADDENDUM: {NO_CLOT}"),
        hospital.sent(5, "F", "Viewed by Dr X."),
    ]
    deliver(hapi, *hospital.records(*old))
    records = hospital.records(*later)[-1 if is_compacted else 0 :]
    assert set(deliver(hapi, *records)) == {"updated"}
    assert set(deliver(hapi, *records, *hospital.records(*later))) == {"unchanged"}
    assert said(stored(records[0])) == as_merged(hospital, *old, *later)


def test_a_repeat_that_brings_a_critical_flag_reaches_the_copy(hapi, hospital, deliver, stored):
    deliver(hapi, *hospital.records(hospital.sent(1, "F", NEGATIVE)))
    added = [hospital.sent(3, "C", f"ADDENDUM: {CLOT}", flag=flag) for flag in ("", "AA")]
    records = hospital.records(*added)
    assert deliver(hapi, *records, *records) == ["updated"] * 2 + ["unchanged"] * 2
    report = fhir_reader.result_of(stored(records[0])).report
    assert (report.interpretation, NEGATIVE in report.text) == ("AA", True)


def test_another_exam_with_the_same_numbers_replaces_nothing(hapi, hospital, deliver):
    patient = hospital.add()
    (chest,) = hospital.records(hospital.sent(1, "F", POSITIVE))
    (abdomen,) = hospital.records(hospital.sent(2, "F", f"FINDINGS: {CYST}", f4=ABDOMEN))
    assert chest.key == abdomen.key
    deliver(hapi, chest, abdomen, chest, abdomen)
    texts = sorted(said(report)[1] for report in hospital.chart(patient))
    assert texts == [f"FINDINGS: {CYST}", POSITIVE]


@pytest.mark.parametrize("change", [b"new", b"model"])
def test_an_exam_that_had_replaced_another_is_not_doubled_when_both_come_again(
    hapi, hospital, deliver, change
):
    patient = hospital.add()
    sent = [hospital.sent(1, "F", POSITIVE), hospital.sent(2, "F", f"FINDINGS: {CYST}", f4=ABDOMEN)]
    deliver(hapi, *hospital.records(sent[1]))
    again = hospital.records(*sent)
    deliver(hapi, *[one._replace(headers=[("radsect-change", change)]) for one in again])
    assert {one["id"] for one in hospital.chart(patient)} == {one.key.decode() for one in again}
