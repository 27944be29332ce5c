import orjson
import pytest

from radsect.current import restoring
from tests.support.histories import CLOT, NEGATIVE, POSITIVE, sent


@pytest.mark.parametrize(
    ("stored", "later"),
    [
        ([sent(1, "F", NEGATIVE)], sent(5, "A", f"ADDENDUM: {CLOT}", line="F")),
        ([sent(1, "F", NEGATIVE)], sent(5, "C", f"On second review: {CLOT}", line="F")),
        ([sent(1, "F", POSITIVE)], sent(5, "F", "Result viewed by Dr X.")),
        ([sent(1, "F", POSITIVE)], sent(5, "X", "")),
        ([sent(1, "F", NEGATIVE), sent(2, "C", f"ADDENDUM: {CLOT}")], sent(5, "C", "")),
        ([sent(1, "F", NEGATIVE), sent(2, "P", POSITIVE)], sent(5, "F", "Viewed by Dr X.")),
    ],
)
def test_a_servers_copy_stands_in_for_the_messages_that_expired(engine, stored, later):
    def resource(messages):
        (result,) = engine.current(messages)
        return orjson.loads(engine.render(result))

    (expected,) = engine.current([*stored, later])
    found = restoring.merged(resource(stored), resource([later]), engine._pipeline.results_of)
    assert (found.report.status, found.embolism) == (expected.report.status, expected.embolism)
    assert [x.annotated() for x in found.sentences] == [x.annotated() for x in expected.sentences]
    assert (found.conclusion, found.review) == (expected.conclusion, expected.review)
