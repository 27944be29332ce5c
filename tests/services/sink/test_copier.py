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
from tests.services.sink.hospital import Hospital
from tests.support import changes, histories, messages, running
from tests.support.histories import CLOT, NEGATIVE, POSITIVE
from tests.support.resources import CLEAR, record
from tests.support.running import eventually
from tests.test_schemas import errors


def publish(topics, *reports, partition=None):
    """Records, or resources."""
    with closing(clients.producer(topics.settings)) as producer:
        for report in reports:
            one = record(report) if isinstance(report, dict) else report
            headers = [("radsect-source", b"radsect.oru:0:1"), *one.headers]
            last = producer.send(
                topics.settings.current_topic, one.value, one.key, headers, partition
            )
        producer.flush()
        last.get(60)


def metric(sink, name):
    answer = sink.get("/metrics")
    families = text_string_to_metric_families(answer.text if answer else "")
    return sum(s.value for family in families for s in family.samples if s.name == name)


def test_two_hospitals_reports_are_found_each_under_its_own_patient(
    topics, start, hapi, engine, client, tmp_path, receiver
):
    """On HAPI and at an MLLP receiver.

    Both use one record number and accession, and the second's patient is registered late.
    """
    north, south = Hospital(engine, client), Hospital(engine, client)
    # The first names its system in PID-3.4, and the second has it in its settings.
    configured = {"patient": "P100^^^^MR", "facility": south.name}
    sent = [
        north.sent(1, "P", "FINDINGS:\nBoth lungs are clear."),
        histories.sent(1, "F", NEGATIVE, **configured),
        north.sent(2, "F", NEGATIVE),
        north.sent(3, "C", POSITIVE),
    ]
    (tmp_path / "feed.mllp").write_bytes(b"".join(b"\x0b%b\r\x1c\r" % one for one in sent))
    facilities = orjson.dumps({south.name: {"patient_system": south.system}}).decode()
    port, first = broker.free_port(), north.add()
    sink_line = ("sink", "--fhir-url", hapi, "--link-seconds", 0.5, "--log-level", "debug")
    gateway, worker, sink = [
        start("mllp", "--port", port, env=topics.env),
        start("run", "--outbound", "--facilities", facilities, env=topics.env),
        start(*sink_line, env=topics.env),
    ]
    start("forward", *receiver.arguments, env=topics.env)
    gateway.wait_until_ready()
    sender = [Path(sys.executable).with_name("mllp_send"), "--port", str(port), "127.0.0.1"]
    done = subprocess.run([*sender, "--file", tmp_path / "feed.mllp"], capture_output=True)
    assert done.stdout.count(b"MSA|AA|") == 4, done.stderr

    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 4)
    assert 'radsect_sink_links_total{state="no-match"} 1.0' in sink.get("/metrics").text
    assert [service.stop() for service in (gateway, worker, sink)] == [0, 0, 0]
    second = south.add()
    restarted = start(*sink_line, env=topics.env)
    eventually(lambda: south.chart(second))
    charts = [north.chart(first), south.chart(second)]
    texts = [[fhir_reader.result_of(one).report.text for one in chart] for chart in charts]
    assert texts == [[POSITIVE], [NEGATIVE]]
    assert charts[0][0]["meta"]["versionId"] == "3"
    logs = sink.log() + restarted.log()
    assert not any(word in logs for word in ("P100", "A100", north.oid, south.oid, "model_loaded"))

    documents = {one["OBR", 3]: one for one in receiver.received(4)}.values()
    assert {(x["MSH", 4], x["PID", 3], x["OBR", 25], CLOT in x.text) for x in documents} == {
        (north.name, f"P100^^^{north.name}&{north.oid}&ISO^MR", "C", True),
        (south.name, "P100^^^^MR", "F", False),
    }


def test_a_killed_sink_loses_and_doubles_nothing(topics, start, front, hospital, stored):
    steps = [(1, "P", NEGATIVE), (2, "F", NEGATIVE), (3, "C", POSITIVE)]
    by_report = [
        hospital.records(*[hospital.sent(*step, f3=f"A{number}") for step in steps])
        for number in range(20)
    ]
    reports = [one for records in zip(*by_report, strict=True) for one in records]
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
    topics, start, front, version, stored, tmp_path
):
    report = version()
    publish(topics, report)
    front.close()
    token = tmp_path / "token"
    token.write_text("expired")
    line = ("sink", "--fhir-url", front.url, "--fhir-token-file", token, "--stall-seconds", 8)
    sink = start(*line, env=topics.env)
    eventually(lambda: metric(sink, "radsect_sink_waiting") == 1)
    assert "ConnectError" in sink.log()

    answers = [(401, {}, b""), (503, {"Retry-After": "10"}, b"")]
    front.intercept = lambda request: answers.pop(0) if answers else None
    token.write_text("hunter2")
    front.open()
    eventually(lambda: "HTTP 503" in sink.log())
    eventually(lambda: sink.get("/readyz").status_code == 503)
    while len(front.requests) < 3:
        assert sink.get("/livez").status_code == 200
        time.sleep(0.5)
    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 1)
    sink.wait_until_ready()

    assert front.requests[2].at - front.requests[1].at >= 10
    assert front.requests[2].headers["Authorization"] == "Bearer hunter2"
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


def test_a_refused_erasure_is_resent_and_no_resend_undoes_one(
    topics, start, front, version, stored
):
    never_stored, kept, *others = [version(accession=f"A{number}") for number in range(4)]
    refused = {("PUT", never_stored["id"]): 422, ("DELETE", kept["id"]): 409}

    def intercept(request):
        status = refused.get((request.method, request.path.rpartition("/")[2]))
        return status and (status, {}, b"")

    front.intercept = intercept
    erasures = [changes.record(one["id"].encode(), None) for one in (never_stored, kept)]
    publish(topics, kept)
    sink = start("sink", "--fhir-url", front.url, env=topics.env)
    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 1)
    publish(topics, never_stored, *others, *erasures)
    letters = topics.wait_for(topics.settings.sink_dead_letter_topic, 3)
    assert sink.stop() == 0
    assert sorted(one.headers["radsect-reason"] for one in letters) == ["erased", *["refused"] * 2]
    assert stored(kept)

    refused.clear()
    assert running.run("sink", "--resend", "--fhir-url", front.url, env=topics.env).returncode == 0
    assert (stored(never_stored), stored(kept)) == ({}, {})


def test_an_aborted_report_is_not_copied_and_a_restart_merges_with_the_servers_copy(
    topics, start, front, version, stored
):
    aborted, committed = version("C", 2, CLEAR), version("F", 1)
    with closing(clients.producer(topics.settings, transactional_id=topics.prefix)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        key = aborted["id"].encode()
        producer.send(topics.settings.current_topic, orjson.dumps(aborted), key).get(60)
        producer.abort_transaction()
    for report, needs_model in ((committed, False), (version("X", 3, ""), True)):
        publish(topics, report)
        sink = start("sink", "--fhir-url", front.url, env=topics.env)
        eventually(lambda sink=sink: metric(sink, "radsect_sink_reports_total") >= 1)
        assert sink.stop() == 0
        assert ("model_loaded" in sink.log()) == needs_model
    assert [request.method for request in front.requests] == ["GET", "PUT"] * 2
    report = fhir_reader.result_of(stored(committed)).report
    assert (report.status, report.text) == ("cancelled", messages.REPORT)
