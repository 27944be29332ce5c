from contextlib import suppress

import orjson
import pytest

from radsect.formats import as_html, fhir
from radsect.kafka import reports
from radsect.kafka.record import Position, Record
from radsect.services.web.review.cache import Kind
from tests.services.web.serving import UNSURE, report
from tests.services.web.test_cache import filled, take, waiting


def parse(value):
    return reports.parse(Record(Position("reports", 0, 0), 0, b"key", value))


def variants(element):
    """The element with each of its parts in turn replaced by a value of another kind."""
    yield from (None, 7, 1e300, "zzz", [], {})
    if isinstance(element, dict):
        for name, part in element.items():
            yield from (element | {name: changed} for changed in variants(part))
    elif isinstance(element, list):
        for at, part in enumerate(element):
            yield from ([*element[:at], changed, *element[at + 1 :]] for changed in variants(part))


@pytest.mark.parametrize("value", [None, b"", b"\xff", b"[]", b'"DiagnosticReport"'])
def test_what_is_no_report_gives_none(value):
    assert parse(value) is None


def test_whatever_passes_for_a_report_can_be_queued_and_shown(engine):
    result = report(engine, {"The liver is fatty.": UNSURE})
    sound = orjson.loads(fhir.diagnostic_report(result))
    values = [value for value in map(orjson.dumps, variants(sound)) if parse(value)]
    assert len(values) > 100
    cache = filled(result)
    for value in values:
        # The follower passes over what the cache refuses in this way.
        with suppress(*reports.MISSHAPEN):
            take(cache, Kind.REPORT, result.report.id, value)
        assert len(waiting(cache)) <= 2
        assert "<article" in as_html.article(cache.case(result.report.id).result)
