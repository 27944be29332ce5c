"""The gateway when Kafka, or the gateway itself, goes away."""

import os
import signal
import time

import pytest

from radsect.sandbox import broker
from tests.support.messages import message, msh, oru, pid
from tests.support.running import Topics, eventually
from tests.support.senders import Sender, framed, msa, start_gateway

PRELIMINARY, FINAL = oru(status="P"), oru(status="F")


@pytest.fixture(scope="module")
def own_kafka():
    with broker.cluster() as (local,):
        yield local


@pytest.fixture
def topics(own_kafka):
    yield Topics(own_kafka.address)
    own_kafka.process.send_signal(signal.SIGCONT)


def stored(topics):
    return [record.value.encode() for record in topics.read(topics.settings.input_topic)]


def delivered(port, content):
    """Resends until the message is accepted, as a sender does."""

    def attempt():
        sender = Sender(port)
        sender.write(framed(content))
        return (ack := sender.read()) and msa(ack)[0] == "AA" and sender

    return eventually(attempt)


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    # On a busy machine its other threads run on for a while.
    os.waitpid(process.pid, os.WUNTRACED)


def in_hand(gateway):
    """Waits until a frame has gone to the producer, and has had time to reach the broker."""
    eventually(lambda: "radsect_mllp_buffered_bytes 0.0" not in gateway.get("/metrics").text)
    time.sleep(0.5)


def test_a_message_refused_in_an_outage_never_lands_after_a_later_version(own_kafka, topics, start):
    options = ["--write-timeout-seconds", 2, "--when-unavailable", "reject"]
    gateway = start_gateway(start, topics, *options)
    sender = delivered(gateway.port, oru(status="I"))
    own_kafka.kill()
    assert sender.send(PRELIMINARY) == ("AR", "M1")
    assert sender.send(message(msh(f15="AL"), pid())) == ("CE", "M1")
    eventually(lambda: gateway.get("/readyz").status_code == 503)
    assert gateway.get("/livez").status_code == 200
    ahead = Sender(gateway.port)
    ahead.write(framed(PRELIMINARY) + framed(FINAL))
    assert (msa(ahead.read()), ahead.read()) == (("AR", "M1"), None)
    # It wants no answer, so the gateway must keep it through the outage.
    unheard = message(msh(f15="NE", f16="NE"), pid("OTHER"))
    sender.write(framed(unheard))

    # The first gateway is still cut off when the sender carries on by another way.
    in_hand(gateway)
    freeze(gateway.process)
    own_kafka.start()
    own_kafka.wait_until_listening()
    other = start_gateway(
        start,
        topics,
    )
    assert delivered(other.port, PRELIMINARY).send(FINAL) == ("AA", "M1")
    gateway.process.send_signal(signal.SIGCONT)
    last = oru(accession="LAST")
    eventually(lambda: sender.send(last)[0] == "AA")

    found = stored(topics)
    assert unheard in found
    assert [each for each in found if each in (PRELIMINARY, FINAL)][-1] == FINAL


def test_a_broker_that_hangs_gets_no_ack_of_any_kind_and_the_order_holds(own_kafka, topics, start):
    """A sender may move on after a negative ACK, or after a polite close, but not after a reset."""
    options = ["--write-timeout-seconds", 2]
    gateway, other = start_gateway(start, topics, *options), start_gateway(start, topics)
    delivered(other.port, oru(status="I"))
    hung = Sender(gateway.port)
    freeze(own_kafka.process)
    hung.write(framed(PRELIMINARY))
    with pytest.raises(ConnectionResetError):
        hung.socket.recv(1)
    own_kafka.process.send_signal(signal.SIGCONT)

    assert delivered(other.port, PRELIMINARY).send(FINAL) == ("AA", "M1")
    eventually(lambda: gateway.log().count("kafka_connected") > 1)
    assert (gateway.stop(), stored(topics)[-1]) == (0, FINAL)


def test_a_resend_after_a_crash_before_the_ack_gives_the_same_report(own_kafka, topics, start):
    start("run", env=topics.env)
    gateway = start_gateway(start, topics, "--write-timeout-seconds", 60)
    sender = delivered(gateway.port, message(msh(f9="ADT^A01"), pid()))
    freeze(own_kafka.process)
    sender.write(framed(FINAL))
    in_hand(gateway)
    freeze(gateway.process)
    own_kafka.process.send_signal(signal.SIGCONT)
    eventually(lambda: FINAL in stored(topics))
    gateway.kill()
    assert sender.read() is None

    delivered(start_gateway(start, topics).port, FINAL)
    first, second = topics.wait_for(topics.settings.reports_topic, 2)
    assert (first.key, first.value) == (second.key, second.value)


def test_sigterm_answers_the_message_in_hand_and_takes_no_more(own_kafka, topics, start):
    gateway = start_gateway(start, topics, "--write-timeout-seconds", 60)
    idle, busy = delivered(gateway.port, PRELIMINARY), Sender(gateway.port)
    freeze(own_kafka.process)
    busy.write(framed(FINAL))
    in_hand(gateway)
    gateway.process.terminate()
    assert idle.read() is None
    assert gateway.get("/readyz").status_code == 503
    with pytest.raises(ConnectionRefusedError):
        Sender(gateway.port)
    own_kafka.process.send_signal(signal.SIGCONT)

    assert (msa(busy.read()), busy.read()) == (("AA", "M1"), None)
    assert gateway.process.wait(60) == 0
    assert stored(topics) == [PRELIMINARY, FINAL]
