import re
import tomllib
from typing import get_args

import orjson
import pytest
import yaml
from pydantic import SecretStr

from radsect.kafka.settings import KafkaSettings
from radsect.services.forward.settings import ForwardSettings
from radsect.services.gateway.settings import GatewaySettings
from radsect.services.sink.settings import SinkSettings
from radsect.services.web.settings import ServeSettings
from radsect.services.worker.settings import WorkerSettings
from tests.helm.chart import CHART, EVERYTHING, LEAST, ROOT, changed, environment, helm, pod, render

COMMANDS = {
    "worker": WorkerSettings,
    "gateway": GatewaySettings,
    "sink": SinkSettings,
    "forward": ForwardSettings,
    "serve": ServeSettings,
}
#: The chart sets these itself, or they make no sense for a pod.
NOT_OFFERED = set(
    "timezone brokers model instance host port metrics_host metrics_port resend cache_dir".split()
)


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def ports(rules):
    return [[port["port"] for port in rule["ports"]] for rule in rules]


@pytest.mark.parametrize("values", [{}, LEAST, EVERYTHING])
def test_chart_passes_strict_lint(values):
    done = helm("lint", "--strict", CHART, values=values)
    assert done.returncode == 0, done.stdout


def test_default_image_is_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert pod(render(LEAST), "worker")["containers"][0]["image"] == f"radsect:{version}"


def test_only_worker_and_gateway_run_by_default():
    assert {name for kind, name in render(LEAST) if kind == "Deployment"} == {"worker", "gateway"}


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"timezone": ""}, "set timezone to the site's zone"),
        ({"brokers": []}, "set brokers"),
        ({"brokers": ["SSL://kafka:9093"]}, "/brokers/0"),
        ({"serve": {"enabled": True}}, "needs authentication"),
        ({"serve": {"settings": {"users": "ann:a-long-password"}}}, "'users'"),
        ({"sink": {"enabled": True}}, "sink.settings.fhir_url"),
        ({"forward": {"enabled": True}}, "forward.settings.receiver_host"),
        ({"settings": {"kafka_password": "plain"}}, "'kafka_password'"),
        ({"settings": {"kafka_securty": "SSL"}}, "'kafka_securty'"),
        ({"worker": {"settings": {"instance": "same"}}}, "'instance'"),
        ({"worker": {"replica": 3}}, "'replica'"),
        ({"worker": {"replicas": 9, "autoscaling": {"enabled": True}}}, "maxReplicas is below"),
        (
            {
                "settings": {"kafka_mechanism": "AWS_MSK_IAM"},
                "worker": {"autoscaling": {"enabled": True}},
            },
            "only by a password or a certificate",
        ),
        ({"secrets": {"kafka_ca": {"name": "ca"}}}, "'key'"),
        ({"model": {"version": "2"}}, "needs model.volume"),
        ({"model": {"version": "../secrets"}}, "/model/version"),
        ({"gateway": {"service": {"type": "LoadBalancer"}}}, "gateway.allowFrom"),
        ({"networkPolicy": {"metricsFrom": []}}, "/networkPolicy/metricsFrom"),
        ({"monitoring": {"rules": True}}, "needs monitoring.serviceMonitor"),
    ],
)
def test_unsafe_or_mistyped_values_are_refused_by_name(changes, complaint):
    done = helm("template", CHART, values=changed(LEAST, **changes))
    assert done.returncode != 0
    assert complaint in done.stderr


@pytest.mark.parametrize("component", COMMANDS)
def test_schema_offers_the_settings_that_each_command_has(component):
    def names(command):
        return {
            f"{name}_file" if SecretStr in get_args(info.annotation) else info.alias or name
            for name, info in command.model_fields.items()
        }

    schema = orjson.loads((CHART / "values.schema.json").read_bytes())
    shared = {
        n for kind in ("Setting", "Secret") for n in schema["definitions"][f"shared{kind}"]["enum"]
    }
    own = {
        name
        for kind in ("settings", "secrets")
        for choice in schema["properties"][component]["properties"][kind]["propertyNames"].get(
            "anyOf", []
        )
        for name in choice.get("enum", [])
    }
    assert shared <= names(WorkerSettings)
    assert own == names(COMMANDS[component]) - shared - NOT_OFFERED


def test_pods_may_reach_kafkas_token_endpoint_with_the_accounts_identity():
    values = {"settings": {"kafka_token_url": "https://login.example:8443/token"}}
    objects = render(changed(LEAST, serviceAccountAnnotations={"role": "radsect"}, **values))
    assert [8443] in ports(objects["NetworkPolicy", "worker"]["spec"]["egress"])
    (account,) = [found for (kind, _), found in objects.items() if kind == "ServiceAccount"]
    assert account["metadata"]["annotations"] == {"role": "radsect"}


