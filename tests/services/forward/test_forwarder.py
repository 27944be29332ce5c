"""`radsect forward` between a real broker and other projects' MLLP servers."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Lock

from radsect.kafka import clients
from radsect.kafka.outbound import DOCUMENT_HEADER
from tests.faults.gauges import metrics, status
from tests.kafka.test_outbound import Merge
from tests.support import running
from tests.support.histories import NEGATIVE, POSITIVE, sent
from tests.support.receivers import Receiver
from tests.support.running import eventually


def documents(engine, count, prefix="A", **fields):
    """Each report's preliminary, final and corrected message, all the first ones first."""
    steps = [(1, "P", NEGATIVE), (2, "F", NEGATIVE), (3, "C", f"{POSITIVE}\nÉtude 3 µm.")]
    series = [sent(*step, f3=f"{prefix}{n}", **fields) for step in steps for n in range(count)]
    return Merge(engine).take_all(series)


def write(topics, messages):
    with closing(clients.producer(topics.settings)) as producer:
        for message in messages:
            number = message["OBR", 3].encode()
            topic, headers = topics.settings.outbound_topic, [(DOCUMENT_HEADER, number)]
            producer.send(topic, message.data, number, headers)


def statuses(received):
    """By accession, without a message that only came again."""
    found = defaultdict(list)
    for message in received:
        own = found[message["OBR", 29].lstrip("^")]
        own += [message["OBR", 25]] if own[-1:] != [message["OBR", 25]] else []
    return {accession: "".join(letters) for accession, letters in found.items()}


def test_kills_lose_nothing_and_no_report_steps_back(engine, topics, start, tmp_path):
    messages = documents(engine, 150)
    write(topics, messages)

    def survive(kind):
        env = topics.env | {"RADSECT_GROUP": f"{topics.prefix}-{kind}"}
        with Receiver(tmp_path, kind) as receiver:
            line = ("forward", *receiver.arguments, "--session-timeout-seconds", 6)
            with starting:
                forwarder = start(*line, env=env)
            eventually(lambda: "unreachable" in forwarder.log())
            eventually(lambda: status(forwarder, "/readyz") == 503)
            assert status(forwarder, "/livez") == 200
            receiver.start().received(30)
            receiver.kill()
            count = len(receiver.start().lines())
            receiver.received(min(count + 30, len(messages)))
            forwarder.kill()
            with starting:
                forwarder = start(*line, env=env)
            eventually(lambda: set(receiver.lines()) == {message.data for message in messages})
            assert forwarder.wait_until_ready().stop() == 0
            return set(statuses(receiver.received()).values())

    starting = Lock()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(survive, ("hapi", "python-hl7"))) == [{"PFC"}, {"PFC"}]
    assert topics.read(topics.settings.forward_dead_letter_topic) == []


def test_ar_waits_and_ae_is_a_dead_letter_that_can_be_resent(engine, kafka, start, receiver):
    topics = running.Topics(kafka.address, partitions=1)
    letters = topics.settings.forward_dead_letter_topic
    busy, refused, outdated = (documents(engine, 1, name) for name in ("BUSY", "REFUSED", "OLD"))
    elsewhere = documents(engine, 1, facility="ELSEWHERE")
    receiver.answer(BUSY0="AR", REFUSED0="AE", OLD0="AE")
    topics.send([b"not HL7"], topic=topics.settings.outbound_topic)
    write(topics, [*elsewhere, *refused[:2], outdated[0], *busy])
    forwarder = start("forward", *receiver.arguments, "--senders", "general", env=topics.env)
    eventually(
        lambda: metrics(forwarder).get(("radsect_forward_failures_total", "rejected"), 0) > 1
    )
    assert (receiver.lines(), metrics(forwarder)[("radsect_forward_waiting",)]) == ([], 1)
    found = topics.read(letters)
    assert [one.headers["radsect-reason"] for one in found] == ["unreadable", *["refused"] * 3]
    assert found[1].value.startswith(refused[0].data.decode())
    assert "MSA|AE" in found[1].value

    receiver.answer(REFUSED0="AE")
    write(topics, outdated[1:])
    assert statuses(receiver.received(5)) == {"BUSY0": "PFC", "OLD0": "FC"}
    assert forwarder.wait_until_ready().stop() == 0
    assert "P100" not in forwarder.log() + str([(x.key, x.headers) for x in found])

    resend = ("forward", *receiver.arguments, "--resend")
    assert running.run(*resend, env=topics.env).returncode == 1
    receiver.answer()
    assert [running.run(*resend, env=topics.env).returncode for _ in range(2)] == [0, 0]
    assert [one.data for one in receiver.received()[5:]] == [refused[1].data]


def test_a_stale_resend_is_passed_over_and_a_lasting_ar_can_be_given_up(
    engine, topics, start, receiver
):
    first, second, third = documents(engine, 1)
    receiver.answer(A0="AR")
    write(topics, [first])
    start("forward", *receiver.arguments, "--most-rejections", 2, env=topics.env)
    (letter,) = topics.wait_for(topics.settings.forward_dead_letter_topic, 1)
    receiver.answer()
    write(topics, [second])
    # As `--resend` would write it, had it read the letters just before that.
    place = f"{topics.settings.forward_dead_letter_topic}:{letter.partition}:{letter.offset}"
    headers = [(DOCUMENT_HEADER, letter.key.encode()), ("radsect-resend-of", place.encode())]
    with closing(clients.producer(topics.settings)) as producer:
        producer.send(topics.settings.outbound_topic, first.data, letter.key.encode(), headers)
    write(topics, [third])
    assert statuses(receiver.received(2)) == {"A0": "FC"}
