"""The worker among poison records, and on topics that are not as it left them."""

import signal

import pytest

from radsect.kafka import scans
from radsect.kafka.record import Position, Record
from radsect.process.settings import ModelSettings
from radsect.services.worker import batches
from tests.faults.gauges import memory_mb, metrics
from tests.faults.soak import LIMIT_MB
from tests.support import mishaps, running
from tests.support.messages import oru
from tests.support.running import eventually


def accessions(records):
    return [record.json()["identifier"][0]["value"] for record in records]


def test_nothing_is_skipped_unseen_and_no_record_stops_the_partition(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    source, reports = topics.settings.input_topic, topics.settings.reports_topic
    mishaps.send_with_bad_header(topics, oru(accession="HEADER"))
    mishaps.send_as_one_batch(topics, [oru(accession="B"), bytes(300 << 20), oru(accession="A")])
    worker = start("run", env=topics.env)
    assert accessions(topics.wait_for(reports, 3)) == ["HEADER", "B", "A"]
    (letter,) = topics.read(topics.settings.dead_letter_topic)
    assert (letter.key, letter.headers["radsect-reason"]) == (f"{source}:0:2", "unreadable-record")
    assert mishaps.events(worker, "header_name_not_utf8")[0]["position"] == f"{source}:0:0"
    assert memory_mb(worker, "VmHWM") < LIMIT_MB

    # The new topic has grown past the worker's position by the time that it wakes.
    worker.process.send_signal(signal.SIGSTOP)
    mishaps.remake(topics, source)
    new = [f"N{number}" for number in range(10)]
    topics.send([oru(accession=accession) for accession in new])
    worker.process.send_signal(signal.SIGCONT)
    assert accessions(topics.wait_for(reports, 13))[3:] == new
    assert mishaps.gaps(worker) == [("unreadable", f"{source}:0:2", 1), ("remade", source, None)]
    assert metrics(worker)["radsect_topic_gaps_total", "remade"] == 1
    assert worker.stop() == 0

    topics.send([oru(accession=f"E{number}") for number in range(5)])
    mishaps.expire(topics, source, 14)
    worker = start("run", env=topics.env)
    assert accessions(topics.wait_for(reports, 14))[13:] == ["E4"]
    assert mishaps.gaps(worker) == [("expired", f"{source}:0:10", 4)]
    assert metrics(worker)["radsect_lost_records_total", "expired"] == 4


def test_memory_is_bounded_by_what_a_batch_gives(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    mishaps.send_as_one_batch(topics, [mishaps.many_exams(f"M{number}") for number in range(3)])
    worker = start("run", env=topics.env)

    eventually(lambda: len(mishaps.events(worker, "batch_committed")) == 3)
    assert memory_mb(worker, "VmHWM") < 2 * LIMIT_MB
    found = scans.scan(topics.settings, [topics.settings.reports_topic])
    assert len({record.key for record in found}) == 300


def test_a_record_that_gives_too_much_leaves_its_last_messages_to_a_replay(monkeypatch):
    monkeypatch.setattr(batches, "_RECORD_OUTPUT_BYTES", 500_000)
    messages = [mishaps.many_exams(name, characters=100) for name in "ABC"]
    record = Record(Position("input", 0, 0), 0, None, b"\r".join(messages))
    pipeline = ModelSettings(timezone="UTC").pipeline()

    first, *others = batches.convert_next(batches.runs([record]), pipeline, False)

    assert [result.published for result in first.results] == [True] * 100
    assert [(one.original, one.results[0].reason) for one in others] == [
        (message.rstrip(), "too-large") for message in messages[1:]
    ]


@pytest.mark.parametrize("command", [["run"], ["mllp", "--port", "0"]])
def test_a_compacted_input_topic_stops_start_up(topics, command):
    mishaps.remake(topics, topics.settings.input_topic, cleanup_policy="compact")
    done = running.run(*command, env=topics.env)
    assert done.returncode == 2
    assert f"{topics.settings.input_topic} needs cleanup.policy=delete" in done.stderr.decode()
