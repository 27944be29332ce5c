import pytest

from radsect.current import erasing, family, merge
from radsect.current.erasing import Erasure
from tests.support.histories import ABDOMEN, ADDED, LIVER, NEGATIVE, POSITIVE, order_cancelled, sent


def taken(engine, *messages):
    known = family.Family()
    for version in map(family.version_in, engine.convert_many(messages)):
        known, _ = family.take(known, version)
    return known


def of_first(known):
    return Erasure(frozenset([erasing.mark(known.versions[0].report)]), frozenset())


def test_a_report_goes_whole_and_another_under_its_accession_stays_as_it_was(engine):
    chest = [sent(1, "P", POSITIVE, "TEMPORARY"), sent(2, "F", NEGATIVE), sent(3, "A", ADDED)]
    known = taken(engine, *chest, sent(1, "F", LIVER, "TEMPORARY", f2="O2", **ABDOMEN))
    gone, kept = merge.reports(known.versions)

    rest, ids = erasing.erase(known, of_first(known))

    assert [one.result for one in merge.reports(rest.versions)] == [kept.result]
    assert set(rest.published) == {kept.result.report.id}
    assert gone.result.report.id in ids
    assert kept.result.report.id not in ids


def test_nothing_of_a_family_stays_once_its_last_report_has_gone(engine):
    known = taken(engine, sent(1, "P", POSITIVE), order_cancelled(2))
    assert erasing.erase(known, of_first(known)) == (family.Family([], {}), list(known.published))


@pytest.mark.parametrize(
    ("later", "is_kept_out"),
    [
        (sent(1, "F", POSITIVE), True),
        (sent(9, "A", ADDED), True),
        (sent(1, "F", POSITIVE, f7="20270101090000"), False),
        (sent(1, "F", POSITIVE, facility="OTHER"), False),
    ],
    ids=["a replay", "an addendum", "the accession again next year", "another facility"],
)
def test_only_the_erased_exam_is_kept_out(engine, later, is_kept_out):
    marks = of_first(taken(engine, sent(1, "F", POSITIVE))).marks
    assert erasing.is_erased(engine.convert(later)[0], marks) == is_kept_out
