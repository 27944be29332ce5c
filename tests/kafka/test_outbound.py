"""What the merge writes for a receiver, with no broker: a family's records are kept in a list."""

from collections import defaultdict
from itertools import permutations

import pytest
from hl7apy.parser import parse_message

import radsect
from radsect.kafka import versions
from radsect.kafka.record import Position, Record
from radsect.kafka.routing import Router
from radsect.kafka.settings import OutboundSettings
from radsect.report import ModelIdentity
from radsect.services.worker import families
from tests.support import messages
from tests.support.histories import CLOT, NEGATIVE, NO_CLOT, POSITIVE, order_cancelled, sent
from tests.support.messages import PV1
from tests.support.receivers import Received


class Merge:
    def __init__(self, engine, **settings):
        self.engine, self.entries, self.offset = engine, defaultdict(list), 0
        self.settings = OutboundSettings(**{"outbound": True} | settings)

    def take(self, message, change=lambda result: result, headers=()):
        """The messages that it causes."""
        self.offset += 1
        source, found = Position("in", 0, self.offset), []
        room = defaultdict(lambda: 1 << 20)
        router = Router(self.settings, room, keeps_envelope=self.settings.outbound)
        for result in self.engine.convert(message):
            if one := router.version(message, change(result), source):
                arrival = Record(
                    source, 1_772_640_000_000, one.key, one.value, [*one.headers, *headers]
                )
                name = versions.Key.of(arrival).family
                before = versions.stored(self.entries[name])
                step = families.take(before, arrival, name, None, router)
                self.entries[name] += [arrival, *step.state]
                found += [x.value for x in step.outputs if x.topic == self.settings.outbound_topic]
        return list(map(Received, found))

    def take_all(self, series):
        return [one for message in series for one in self.take(message)]


@pytest.fixture
def merge(engine):
    return Merge(engine)


def test_the_message_is_a_document_of_its_own_that_points_to_the_original(merge):
    (message,) = merge.take(messages.detailed(f18="A100"))
    assert parse_message(message.data.decode()).validate()
    assert message.segments[0][3:8] == [
        "RADSECT",
        "GENERAL",
        "RIS",
        "GENERAL",
        "20260304110000-0500",
    ]
    assert (
        message["OBR", 29]
        == message["ORC", 8]
        == "PL9&EHR&1.2.840.1.2&ISO^A100&RIS&1.2.840.1.4&ISO"
    )
    assert message["OBR", 3] == message["ORC", 3]
    assert message["OBR", 3].startswith("RS")
    # Nothing that a receiver matches an order by, and no one's signature.
    for segment in message.segments[3:5]:
        others = [value for number, value in enumerate(segment) if number not in (8, 29)]
        assert not any(word in "|".join(others) for word in ("A100", "PL9", "79077-4", "READER"))
    assert "|".join(message.segments[2]) == PV1
    assert (message["PID", 5], message["OBR", 17], message["ORC", 28]) == (
        "TEST^PATIENT",
        "(555)010-0100",
        "R",
    )
    assert set(message.all("OBX", 8)) == {"AA"}
    assert "PULMONARY ARTERIES:\nAn embolus fills" in message.text
    assert message.text.endswith(messages.REPORT)


@pytest.mark.parametrize("version", ["2.2", "2.3", "2.3.1", "2.4", "2.6", "2.7"])
def test_it_is_valid_in_the_senders_version(merge, version):
    (message,) = merge.take(sent(1, "F", POSITIVE).replace(b"2.5.1", version.encode()))
    assert parse_message(message.data.decode()).validate()


def test_the_receiver_can_be_named(engine):
    merge = Merge(engine, receiving_application="EHR^1.2.3^ISO", receiving_facility="NETWORK")
    assert merge.take(messages.oru())[0].segments[0][5:7] == ["EHR^1.2.3^ISO", "NETWORK"]


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data,
        lambda data: data.replace(b"|RS", b"|XX"),
        lambda data: data.replace(b"structured^", b"CT^CT CHEST^L^"),
    ],
)
def test_it_is_skipped_if_it_comes_back(merge, engine, change):
    for message in merge.take_all([sent(1, "F", POSITIVE), sent(2, "X", "")]):
        (result,) = engine.convert(change(message.data))
        assert (result.reason, result.if_known) == ("own-message", None)


