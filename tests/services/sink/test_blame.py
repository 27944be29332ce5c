"""Whose fault a failure is, and what it may hold up. `radsect sink` runs against HAPI."""

import socket
import threading
import time
from contextlib import closing, suppress

import pytest

from radsect.services.sink.failures import Outage
from radsect.services.sink.server import Server
from radsect.services.sink.settings import SinkSettings
from tests.services.sink.test_copier import metric, publish
from tests.support import mishaps, running
from tests.support.running import eventually
from tests.test_schemas import errors


@pytest.fixture
def topics(kafka):
    return running.Topics(kafka.address, partitions=1)


def test_reports_that_fail_alone_become_dead_letters_and_are_resent_once(
    topics, start, front, version, stored
):
    unwritable, unreadable, *others = [version(accession=f"A{number}") for number in range(5)]
    failing = {("PUT", unwritable["id"]), ("GET", unreadable["id"])}
    front.intercept = lambda r: (r.method, r.path.rpartition("/")[2]) in failing and (500, {}, b"")
    reports, refused = topics.settings.current_topic, topics.settings.sink_dead_letter_topic
    mishaps.send_as_one_batch(topics, [b"x" * (22 << 20), bytes(50 << 20)], topic=reports)
    publish(topics, unwritable, unreadable, *others)
    sink = start("sink", "--fhir-url", front.url, env=topics.env)

    letters = topics.wait_for(refused, 4)
    sink.wait_until_ready()
    assert sink.stop() == 0
    assert [letter.headers["radsect-reason"] for letter in letters[:2]] == ["not-a-report"] * 2
    assert [(letter.json(), letter.headers["radsect-detail"]) for letter in letters[2:]] == [
        (unwritable, "PUT: HTTP 500"),
        (unreadable, "GET: HTTP 500"),
    ]
    named = {event["position"] for event in mishaps.events(sink, "fhir_failed")}
    assert named == {letter.headers["radsect-position"] for letter in letters[2:]}
    assert [stored(report)["meta"]["versionId"] for report in others] == ["1"] * 3

    # No group's offsets say what was resent, so there are none that could expire.
    resend = ("sink", "--resend", "--fhir-url", front.url)
    failing.remove(("PUT", unwritable["id"]))
    assert running.run(*resend, env=topics.env).returncode == 1
    failing.clear()
    for requests in (2, 0):
        front.requests.clear()
        env = topics.env | {"RADSECT_GROUP": f"{topics.prefix}-{requests}"}
        assert running.run(*resend, env=env).returncode == 0
        assert [r.path.rpartition("/")[2] for r in front.requests] == [unreadable["id"]] * requests
    assert errors("sink-dead-letter-headers", topics.read(refused)[-1].headers) == []


def test_a_server_that_refuses_everything_gets_no_dead_letter_even_on_a_remade_topic(
    topics, start, front, version, stored
):
    topic = topics.settings.current_topic
    publish(topics, *[version(accession=f"OLD{number}") for number in range(2)])
    sink = start("sink", "--fhir-url", front.url, env=topics.env)
    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 2)

    front.intercept = lambda request: request.method == "PUT" and (400, {}, b"")
    publish(topics, *[version(accession=f"LOST{number}") for number in range(3)])
    eventually(lambda: len(mishaps.events(sink, "fhir_failed")) >= 9)
    assert (sink.get("/readyz").status_code, metric(sink, "radsect_sink_waiting")) == (503, 1)

    mishaps.remake(topics, topic, cleanup_policy="compact")
    new = [version(accession=f"NEW{number}") for number in range(6)]
    publish(topics, *new)
    eventually(lambda: mishaps.gaps(sink))
    front.intercept = lambda request: None
    eventually(lambda: all(map(stored, new)))
    sink.wait_until_ready()
    assert mishaps.gaps(sink) == [("remade", topic, None)]
    assert topics.read(topics.settings.sink_dead_letter_topic) == []


def test_a_busy_or_hanging_request_holds_up_only_itself(kafka, start, front, version, stored):
    topics = running.Topics(kafka.address, partitions=2)
    hanging, *others = [version(accession=f"A{number}") for number in range(21)]
    turned_away, released = {("PUT", others[0]["id"]), ("GET", others[1]["id"])}, threading.Event()

    def intercept(request):
        asked = request.method, request.path.rpartition("/")[2]
        if asked == ("PUT", hanging["id"]):
            released.wait(60)
        elif asked in turned_away:
            turned_away.remove(asked)
            return 429, {"Retry-After": "1"}, b""
        return None

    front.intercept = intercept
    publish(topics, hanging, partition=0)
    sink = start("sink", "--fhir-url", front.url, "--fhir-timeout-seconds", 60, env=topics.env)
    eventually(lambda: front.sent("PUT"))
    publish(topics, *others, partition=1)
    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 20, 50)
    released.set()
    eventually(lambda: metric(sink, "radsect_sink_reports_total") == 21)

    assert (len(front.sent("GET")), len(front.sent("PUT"))) == (22, 22)
    first, second = [put.at for put in front.sent("PUT") if others[0]["id"] in put.path]
    assert second - first >= 1


@pytest.mark.parametrize(
    "beginning", [b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n"]
)
def test_the_time_out_covers_the_whole_answer(beginning):
    def drip(listener):
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(beginning)
            for _ in range(900):
                time.sleep(0.02)
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/fhir"
        settings = SinkSettings(fhir_url=url, fhir_timeout_seconds=0.3)
        with closing(Server(settings)) as server, pytest.raises(Outage, match="Timeout"):
            server.read("id")
