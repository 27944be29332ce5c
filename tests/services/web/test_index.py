import pytest

from radsect.kafka import corrections
from radsect.services.web.index import Index
from tests.services.web.serving import UNSURE, report
from tests.support.messages import oru

FIRST, SECOND = "The left rib is broken.", "The last rib is broken."


def index_of(*results):
    index = Index()
    for offset, result in enumerate(results):
        index.add_report(result, 0, offset, offset)
    return index


def waiting(index):
    return [each.excerpt for each in index.waiting(0, 10)]


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        ({"status": "P"}, {"status": "F"}, [SECOND]),
        ({"status": "F"}, {"status": "P"}, [FIRST]),
        ({"f22": "202603041200"}, {"f22": "202603041100"}, [FIRST]),
        ({"f22": "202603041200-0500"}, {"f22": "202603041100-0800"}, [SECOND]),
        ({"status": "F"}, {"status": "X"}, []),
    ],
)
def test_only_the_latest_version_waits(engine, first, second, shown):
    versions = report(engine, {FIRST: UNSURE}, **first), report(engine, {SECOND: UNSURE}, **second)
    assert waiting(index_of(*versions)) == shown


@pytest.mark.parametrize(("status", "shown"), [("F", [FIRST]), ("X", [])])
def test_a_message_without_text_withdraws_the_findings_only_if_it_cancels(engine, status, shown):
    (bare,) = engine.convert(oru("", status=status))
    assert bare.published
    assert waiting(index_of(report(engine, {FIRST: UNSURE}, status="P"), bare)) == shown


def test_a_decision_holds_for_a_resend_but_not_for_other_words_in_its_place(engine):
    first, second = (report(engine, {text: UNSURE}) for text in (FIRST, SECOND))
    correction = corrections.of(first, 0, ("pleura",), "first")
    index = Index()
    index.set_correction(correction.key, correction)
    index.add_report(first, 0, 0, 0)
    assert waiting(index) == []
    index.add_report(second, 0, 1, 1)
    assert waiting(index) == [SECOND]
    assert index.correction(second.report.id, second.sentences[0]) is None


def test_the_newest_comes_first_and_the_first_follows_the_last(engine):
    index = index_of(*(report(engine, {t: UNSURE}, accession=t[4:8]) for t in (FIRST, SECOND)))
    newer, older = index.waiting(0, 10)
    assert newer.excerpt == SECOND
    assert (index.following(newer), index.following(older)) == (older, newer)
    assert index.waiting(1, 10) == [older]
