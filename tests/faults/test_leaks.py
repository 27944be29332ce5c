"""Plants a patient in every kind of failure, and looks for them wherever they must not be."""

import base64
import socket
import sys
from contextlib import closing, suppress

import pytest

from radsect import limits
from radsect.errors import Reason
from radsect.kafka import clients
from radsect.kafka.unpacking import LARGEST_RECORD_BYTES
from radsect.sandbox import broker
from tests.faults.gauges import metrics
from tests.faults.proxy import Request, Trap
from tests.faults.site import HASTY_WORKERS
from tests.support import mishaps, running
from tests.support.messages import lines, message, msh, obr, obx, pid, segment
from tests.support.running import eventually

NAME, PATIENT, ACCESSION, WORD = "Quillfeather", "MRN7731902", "ACC5518264", "zebrafinch"
PLANTED = f"{NAME} {PATIENT} {ACCESSION} {WORD}"
TEXT = f"FINDINGS:\nA {WORD} embolus fills the artery of {NAME}.\nIMPRESSION:\n{WORD}."
PID = pid(f"{PATIENT}^^^GENERAL^MR", f"{NAME}^{NAME}")
OBR = obr(f3=ACCESSION)
GOOD = message(msh(), PID, OBR, *lines(TEXT))
DEBUG = ("--log-level", "debug")


def attachment(kind, content):
    return message(msh(), PID, OBR, obx(f"^{kind}^Base64^{content}", "ED"))


def encoded(start):
    return base64.b64encode(start + PLANTED.encode()).decode()


#: The planted words stand in the very field that is at fault.
BAD = [
    message(PID, OBR, *lines(TEXT)),
    message(f"MSH|{PLANTED}", PID),
    message(msh(f18=NAME), PID, OBR, *lines(TEXT)),
    GOOD + b"\xe9" + PLANTED.encode(),
    message(msh(), PID, PLANTED, OBR, *lines(TEXT)),
    message(msh(), PID, *lines(TEXT)),
    message(msh(), PID, OBR, *lines(TEXT), segment("DSC", f1=NAME)),
    attachment("application^pdf", encoded(b"%PDF-1.4")),
    attachment(f"image^{NAME}", encoded(b"\x89PNG")),
    attachment("text^plain", f"!{PLANTED}!"),
    b"",
    message(msh(), PID, obr(f3=ACCESSION * limits.FIELD_CHARACTERS), *lines(TEXT)),
    message(msh(), PID, OBR, obx(f"{WORD} " * limits.TEXT_CHARACTERS)),
    message(msh(f9=f"{NAME}^{WORD}"), PID),
    message(msh(f7=NAME), PID, obr(f3=ACCESSION, f7=NAME, f25=NAME), *lines(TEXT, status=NAME)),
    message(msh(), PID, obr(f3=ACCESSION, f4=NAME, f24=NAME), *lines(TEXT, kind=NAME)),
    message(msh(), PID, obr(f3=ACCESSION, f4=NAME, f24=NAME)),
]


def assert_absent(*places):
    for place in places:
        for word in PLANTED.split():
            assert word.lower() not in place.lower()


def envelopes(topics, *names):
    return repr([(record.key, record.headers) for name in names for record in topics.read(name)])


def outcomes(worker):
    found = metrics(worker).items()
    return {key[1:]: value for key, value in found if key[0] == "radsect_outcomes_total" and value}


