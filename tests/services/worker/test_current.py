"""Series of messages through the real worker, to the current and pulmonary arteries topics."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import closing

from radsect.current import merge
from radsect.kafka import clients, letters, versions
from radsect.kafka import topics as kafka_topics
from radsect.kafka.settings import KafkaSettings
from radsect.keys import input_key
from tests.faults.gauges import metrics
from tests.support import histories, mishaps, running
from tests.support.histories import ADDED, CLOT, HISTORIES, NEGATIVE, POSITIVE, sent
from tests.support.running import eventually


def send(topics, messages):
    with closing(clients.producer(topics.settings)) as producer:
        for message in messages:
            producer.send(topics.settings.input_topic, message, input_key(message))


def merged(*workers):
    found = [item for worker in workers for item in metrics(worker).items()]
    return sum(value for key, value in found if key[0] == "radsect_merged_total")


def accession(record):
    return record.json()["identifier"][0]["value"]


def test_two_workers_leave_every_history_right(topics, start, released):
    kafka = topics.settings
    workers = [start("run", env=topics.env) for _ in range(2)]
    for worker in workers:
        worker.wait_until_ready()
    named = {f"A{number}": history for number, history in enumerate(HISTORIES.values())}
    messages = [one for name, history in named.items() for one in history.sent(name, f"P{name}")]
    send(topics, messages)
    eventually(lambda: merged(*workers) == len(messages))

    records = topics.read(kafka.current_topic)
    standing = defaultdict(dict)
    for record in records:
        standing[accession(record)][record.key] = record.json()
    wrong = [x for x in named if not histories.are_right(standing[x].values(), named[x])]
    assert wrong == []
    # An addendum, and the final again.
    own = [record for record in records if accession(record) == "A2"]
    assert [record.headers["radsect-change"] for record in own] == ["new", "text"]
    family = own[0].headers["radsect-family"]
    (report,) = merge.reports(versions.read(kafka, [family])[family].family.versions)
    assert [step.effect for step in report.history] == ["replaced", "appended"]

    # The pulmonary arteries topic has the same changes, but for the abdomen's.
    subsets = topics.read(kafka.pulmonary_arteries_topic)
    chests = [one for one in records if "abdomen" not in one.json()["code"]["text"]]
    for record in chests:
        record.headers.pop("radsect-messages", None)
    assert sorted(str(x.headers) for x in subsets) == sorted(str(x.headers) for x in chests)
    times = defaultdict(list)
    for record in subsets:
        times[record.key].append(record.json()["extension"][-1]["valueDateTime"])
    assert all(own == sorted(own) for own in times.values())

    # Release 0.1.0's example service, on its own library, ends with the right word on each.
    script = released.example.read_text()
    script = script.replace("radsect.pulmonary-arteries", kafka.pulmonary_arteries_topic)
    line = [sys.executable, "-c", script, *kafka.brokers]
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=os.environ | released.env) as service:
        last = dict(service.stdout.readline().decode().split(" ", 1) for _ in subsets)
        service.kill()
    for record in {one.key: one for one in subsets}.values():
        status, embolism, *_ = named[accession(record)].reports[0]
        said = last[record.key]
        assert (said.split(":")[0], CLOT in said) == (status, embolism != "absent")


def test_the_state_outlasts_caches_groups_and_added_partitions(topics, start, tmp_path):
    kafka, cache = topics.settings, tmp_path / "cache"
    names = [f"A{number}" for number in range(12)]
    topics.send([sent(2, "F", NEGATIVE, f3=name) for name in names])
    worker = start("run", "--cache-dir", cache, env=topics.env)
    first = topics.wait_for(kafka.current_topic, 12)
    assert worker.stop() == 0

    # A new group converts all the input again. One cache is damaged, one gone and one warm.
    damaged, gone, _ = sorted(cache.glob("*.sqlite"))
    damaged.write_bytes(b"?" * 10_000)
    gone.unlink()
    with closing(clients.admin(kafka)) as admin:
        admin.create_partitions({kafka.versions_topic: 5, kafka.current_topic: 5})
    topics.send([sent(3, "A", ADDED, f3=name) for name in names[:6]])
    again = ("run", "--cache-dir", cache, "--group", f"{topics.prefix}-2")
    worker = start(*again, env=topics.env)
    eventually(lambda: merged(worker) == 18)
    assert len(mishaps.events(worker, "cache_damaged")) == 1
    assert {event["used"] for event in mishaps.events(worker, "partitions_unused")} == {3}
    assert worker.stop() == 0

    # With warm caches, one of which is then deleted under the worker.
    worker = start(*again, env=topics.env).wait_until_ready()
    shutil.rmtree(cache)
    topics.send([sent(3, "A", ADDED, f3=name) for name in names[6:]])
    records = topics.wait_for(kafka.current_topic, 24)
    later = [record for record in records if record not in first]
    assert sorted((x.key, x.partition) for x in later) == sorted(
        (x.key, x.partition) for x in first
    )
    assert all(histories.stands_as(x.json(), "appended", "present", "lungs", "") for x in later)


def test_a_version_that_cannot_be_merged_costs_only_itself(kafka, start):
    """The worker also makes the versions topic, as a site that has only just upgraded needs."""
    topics = running.Topics(kafka.address, create=False)
    settings = topics.settings
    topics.create("input", "reports", "pulmonary_arteries", "dead_letter")
    topics.create("current", max_message_bytes=30_000, cleanup_policy="compact")
    long = sent(3, "A", "ADDENDUM:\n" + "The liver has a cyst of the usual kind.\n" * 100)
    topics.send([sent(2, "F", NEGATIVE), b"\r".join([long, sent(4, "A", ADDED)])])
    worker = start("run", env=topics.env)

    _, second = topics.wait_for(settings.current_topic, 2)
    assert histories.stands_as(second.json(), "appended", "present", CLOT, "liver")
    (letter,) = letters.read(settings)
    assert (letter.message, letter.reason, letter.source.offset) == (long, "too-large", 1)
    assert settings.current_topic in letter.detail

    # Nor can a record that the worker did not write stop the partition.
    family = second.headers["radsect-family"]
    topics.send([b"{}"], f"{family}:version:0".encode(), settings.versions_topic)
    topics.send([b"?", b"?"], b"merged", settings.versions_topic)
    topics.send([sent(5, "C", POSITIVE)])
    assert topics.wait_for(settings.current_topic, 3)[-1].json()["status"] == "corrected"
    assert [one.whole for one in letters.read(settings)] == [True, False]
    assert metrics(worker)["radsect_merged_total", "refused"] == 2
    with closing(clients.admin(settings)) as admin:
        made = kafka_topics.configs(admin, [settings.versions_topic])[settings.versions_topic]
    assert (made["cleanup.policy"], made["max.compaction.lag.ms"]) == ("compact", "604800000")


def test_workers_with_a_reports_topic_of_their_own_cannot_write_into_the_live_topics():
    live, own = KafkaSettings(), KafkaSettings(reports_topic="trial")
    assert (live.current_topic, live.versions_topic) == ("radsect.current", "radsect.versions")
    assert (own.current_topic, own.versions_topic) == ("trial.current", "trial.versions")
