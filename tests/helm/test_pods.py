"""Runs what the chart renders as plain processes, against a broker with the documented ACLs."""

import re
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import httpx
import orjson
import pytest

from radsect.kafka import clients
from radsect.kafka.settings import KafkaSettings
from radsect.model import bundle
from radsect.sandbox import broker
from radsect.sandbox.broker import HOST
from tests.helm import chart
from tests.support import acls
from tests.support.messages import oru
from tests.support.receivers import Receiver
from tests.support.running import Service, Topics, eventually, run
from tests.support.senders import Sender

IMAGE = (chart.ROOT / "Containerfile").read_text()
COMPONENTS = ("worker", "gateway", "sink", "forward", "serve")
USERS = (*COMPONENTS, "operator")
PASSWORD = "a-long-enough-password"
SECRETS = {
    ("kafka-user", "password"): PASSWORD,
    ("fhir", "token"): "the-token",
    ("reviewers", "users"): f"ann:{PASSWORD}\n",
}


class Fhir(BaseHTTPRequestHandler):
    """Enough of a FHIR server to show that the sink reached it. It refuses one accession."""

    def do_GET(self):
        self.answer(404)

    def do_PUT(self):
        report = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        accession = report["identifier"][0]["value"]
        self.server.seen[accession] = self.headers["Authorization"], report
        self.answer(422 if accession == "REFUSED" else 201)

    def answer(self, status):
        self.send_response(status)
        self.end_headers()


@pytest.fixture(scope="module")
def guarded():
    """The pods' listener, which wants a login, and topics seen through one that does not."""
    address = f"{HOST}:{broker.free_port()}"
    users = " ".join(f'user_{name}="{PASSWORD}"' for name in USERS)
    login = f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
    own = f"PLAINTEXT://{HOST}:{{port}},CONTROLLER://{HOST}:{{controller_port}}"
    properties = {
        "listeners": f"{own},SASL_PLAINTEXT://{address}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        "SASL_PLAINTEXT:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
        **acls.ENFORCING,
    }
    with broker.cluster(properties=properties) as (local,):
        topics = Topics(local.address, create=False)
        topics.settings = KafkaSettings(brokers=local.address)
        with closing(clients.admin(topics.settings)) as client:
            assert not client.create_acls(list(acls.documented(USERS)))["failed"]
        broker.create_topics(topics.settings)
        yield address, topics


class Pod(Service):
    """Does the kubelet's part. Only ports, the listening address and mount points differ."""

    def __init__(self, spec, name, folder):
        (self.container,) = spec["containers"]
        self.ports = {port["name"]: broker.free_port() for port in self.container["ports"]}
        moved = {
            str(p["containerPort"]): str(self.ports[p["name"]]) for p in self.container["ports"]
        }
        moved["0.0.0.0"] = HOST
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        roots = {}
        for mount in self.container["volumeMounts"]:
            roots[mount["mountPath"]] = _mounted(volumes[mount["name"]], folder / name, folder)
        env = dict(re.findall(r"^ENV (?!PATH)(\w+)=(.*)", IMAGE, re.M))
        for variable, value in chart.environment(spec, name).items():
            root, _, rest = value.rpartition("/")
            env[variable] = str(roots[root] / rest) if root in roots else moved.get(value, value)
        program, *arguments = self.container["command"]
        assert program == "radsect"
        super().__init__(folder / f"{name}.log", arguments, env)
        self.metrics_port = self.ports["metrics"]

    def passes(self, probe):
        request = self.container[probe]["httpGet"]
        assert self.ports[request["port"]] == self.metrics_port
        return (answer := self.get(request["path"])) and answer.is_success


def _mounted(volume, own, shared):
    if claim := volume.get("persistentVolumeClaim"):
        return shared / claim["claimName"]
    root = own / volume["name"]
    root.mkdir(parents=True)
    for source in volume.get("projected", {}).get("sources", []):
        for item in source["secret"]["items"]:
            (root / item["path"]).write_text(SECRETS[source["secret"]["name"], item["key"]])
    return root


@pytest.fixture(scope="module")
def release(guarded, tmp_path_factory):
    """Ready pods of every component, with two workers, which have been sent three messages."""
    address, topics = guarded
    folder, shipped = tmp_path_factory.mktemp("pods"), bundle.load()
    bundle.seal(shipped.files, "site-2", shipped.manifest.thresholds, {}).save(
        folder / "models/site-2"
    )
    with ThreadingHTTPServer((HOST, 0), Fhir) as fhir, Receiver(folder).start() as receiver:
        receiver.answer(REFUSED="AE")
        fhir.seen = {}
        Thread(target=fhir.serve_forever, daemon=True).start()
        values = chart.changed(
            chart.EVERYTHING
            | {"secrets": {"kafka_password_file": {"name": "kafka-user", "key": "password"}}},
            **{name: {"settings": {"kafka_username": name}} for name in COMPONENTS},
        )
        values = chart.changed(
            values,
            brokers=[address],
            settings={"kafka_security": "SASL_PLAINTEXT", "kafka_mechanism": "PLAIN"},
            sink={"settings": {"fhir_url": f"http://{HOST}:{fhir.server_port}/fhir"}},
            forward={"settings": {"receiver_host": HOST, "receiver_port": receiver.port}},
        )
        objects, pods = chart.render(values), {}
        try:
            for name in (*COMPONENTS, "worker-2"):
                pods[name] = Pod(chart.pod(objects, name.removesuffix("-2")), name, folder)
            for pod in pods.values():
                for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                    eventually(lambda pod=pod, probe=probe: pod.passes(probe))
            with closing(Sender(pods["gateway"].ports["mllp"])) as sender:
                for message in (oru(accession="KEPT"), oru(accession="REFUSED"), b"PID|1"):
                    sender.send(message)
            eventually(lambda: len(fhir.seen) == 2)
            yield SimpleNamespace(
                objects=objects, pods=pods, seen=fhir.seen, topics=topics, receiver=receiver
            )
        finally:
            fhir.shutdown()
            for pod in pods.values():
                pod.kill()


