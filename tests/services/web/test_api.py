from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import orjson
import pytest
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.operationoutcome import OperationOutcome

from radsect.formats import FormatName
from radsect.services.web.api import Query
from tests.services.web.serving import Server
from tests.support import messages, running
from tests.support.messages import oru
from tests.support.mishaps import many_exams

NO_ORDER = messages.message(messages.msh(), messages.pid(), messages.obx("Lost its OBR."))
ADMISSION = messages.message(messages.msh(f9="ADT^A01"), messages.pid())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("serve") / "serve.log"
    arguments = ("--timezone", "America/New_York", "--max-request-bytes", 500_000)
    with Server(lambda *line, env: running.Service(log, line, env), *arguments) as started:
        yield started
        assert started.service.stop() == 0


def batch(*parts):
    return b"\r".join(parts)


def diagnostics(response, status):
    assert response.status_code == status
    assert response.headers["content-type"] == "application/fhir+json"
    return OperationOutcome.model_validate_json(response.content).issue[0].diagnostics


@pytest.mark.parametrize("body", [oru(), messages.REPORT.encode()], ids=["hl7", "text"])
@pytest.mark.parametrize("to", get_args(FormatName))
def test_each_form_is_what_the_library_writes(server, engine, body, to):
    response = server.post("/convert", params={"to": to}, content=body)
    assert response.status_code == 200
    assert response.content.strip() == engine.render(engine.convert(body)[0], to).strip()


def test_several_reports_make_a_bundle_even_when_they_share_an_id(server):
    response = server.post("/convert", content=batch(oru(status="P"), oru(), oru()))
    entries = Bundle.model_validate_json(response.content).entry
    assert [entry.resource.status for entry in entries] == ["preliminary", "final", "final"]
    assert len({entry.fullUrl for entry in entries}) == 3


def test_a_bundle_can_be_asked_for(server):
    assert len(server.post("/convert?bundle=true", content=oru()).json()["entry"]) == 1


def test_one_rejection_fails_the_request_and_keeps_the_rest(server):
    response = server.post("/convert", content=batch(oru(), NO_ORDER))
    report, outcome = (entry["resource"] for entry in response.json()["entry"])
    assert response.status_code == 422
    assert "sectioned=1, unsectioned=0, skipped=0, rejected=1" in response.headers.values()
    assert report["resourceType"] == "DiagnosticReport"
    assert outcome["issue"][0]["diagnostics"].startswith("request, message 2: rejected")


@pytest.mark.parametrize("to", get_args(FormatName))
def test_no_form_passes_over_a_rejection(server, to):
    response = server.post(f"/convert?to={to}", content=batch(oru(), NO_ORDER))
    assert response.status_code == 422
    assert "no-order" in response.text


def test_a_message_that_is_no_report_is_explained(server):
    assert "skipped" in diagnostics(server.post("/convert", content=ADMISSION), 200)


def test_a_json_body_keeps_its_id(server):
    response = server.post("/convert?to=json", json={"id": "row-7", "text": "The lungs are clear."})
    assert (response.json()["id"], response.json()["text"]) == ("row-7", "The lungs are clear.")


def test_the_requests_charset_comes_before_msh_18(server):
    text = "FINDINGS: The œsophagus is normal."
    segments = (messages.msh(f18="8859/1"), messages.pid(), messages.obr(), messages.obx(text))
    headers = {"content-type": "application/hl7-v2; charset=UTF-8"}
    response = server.post("/convert?to=json", content=messages.message(*segments), headers=headers)
    assert response.json()["text"] == text


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": b""}, 422, "empty"),
        ({"content": b"caf\xe9"}, 422, "0xE9"),
        ({"content": b"%PDF-1.7"}, 422, "PDF"),
        ({"content": b"x", "params": {"to": "pdf"}}, 400, "?to"),
        ({"content": b"x", "params": {"format": "json"}}, 400, "?format"),
        ({"content": b"x", "headers": {"content-type": "text/plain; charset=zip"}}, 415, "charset"),
        ({"content": b"x", "headers": {"content-type": "a/b; charset=punycode"}}, 415, "charset"),
        ({"files": {"report": oru()}}, 415, "multipart"),
        ({"content": b"x" * 500_001}, 413, "--max-request-bytes"),
        ({"content": iter([b"x" * 300_000] * 2)}, 413, "--max-request-bytes"),
        ({"content": batch(*[ADMISSION] * 1001)}, 413, "1,000"),
    ],
)
def test_a_bad_request_gets_an_operation_outcome_with_the_cause(server, request_, status, cause):
    assert cause in diagnostics(server.post("/convert", **request_), status)


def test_large_and_small_requests_at_once_each_get_their_own_reports(server):
    def accessions(size):
        sent = [f"S{size}N{number}" for number in range(size)]
        response = server.post("/convert?to=json", content=batch(*(oru(accession=a) for a in sent)))
        rows = [orjson.loads(line) for line in response.text.splitlines()]
        return [row["accession"] for row in rows if row["outcome"] == "sectioned"] == sent

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(accessions, [400, 1, 300, 2, 1, 200, 3, 1] * 2))


def test_the_description_has_every_parameter_with_its_default(server):
    operation = server.get("/openapi.json").json()["paths"]["/convert"]["post"]
    described = {each["name"]: each["schema"] for each in operation["parameters"]}
    for name, schema in Query.model_json_schema()["properties"].items():
        assert described.pop(name).items() <= schema.items()
    assert not described
    assert "POST /convert" in server.get("/docs").text


def test_without_brokers_the_queue_says_what_it_needs(server):
    assert "--brokers" in diagnostics(server.get("/queue"), 404)


def test_logs_and_metrics_hold_no_patient_data(server):
    server.post("/convert", content=batch(oru(accession="ACC777", patient="PAT777"), NO_ORDER))
    seen = server.service.log() + server.service.get("/metrics").text
    assert 'radsect_http_responses_total{status="422"}' in seen
    assert not any(word in seen for word in ("ACC777", "PAT777", "embolus", "Lost its"))


def test_a_heavy_message_holds_up_no_other_request_and_many_are_refused(server):
    with ThreadPoolExecutor(1) as background:
        heavy = background.submit(server.post, "/convert?to=text", content=many_exams())
        served = 0
        while not heavy.done():
            served += server.post("/convert", content=oru()).status_code == 200
    assert heavy.result().headers["Radsect-Outcomes"].startswith("sectioned=100,")
    # Held up, it would get in only before and after.
    assert served > 5

    refused = server.post("/convert", content=batch(*map(many_exams, "ABCDEFGHIJ")))
    assert (refused.status_code, "Send fewer at once" in refused.text) == (413, True)
