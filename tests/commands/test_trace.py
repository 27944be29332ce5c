from contextlib import closing

import orjson
from kafka import TopicPartition

from radsect.kafka import clients
from tests.support import mishaps, running
from tests.support.histories import ADDED, NEGATIVE, sent
from tests.support.messages import lines, message, msh, obr, oru, pid


def traced(topics, *wanted):
    done = running.run("trace", *wanted, "--json", env=topics.env)
    assert done.returncode == 0, done.stderr
    return [orjson.loads(row) for row in done.stdout.splitlines()]


def outcomes(version):
    return {
        (event["outcome"], event.get("status"), event.get("topic")) for event in version["events"]
    }


def test_trace_shows_every_version_even_after_the_input_has_expired(topics, start):
    kafka = topics.settings
    others = [oru(accession="A77"), oru("Compared with A7.", accession="B1", f2="A7")]
    order = message(msh(f9="ORM^O01", f10="C1"), pid(), obr(f3="A7"))
    undecodable = message(msh(f10="C3"), pid(), obr(f3="A7"), *lines()) + b"\xe9"
    (first, *_) = topics.send([*others, order, oru(accession="A7", status="P"), undecodable], b"k")
    worker = start("run", env=topics.env)
    topics.wait_for(kafka.dead_letter_topic, 1)
    topics.wait_for(kafka.current_topic, 3)
    worker.stop()
    topics.send([oru(accession="A7", status="C")], b"k")

    published = {
        ("sectioned", "preliminary", kafka.reports_topic),
        ("sectioned", "preliminary", kafka.current_topic),
        ("sectioned", "preliminary", kafka.pulmonary_arteries_topic),
    }
    rejected = {("rejected", None, kafka.dead_letter_topic)}
    waiting = {("waiting", "corrected", None)}
    found = traced(topics, "A7")
    assert list(map(outcomes, found)) == [{("skipped", None, None)}, published, rejected, waiting]
    assert [version["control_id"] for version in found] == ["C1", "M1", "C3", "M1"]

    with closing(clients.admin(kafka)) as admin:
        admin.delete_records({TopicPartition(kafka.input_topic, first.partition): 5})
    found = traced(topics, "A7")
    assert list(map(outcomes, found)) == [published, rejected, waiting]
    assert [version["received"] is None for version in found] == [True, True, False]
    text = running.run("trace", "A7", env=topics.env).stdout.decode()
    for expected in ("no longer on the input topic", "bad-charset", f"to {kafka.reports_topic}:"):
        assert expected in text


def test_a_patients_reports_are_shown_as_they_stand_once_the_logs_have_expired(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    settings = topics.settings
    topics.send([sent(1, "F", NEGATIVE), sent(2, "A", ADDED), oru(accession="B", patient="P1000")])
    start("run", env=topics.env)
    topics.wait_for(settings.current_topic, 3)
    for topic in (settings.input_topic, settings.reports_topic, settings.pulmonary_arteries_topic):
        mishaps.expire(topics, topic, -1)

    first, second = (version["reports"][0] for version in traced(topics, "--patient", "P100"))
    assert (first["effect"], second["effect"], first["id"]) == (
        "replaced",
        "appended",
        second["id"],
    )
    assert (first["current"]["status"], first["current"]["embolism"]) == ("appended", "present")
    assert b"now appended, embolism present" in running.run("trace", "A100", env=topics.env).stdout


def test_an_escaped_accession_is_found_and_an_unknown_one_exits_1(topics):
    topics.send([oru(accession="A\\T\\7")])
    assert list(map(outcomes, traced(topics, "A&7"))) == [{("waiting", "final", None)}]
    done = running.run("trace", "A8", env=topics.env)
    assert (done.returncode, done.stdout) == (1, b"")


def test_another_producers_open_transaction_hides_no_report(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    with closing(clients.producer(topics.settings, transactional_id=topics.prefix)) as other:
        other.init_transactions()
        other.begin_transaction()
        other.send(topics.settings.reports_topic, b"A100").get(60)
        topics.send([oru()])
        start("run", env=topics.env)
        topics.wait_for(topics.settings.pulmonary_arteries_topic, 1)
        (version,) = traced(topics, "A100")
        other.abort_transaction()
    assert {(e["outcome"], e["topic"], e.get("held_back")) for e in version["events"]} == {
        ("sectioned", topics.settings.reports_topic, True),
        ("sectioned", topics.settings.current_topic, None),
        ("sectioned", topics.settings.pulmonary_arteries_topic, None),
    }
