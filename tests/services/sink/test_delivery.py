"""One record at a time, against HAPI's JPA server."""

import base64
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qs

import httpx
import orjson
import pytest
import trustme

from radsect.formats import fhir, fhir_reader
from radsect.kafka.record import Position, Record
from radsect.services.sink import delivery
from radsect.services.sink.failures import Outage, Refusal
from radsect.services.sink.letters import Postbox
from radsect.services.sink.server import Server
from radsect.services.sink.settings import SinkSettings
from tests.support.messages import REPORT, oru
from tests.support.resources import ADDENDUM, CLEAR, tags


def record(resource, offset=0, timestamp=0):
    value = orjson.dumps(resource) if isinstance(resource, dict) else resource
    return Record(Position("reports", 0, offset), timestamp, b"key", value)


def connect(url, **settings):
    return closing(Server(SinkSettings(fhir_url=url, fhir_timeout_seconds=120, **settings)))


def deliver(url, *records, **settings):
    with connect(url, **settings) as server:
        return [delivery.deliver(record(r) if isinstance(r, dict) else r, server) for r in records]


def test_the_server_ends_with_the_newest_version_and_repeats_write_nothing(hapi, version, stored):
    preliminary, final = version("P", 1), version("F", 2, CLEAR)
    outcomes = deliver(hapi, preliminary, final, final, preliminary, version("P", 3))
    assert outcomes == ["created", "updated", "unchanged", "unchanged", "unchanged"]
    assert fhir_reader.result_of(stored(final)) == fhir_reader.result_of(final)
    assert stored(final)["meta"]["versionId"] == "2"


def test_a_correction_loses_the_old_review_tag(hapi, version, stored):
    silent, corrected = version("F", 1, "FINDINGS:\nBoth lungs are clear."), version("C", 2)
    deliver(hapi, silent, corrected)
    assert "needs-review" in tags(silent)
    assert tags(stored(corrected)) == tags(corrected) == {"ai-sectioned"}


def test_findings_outlast_a_status_change_and_an_addendum(hapi, version, stored):
    sent = [version("P", 1), version("F", 2, ""), version("F", 3, ADDENDUM)]
    assert deliver(hapi, *sent, *sent) == ["created", "updated", "updated", *["unchanged"] * 3]
    merged = fhir_reader.result_of(stored(sent[0]))
    assert (merged.report.status, merged.report.text) == ("final", f"{REPORT}\n\n{ADDENDUM}")
    assert len(merged.sentences) == 5