def test_each_change_is_sent_whole_under_one_number(merge):
    found = merge.take_all(
        [
            sent(1, "I", ""),
            sent(2, "P", NEGATIVE, visit=PV1),
            sent(3, "F", ""),
            sent(4, "A", f"ADDENDUM:\n{CLOT}", flag="AA", f17="200"),
            sent(5, "X", ""),
            sent(6, "X", "Again."),
            sent(7, "F", POSITIVE),
        ]
    )
    assert [(x["OBR", 25], x["OBX", 11], x["OBX", 8], x["OBR", 17]) for x in found] == [
        ("P", "P", "", ""),
        ("F", "F", "", ""),
        ("C", "C", "AA", "200"),
        ("X", "W", "", "200"),
        ("C", "C", "", "200"),
    ]
    assert [(NO_CLOT in x.text, CLOT in x.text) for x in found[1:4]] == [(1, 0), (1, 1), (0, 0)]
    assert {(x["OBR", 3], x["PV1", 3]) for x in found} == {(found[0]["OBR", 3], "ED^12^B^GENERAL")}
    assert len({x["MSH", 10] for x in found}) == 5


def test_a_flag_alone_is_a_correction_and_a_new_bed_is_no_news(merge):
    merge.take(sent(1, "F", POSITIVE))
    assert merge.take(sent(2, "F", POSITIVE, visit=PV1)) == []
    (message,) = merge.take(sent(3, "F", POSITIVE, flag="AA"))
    assert (message["OBR", 25], message["OBX", 8], message["PV1", 2]) == ("C", "AA", "E")


def test_a_cancelled_order_withdraws_only_what_was_sent(merge):
    assert merge.take(sent(1, "X", "", f3="A2")) == []
    assert [x["OBR", 25] for x in merge.take_all([sent(1, "P", POSITIVE), order_cancelled(2)])] == [
        "P",
        "X",
    ]


def test_a_report_leaves_the_former_patients_chart_before_it_enters_the_next(merge):
    (first,) = merge.take(sent(1, "F", POSITIVE, "P1"))
    withdrawal, moved = merge.take(sent(2, "F", POSITIVE, "P2"))
    assert (withdrawal["PID", 3], withdrawal["OBR", 3], withdrawal["OBR", 25]) == (
        "P1",
        first["OBR", 3],
        "X",
    )
    assert CLOT not in withdrawal.text
    assert (moved["PID", 3], moved["OBR", 25]) == ("P2", "F")
    assert moved["OBR", 3] != first["OBR", 3]


def test_in_any_order_the_last_message_says_the_same(engine):
    series = [
        sent(1, "P", NEGATIVE),
        sent(2, "F", NEGATIVE),
        sent(3, "C", f"ADDENDUM:\n{CLOT}", flag="AA"),
    ]
    lasts = [Merge(engine).take_all(order)[-1] for order in permutations(series)]
    assert len({(last.text, last["OBX", 8], last["OBR", 25]) for last in lasts}) == 1


def test_each_exam_of_a_message_is_sent(merge):
    exams = [
        messages.obr(),
        *messages.lines(),
        messages.obr(f4="70450^CT HEAD^C4"),
        *messages.lines("No bleed."),
    ]
    found = merge.take(messages.message(messages.msh(), messages.pid(), *exams))
    assert len({x["OBR", 3] for x in found}) == len({x["MSH", 10] for x in found}) == 2


def test_resends_reprocessing_and_a_new_model_send_nothing(merge):
    series = [sent(1, "P", NEGATIVE), sent(2, "F", POSITIVE)]
    assert len(merge.take_all(series)) == 2
    assert merge.take_all([*series, sent(3, "F", POSITIVE)]) == []

    def by_a_new_model(result):
        return result._replace(model=ModelIdentity("next", "0" * 64))

    assert (
        merge.take(series[1], by_a_new_model)
        == merge.take(sent(4, "F", POSITIVE), by_a_new_model)
        == []
    )
    merge.engine = radsect.Engine(
        timezone="UTC", statuses={"F": "corrected"}, patient_system="urn:x:1"
    )
    assert merge.take_all(series) == []


def test_history_is_not_sent_but_what_follows_it_is(merge):
    assert merge.take(sent(1, "F", NEGATIVE), headers=[(versions.BACKFILL_HEADER, b"")]) == []
    assert merge.take(sent(1, "F", NEGATIVE)) == []
    assert len(merge.take(sent(2, "C", POSITIVE))) == 1


def test_no_name_is_stored_until_it_is_needed(engine):
    merge = Merge(engine, outbound=False)
    assert merge.take_all([sent(1, "P", NEGATIVE), sent(2, "F", NEGATIVE)]) == []
    assert b"TEST^PATIENT" not in repr(merge.entries).encode()
    merge.settings = OutboundSettings(outbound=True)
    (message,) = merge.take(sent(3, "C", f"ADDENDUM:\n{CLOT}"))
    assert (message["PID", 5], NO_CLOT in message.text) == ("TEST^PATIENT", True)
