"""The gateway with a healthy broker."""

import base64
import random
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import trustme
from kafka.admin import NewTopic

from radsect.kafka import clients
from radsect.keys import input_key
from radsect.sandbox import maven
from tests.support import mishaps, running
from tests.support.messages import lines, message, msh, obr, obx, oru, pid
from tests.support.receivers import HAPI
from tests.support.running import eventually
from tests.support.senders import Sender, framed, msa, start_gateway


def numbered(control_id, patient="P100", **msh_fields):
    return message(msh(f10=control_id, **msh_fields), pid(patient), obr(), *lines())


def stored(topics):
    return [record.value.encode() for record in topics.read(topics.settings.input_topic)]


def metric(gateway, name):
    rows = gateway.get("/metrics").text.splitlines()
    return next((float(row.split()[-1]) for row in rows if row.startswith(f"{name} ")), 0)


def test_other_projects_clients_get_their_acks(topics, start, tmp_path):
    gateway = start_gateway(start, topics)
    sent = [numbered("C1"), message(msh(f9="ADT^A01", f10="C2"), pid()), numbered("C3", f15="AL")]
    files = [tmp_path / f"{number}.hl7" for number in range(3)]
    for file, content in zip(files, sent, strict=True):
        file.write_bytes(content)
    (tmp_path / "all").write_bytes(b"".join(map(framed, sent)))
    expected = [("AA", "C1"), ("AA", "C2"), ("CA", "C3")]

    line = [Path(sys.executable).with_name("mllp_send"), "-p", str(gateway.port), "-f", "all"]
    output = subprocess.check_output([*line, "127.0.0.1"], cwd=tmp_path)
    assert [msa(ack) for ack in output.split(b"\x1c\r")[:-1]] == expected
    assert stored(topics) == sent

    line = [maven.java(), "-cp", maven.classpath(HAPI), Path(__file__).with_name("Send.java")]
    output = subprocess.check_output([*line, str(gateway.port), *files], cwd=tmp_path, text=True)
    assert [tuple(row.split()) for row in output.splitlines()] == expected
    assert len(stored(topics)) == 6


def test_many_senders_get_acks_in_order_and_each_patient_stays_in_order(topics, start):
    gateway = start_gateway(start, topics)

    def send(number):
        ids = [f"C{number}.{version}" for version in range(15)]
        stream = b"".join(framed(numbered(control_id, f"PAT{number}")) for control_id in ids)
        with closing(Sender(gateway.port)) as sender:
            for at in range(0, len(stream), 97 + number):
                sender.write(stream[at : at + 97 + number])
            assert [msa(sender.read()) for _ in ids] == [("AA", control_id) for control_id in ids]
        return [numbered(control_id, f"PAT{number}") for control_id in ids]

    with ThreadPoolExecutor(20) as pool:
        sent = list(pool.map(send, range(20)))
    records = topics.read(topics.settings.input_topic)
    for versions in sent:
        own = [record for record in records if record.key.encode() == input_key(versions[0])]
        assert [record.value.encode() for record in own] == versions
        assert len({record.partition for record in own}) == 1
    assert metric(gateway, 'radsect_mllp_frames_total{result="stored"}') == 300
    assert "PAT" not in gateway.log() + gateway.get("/metrics").text


def test_odd_frames_are_answered_and_lose_nothing(topics, start):
    gateway = start_gateway(start, topics)
    sender = Sender(gateway.port)
    headless, silent = b"PID|1||P1\rOBX|1|TX|||Lost.", numbered("C1", f15="NE", f16="NE")
    batch = [numbered("B1", "P1"), numbered("B2", "P2")]

    assert sender.send(headless) == ("AE", "")
    assert sender.send(b"") == ("AE", "")
    sender.write(framed(silent) + b"\x0b" + numbered("HALF")[:-9])
    assert sender.send(numbered("C2")) == ("AA", "C2")
    sender.write(framed(b"\r".join([b"BHS|^~\\&", *batch, b"BTS|2"])))
    answers = [line for line in sender.read().split(b"\r") if line[:3] in (b"MSA", b"BTS")]
    assert answers == [b"MSA|AA|B1", b"MSA|AA|B2", b"BTS|2"]
    assert sender.send(b"\r".join([msh(f10="N").encode()] * 1001)) == ("AE", "N")
    browser = Sender(gateway.port)
    browser.write(b"POST / HTTP/1.1\r\n\r\n" + framed(numbered("WEB")))
    assert browser.read() is None

    assert sorted(stored(topics)) == sorted([headless, silent, numbered("C2"), *batch])
    assert metric(gateway, "radsect_mllp_unfinished_frames_total") == 1


def test_limits_on_frames_buffers_and_connections(topics, start):
    limits = ["--max-frame-bytes", 400_000, "--max-buffer-bytes", 500_000, "--max-connections", 2]
    gateway = start_gateway(start, topics, *limits, "--when-unavailable", "reject")
    first, second = Sender(gateway.port), Sender(gateway.port)
    large = numbered("BIG") + b"x" * 390_000

    first.write(b"\x0b" + large * 2)
    assert msa(first.read()) == ("AE", "BIG")
    first.write(large + b"\x1c\r\x0b" + large)
    eventually(lambda: metric(gateway, "radsect_mllp_buffered_bytes") == len(large))
    assert second.send(large) == ("AR", "BIG")
    assert second.send(numbered("SMALL")) == ("AA", "SMALL")
    assert Sender(gateway.port).read() is None
    first.close()
    eventually(lambda: metric(gateway, "radsect_mllp_connections") == 1)
    assert metric(gateway, "radsect_mllp_buffered_bytes") == 0
    assert Sender(gateway.port).send(large) == ("AA", "BIG")
    assert stored(topics) == [numbered("SMALL"), large]


