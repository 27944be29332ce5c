"""TLS, mutual TLS and SASL, on one real broker with a listener for each."""

import base64
import os
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import orjson
import pytest
import trustme
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from kafka.net.sasl import get_sasl_mechanism
from pydantic import ValidationError

from radsect.errors import SetupError
from radsect.kafka import clients, guards, logins, scans
from radsect.kafka.settings import KafkaSettings
from radsect.sandbox import broker
from radsect.sandbox.broker import HOST
from tests.support import running
from tests.support.messages import oru

PASSWORD = "correct-horse-battery"
_LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SECRET": "SASL_SSL", "OPEN": "SASL_PLAINTEXT"}
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
# Kafka's built-in validator takes an unsigned token, and checks its expiry and scope.
_OAUTH = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
)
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
        "listener.name.open.sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.open.oauthbearer.sasl.jaas.config": _OAUTH,
        "listener.name.open.oauthbearer.connections.max.reauth.ms": 60_000,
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


def token(seconds, scope="kafka"):
    now = time.time()
    claims = {"sub": "rad", "scope": scope, "iat": now - 100, "exp": now + seconds}
    parts = [base64.urlsafe_b64encode(orjson.dumps(one)) for one in ({"alg": "none"}, claims)]
    return b".".join([*parts, b""]).replace(b"=", b"").decode()


class Issuer(BaseHTTPRequestHandler):
    """Gives tokens that last two seconds."""

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        self.send_response(self.server.status if login == f"rad:{PASSWORD}" else 401)
        self.end_headers()
        if self.server.status == 200:
            self.server.issued.append(token(2, form.get("scope", "none")))
            self.wfile.write(
                orjson.dumps({"access_token": self.server.issued[-1], "expires_in": 2})
            )


@pytest.fixture
def issuer():
    with ThreadingHTTPServer((HOST, 0), Issuer) as server:
        server.issued, server.status = [], 200
        server.login = {"mechanism": "OAUTHBEARER", "scope": "kafka"}
        server.login["token_url"] = f"http://{HOST}:{server.server_port}/token"
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_worker_outlives_its_oauth_tokens(addresses, access, start, issuer):
    topics = running.Topics(addresses["PLAINTEXT"])
    env = topics.env | variables(access("OPEN", extensions="logicalCluster=one", **issuer.login))
    worker = start("run", "--log-level", "debug", env=env).wait_until_ready()
    issued = len(issuer.issued)
    running.eventually(lambda: len(issuer.issued) > issued + 1)
    topics.send([oru()])

    assert len(topics.wait_for(topics.settings.current_topic, 1)) == 1
    assert not any(secret in worker.log() for secret in (PASSWORD, *issuer.issued))


def test_a_failed_oauth_login_names_its_cause(access, issuer):
    def log_in(**changes):
        clients.admin(KafkaSettings(**access("OPEN", **issuer.login | changes)))

    with pytest.raises(SetupError, match="refused --kafka-username, its password or the scope"):
        log_in(password="wrong")
    with pytest.raises(SetupError, match="Kafka refused the token"):
        log_in(scope="another")
    issuer.status = 503
    with pytest.raises(guards.Unreachable, match="answered 503"):
        log_in()


def test_a_token_file_is_read_again(access, tmp_path):
    file = tmp_path / "token"
    file.write_text(token(-10))
    login = {"mechanism": "OAUTHBEARER", "username": None, "password": None}
    settings = KafkaSettings(**access("OPEN", token_file=str(file), **login))
    with pytest.raises(SetupError, match="Kafka refused the token"):
        clients.admin(settings)
    file.write_text(f"{token(60)}\n")
    with closing(clients.admin(settings)) as admin:
        assert admin.describe_cluster()["brokers"]


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up credentials, and nowhere else to look for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-north-1")
    logins._check_aws.cache_clear()
    return {"mechanism": "AWS_MSK_IAM", "username": None, "password": None}


def test_an_iam_login_is_signed_as_awss_own_library_signs_it(access, aws):
    config = clients.connection(KafkaSettings(**access("SECRET", **aws)))
    mechanism = get_sasl_mechanism(config["sasl_mechanism"])(host="msk.example", **config)
    login = orjson.loads(mechanism.auth_bytes())

    signer = SigV4QueryAuth(
        Credentials("made-up", "made-up-secret"), "kafka-cluster", "eu-north-1", 900
    )
    request = AWSRequest("GET", "https://msk.example/?Action=kafka-cluster%3AConnect")
    request.context["timestamp"] = login["x-amz-date"]
    signer._modify_request_before_signing(request)
    signed = signer.string_to_sign(request, signer.canonical_request(request))
    assert login["x-amz-signature"] == signer.signature(signed, request)
    assert (
        login["x-amz-credential"]
        == dict(parse_qsl(urlsplit(request.url).query))["X-Amz-Credential"]
    )


def test_a_failed_iam_login_names_its_cause(access, aws, monkeypatch):
    settings = KafkaSettings(**access("SECRET", **aws))
    with monkeypatch.context() as changed, pytest.raises(SetupError, match="AWS_DEFAULT_REGION"):
        changed.delenv("AWS_DEFAULT_REGION")
        clients.admin(settings)
    with pytest.raises(SetupError, match="does not offer --kafka-mechanism AWS_MSK_IAM"):
        clients.admin(settings)


def test_each_compression_is_written_and_read(addresses):
    topics = running.Topics(addresses["PLAINTEXT"], partitions=1)
    topic, used = topics.settings.input_topic, {}
    for codec in ("lz4", "gzip", "snappy", "zstd", "none"):
        settings = topics.settings.model_copy(update={"kafka_compression": codec})
        with closing(clients.producer(settings)) as producer:
            producer.send(topic, b"x" * 9000).get(30)
            used[codec] = producer.config["compression_type"]
    assert used == {codec: None if codec == "none" else codec for codec in used}
    assert [one.value for one in scans.scan(topics.settings, [topic])] == [b"x" * 9000] * 5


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
        {"kafka_token_file": __file__},
        {"kafka_security": "SASL_PLAINTEXT", "kafka_mechanism": "AWS_MSK_IAM"},
        {"kafka_security": "SASL_SSL", "kafka_mechanism": "OAUTHBEARER"},
        {
            "kafka_security": "SASL_SSL",
            "kafka_mechanism": "OAUTHBEARER",
            "kafka_token_url": "http://login.example/token",
            "kafka_username": "rad",
            "kafka_password": PASSWORD,
        },
        {"reports_topic": "radsect.oru"},
    ],
)
def test_settings_that_would_be_unused_or_unusable_are_refused(values):
    with pytest.raises(ValidationError) as refusal:
        KafkaSettings(**values)
    assert PASSWORD not in str(refusal.value)