def test_report_travels_from_mllp_to_the_fhir_server_with_the_sites_model_and_zone(release):
    login, report = release.seen["KEPT"]
    (device,) = [each for each in report["contained"] if each["resourceType"] == "Device"]
    assert login == "Bearer the-token"
    assert report["effectiveDateTime"] == "2026-03-04T09:15:00+01:00"
    assert report["subject"]["identifier"]["system"] == "https://general.example/mrn"
    assert "site-2" in str(device["version"])


def test_acls_allow_both_kinds_of_dead_letter(release):
    kafka = release.topics.settings
    assert len(release.topics.wait_for(kafka.dead_letter_topic, 1)) == 1
    assert len(release.topics.wait_for(kafka.sink_dead_letter_topic, 1)) == 1


def test_forward_delivers_and_writes_its_dead_letters(release):
    assert [one["OBR", 29] for one in release.receiver.received(1)] == ["^KEPT"]
    assert len(release.topics.wait_for(release.topics.settings.forward_dead_letter_topic, 1)) == 1


def test_acls_let_an_operator_trace_a_report(release, guarded):
    login = [
        "--kafka-security=SASL_PLAINTEXT",
        "--kafka-mechanism=PLAIN",
        "--kafka-username=operator",
    ]
    env = {"RADSECT_BROKERS": guarded[0], "RADSECT_KAFKA_PASSWORD": PASSWORD}
    done = run("trace", "KEPT", *login, env=env)
    assert release.seen["KEPT"][1]["id"].encode() in done.stdout, done.stderr


def test_workers_of_one_deployment_have_transactional_ids_of_their_own(release):
    with closing(clients.admin(release.topics.settings)) as client:
        listed = str(client.list_transactions())
    assert set(re.findall(r"radsect-worker[-\d]*", listed)) == {
        "radsect-worker",
        "radsect-worker-2",
    }


@pytest.mark.parametrize("host", ["radsect-serve.imaging.svc:8080", "review.hospital.example"])
def test_review_page_answers_to_its_names_after_a_login(release, host):
    url = f"http://{HOST}:{release.pods['serve'].ports['web']}/reports/{release.seen['KEPT'][1]['id']}"
    assert httpx.get(url, headers={"Host": host}).status_code == 401
    with httpx.Client(headers={"Host": host}, auth=("ann", PASSWORD), follow_redirects=True) as ann:
        eventually(lambda: "An embolus fills" in ann.get(url).text)


def test_every_series_that_rules_and_dashboard_select_is_exported(release):
    expressions = [rule["expr"] for rule in chart.rules(release.objects)]
    expressions += chart.dashboard_queries(release.objects)
    wanted = set()
    for name, matchers in re.findall(r"(\w+)\{(.*?)\}", "\n".join(expressions)):
        pairs = re.findall(r'(\w+)=~?"(.*?)"', matchers)
        own = [(label, value) for label, value in pairs if label not in ("namespace", "job")]
        wanted |= {(name, f'{label}="{one}"') for label, value in own for one in value.split("|")}
        wanted.add((name, ""))
    grouped = re.findall(r"by \((.*?)\)[\s(]+(?:\w+\()?(\w+)\{", "\n".join(expressions))
    wanted |= {(name, f"{label}=") for labels, name in grouped for label in labels.split(", ")}

    def missing():
        # Prometheus adds `up`, `pod` and `component`.
        lines = [
            f'{line} pod="" component="{pod.container["name"]}"'
            for pod in release.pods.values()
            for line in ["up 1", *pod.get("/metrics").text.splitlines()]
        ]
        return {
            (name, label)
            for name, label in wanted
            if not any(re.match(rf"{name}[ {{]", line) and label in line for line in lines)
        }

    # Lag is first published some seconds after the start.
    eventually(lambda: all(name != "radsect_lag_records" for name, _ in missing()))
    assert len(wanted) > 30
    assert missing() == set()


def test_pods_stop_cleanly_and_log_no_password(release):
    for pod in release.pods.values():
        pod.process.terminate()
    for pod in release.pods.values():
        assert pod.process.wait(30) == 0, pod.log()
        assert PASSWORD not in pod.log()
