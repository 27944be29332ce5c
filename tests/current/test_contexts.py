from itertools import permutations

import orjson
import pytest

import radsect
from radsect.current import family, restoring, storage
from radsect.current.copies import Copy
from radsect.formats import fhir
from tests.support import messages
from tests.support.histories import CLOT, NEGATIVE, NO_CLOT, POSITIVE, sent
from tests.support.messages import PV1

ADDS_CLOT, RETRACTS = f"ADDENDUM:\n{CLOT}", f"ADDENDUM:\n{NO_CLOT}"
MOVED = PV1.replace("ED^12^B", "ICU^3^")


def merged(engine, *series):
    """The same in any order of arrival, and with every message sent again."""
    found = []
    for order in permutations(series):
        (result,) = engine.current([*order, *order])
        found.append(result.report)
    assert all(report.context == found[0].context for report in found)
    return found[0]


@pytest.mark.parametrize("later", [sent(23, "C", ""), sent(23, "C", ADDS_CLOT)])
def test_a_bare_status_or_addendum_erases_nothing(engine, later):
    (first,) = engine.convert(messages.detailed())
    report = merged(engine, messages.detailed(), later)
    assert report.status == "corrected"
    assert report.context == first.report.context
    assert report.patient_system == "urn:oid:1.2.840.1.1"


FLAGS = {
    "raised by an addendum": (
        [sent(1, "F", NEGATIVE, flag="N"), sent(2, "C", ADDS_CLOT, flag="AA")],
        "AA",
    ),
    "raised by a resend": ([sent(1, "F", POSITIVE), sent(2, "F", POSITIVE, flag="AA")], "AA"),
    "raised within the second": ([sent(1, "F", POSITIVE), sent(1, "F", POSITIVE, flag="AA")], "AA"),
    "raised by an empty line": ([sent(1, "F", POSITIVE), sent(2, "F", " ", flag="AA")], "AA"),
    "raised by unsigned text": ([sent(1, "F", NEGATIVE), sent(2, "P", POSITIVE, flag="AA")], "AA"),
    "not lowered by unsigned text": (
        [sent(1, "F", POSITIVE, flag="AA"), sent(2, "P", NEGATIVE, flag="N")],
        "AA",
    ),
    "lowered by an addendum": (
        [sent(1, "F", POSITIVE, flag="AA"), sent(2, "A", RETRACTS, flag="N")],
        "N",
    ),
    "removed by a null": (
        [sent(1, "F", POSITIVE, flag="AA"), sent(2, "C", RETRACTS, flag='""')],
        None,
    ),
    "gone with the text that had it": (
        [sent(1, "P", POSITIVE, flag="AA"), sent(2, "F", NEGATIVE)],
        None,
    ),
    "gone with a withdrawal": ([sent(1, "F", POSITIVE, flag="AA"), sent(2, "X", "")], None),
    "gone with its addendum": (
        [
            sent(1, "F", NEGATIVE, flag="N"),
            sent(2, "C", ADDS_CLOT, flag="AA"),
            sent(3, "C", ADDS_CLOT, line="W", flag="AA"),
        ],
        "N",
    ),
    "kept with its addendum": (
        [
            sent(1, "F", NEGATIVE),
            sent(2, "C", ADDS_CLOT, flag="AA"),
            sent(3, "C", NEGATIVE.replace("are clear", "are well aerated")),
        ],
        "AA",
    ),
    "not brought back by a stale resend": (
        [
            sent(1, "F", POSITIVE, flag="AA"),
            sent(2, "C", NEGATIVE),
            sent(3, "F", POSITIVE, flag="AA", visit=MOVED),
        ],
        None,
    ),
}


@pytest.mark.parametrize("case", FLAGS)
def test_the_critical_flag_is_that_of_the_text_as_it_stands(engine, case):
    series, flag = FLAGS[case]
    assert merged(engine, *series).interpretation == flag


def test_a_newer_value_takes_effect_and_each_author_is_named(engine):
    report = merged(
        engine,
        sent(1, "P", POSITIVE, visit=PV1, f32="1^RESIDENT", f17="100"),
        sent(2, "F", POSITIVE, f32="2^ATTENDING"),
        sent(3, "C", RETRACTS, visit=MOVED, f32="3^COLLEAGUE"),
        sent(4, "C", ""),
    )
    assert [one.name for one in report.context.radiologists] == ["COLLEAGUE", "ATTENDING"]
    assert (report.context.location, report.context.callback) == ("ICU, 3", "100")
    assert "|".join(report.envelope.pv1) == MOVED


def test_the_former_patients_visit_does_not_carry_over(engine):
    former = sent(1, "F", POSITIVE, "P1^^^GENERAL&1.2.3&ISO^MR", visit=PV1, flag="AA")
    report = merged(engine, former, sent(2, "C", POSITIVE, "P2"))
    assert (report.context.visit, report.patient_system, report.envelope.pv1) == (None, "", [])


def test_reprocessing_gives_a_report_its_new_system_and_then_changes_nothing(engine):
    configured = radsect.Engine(timezone="America/New_York", patient_system="urn:oid:1.2.3")
    held, systems = family.Family(), []
    for reader in (engine, configured, configured):
        held, updates = family.take(held, *reader.convert(sent(1, "F", POSITIVE)))
        systems.append([update.result.report.patient_system for update in updates])
    assert systems == [[""], ["urn:oid:1.2.3"], []]


def test_two_facilities_with_their_own_systems_share_no_report():
    tables = {name: {"patient_system": f"urn:x:{name}"} for name in ("NORTH", "SOUTH")}
    network = radsect.Engine(timezone="UTC", facilities=tables)
    series = [sent(1, "F", POSITIVE, "P1", "NORTH"), sent(2, "F", NEGATIVE, "P1", "SOUTH")]
    found = [(one.report.patient_system, one.embolism) for one in network.current(series)]
    assert found == [("urn:x:NORTH", "present"), ("urn:x:SOUTH", "absent")]


def test_the_context_survives_storage_and_a_merge_with_a_servers_copy(engine):
    (first,) = engine.convert(messages.detailed())
    assert storage.decode(storage.encode(first)).report.context == first.report.context
    (addendum,) = engine.current([sent(23, "C", RETRACTS, flag="N")])
    resources = [orjson.loads(fhir.diagnostic_report(one)) for one in (first, addendum)]
    stored, incoming = map(Copy.of, resources)
    context = restoring.merged(stored, incoming, engine._pipeline.results_of).report.context
    assert context == first.report.context._replace(interpretation="N")
