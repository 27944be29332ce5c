import orjson
import pytest
from radsect.services.web.index import Index

from radsect.formats import as_html, fhir
from radsect.kafka import reports
from radsect.kafka.record import Position, Record
from tests.services.web.serving import UNSURE, report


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
    sound = orjson.loads(fhir.diagnostic_report(report(engine, {"The liver is fatty.": UNSURE})))
    passed = list(filter(None, [parse(orjson.dumps(one)) for one in variants(sound)]))
    assert len(passed) > 100
    for published in passed:
        index = Index()
        index.add_report(parse(orjson.dumps(sound)).result, 0, 0, 0)
        index.add_report(published.result, 0, 1, 0)
        assert len(index.waiting(0, 9)) <= 2
        assert "<article" in as_html.article(published.result)
