import uuid
from datetime import UTC, datetime, timedelta

import pytest

from radsect.kafka import corrections, versions
from tests.faults.gauges import metrics
from tests.support import histories, running
from tests.support.histories import ADDED, NEGATIVE, POSITIVE
from tests.support.running import eventually


def test_a_patient_is_erased_everywhere_and_only_a_new_exam_comes_back(
    kafka, start, engine, hapi, client
):
    topics = running.Topics(kafka.address, partitions=2)
    settings, site = topics.settings, uuid.uuid4().hex

    def sent(hour, status, text, accession, patient="P1", facility=site):
        return histories.sent(hour, status, text, f"{patient}^^^{facility}", facility, f3=accession)

    def erase(*options):
        done = running.run("erase", "--facility", site, "--patient", "P1", *options, env=topics.env)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def standing():
        last = {record.key: record.value for record in topics.read(settings.current_topic)}
        return {key for key, value in last.items() if value}

    def on_server(ids):
        return {one for one in ids if client.get(f"DiagnosticReport/{one}").is_success}

    own = [sent(1, "F", NEGATIVE, "A1"), sent(2, "A", ADDED, "A1"), sent(1, "F", POSITIVE, "A2")]
    others = [
        sent(1, "F", POSITIVE, "A1", facility="ELSEWHERE"),
        sent(1, "F", POSITIVE, "A3", patient="P10"),
        # It was in the wrong chart, and is another patient's now.
        sent(1, "P", POSITIVE, "A4"),
    ]
    rejected = sent(1, "F", POSITIVE, "A5") + b"\rNTE|1||M\xfcller"
    topics.send([*own, *others, sent(2, "F", NEGATIVE, "A4", patient="P2"), rejected], b"key")
    worker = start("run", env=topics.env)
    start("sink", "--fhir-url", hapi, "--fhir-connections", 2, env=topics.env)
    results = [engine.convert(one)[0] for one in (own[0], own[2], *others)]
    for result in (results[0], results[2]):
        corrections.write(settings, corrections.of(result, 0, ("pleura",), "ann"))
    everything = {result.report.id for result in results}
    kept = {result.report.id for result in results[2:]}
    families = {one.headers["radsect-family"] for one in topics.wait_for(settings.current_topic, 7)}
    eventually(lambda: on_server(everything) == everything)

    preview = erase()
    said = {line.split()[4]: "stays" in line for line in preview.splitlines() if line[:3] == "rs-"}
    assert said == {"A1": False, "A2": False, "A5": False, "A4": True}
    assert "corrections: 1" in preview
    assert (standing(), len(corrections.read_all(settings))) == (everything, 2)

    remains = erase("--yes", "--timezone", "UTC")
    assert standing() == kept
    assert [one.report_id for one in corrections.read_all(settings)] == [results[2].report.id]
    held = [x for one in versions.read(settings, families).values() for x in one.family.versions]
    assert sorted(version.report.accession for version in held) == ["A1", "A3", "A4", "A4"]
    eventually(lambda: on_server(everything) == kept)
    assert all(record.value for record in topics.read(settings.pulmonary_arteries_topic))
    # The broker's retention and segments are a week each. The test may have crossed midnight.
    days = [datetime.now(UTC) + timedelta(days=14, hours=-early) for early in (0, 1)]
    assert any(f"{settings.input_topic}: 5 records, until {day:%F}" in remains for day in days)
    assert f"{settings.dead_letter_topic}: 1 records" in remains

    replay = running.run("dead-letters", "replay", "--force", "--charset=cp1252", env=topics.env)
    assert replay.stdout.split()[2] == b"erased"
    future = sent(3, "F", NEGATIVE, "A6")
    topics.send([*own, future], b"key")
    eventually(lambda: metrics(worker)["radsect_merged_total", "kept-out"] == 3)
    eventually(lambda: standing() == kept | {engine.convert(future)[0].report.id})
    assert b"erased" in running.run("trace", "A2", env=topics.env).stdout


def test_without_workers_the_request_waits_and_says_so(topics):
    line = ("erase", "--facility", "general", "--yes", "--wait-seconds", 0, "--accession")
    topics.send([histories.sent(1, "F", POSITIVE)])
    done = running.run(*line, "A100", env=topics.env)
    assert (done.returncode, b"request is stored" in done.stderr) == (1, True)
    done = running.run(*line, "A10", env=topics.env)
    assert (done.returncode, done.stdout, b"nothing to erase" in done.stderr) == (1, b"", True)


@pytest.mark.parametrize("options", [("--patient", " "), ("--patient", "P1", "--accession", "A1")])
def test_anything_but_one_number_is_refused(options):
    assert running.run("erase", "--facility", "GENERAL", "--yes", *options).returncode == 2
