"""`radsect sink` as a process, between a real broker and HAPI's JPA server."""

import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import orjson
from prometheus_client.parser import text_string_to_metric_families

from radsect.formats import fhir_reader
from radsect.kafka import clients
from radsect.sandbox import broker
from tests.support import messages, running
from tests.support.resources import CLEAR, tags
from tests.support.running import eventually
from tests.test_schemas import errors


def publish(topics, *reports, partition=None):
    with closing(clients.producer(topics.settings)) as producer:
        for report in reports:
            headers = [("radsect-source", b"radsect.oru:0:1")]
            value, key = orjson.dumps(report), report["id"].encode()
            last = producer.send(topics.settings.reports_topic, value, key, headers, partition)
        producer.flush()
        last.get(60)


def metric(sink, name):
    answer = sink.get("/metrics")
    families = text_string_to_metric_families(answer.text if answer else "")
    return sum(s.value for family in families for s in family.samples if s.name == name)


def test_three_versions_go_from_an_mllp_client_to_the_server(topics, start, hapi, stored, tmp_path):
    port = broker.free_port()
    running = [
        start("mllp", "--port", port, env=topics.env),
        start("run", env=topics.env),
        start("sink", "--fhir-url", hapi, env=topics.env),
    ]
    sent = [("P", "FINDINGS:\nBoth lungs are clear."), ("F", CLEAR), ("C", messages.REPORT)]
    frames = [
        b"\x0b%b\r\x1c\r" % messages.oru(text, "E2E", status, f22=f"20260304100{minute}")
        for minute, (status, text) in enumerate(sent)
    ]
    (tmp_path / "versions.mllp").write_bytes(b"".join(frames))
    running[0].wait_until_ready()
    client = [Path(sys.executable).with_name("mllp_send"), "--port", str(port), "127.0.0.1"]
    done = subprocess.run([*client, "--file", tmp_path / "versions.mllp"], capture_output=True)
    assert done.stdout.count(b"MSA|AA|") == 3, done.stderr

    published = topics.wait_for(topics.settings.reports_topic, 3)[0].json()
    eventually(lambda: stored(published).get("status") == "corrected")
    corrected = stored(published)
    history = [stored({"id": f"{published['id']}/_history/{number}"}) for number in (1, 2, 3)]
    assert [each["status"] for each in history] == ["preliminary", "final", "corrected"]
    assert fhir_reader.result_of(corrected).report.text == messages.REPORT
    assert "embolus" in corrected["contained"][0]["valueString"]
    assert "needs-review" in tags(history[0]) - tags(corrected)
    assert [service.stop() for service in running] == [0, 0, 0]


def test_a_killed_sink_loses_and_doubles_nothing(topics, start, front, version, stored):
    steps = list(enumerate("PFC"))
    reports = [version(status, n, accession=f"A{a}") for n, status in steps for a in range(20)]
    publish(topics, *reports)
    midway, killed = threading.Event(), threading.Event()

    def hold_writes_midway(request):
        if len(front.sent("PUT")) > 25:
            midway.set()
            killed.wait()

    front.intercept = hold_writes_midway
    arguments = ("sink", "--fhir-url", front.url, "--session-timeout-seconds", 6)
    first = start(*arguments, env=topics.env)
    reached = midway.wait(120)
    first.kill()
    killed.set()
    assert reached, first.log()

    start(*arguments, env=topics.env)
    eventually(lambda: all(stored(r).get("status") == "corrected" for r in reports[:20]))
    assert {stored(report)["meta"]["versionId"] for report in reports[:20]} == {"3"}


def test_the_sink_stays_live_through_outages_and_then_catches_up(
    topics, start, front, version, stored
):
    report = version()
    publish(topics, report)
    front.close()
    env = topics.env | {"RADSECT_FHIR_TOKEN": "hunter2"}
    sink = start("sink", "--fhir-url", front.url, "--stall-seconds", 8, env=env)
    eventually(lambda: metric(sink, "radsect_sink_waiting") == 1)
    assert "ConnectError" in sink.log()

    answers = [(401, {}, b""), (503, {"Retry-After": "10"}, b"")]
    front.intercept = lambda request: answers.pop(0) if answers else None
    front.open()
    eventually(lambda: "HTTP 503" in sink.log())
    eventually(lambda: sink.get("/readyz").status_code == 503)
    while len(front.requests) < 3:
        assert sink.get("/livez").status_code == 200
        time.sleep(0.5)
    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 1)
    sink.wait_until_ready()

    assert front.requests[2].at - front.requests[1].at >= 10
    assert stored(report)["status"] == "final"
    assert metric(sink, "radsect_sink_waiting") == 0
    assert topics.read(topics.settings.sink_dead_letter_topic) == []
    assert sink.stop() == 0
    assert "hunter2" not in sink.log()


def test_a_refused_report_is_set_aside_and_can_be_resent(topics, start, front, version, stored):
    refused, others = version(accession="REFUSED"), [version(accession=f"A{n}") for n in range(9)]
    outcome = b'{"issue":[{"code":"business-rule","diagnostics":"An embolus fills"}]}'
    front.intercept = lambda request: (422, {}, outcome) if b"REFUSED" in request.body else None
    publish(topics, refused, *others)
    sink = start("sink", "--fhir-url", front.url, env=topics.env)
    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 9)
    (letter,) = topics.wait_for(topics.settings.sink_dead_letter_topic, 1)
    assert sink.stop() == 0
    assert (letter.key, letter.json()) == (refused["id"], refused)
    assert letter.headers["radsect-detail"] == "HTTP 422 business-rule"
    assert errors("sink-dead-letter-headers", letter.headers) == []
    assert not any(word in sink.log() for word in ("embolus", "REFUSED", refused["id"]))

    resend = ("sink", "--resend", "--fhir-url", front.url)
    assert running.run(*resend, env=topics.env).returncode == 1
    _, again = topics.read(topics.settings.sink_dead_letter_topic)
    assert again.headers == letter.headers
    front.intercept = lambda request: None
    front.requests.clear()
    assert running.run(*resend, env=topics.env).returncode == 0
    assert [request.method for request in front.requests] == ["GET", "PUT"]
    assert stored(refused)["status"] == "final"


def test_an_aborted_report_is_not_copied_and_a_restart_resumes(
    topics, start, front, version, stored
):
    aborted, committed = version("C", 2, CLEAR), version("F", 1)
    with closing(clients.producer(topics.settings, transactional_id=topics.prefix)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        key = aborted["id"].encode()
        producer.send(topics.settings.reports_topic, orjson.dumps(aborted), key).get(60)
        producer.abort_transaction()
    for report in (committed, version("X", 3, "")):
        publish(topics, report)
        sink = start("sink", "--fhir-url", front.url, env=topics.env)
        eventually(lambda sink=sink: metric(sink, "radsect_sink_reports_total") >= 1)
        assert sink.stop() == 0
    assert [request.method for request in front.requests] == ["GET", "PUT"] * 2
    assert fhir_reader.result_of(stored(committed)).report.text == messages.REPORT
