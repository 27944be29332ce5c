"""One record at a time, against HAPI's JPA server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import orjson
import pytest

from radsect.formats import fhir, fhir_reader
from radsect.kafka.record import Position
from radsect.services.sink import delivery
from radsect.services.sink.failures import Cause, Outage, Refusal
from radsect.services.sink.letters import Postbox
from tests.support import changes
from tests.support.histories import CLOT, NEGATIVE, POSITIVE
from tests.support.messages import oru
from tests.support.resources import record, tags


def erasure(resource):
    return changes.record(resource["id"].encode(), None)


def test_the_last_record_stands_and_no_earlier_one_writes(hapi, hospital, deliver, stored):
    addendum = f"ADDENDUM: {CLOT}"
    records = hospital.records(
        hospital.sent(1, "P", "FINDINGS:\nBoth lungs are clear."),
        hospital.sent(2, "F", NEGATIVE),
        hospital.sent(3, "C", addendum),
        hospital.sent(4, "C", addendum, line="W"),
    )
    assert deliver(hapi, *records) == ["created", *["updated"] * 3]
    assert deliver(hapi, *records, *reversed(records)) == ["unchanged"] * 8
    first, last = orjson.loads(records[0].value), orjson.loads(records[-1].value)
    assert fhir_reader.result_of(stored(last)) == fhir_reader.result_of(last)
    assert stored(last)["meta"]["versionId"] == "4"
    assert "needs-review" in tags(first) - tags(stored(last))


def test_of_two_readings_of_one_message_the_later_on_the_topic_stands(hapi, version, deliver):
    def placed(conclusion, offset, timestamp, partition=0):
        position = Position("current", partition, offset)
        sent = record(version() | {"conclusion": conclusion})
        return sent._replace(position=position, timestamp_ms=timestamp)

    def resent(original):
        letter = Postbox(None, "x", 1 << 20).dead_letter(original, Refusal(Cause.REFUSED, ""))
        return placed("", 50, 9000)._replace(value=letter.value, headers=letter.headers)

    first = placed("First", 7, 100)
    assert deliver(hapi, placed("Second", 8, 100), resent(first)) == ["created", "unchanged"]
    assert deliver(hapi, placed("From a slow clock", 9, 90)) == ["updated"]
    # On a topic made anew, the offsets start again and the timestamps do not.
    assert deliver(hapi, placed("Remade", 0, 200), resent(first)) == ["updated", "unchanged"]
    assert deliver(hapi, placed("Moved", 0, 300, 1), placed("Late", 1, 250)) == [
        "updated",
        "unchanged",
    ]


@pytest.mark.parametrize("exists", [False, True])
def test_a_newer_version_written_after_the_read_is_kept(
    hapi, front, hospital, deliver, stored, exists
):
    sent = [(1, "P", NEGATIVE), (2, "F", NEGATIVE), (3, "C", POSITIVE)]
    preliminary, final, corrected = hospital.records(*[hospital.sent(*one) for one in sent])
    if exists:
        deliver(hapi, preliminary)

    def another_sink_gets_in_first(request):
        if request.method == "PUT":
            deliver(hapi, corrected)

    front.intercept = another_sink_gets_in_first
    assert deliver(front.url, final) == ["unchanged"]
    assert stored(corrected)["status"] == "corrected"


def test_racing_sinks_never_step_back(hapi, hospital, deliver, stored):
    def persist(number):
        while True:
            with suppress(Outage):
                return deliver(hapi, records[number])

    sent = [hospital.sent(n, "C", f"{POSITIVE} It measures {n} mm.") for n in range(1, 9)]
    records = hospital.records(*sent)
    with ThreadPoolExecutor(len(records)) as threads:
        list(threads.map(persist, (4, 7, 1, 6, 0, 5, 2, 3)))
    report = stored(records[0])
    numbers = range(1, int(report["meta"]["versionId"]) + 1)
    history = [stored({"id": f"{report['id']}/_history/{n}"})["issued"] for n in numbers]
    assert history == sorted(history)
    assert history[-1] == "2026-03-04T08:00:00-05:00"


def test_a_deleted_report_is_written_again(hapi, client, version, deliver):
    deliver(hapi, version("P", 1))
    client.delete(f"DiagnosticReport/{version()['id']}").raise_for_status()
    assert deliver(hapi, version("F", 2)) == ["created"]


def test_an_erased_report_goes_with_its_history(hapi, client, version, deliver):
    deliver(hapi, version("P", 1), version("F", 2))
    erased, path = erasure(version()), f"DiagnosticReport/{version()['id']}"
    assert deliver(hapi, erased, erased) == ["erased"] * 2
    assert [client.get(path + end).status_code for end in ("", "/_history/1")] == [404, 404]
    assert deliver(hapi, version("F", 3), erased) == ["created", "unchanged"]


@pytest.mark.parametrize("offered", ["$purge-history", "$purge", None])
def test_other_servers_ways_of_removing_a_history_are_tried(front, version, deliver, offered):
    def operation(request):
        return request.path.rpartition("/")[2]

    deliver(front.url, version())
    front.intercept = lambda r: "$" in r.path and (200 if operation(r) == offered else 405, {}, b"")
    kept = delivery.HISTORIES_KEPT._value.get()
    assert deliver(front.url, erasure(version())) == ["erased"]
    assert operation(front.requests[-1]) == (offered or "$purge")
    assert delivery.HISTORIES_KEPT._value.get() - kept == (offered is None)


def test_an_erasure_that_failed_midway_is_finished(front, client, version, deliver):
    deliver(front.url, version())
    front.intercept = lambda request: "$" in request.path and (500, {}, b"")
    with pytest.raises(Outage):
        deliver(front.url, erasure(version()))
    front.intercept = lambda request: None
    deliver(front.url, erasure(version()))
    assert client.get(f"DiagnosticReport/{version()['id']}/_history/1").status_code == 404


@pytest.mark.parametrize("is_recent", [False, True])
def test_a_probe_neither_changes_a_report_nor_brings_it_back(
    hapi, client, connect, version, stored, is_recent
):
    report, (_, deliverer) = version(), connect(hapi)
    deliverer.deliver(record(report))
    before = stored(report)
    assert deliverer.probe(record(report), is_recent)
    assert stored(report) == before
    client.delete(f"DiagnosticReport/{report['id']}").raise_for_status()
    deliverer.probe(record(report), is_recent)
    assert stored(report) == {}


def test_another_make_of_server_is_asked_to_create_in_the_standard_way(front, version, deliver):
    front.intercept = lambda request: (404, {}, b"") if request.method == "GET" else None
    assert deliver(front.url, version()) == ["created"]
    (put,) = front.sent("PUT")
    assert (put.headers["If-None-Match"], put.headers["If-Match"]) == ("*", None)


def test_hapis_refusal_is_final_and_is_not_quoted(hapi, version, deliver):
    with pytest.raises(Refusal) as caught:
        deliver(hapi, version() | {"issued": "SECRET"})
    assert (caught.value.cause, caught.value.detail) == ("refused", "HTTP 400 processing")


def test_records_that_are_not_whole_reports_never_reach_the_server(engine, front, version, deliver):
    subset = fhir.pulmonary_arteries_report(engine.convert(oru())[0])
    for value in (b"", b"\xff", b"[]", b"{}", subset, version() | {"id": "../Patient/1"}):
        with pytest.raises(Refusal, match="not a whole DiagnosticReport"):
            deliver(front.url, record(value))
    for odd in (changes.record(b"../Patient/1", None), record(version(), messages=b"1,2")):
        with pytest.raises(Refusal, match="not-a-report"):
            deliver(front.url, odd)
    assert front.requests == []


def test_someone_elses_resource_is_not_overwritten(hapi, version, stored, deliver):
    theirs = {name: version()[name] for name in ("resourceType", "id", "status", "code")}
    httpx.put(f"{hapi}/DiagnosticReport/{theirs['id']}", json=theirs, timeout=120)
    for sent in (version(), erasure(version())):
        with pytest.raises(Refusal, match="cannot read back"):
            deliver(hapi, sent)
    assert stored(theirs)["meta"]["versionId"] == "1"


@pytest.mark.parametrize("method", ["GET", "PUT"])
@pytest.mark.parametrize("status", [202, 307, 401, 403, 405, 409, 412, 415, 429, 500, 503])
def test_answers_that_are_not_about_the_report_make_it_wait(
    front, version, method, status, deliver
):
    elsewhere = {"Location": f"{front.url}/elsewhere"}
    front.intercept = lambda request: (status, elsewhere, b"") if request.method == method else None
    with pytest.raises(Outage, match=method):
        deliver(front.url, version())
    assert not any("elsewhere" in request.path for request in front.requests)


@pytest.mark.parametrize("base", ["/wrong", "/fhir/wrong", "/fhir/DiagnosticReport"])
def test_a_wrong_base_url_discards_nothing(hapi, version, base, deliver):
    with pytest.raises(Outage):
        deliver(hapi.removesuffix("/fhir") + base, version())


def test_a_login_page_is_not_taken_for_a_report(front, version, deliver):
    front.intercept = lambda request: (200, {}, b"<html>Sign in</html>")
    with pytest.raises(Outage, match="check --fhir-url"):
        deliver(front.url, version())


def test_retry_after_is_read_as_seconds_or_a_date_and_is_capped():
    def wait(value):
        return Outage.answered(
            "PUT", httpx.Response(429, headers={"Retry-After": value})
        ).retry_seconds

    in_a_while = format_datetime(datetime.now(UTC) + timedelta(seconds=1000), usegmt=True)
    assert [wait("7"), wait("soon"), wait("-1"), wait("9" * 400)] == [7, 0, 0, 3600]
    assert 900 < wait(in_a_while) <= 1000
