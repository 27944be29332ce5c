"""Follows the changelog's steps on a site that release 0.1.0 has filled."""

import uuid

from radsect.formats import fhir_reader
from radsect.kafka import clients, corrections
from tests.faults.gauges import metrics
from tests.support import histories, mishaps, running
from tests.support.histories import ADDED, CLOT, NEGATIVE, POSITIVE
from tests.support.running import eventually

REVIEW = """
import sys, radsect
from radsect.edges import clients, corrections
settings = clients.KafkaSettings(brokers=sys.argv[1], corrections_topic=sys.argv[2])
(result,) = radsect.Engine(timezone="UTC").convert(sys.argv[3])
corrections.write(settings, corrections.of(result, 1, ("pleura",), "ann"))
"""


def total(service, name):
    return sum(value for key, value in metrics(service).items() if key[0] == name)


def test_an_upgraded_site_loses_and_doubles_nothing(kafka, start, released, hapi, client):
    topics, site = running.Topics(kafka.address, create=False), uuid.uuid4().hex
    settings, sized = topics.settings, {"max_message_bytes": clients.RECORD_BYTES}
    topics.create("input", "reports", "pulmonary_arteries", **sized)
    topics.create("dead_letter", "sink_dead_letter", **sized)
    topics.create("corrections", cleanup_policy="compact", **sized)

    def sent(hour, status, text, name, **fields):
        return histories.sent(hour, status, text, f"P{name}", site, f3=f"{site}{name}", **fields)

    def stored(name):
        found = client.get("DiagnosticReport", params={"identifier": f"{site}{name}"}).json()
        return [entry["resource"] for entry in found.get("entry", [])]

    def verdicts(name):
        return sorted(map(histories.verdict, stored(name)))

    expiring = [sent(1, "F", NEGATIVE, "OLD"), sent(1, "F", POSITIVE, "GONE")]
    recent = [
        *(sent(1, "P", POSITIVE, "TWIN"), sent(2, "F", NEGATIVE, "TWIN", f2="PLACER")),
        *(sent(1, "F", NEGATIVE, "ADDED"), sent(2, "A", ADDED, "ADDED")),
    ]
    topics.send([*expiring, *recent])
    old = topics.env | released.env
    worker, sink = start("run", env=old), start("sink", "--fhir-url", hapi, env=old)
    released.python("-c", REVIEW, *settings.brokers, settings.corrections_topic, expiring[0])
    eventually(lambda: total(sink, "radsect_sink_reports_total") == 6)
    assert (worker.stop(), sink.stop()) == (0, 0)
    assert verdicts("TWIN") == [("final", None), ("preliminary", None)]
    mishaps.expire(topics, settings.input_topic, len(expiring))
    mishaps.expire(topics, settings.reports_topic, -1)
    alerts = topics.read(settings.pulmonary_arteries_topic)
    # This one comes while no worker runs, so it is news.
    topics.send([sent(1, "F", POSITIVE, "NEW")])

    done = running.run("backfill", env=topics.env)
    assert (done.returncode, done.stdout) == (0, b"4 sent\n"), done.stderr
    worker = start("run", env=topics.env)
    start("sink", "--fhir-url", hapi, "--fhir-connections", 2, env=topics.env)
    eventually(lambda: stored("NEW"))
    changes = [one.headers["radsect-change"] for one in topics.read(settings.current_topic)]
    assert changes == ["model"] * 5 + ["new"]
    assert len(topics.read(settings.pulmonary_arteries_topic)) == len(alerts) + 1
    assert topics.read(settings.reports_topic)[0].json()["id"] == stored("NEW")[0]["id"]
    eventually(lambda: verdicts("TWIN") == [("entered-in-error", None), ("final", "absent")])
    eventually(lambda: verdicts("ADDED") == [("appended", "present")])

    # Only the server still has this report.
    topics.send([sent(5, "A", ADDED, "OLD")] * 2)
    eventually(lambda: total(worker, "radsect_merged_total") == 8)
    eventually(lambda: verdicts("OLD") == [("appended", "present")])
    text = histories.text_of(*stored("OLD"))
    assert (text.count(NEGATIVE), text.count(CLOT)) == (1, 1)
    alert = topics.read(settings.pulmonary_arteries_topic)[-1]
    assert (alert.key, histories.verdict(alert.json())[1]) == (alerts[0].key, "present")
    (decision,) = corrections.read_all(settings)
    (at,) = corrections.by_sentence(fhir_reader.result_of(*stored("OLD")), [decision])
    assert text[at:].startswith(decision.text)

    erase = ("erase", "--facility", site, "--patient", "PGONE", "--yes", "--fhir-url", hapi)
    mishaps.expire(topics, settings.pulmonary_arteries_topic, -1)
    assert running.run(*erase, env=topics.env).returncode == 0
    eventually(lambda: not stored("GONE"))
    assert topics.read(settings.sink_dead_letter_topic)[0].headers["radsect-reason"] == "erased"
