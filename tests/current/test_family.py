"""What one more message writes."""

import pytest

from radsect import limits
from radsect.current import family, storage
from radsect.errors import Rejection
from radsect.model import results
from radsect.report import ModelIdentity
from radsect.sentence import Flag
from tests.support.histories import CLOT, NEGATIVE, POSITIVE, sent

NECK = {"f4": "70491^CT neck^C4"}


@pytest.fixture
def written(engine):
    """For each message, what it changed in each report and whether a PE service is told."""

    def written(*messages):
        held, found = family.Family(), []
        for one in messages:
            version = engine.convert(one)[0] if isinstance(one, bytes) else one
            held, updates = family.take(held, storage.decode(storage.encode(version)))
            found.append([(update.changed, update.concerns_arteries) for update in updates])
        return found

    return written


def test_only_a_change_is_written_and_it_says_what_changed(engine, written):
    final = sent(2, "F", NEGATIVE)
    reread = engine.convert(final)[0]._replace(model=ModelIdentity("next", "0" * 64))
    late, addendum = sent(0, "P", POSITIVE), sent(3, "C", f"ADDENDUM: {CLOT}")
    assert written(sent(1, "P", NEGATIVE), final, final, late, reread, addendum) == [
        [("new", True)],
        [("status", True)],
        [],
        [],
        [("model", True)],
        [("text", True)],
    ]


def test_any_exam_with_an_embolus_reaches_a_pe_service_and_so_does_its_retraction(written):
    quiet = "FINDINGS: No neck mass.\nIMPRESSION: Normal."
    messages = [sent(1, "P", quiet, **NECK), sent(2, "F", POSITIVE, **NECK)]
    found = written(*messages, sent(3, "C", quiet, **NECK))
    assert found == [[("new", False)], [("text", True)], [("text", True)]]


def test_a_note_without_its_report_does_not_reach_a_pe_service(written):
    assert written(sent(1, "F", "Result viewed by Dr X.")) == [[("new", False)]]


def test_a_stored_version_reads_back_whole(engine):
    (version,) = engine.convert(sent(1, "A", f"{POSITIVE}\nADDENDUM: {CLOT}"))
    again = storage.decode(storage.encode(version, with_envelope=True))
    for to in ("fhir", "json", "hl7"):
        assert engine.render(again, to) == engine.render(version, to)
    assert b"TEST^PATIENT" not in storage.encode(version)


def test_an_accession_past_its_limit_is_refused(written, monkeypatch):
    monkeypatch.setattr(limits, "VERSIONS", 3)
    with pytest.raises(Rejection, match="limit of 3"):
        written(*[sent(hour, "C", f"ADDENDUM: A {hour} mm nodule.") for hour in range(4)])


def test_a_stored_version_keeps_its_flags_as_they_were(engine):
    """Only under the pulmonary arteries is the doubt about an impression's sections dropped."""
    (version,) = engine.convert(sent(1, "F", POSITIVE))
    doubted = [one._replace(flags=(Flag.LOW_CONFIDENCE,)) for one in version.reading.statements]
    reading = version.reading._replace(statements=tuple(doubted))
    version = results.compose(version.report, reading, version.model)
    assert storage.decode(storage.encode(version)).sentences == version.sentences
