import random
import time
from contextlib import closing

import orjson
import pytest

from radsect.errors import Reason, Rejection
from radsect.kafka import clients, letters
from radsect.kafka.routing import Router
from radsect.keys import input_key
from radsect.report import Result
from tests.support import running
from tests.support.messages import REPORT, oru


def in_cp1252(**fields):
    return oru(f"{REPORT} Discussed with Dr Müller.", **fields).decode().encode("cp1252")


def dead_letters(topics, *arguments):
    return running.run("dead-letters", *arguments, env=topics.env)


def fates(done):
    return [line.split()[2] for line in done.stdout.decode().splitlines()]


def listed(topics, *options):
    rows = dead_letters(topics, "list", "--json", *options).stdout.splitlines()
    return [orjson.loads(row)["reason"] for row in rows]


def parts_of(topics, message, source, reason=Reason.TOO_LARGE, record_bytes=3000):
    """A dead letter's records, as the worker writes them to a topic with a low limit."""
    router = Router(topics.settings, {topics.settings.dead_letter_topic: record_bytes})
    (routed,) = router.route(message, [Result.rejected(Rejection(reason, "why"))], source)
    return routed.outputs


def write(topics, outputs, timestamp_ms=None):
    with closing(clients.producer(topics.settings)) as producer:
        for output in outputs:
            producer.send(*output._replace(partition=0), timestamp_ms=timestamp_ms).get(60)


def test_replay_sends_each_letter_once_and_never_over_a_newer_version(topics, start):
    kafka = topics.settings
    stale = in_cp1252(accession="A1", status="P", f22="20260304100000")
    newer = oru(accession="A1", f22="20260304110000")
    versions = [in_cp1252(accession="A2", status=status) for status in "PF"]
    topics.send([stale, newer, *versions, b"PID|1||P1"], key=b"one partition")
    worker = start("run", env=topics.env)
    topics.wait_for(kafka.dead_letter_topic, 4)
    topics.wait_for(kafka.current_topic, 1)
    worker.stop()
    topics.env["RADSECT_CHARSET"] = "cp1252"

    assert fates(dead_letters(topics, "replay", "--dry-run")) == ["superseded", *["would-send"] * 3]
    first = dead_letters(topics, "replay", "--reason", "bad-charset")
    assert (first.returncode, fates(first)) == (0, ["superseded", "sent", "sent"])
    again = dead_letters(topics, "replay", "--reason", "bad-charset")
    assert fates(again) == ["superseded", "already-sent", "already-sent"]
    assert listed(topics) == ["bad-charset", "no-header"]
    assert len(listed(topics, "--all")) == 4
    replayed = [record for record in topics.read(kafka.input_topic) if record.headers]
    assert [record.key.encode() for record in replayed] == [input_key(newer)] * 2
    for record in replayed:
        assert f"{kafka.input_topic}:{record.partition}:{record.offset}" in first.stdout.decode()

    start("run", env=topics.env)
    reports = [record.json() for record in topics.wait_for(kafka.reports_topic, 3)]
    statuses = [report["status"] for report in reports if report["identifier"][0]["value"] == "A2"]
    assert statuses == ["preliminary", "final"]
    source = first.stdout.split()[0].decode()
    assert fates(dead_letters(topics, "replay", "--source", source, "--force")) == ["sent"]


def test_a_letter_whose_message_was_taken_later_leaves_the_list(topics, start):
    cured, uncured = in_cp1252(accession="A1"), in_cp1252(accession="A2")
    write(topics, [*parts_of(topics, cured, "in:0:1"), *parts_of(topics, uncured, "in:0:2")])
    topics.send([cured])
    start("run", "--charset", "cp1252", env=topics.env)
    topics.wait_for(topics.settings.current_topic, 1)
    assert dead_letters(topics, "list", "--messages").stdout == uncured + b"\r"


def test_parts_are_joined_and_a_letter_with_one_missing_is_not_sent(topics):
    one, other = oru(REPORT * 9, accession="A1"), oru(REPORT * 9, accession="A2")
    whole, cut = parts_of(topics, one, "in:0:1"), parts_of(topics, other, "in:0:2")[1:]
    write(topics, [whole[0], *cut, *whole[1:]])

    found = {str(letter.source): letter for letter in letters.read(topics.settings)}
    assert (found["in:0:1"].message, found["in:0:2"].whole) == (one, False)
    done = dead_letters(topics, "replay")
    assert (done.returncode, fates(done)) == (1, ["sent", "incomplete"])
    assert [record.value.encode() for record in topics.read(topics.settings.input_topic)] == [one]
    assert dead_letters(topics, "list", "--messages", "--all").stdout == one + b"\r"


def test_a_letter_too_large_for_the_input_topic_does_not_hold_up_the_rest(kafka):
    topics = running.Topics(kafka.address, create=False)
    topics.create("input", "dead_letter", max_message_bytes=5000)
    large = random.Random(1).randbytes(6000)
    write(topics, [*parts_of(topics, large, "in:0:1"), *parts_of(topics, oru(), "in:0:2")])
    done = dead_letters(topics, "replay")
    assert (done.returncode, fates(done)) == (1, ["too-large", "sent"])


def test_list_chooses_by_reason_and_time_and_shows_no_patient_data(topics):
    hour_ago = int(time.time() - 3600) * 1000
    write(topics, parts_of(topics, oru(), "in:0:2", Reason.PDF_ONLY))
    write(topics, parts_of(topics, oru(), "in:0:1", Reason.NO_ORDER), hour_ago)

    def sources(*filters):
        rows = dead_letters(topics, "list", "--json", *filters).stdout.splitlines()
        return [orjson.loads(row)["source"] for row in rows]

    assert sources("--since", "2020-01-01") == ["in:0:1", "in:0:2"]
    assert sources("--reason", "no-order") == sources("--until", "30m") == ["in:0:1"]
    assert sources("--since", "30m") == ["in:0:2"]
    done = dead_letters(topics, "list")
    assert f"in:0:2  pdf-only  {len(oru())} bytes  why".encode() in done.stdout
    assert b"P100" not in done.stdout + done.stderr


@pytest.mark.parametrize("option", [("--since", ""), ("--reason", "typo")])
def test_a_filter_that_cannot_be_read_sends_nothing(option):
    done = running.run("dead-letters", "replay", *option)
    assert done.returncode == 2
    assert option[0].encode() in done.stderr


def test_replay_never_sends_a_letter_whose_record_could_not_be_read(topics):
    write(topics, parts_of(topics, b"", "input:0:2", Reason.UNREADABLE_RECORD))
    done = dead_letters(topics, "replay")
    assert (done.returncode, fates(done)) == (1, ["incomplete"])
