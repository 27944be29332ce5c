"""The connection, against receivers that misbehave, and with TLS."""

import socket
import ssl
import time
from contextlib import ExitStack, closing, suppress
from threading import Thread

import pytest
import trustme
from pydantic import ValidationError

from radsect.sandbox import broker
from radsect.sandbox.broker import HOST
from radsect.services.forward.link import Link, Undelivered
from radsect.services.forward.settings import ForwardSettings
from tests.support.messages import oru
from tests.support.senders import framed


def ack(msa):
    return framed(b"MSH|^~\\&|R||||||ACK|1|P|2.5.1\r" + msa)


@pytest.fixture
def link_to():
    """A link to a receiver that answers one message with these pieces, and then closes."""
    with ExitStack() as stack:

        def link_to(pieces, tls=None, **settings):
            server = stack.enter_context(socket.create_server((HOST, 0)))
            stack.callback(server.shutdown, socket.SHUT_RDWR)
            Thread(target=_serve, args=(server, pieces, tls), daemon=True).start()
            address = {"receiver_host": HOST, "receiver_port": server.getsockname()[1]}
            chosen = ForwardSettings(**address | {"ack_timeout_seconds": 10} | settings)
            return stack.enter_context(closing(Link(chosen)))

        yield link_to


def _serve(server, pieces, tls):
    with suppress(OSError):
        while True:
            plain, _ = server.accept()
            with suppress(OSError), tls.wrap_socket(plain, True) if tls else plain as connection:
                connection.recv(65536)
                for piece in pieces:
                    connection.sendall(piece)
                    time.sleep(0.02)


@pytest.mark.parametrize(
    ("pieces", "code"),
    [
        ([ack(b"MSA|AA|M1")[:9], ack(b"MSA|AA|M1")[9:]], "AA"),
        ([ack(b"MSA|AE|M0"), ack(b"MSA|CA|M1|Stored\r")], "CA"),
        ([framed(b"MSH#^~\\&\nMSA#ar#M1#\xe9")], "AR"),
        ([ack(b"MSA|AE")], "AE"),
    ],
)
def test_the_answer_is_the_one_that_names_the_message(link_to, pieces, code):
    link = link_to(pieces)
    assert [link.send(oru(), "M1").code for _ in range(2)] == [code, code]


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        ([], "closed"),
        ([ack(b"MSA|AA|M1")[:-2]], "closed"),
        ([b" "] * 100, "no-answer"),
        ([ack(b"MSA|AA|M10")] * 100, "wrong-answer"),
        ([ack(b"MSA|AA|")] * 100, "wrong-answer"),
    ],
)
def test_nothing_else_counts_as_delivered(link_to, pieces, cause):
    with pytest.raises(Undelivered) as failure:
        link_to(pieces, ack_timeout_seconds=10 if cause == "closed" else 0.4).send(oru(), "M1")
    assert failure.value.cause == cause


def test_a_receiver_that_is_down_is_named():
    settings = ForwardSettings(receiver_host=HOST, receiver_port=broker.free_port())
    with pytest.raises(Undelivered, match="Connection refused"):
        Link(settings).send(oru(), "M1")


def test_both_ends_prove_themselves(link_to, tmp_path):
    ca, files = trustme.CA(), {name: tmp_path / name for name in ("ca", "other", "client")}
    ca.cert_pem.write_to_path(files["ca"])
    trustme.CA().cert_pem.write_to_path(files["other"])
    ca.issue_cert("forward.example").private_key_and_cert_chain_pem.write_to_path(files["client"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(HOST).configure_cert(tls)
    ca.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED

    def send(tls=tls, **changes):
        settings = {"receiver_ca": files["ca"], "receiver_certificate": files["client"]}
        return link_to([ack(b"MSA|AA|M1")], tls, **settings | changes).send(oru(), "M1")

    assert send().is_accepted
    for changes, complaint in [
        ({"receiver_ca": files["other"]}, "not trusted"),
        ({"receiver_host": "localhost"}, "Hostname mismatch"),
        ({"receiver_certificate": None}, "--receiver-certificate|closed the connection"),
        ({"tls": None}, "--receiver-plaintext"),
    ]:
        with pytest.raises(Undelivered, match=complaint):
            send(**changes)


def test_patient_data_leaves_the_machine_in_the_clear_only_if_asked():
    assert ForwardSettings(receiver_host="ris.example").uses_tls
    assert not ForwardSettings(receiver_host="ris.example", receiver_plaintext=True).uses_tls
    for values in (
        {"receiver_plaintext": True, "receiver_ca": __file__},
        {"receiver_host": "ris:2575"},
    ):
        with pytest.raises(ValidationError):
            ForwardSettings(**{"receiver_host": "ris.example"} | values)