def test_the_worker_leaks_nothing(site, start):
    topics = site.topics(partitions=1)
    kafka = topics.settings
    worker = start("run", "--validate", *DEBUG, env=topics.env | HASTY_WORKERS).wait_until_ready()
    # Other producers may key by patient, and put anything in headers.
    with closing(clients.producer(kafka)) as producer:
        for value in [*BAD, GOOD]:
            producer.send(kafka.input_topic, value, PATIENT.encode(), [(NAME, WORD.encode())])
    mishaps.send_as_one_batch(topics, [GOOD + bytes(LARGEST_RECORD_BYTES)])
    eventually(lambda: sum(outcomes(worker).values()) > len(BAD) + 1)
    reasons = {reason for outcome, reason in outcomes(worker) if outcome == "rejected"}

    for request in (Request.PRODUCE, Request.END_TRANSACTION):
        trap = site.proxy.set(Trap(request, cut=True))
        topics.send([GOOD])
        trap.wait()
    site.proxy.swallowed.add(Request.PRODUCE)
    topics.send([GOOD])
    eventually(lambda: "kafka_failed" in worker.log())
    site.proxy.mend()
    exposed = worker.wait_until_ready().get("/metrics").text
    assert worker.stop() == 0

    # The rest arise only in files, or from a bug.
    elsewhere = {Reason.BAD_ROW, Reason.UNREADABLE_FILE, Reason.INVALID_OUTPUT}
    assert set(Reason) - reasons <= {*elsewhere, Reason.INTERNAL_ERROR}
    assert WORD in topics.read(kafka.reports_topic)[-1].value
    outputs = [topic for name, topic in kafka if "_topic" in name and topic != kafka.input_topic]
    assert_absent(worker.log(), exposed, envelopes(topics, *outputs))


@pytest.mark.parametrize(
    ("function", "event"),
    [
        ("radsect.oru.reports.read", "internal-error"),
        ("radsect.kafka.transactions.commit", "crashed"),
    ],
)
def test_a_bug_that_quotes_its_input_leaks_nothing(topics, start, monkeypatch, function, event):
    launcher = (
        "from unittest import mock; from radsect.commands import cli\n"
        "def bug(*arguments): raise ValueError(arguments)\n"
        f"with mock.patch({function!r}, bug): cli.main()"
    )
    monkeypatch.setattr(running, "RADSECT", [sys.executable, "-c", launcher])
    topics.send([GOOD])
    worker = start("run", *DEBUG, env=topics.env)

    eventually(lambda: event in worker.log())
    assert "ValueError" in worker.log()
    assert_absent(worker.log(), envelopes(topics, topics.settings.dead_letter_topic))


def test_the_gateway_leaks_nothing(site, start):
    topics = site.topics(partitions=1)
    port = broker.free_port()
    small = ("--max-frame-bytes", 50_000, "--frame-timeout-seconds", 2)
    hasty = ("--write-timeout-seconds", 3, "--max-connections", 2)
    gateway = start("mllp", "--port", port, *small, *hasty, *DEBUG, env=topics.env)
    gateway.wait_until_ready()

    def connect():
        return socket.create_connection((broker.HOST, port), 60)

    def say(data, hang_up=True):
        with connect() as sender, suppress(ConnectionError):
            sender.sendall(data)
            if hang_up:
                sender.shutdown(socket.SHUT_WR)
            while sender.recv(1 << 16):
                pass

    def framed(value):
        return b"\x0b" + value + b"\x1c\r"

    for value in [*BAD, GOOD, GOOD + b"\r" + GOOD]:
        say(framed(value))
    say(GOOD)
    say(f"POST /{NAME} HTTP/1.1\r\n\r\n".encode() + framed(GOOD))
    say(b"\x0b" + GOOD + framed(GOOD))
    say(b"\x0b" + GOOD, hang_up=False)
    with connect(), connect():
        say(framed(GOOD))
    eventually(lambda: metrics(gateway)[("radsect_mllp_connections",)] == 0)
    site.proxy.swallowed.add(Request.PRODUCE)
    say(framed(GOOD))
    site.proxy.go_away()
    say(framed(GOOD))
    site.proxy.mend()
    exposed = gateway.get("/metrics").text
    assert gateway.stop() == 0

    paths = "unreadable too-large empty unavailable not-mllp slow-frame too-many write_failed"
    assert [path for path in paths.split() if path not in gateway.log()] == []
    assert_absent(gateway.log(), exposed, envelopes(topics, topics.settings.input_topic))
