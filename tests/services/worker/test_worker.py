from collections import Counter, defaultdict
from contextlib import closing

import radsect
from radsect import limits
from radsect.kafka import clients, routing
from tests.faults.gauges import memory_mb, metrics
from tests.faults.soak import LIMIT_MB
from tests.support import messages, mishaps, running
from tests.support.messages import oru


def test_each_message_gives_its_outputs_once(topics, start):
    kafka = topics.settings
    broken = b"PID|1||P1\rOBX|1|TX|||Lost its header."
    mr = oru("No infarct.", accession="H1", f4="70551^MR BRAIN^C4")
    admission = messages.message(messages.msh(f9="ADT^A01"), messages.pid())
    topics.send([broken, mr, admission, *(oru(accession=f"A{n}") for n in range(40))])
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
    sentence, _ = radsect.section_sentences(
        radsect.read_report(subsets[0].value), "pulmonary-arteries"
    )
    assert sentence.text == "An embolus fills the left lower lobe pulmonary artery."


def test_records_too_large_for_their_topics_do_not_wedge_the_partition(kafka, start):
    topics = running.Topics(kafka.address, create=False)
    settings = topics.settings
    topics.create("input")
    topics.create("reports", "pulmonary_arteries", "dead_letter", max_message_bytes=40_000)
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
    topics = running.Topics(kafka.address, create=False)
    done = running.run("run", env=topics.env)
    assert done.returncode == 2
    assert topics.settings.reports_topic.encode() in done.stderr


def test_the_worker_needs_the_sites_zone():
    done = running.run("run")
    assert done.returncode == 2
    assert b"--timezone" in done.stderr


def test_no_record_can_wedge_its_partition(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    settings = topics.settings
    inflated = oru("A" * (limits.MESSAGE_BYTES * 2))
    crowded = b"\r".join([oru()] * (routing.RECORD_MESSAGES + 1))
    framed = b"\x0bMSH|^~\\&|\r\x1c\r"
    with closing(clients.producer(settings, max_request_size=1 << 30)) as producer:
        for value in (inflated, crowded, b"", None, framed):
            producer.send(settings.input_topic, value, b"key").get(60)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        with closing(clients.producer(settings, compression_type=codec)) as producer:
            producer.send(settings.input_topic, oru(accession=codec) + b"\r" * 500).get(60)
    start("run", env=topics.env)

    assert len(topics.wait_for(settings.reports_topic, 4)) == 4
    letters = defaultdict(list)
    for record in topics.wait_for(settings.dead_letter_topic, 6):
        letters[record.key].append(record)
    assert [parts[0].headers["radsect-reason"] for parts in letters.values()][:4] == [
        "too-large",
        "too-large",
        "empty",
        "empty",
    ]
    whole = ["".join(part.value for part in parts).encode() for parts in letters.values()]
    assert whole == [inflated, crowded, b"", b"", framed]


def test_a_poll_of_many_large_records_is_taken_a_few_at_a_time(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    # 400 MB, which compression fits into one fetch.
    large = messages.message(messages.msh(f9="ADT^A01"), messages.pid(name="A" * 4_000_000))
    with closing(clients.producer(topics.settings, compression_type="zstd")) as producer:
        for value in [large] * 100 + [oru()]:
            producer.send(topics.settings.input_topic, value).get(60)
    worker = start("run", env=topics.env)

    topics.wait_for(topics.settings.reports_topic, 1)
    assert memory_mb(worker, "VmHWM") < LIMIT_MB


def test_records_of_several_messages_are_committed_whole(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    topics.send([b"\r".join(oru(accession=f"A{n}x{m}") for m in range(3)) for n in range(4)])
    worker = start("run", "--batch-records", 2, env=topics.env)

    reports = topics.wait_for(topics.settings.reports_topic, 12)
    assert worker.stop() == 0
    assert [record.headers["radsect-source"][-1] for record in reports] == list("000111222333")
    assert {event["messages"] for event in mishaps.events(worker, "batch_committed")} <= {3, 6}


def test_metrics_count_what_was_committed(kafka, start):
    topics = running.Topics(kafka.address, partitions=1)
    mr = oru("No infarct.", accession="H1", f4="70551^MR BRAIN^C4")
    admission = messages.message(messages.msh(f9="ADT^A01"), messages.pid())
    foreign = oru("FINDINGS:\nZzyzx qwfp vrbk jjkx wwpq.", accession="F1")
    topics.send([b"PID|1||P1", mr, admission, oru(), oru(accession="A2"), foreign])
    worker = start("run", env=topics.env)

    lag = ("radsect_lag_records", "0", topics.settings.input_topic)
    running.eventually(lambda: metrics(worker).get(lag) == 0 and "batch_committed" in worker.log())
    found = metrics(worker)
    outcomes = Counter()
    for (name, *labels), value in found.items():
        if name == "radsect_outcomes_total":
            outcomes[labels[0]] += value
    assert outcomes == {"sectioned": 3, "unsectioned": 1, "skipped": 1, "rejected": 1}
    assert found["radsect_outcomes_total", "rejected", "no-header"] == 1
    assert found["radsect_outcomes_total", "rejected", "too-large"] == 0
    assert sum(v for k, v in found.items() if k[0] == "radsect_sentences_total") == 9
    assert found["radsect_sentences_total", "pleura"] >= 2
    assert found["radsect_review_reasons_total", "addendum"] == 0
    assert found[("radsect_flagged_sentences_total",)] >= 1
    assert found[("radsect_latency_seconds_count",)] >= 1
    assert found[("radsect_reconnects_total",)] == 0
    assert [value for key, value in found.items() if key[0] == "radsect_model_info"] == [1]


def test_only_a_configured_facility_becomes_a_label(topics, start):
    senders = [b"North", b"North", b"ELSEWHERE"]
    sent = [oru(accession=f"A{n}").replace(b"GENERAL", name) for n, name in enumerate(senders)]
    topics.send([*sent, messages.message(messages.msh(f4="NORTH"), messages.pid())])
    worker = start("run", "--facilities", '{"NORTH": {}, "SOUTH": {}}', env=topics.env)

    def outcomes():
        found = metrics(worker).items()
        return {key[1:]: value for key, value in found if key[0] == "radsect_outcomes_total"}

    running.eventually(lambda: sum(outcomes().values()) == 4)
    assert {key[0] for key in outcomes()} == {"", "NORTH", "SOUTH"}
    assert {key: value for key, value in outcomes().items() if value} == {
        ("NORTH", "sectioned", ""): 2,
        ("NORTH", "rejected", "no-order"): 1,
        ("", "sectioned", ""): 1,
    }
