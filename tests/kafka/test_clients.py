"""TLS, mutual TLS and SASL, on one real broker with a listener for each."""

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from pydantic import ValidationError

from radsect.errors import SetupError
from radsect.kafka import clients
from radsect.kafka.settings import KafkaSettings
from radsect.sandbox import broker
from radsect.sandbox.broker import HOST
from tests.support import running
from tests.support.messages import oru

PASSWORD = "correct-horse-battery"
_LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SECRET": "SASL_SSL", "OPEN": "SASL_PLAINTEXT"}
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
_PLAIN = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_rad="{PASSWORD}";'


def _pkcs8(pem, encryption=None):
    key = serialization.load_pem_private_key(pem.bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, encryption or serialization.NoEncryption())


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pems")
    ca, stranger = trustme.CA(), trustme.CA()
    server, client = ca.issue_cert(HOST), ca.issue_cert("worker.example")
    contents = {
        "ca": ca.cert_pem.bytes(),
        "other-ca": stranger.cert_pem.bytes(),
        "server": _pkcs8(server.private_key_pem) + server.cert_chain_pems[0].bytes(),
        "client": client.cert_chain_pems[0].bytes(),
        "key": client.private_key_pem.bytes(),
        "locked-key": _pkcs8(client.private_key_pem, serialization.BestAvailableEncryption(b"x")),
        "stranger": stranger.issue_cert("worker.example").private_key_and_cert_chain_pem.bytes(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return {name: str(folder / name) for name in contents}


@pytest.fixture(scope="module")
def addresses(pems):
    found = {name: f"{HOST}:{broker.free_port()}" for name in _LISTENERS}
    own = f"PLAINTEXT://{HOST}:{{port}},CONTROLLER://{HOST}:{{controller_port}}"
    protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **_LISTENERS}
    properties = {
        "listeners": ",".join([own, *map("://".join, found.items())]),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pems["server"],
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pems["ca"],
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.secret.sasl.enabled.mechanisms": "SCRAM-SHA-512,SCRAM-SHA-256,PLAIN",
        "listener.name.secret.scram-sha-512.sasl.jaas.config": _SCRAM,
        "listener.name.secret.scram-sha-256.sasl.jaas.config": _SCRAM,
        "listener.name.secret.plain.sasl.jaas.config": _PLAIN,
        "listener.name.open.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.open.scram-sha-512.sasl.jaas.config": _SCRAM,
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=rad,password={PASSWORD}]" for bits in (256, 512)]
    with broker.cluster(properties=properties, format_arguments=users) as (local,):
        yield found | {"PLAINTEXT": local.address}


@pytest.fixture
def access(addresses, pems):
    """The settings that a listener accepts, with some of them changed or, by None, left out."""

    def access(listener, **changes):
        security = _LISTENERS[listener]
        values = {"security": security}
        if "SSL" in security:
            values["ca"] = "ca"
        if listener == "MUTUAL":
            values |= {"certificate": "client", "key": "key"}
        if "SASL" in security:
            values |= {"username": "rad", "password": PASSWORD}
        chosen = {f"kafka_{k}": pems.get(v, v) for k, v in (values | changes).items() if v}
        return chosen | {"brokers": addresses[listener]}

    return access


def variables(settings):
    return {f"RADSECT_{name.upper()}": value for name, value in settings.items()}


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("TLS", None),
        ("MUTUAL", None),
        ("SECRET", "SCRAM-SHA-512"),
        ("SECRET", "SCRAM-SHA-256"),
        ("SECRET", "PLAIN"),
        ("OPEN", "SCRAM-SHA-512"),
    ],
)
def test_the_worker_carries_a_report(addresses, access, start, listener, mechanism):
    topics = running.Topics(addresses["PLAINTEXT"])
    topics.send([oru()])
    env = topics.env | variables(access(listener, mechanism=mechanism))
    worker = start("run", "--log-level", "debug", env=env)

    assert len(topics.wait_for(topics.settings.reports_topic, 1)) == 1
    assert PASSWORD not in worker.log() + worker.get("/metrics").text


@pytest.mark.parametrize("client", [clients.admin, clients.consumer, clients.producer])
@pytest.mark.parametrize(
    ("listener", "changes", "cause"),
    [
        ("SECRET", {"password": "wrong"}, "refused --kafka-username or its password"),
        ("SECRET", {"username": "nobody"}, "refused --kafka-username or its password"),
        ("SECRET", {"password": "wrong", "mechanism": "PLAIN"}, r"its password \(PLAIN\)"),
        ("OPEN", {"mechanism": "PLAIN"}, "does not offer --kafka-mechanism PLAIN"),
        ("TLS", {"security": "SASL_SSL", "username": "rad", "password": "x"}, "not take SASL"),
        ("TLS", {"ca": "other-ca"}, "certificate is not trusted .* check --kafka-ca"),
        ("MUTUAL", {"certificate": None, "key": None}, "wants a client certificate"),
        ("MUTUAL", {"certificate": "stranger", "key": None}, "wants a client certificate"),
        ("MUTUAL", {"key": "locked-key"}, "-key is not usable"),
        ("TLS", {"ca": "key"}, "--kafka-ca, -certificate or -key is not usable"),
    ],
)
def test_a_refusal_names_its_cause(access, client, listener, changes, cause):
    with pytest.raises(SetupError, match=cause):
        client(KafkaSettings(**access(listener, **changes)))


def test_a_certificate_for_another_name_is_not_trusted(access):
    settings = access("TLS")
    settings["brokers"] = settings["brokers"].replace(HOST, "localhost")
    with pytest.raises(SetupError, match="Hostname mismatch"):
        clients.admin(KafkaSettings(**settings))


def test_a_refused_password_stops_the_worker_and_is_not_printed(access, tmp_path):
    (tmp_path / "password").write_text("not-the-horse\n")
    env = variables(access("SECRET", password=None) | {"timezone": "UTC", "log_level": "debug"})

    done = running.run("run", "--kafka-password-file", tmp_path / "password", env=env)

    assert done.returncode == 2
    assert b"radsect: Kafka refused --kafka-username or its password" in done.stderr
    assert b"horse" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "values",
    [
        {"kafka_password": PASSWORD},
        {"kafka_username": "rad"},
        {"kafka_security": "SASL_SSL", "kafka_password": PASSWORD},
        {"kafka_ca": __file__},
        {"kafka_security": "SSL", "kafka_key": __file__},
        {"brokers": f"rad:{PASSWORD}@kafka:9092"},
        {"brokers": "kafka:99999"},
        {"reports_topic": "radsect.oru"},
    ],
)
def test_settings_that_would_be_unused_or_unusable_are_refused(values):
    with pytest.raises(ValidationError) as refusal:
        KafkaSettings(**values)
    assert PASSWORD not in str(refusal.value)
