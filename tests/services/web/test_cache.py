"""What the cache makes of records, with no broker."""

from itertools import count

import orjson
import pytest

from radsect.errors import SetupError
from radsect.formats import fhir
from radsect.kafka import corrections
from radsect.kafka.record import Position, Record
from radsect.kafka.reports import MISSHAPEN
from radsect.report import Embolism, Review
from radsect.services.web.review.cache import Cache, Kind
from radsect.services.web.review.claims import Claims, Reviewer
from radsect.services.web.review.index import Filter, Index
from tests.services.web.serving import EMBOLIC, EMBOLUS, HEART, LIVER, LUNGS, address, report

ALL = Filter()
_TIMES = count()


def take(cache, kind, key, value, partition=0, time=None):
    record = Record(Position("t", partition, 0), time or next(_TIMES), key.encode(), value)
    with cache.advancing({}):
        cache.take(kind, record)


def filled(*items, cache=None):
    """A cache that has taken these results and decisions."""
    cache = cache or Cache(None)
    for one in items:
        if isinstance(one, corrections.Decision):
            take(cache, Kind.DECISION, one.key, one.model_dump_json().encode())
        else:
            take(cache, Kind.REPORT, one.report.id, fhir.diagnostic_report(one))
    return cache


def waiting(cache, only=ALL):
    found = [task.place.address for task, _ in Index(cache).waiting(only, 50)]
    assert len(found) == Index(cache).backlog(only).total()
    return found


def test_the_likeliest_harm_comes_first_and_then_the_newest(engine):
    def whole(reason):
        return report(engine, {LUNGS: ()}, patient=reason, review=(reason,))

    conflict, unsigned, cut_off = map(whole, ["embolism-conflict", "unsigned-change", "cut-off"])
    old = report(engine, [LIVER, EMBOLUS], patient="P1", hour=1)
    new = report(engine, {HEART: ("low-confidence",), LUNGS: EMBOLIC}, patient="P2", hour=2)
    assert waiting(filled(old, cut_off, new, whole("addendum"), unsigned, conflict)) == [
        address(conflict),
        address(new, 1),
        address(unsigned),
        address(cut_off),
        address(old, 1),
        address(new, 0),
        address(old, 0),
    ]


def test_the_queue_filters_by_facility_and_exam(engine):
    chest, elsewhere = report(engine, [LIVER]), report(engine, [LIVER], "NORTH")
    abdomen = report(engine, [LIVER], f3="A2", f4="IMG^CT abdomen pelvis")
    cache = filled(chest, elsewhere, abdomen)
    assert waiting(cache, Filter("NORTH")) == [address(elsewhere, 0)]
    assert waiting(cache, Filter("GENERAL", "chest-ct")) == [address(chest, 0)]
    assert waiting(cache, Filter(exam="abdomen-pelvis-ct")) == [address(abdomen, 0)]


def test_a_withdrawn_report_leaves_the_queue_and_can_still_be_found(engine):
    result = report(engine, [LIVER])
    withdrawn = result._replace(report=result.report._replace(status="cancelled"), embolism=None)
    cache = filled(result, withdrawn)
    assert (waiting(cache), [x.status for x in Index(cache).find("a100", 9)]) == ([], ["cancelled"])


def test_a_decision_stays_with_its_words_and_not_with_their_place(engine):
    first, second = "The left rib is broken.", "The last rib is broken."
    before, after = report(engine, [first, second]), report(engine, [second, first])
    decision = corrections.of(before, 0, ("pleura",), "first")
    assert waiting(filled(decision, before)) == [address(before, 1)]
    assert waiting(filled(before, decision, after)) == [address(after, 0)]


def test_of_two_sentences_with_the_same_words_the_neighbours_tell_which_was_meant(engine):
    same = "It is unchanged."
    before = report(engine, [HEART, same, LIVER, same])
    after = report(
        engine, ["There is a trace of fluid in both pleural spaces.", HEART, same, LIVER, same]
    )
    cache = filled(before, corrections.of(before, 3, ("pleura",), "first"), after)
    assert waiting(cache) == [address(after, number) for number in range(4)]


def test_a_reviewed_report_waits_again_for_new_text_or_a_new_reason(engine):
    result = report(engine, {LUNGS: ()}, review=(Review.CUT_OFF,))
    decision = corrections.of_status(result, Embolism.ABSENT, [], "first")
    assert waiting(filled(result, decision, result)) == []
    moved = result._replace(review=(Review.PATIENT_CHANGED, Review.CUT_OFF))
    for later in (moved, report(engine, {HEART: ()}, review=(Review.CUT_OFF,))):
        assert waiting(filled(result, decision, later)) == [address(result)]


def test_a_days_figures_count_each_report_once_as_it_stands(engine):
    first, other = report(engine, [LIVER, LUNGS]), report(engine, {EMBOLUS: ()}, patient="P2")
    confirmed = corrections.of(first, 0, first.sentences[0].sections, "first")
    overruled = corrections.of(first, 1, ("other",), "first")
    index = Index(filled(first, confirmed, other, overruled, first, overruled))
    assert index.days(ALL, "2026-03-01", "2026-03-31") == [
        ("2026-03-04", "GENERAL", "not-mentioned", 1, 1, 2, 1),
        ("2026-03-04", "GENERAL", "present", 1, 0, 0, 0),
    ]


def test_an_older_record_from_a_keys_former_partition_changes_nothing(engine):
    result, cache = report(engine, [LIVER]), Cache(None)
    take(cache, Kind.REPORT, result.report.id, None, partition=4, time=200)
    take(cache, Kind.REPORT, result.report.id, fhir.diagnostic_report(result), time=100)
    assert (waiting(cache), cache.case(result.report.id)) == ([], None)


@pytest.mark.parametrize(
    "changes",
    [
        {"id": "another"},
        {"subject": {"identifier": {"value": 7}}},
        {"subject": {"identifier": {"value": "P1", "assigner": {"display": ["A"]}}}},
        {"code": {"text": {"a": 1}}},
        {"presentedForm": []},
        {"effectiveDateTime": "2026-03-0x"},
    ],
)
def test_a_foreign_record_is_refused_and_leaves_the_report_as_it_was(engine, changes):
    result = report(engine, [LIVER])
    cache, foreign = filled(result), orjson.loads(fhir.diagnostic_report(result)) | changes
    with pytest.raises(MISSHAPEN):
        take(cache, Kind.REPORT, result.report.id, orjson.dumps(foreign))
    assert waiting(cache) == [address(result, 0)]


def test_the_file_is_private_to_one_server_and_is_made_again_if_it_is_damaged(engine, tmp_path):
    folder = tmp_path / "cache"
    cache = filled(report(engine, [LIVER]), cache=Cache(folder))
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    with pytest.raises(SetupError, match="--cache-dir of its own"):
        Cache(folder)
    cache.close()
    (folder / "review.sqlite").write_bytes(b"damaged" * 1000)
    assert waiting(Cache(folder)) == []


def test_a_claim_ends_when_its_reviewer_moves_on_or_falls_silent():
    one, same_name = Reviewer("first", "a"), Reviewer("first", "b")
    claims = Claims()
    assert [claims.take_first(who, ["x", "y"]) for who in (one, same_name, one)] == ["x", "y", "x"]
    claims.release(one)
    assert claims.held_by_others(same_name) == {}
    lapsing = Claims(hold_seconds=0)
    assert [lapsing.take_first(who, ["x", "y"]) for who in (one, same_name)] == ["x", "x"]