def test_values_reach_the_variables_as_written():
    own = {"validate": False, "headings": {"$(HOME): x": "impression", "Opinion": "impression"}}
    values = changed(EVERYTHING, settings={"validate": True}, worker={"settings": own})
    objects = render(values)
    worker = environment(pod(objects, "worker"))
    assert worker["RADSECT_HEADINGS"] == "$(HOME): x=impression,Opinion=impression"
    assert "$$(HOME)" in str(pod(objects, "worker"))
    assert worker["RADSECT_CHEST_CT_CODES"] == "CTCH1,71999"
    assert worker["RADSECT_VALIDATE"] == "false"
    assert environment(pod(objects, "serve"))["RADSECT_VALIDATE"] == "true"
    assert environment(pod(objects, "gateway"))["RADSECT_MAX_FRAME_BYTES"] == "10000000"


@pytest.mark.parametrize(
    ("component", "own"),
    [("worker", []), ("gateway", []), ("sink", ["fhir"]), ("serve", ["reviewers"])],
)
def test_pod_is_confined_and_mounts_only_its_own_secrets(everything, component, own):
    spec = pod(everything, component)
    (secrets,) = [volume["projected"] for volume in spec["volumes"] if "projected" in volume]
    assert {each["secret"]["name"] for each in secrets["sources"]} == {
        "kafka-ca",
        "kafka-user",
        *own,
    }
    assert spec["enableServiceLinks"] is spec["automountServiceAccountToken"] is False
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"] is True


def test_default_policy_admits_only_this_namespace_to_the_gateway():
    objects = render(LEAST)
    worker, gateway = (objects["NetworkPolicy", name]["spec"] for name in ("worker", "gateway"))
    assert ports(worker["ingress"]) == [[9464]]
    assert ports(gateway["ingress"]) == [[9464], [2575]]
    assert gateway["ingress"][1]["from"] == [{"podSelector": {}}]
    assert ports(worker["egress"]) == ports(gateway["egress"]) == [[53, 53], [9092]]


@pytest.mark.parametrize(
    ("urls", "wanted"),
    [
        ({"fhir_url": "https://fhir.example/r4"}, [443]),
        ({"fhir_url": "http://[2001:db8::1]/r4"}, [80]),
        (
            {"fhir_url": "http://hapi:8080/fhir", "fhir_token_url": "https://id.example/t"},
            [443, 8080],
        ),
    ],
)
def test_sink_may_reach_the_ports_of_its_urls(urls, wanted):
    extra = {"extraEgress": [{"ports": [{"port": 3128}]}]}
    objects = render(changed(EVERYTHING, sink={"settings": urls}, networkPolicy=extra))
    assert ports(objects["NetworkPolicy", "sink"]["spec"]["egress"])[1:] == [[9093], wanted, [3128]]


def test_forward_may_reach_its_receiver_and_turns_the_workers_output_on(everything):
    assert ports(everything["NetworkPolicy", "forward"]["spec"]["egress"])[1:] == [[9093], [6661]]
    assert environment(pod(everything, "worker"))["RADSECT_OUTBOUND"] == "true"
    assert "RADSECT_OUTBOUND" not in environment(pod(render(LEAST), "worker"))


def test_autoscaler_watches_the_workers_group_with_the_workers_login(everything):
    (trigger,) = everything["ScaledObject", "worker"]["spec"]["triggers"]
    login = everything["TriggerAuthentication", "worker"]
    defaults = WorkerSettings(timezone="UTC")
    wanted = {"consumerGroup": defaults.group, "topic": defaults.input_topic}
    assert (
        trigger["metadata"].items() >= (wanted | {"tls": "enable", "sasl": "scram_sha512"}).items()
    )
    assert trigger["authenticationRef"]["name"] == login["metadata"]["name"]
    assert [each["parameter"] for each in login["spec"]["secretTargetRef"]] == ["ca", "password"]
    assert login["spec"]["env"][0]["name"] in environment(pod(everything, "worker"))
    assert "replicas" not in everything["Deployment", "worker"]["spec"]


def test_values_in_the_docs_render():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    values = {}
    for example in examples:
        values = changed(values, **yaml.safe_load(example))
        assert ("Deployment", "worker") in render(values)
    assert len(examples) > 1


def test_compose_creates_every_topic():
    (script,) = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["topics"]["command"]
    topics = {topic for name, topic in KafkaSettings() if name.endswith("_topic")}
    assert {topic.removeprefix("radsect.") for topic in topics} <= set(
        re.findall(r"[\w-]+", script)
    )
