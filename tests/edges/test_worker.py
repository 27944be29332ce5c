from contextlib import closing

from kafka.admin import NewTopic

import radsect
from radsect.edges import clients
from tests import messages, services
from tests.messages import oru


def test_each_message_gives_its_outputs_once(topics, start):
    kafka = topics.settings
    broken = b"PID|1||P1\rOBX|1|TX|||Lost its header."
    head_ct = oru(accession="H1", f4="70450^CT HEAD^C4")
    admission = messages.message(messages.msh(f9="ADT^A01"), messages.pid())
    topics.send([broken, head_ct, admission, *(oru(accession=f"A{n}") for n in range(40))])
    worker = start("run", env=topics.env)

    topics.wait_for(kafka.reports_topic, 41)
    (dead,) = topics.wait_for(kafka.dead_letter_topic, 1)
    assert worker.stop() == 0
    # A second worker in the group finds nothing left to do but the new message.
    topics.send([oru(accession="LAST")])
    start("run", env=topics.env)
    reports = topics.wait_for(kafka.reports_topic, 42)

    accessions = sorted(record.json()["identifier"][0]["value"] for record in reports)
    assert accessions == sorted(["H1", "LAST", *(f"A{n}" for n in range(40))])
    assert all(record.key == record.json()["id"] for record in reports)
    assert dead.value.encode() == broken
    assert dead.headers["radsect-reason"] == "no-header"
    assert dead.headers["radsect-source"].startswith(f"{kafka.input_topic}:")
    subsets = topics.wait_for(kafka.pulmonary_arteries_topic, 41)
    assert len(subsets) == 41
    (sentence,) = radsect.section_sentences(
        radsect.read_report(subsets[0].value), "pulmonary-arteries"
    )
    assert sentence.text == "An embolus fills the left lower lobe pulmonary artery."


def test_records_too_large_for_their_topics_do_not_wedge_the_partition(kafka, start):
    topics = services.Topics(kafka.address, create=False)
    settings = topics.settings
    small = {"max.message.bytes": "40000"}
    with closing(clients.admin(settings)) as admin:
        admin.create_topics(
            [
                NewTopic(name, 1, 1, topic_configs={} if name == settings.input_topic else small)
                for field, name in settings
                if field.endswith("_topic")
            ],
            wait_for_metadata=True,
        )
    long_report = oru("FINDINGS:\n" + "The liver has a cyst of the usual kind.\n" * 1000)
    topics.send([long_report, oru(accession="NEXT")])
    start("run", env=topics.env)

    (report,) = topics.wait_for(settings.reports_topic, 1)
    parts = topics.wait_for(settings.dead_letter_topic, 2)
    assert report.json()["identifier"][0]["value"] == "NEXT"
    assert [part.headers["radsect-part"] for part in parts] == ["1/2", "2/2"]
    assert {part.headers["radsect-reason"] for part in parts} == {"too-large"}
    assert "".join(part.value for part in parts).encode() == long_report


def test_a_missing_topic_stops_start_up_by_name(kafka):
    topics = services.Topics(kafka.address, create=False)
    done = services.run("run", env=topics.env)
    assert done.returncode == 2
    assert topics.settings.reports_topic.encode() in done.stderr


def test_the_worker_needs_the_sites_zone():
    done = services.run("run")
    assert done.returncode == 2
    assert b"--timezone" in done.stderr