def test_half_a_frame_times_out_while_a_quiet_connection_stays(topics, start):
    gateway = start_gateway(start, topics, "--frame-timeout-seconds", 0.5, "--ack-mode", "original")
    quiet, stuck = Sender(gateway.port), Sender(gateway.port)
    assert quiet.send(numbered("C1", f15="NE", f16="NE")) == ("AA", "C1")
    stuck.write(b"\x0b" + oru())
    assert stuck.read() is None
    assert quiet.send(numbered("C2")) == ("AA", "C2")
    assert len(stored(topics)) == 2


def test_a_site_can_limit_idle_time(topics, start):
    gateway = start_gateway(start, topics, "--idle-timeout-seconds", 0.3)
    assert Sender(gateway.port).read() is None
    eventually(lambda: metric(gateway, 'radsect_mllp_closed_total{cause="idle"}'))


def test_a_message_too_large_for_the_topic_is_refused_for_good(kafka, start):
    topics = running.Topics(kafka.address, create=False)
    small = NewTopic(topics.settings.input_topic, 1, 1, topic_configs={"max.message.bytes": "9000"})
    with closing(clients.admin(topics.settings)) as admin:
        admin.create_topics([small], wait_for_metadata=True)
    sender = Sender(start_gateway(start, topics).port)
    assert sender.send(numbered("BIG") + b"x" * 9000) == ("AE", "BIG")
    assert sender.send(numbered("NEXT")) == ("AA", "NEXT")


def test_only_senders_with_the_sites_certificate_get_in(topics, start, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = authority.issue_cert("localhost").private_key_and_cert_chain_pem
    server.write_to_path(tmp_path / "server.pem")
    tls = ["--tls-certificate", tmp_path / "server.pem"]
    mutual = start_gateway(start, topics, *tls, "--tls-client-ca", tmp_path / "ca.pem")

    def answer(gateway, issuer):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if issuer:
            issuer.issue_cert("ris.example").configure_cert(context)
        try:
            sender = Sender(gateway.port, context)
            sender.write(framed(oru()))
            return sender.read()
        except (ssl.SSLError, ConnectionError):
            return None

    plain = Sender(mutual.port)
    plain.write(framed(oru()))
    assert [plain.read(), answer(mutual, None), answer(mutual, trustme.CA())] == [None] * 3
    assert stored(topics) == []
    assert msa(answer(mutual, authority)) == ("AA", "M1")
    assert msa(answer(start_gateway(start, topics, *tls), None)) == ("AA", "M1")
    assert mutual.stop() == 0
    assert "library_warning" not in mutual.log()


def test_a_10_mb_pdf_travels_from_the_socket_to_the_topics(topics, start):
    pdf = base64.b64encode(b"%PDF-1.7\n" + random.Random(1).randbytes(10 << 20)).decode()
    attachment = obx(f"^AP^PDF^Base64^{pdf}", kind="ED")
    beside_text = message(msh(), pid(), obr(), *lines(), attachment)
    alone = message(msh(), pid(), obr(f3="A2"), attachment)
    start("run", env=topics.env)
    sender = Sender(start_gateway(start, topics, "--write-timeout-seconds", 60).port)
    assert [sender.send(beside_text), sender.send(alone)] == [("AA", "M1")] * 2

    (subset,) = topics.wait_for(topics.settings.pulmonary_arteries_topic, 1)
    assert "An embolus fills" in subset.value
    (dead,) = topics.wait_for(topics.settings.dead_letter_topic, 1)
    assert (dead.headers["radsect-reason"], dead.value.encode() == alone) == ("pdf-only", True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--tls-client-ca", __file__], "--tls-certificate"),
        (["--tls-certificate", __file__], "--tls-certificate"),
        (["--port", 0, "--input-topic", "missing"], "missing"),
    ],
)
def test_a_bad_set_up_stops_start_up_by_name(topics, arguments, named):
    done = running.run("mllp", *arguments, env=topics.env)
    assert done.returncode == 2
    assert named in done.stderr.decode()


def test_half_a_frame_is_dropped_and_a_remade_topic_is_written_to(topics, start):
    gateway = start_gateway(start, topics)
    sender = Sender(gateway.port)
    for opening in (b"\xef\xbb\xbf", b"BHS|^~\\&\r"):
        sender.write(b"\x0b" + numbered("HALF")[:-40])
        assert sender.send(opening + numbered("WHOLE")) == ("AA", "WHOLE")
    assert [b"|WHOLE|" in value for value in stored(topics)] == [True, True]
    assert metric(gateway, "radsect_mllp_unfinished_frames_total") == 2

    mishaps.remake(topics, topics.settings.input_topic, partitions=3)

    def is_acknowledged():
        with closing(Sender(gateway.port)) as again:
            again.write(framed(numbered("NEW")))
            return again.read()

    assert msa(eventually(is_acknowledged)) == ("AA", "NEW")
    assert set(stored(topics)) == {numbered("NEW")}