def test_a_resent_record_does_not_replace_a_later_one_with_the_same_time(hapi, version, stored):
    first, second = record(version("C", 1), 7, 100), record(version("C", 1, CLEAR), 8, 100)
    resent = record(first.value, 50, 900)
    letter = Postbox(None, "x", 1 << 20).dead_letter(first, Refusal(delivery.Cause.REFUSED, ""))
    resent = resent._replace(headers=letter.headers)
    assert deliver(hapi, second, resent) == ["created", "unchanged"]
    # On a topic made anew, the offsets start again and the timestamps do not.
    assert deliver(hapi, record(first.value, 0, 200)) == ["updated"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_newer_version_written_after_the_read_is_kept(hapi, front, version, stored, exists):
    corrected = version("C", 3, CLEAR)
    if exists:
        deliver(hapi, version("P", 1))

    def another_sink_gets_in_first(request):
        if request.method == "PUT":
            deliver(hapi, corrected)

    front.intercept = another_sink_gets_in_first
    assert deliver(front.url, version("F", 2)) == ["unchanged"]
    assert stored(corrected)["status"] == "corrected"


def test_racing_sinks_never_step_back(hapi, version, stored):
    def persist(resource):
        while True:
            with suppress(Outage):
                return deliver(hapi, resource)

    sent = [version("C", minute) for minute in (4, 7, 1, 6, 0, 5, 2, 3)]
    with ThreadPoolExecutor(len(sent)) as threads:
        list(threads.map(persist, sent))
    last = int(stored(sent[0])["meta"]["versionId"])
    history = [stored({"id": f"{sent[0]['id']}/_history/{n + 1}"})["issued"] for n in range(last)]
    assert history == sorted(history)
    assert history[-1] == "2026-03-04T10:07:00-05:00"


def test_a_deleted_report_is_written_again(hapi, version):
    deliver(hapi, version("P", 1))
    httpx.delete(f"{hapi}/DiagnosticReport/{version()['id']}", timeout=120).raise_for_status()
    assert deliver(hapi, version("F", 2)) == ["created"]


@pytest.mark.parametrize("is_recent", [False, True])
def test_a_probe_neither_changes_a_report_nor_brings_it_back(hapi, version, stored, is_recent):
    report = version()
    with connect(hapi) as server:
        delivery.deliver(record(report), server)
        before = stored(report)
        assert delivery.probe(record(report), server, is_recent)
        assert stored(report) == before
        httpx.delete(f"{hapi}/DiagnosticReport/{report['id']}", timeout=120).raise_for_status()
        delivery.probe(record(report), server, is_recent)
    assert stored(report) == {}


def test_another_make_of_server_is_asked_to_create_in_the_standard_way(front, version):
    front.intercept = lambda request: (404, {}, b"") if request.method == "GET" else None
    assert deliver(front.url, version()) == ["created"]
    (put,) = front.sent("PUT")
    assert (put.headers["If-None-Match"], put.headers["If-Match"]) == ("*", None)


def test_hapis_refusal_is_final_and_is_not_quoted(hapi, version):
    with pytest.raises(Refusal) as caught:
        deliver(hapi, version() | {"issued": "SECRET"})
    assert (caught.value.cause, caught.value.detail) == ("refused", "HTTP 400 processing")


def test_records_that_are_not_whole_reports_never_reach_the_server(engine, front, version):
    subset = fhir.pulmonary_arteries_report(engine.convert(oru())[0])
    for value in (None, b"", b"\xff", b"[]", b"{}", subset, version() | {"id": "../Patient/1"}):
        with pytest.raises(Refusal, match="not a whole DiagnosticReport"):
            deliver(front.url, record(value))
    assert front.requests == []


def test_someone_elses_resource_is_not_overwritten(hapi, version, stored):
    theirs = {name: version()[name] for name in ("resourceType", "id", "status", "code")}
    httpx.put(f"{hapi}/DiagnosticReport/{theirs['id']}", json=theirs, timeout=120)
    with pytest.raises(Refusal, match="cannot read back"):
        deliver(hapi, version())
    assert stored(theirs)["meta"]["versionId"] == "1"


@pytest.mark.parametrize("method", ["GET", "PUT"])
@pytest.mark.parametrize("status", [202, 307, 401, 403, 405, 409, 412, 415, 429, 500, 503])
def test_answers_that_are_not_about_the_report_make_it_wait(front, version, method, status):
    elsewhere = {"Location": f"{front.url}/elsewhere"}
    front.intercept = lambda request: (status, elsewhere, b"") if request.method == method else None
    with pytest.raises(Outage, match=method):
        deliver(front.url, version())
    assert not any("elsewhere" in request.path for request in front.requests)


@pytest.mark.parametrize("base", ["/wrong", "/fhir/wrong", "/fhir/DiagnosticReport"])
def test_a_wrong_base_url_discards_nothing(hapi, version, base):
    with pytest.raises(Outage):
        deliver(hapi.removesuffix("/fhir") + base, version())


def test_a_login_page_is_not_taken_for_a_report(front, version):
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


def test_a_bearer_token_goes_with_every_request_and_to_no_proxy(front, version, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", front.url.removesuffix("/fhir"))
    monkeypatch.setenv("NO_PROXY", "")
    deliver(front.url, version(), fhir_token="t0ken")
    seen = {(request.headers["Authorization"], request.path[:6]) for request in front.requests}
    assert seen == {("Bearer t0ken", "/fhir/")}


def issue_tokens(front, seconds=3600):
    """Makes the gateway issue tokens, and accept only its latest. Returns the settings."""

    def intercept(request):
        token = f"token-{len(front.sent('POST'))}"
        if request.method == "POST":
            return 200, {}, orjson.dumps({"access_token": token, "expires_in": seconds})
        return None if request.headers["Authorization"] == f"Bearer {token}" else (401, {}, b"")

    front.intercept = intercept
    client = {"fhir_client_id": "rad sect", "fhir_client_secret": "s:cr&t", "fhir_scope": "a b"}
    return client | {"fhir_token_url": f"{front.url}/token"}


def test_an_oauth_token_is_reused_until_the_server_refuses_it(front, version):
    with connect(front.url, **issue_tokens(front)) as server:
        delivery.deliver(record(version("P", 1)), server)
        (login,) = front.sent("POST")
        httpx.post(f"{front.url}/token")
        with pytest.raises(Outage, match="401"):
            delivery.deliver(record(version("F", 2)), server)
        assert delivery.deliver(record(version("F", 2)), server) == "updated"
    assert parse_qs(login.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["a b"]}
    assert base64.b64decode(login.headers["Authorization"][6:]) == b"rad+sect:s%3Acr%26t"


def test_an_oauth_token_is_renewed_as_it_expires(front, version):
    deliver(front.url, version(), **issue_tokens(front, "0.000001"), fhir_client_auth="post")
    assert [request.method for request in front.requests] == ["POST", "GET", "POST", "PUT"]
    assert parse_qs(front.requests[0].body.decode())["client_secret"] == ["s:cr&t"]


@pytest.mark.parametrize(
    "answer", [(400, {}, b""), (200, {}, b"[]"), (200, {}, b'{"access_token":""}')]
)
def test_a_failed_login_discards_nothing(front, version, answer):
    settings = issue_tokens(front)
    front.intercept = lambda request: answer
    with pytest.raises(Outage, match="login"):
        deliver(front.url, version(), **settings)
    assert front.sent("GET") == []


def test_mutual_tls_works_and_an_unknown_certificate_is_not_trusted(front, version, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ca, own = tmp_path / "ca.pem", tmp_path / "own.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("sink.test").private_key_and_cert_chain_pem.write_to_path(own)
    front.close()
    front.open(tls)
    url = front.url.replace("http:", "https:")
    with pytest.raises(Outage, match="see --fhir-ca"):
        deliver(url, version(), fhir_certificate=own)
    assert deliver(url, version(), fhir_ca=ca, fhir_certificate=own) == ["created"]
