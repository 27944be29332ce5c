"""A real kube-apiserver judges the chart. With no kubelet, no pod starts."""

import secrets
import ssl
import subprocess
from contextlib import ExitStack
from typing import NamedTuple

import httpx
import pytest
import trustme
import yaml

from radsect.sandbox.broker import HOST, free_port
from tests.helm.chart import CHART, EVERYTHING, LEAST, changed, environment, helm
from tests.support.running import eventually

#: Stand-ins for the operators' definitions. They check the kind and version, not the fields.
CUSTOM = [
    ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
    ("keda.sh", "v1alpha1", "ScaledObject"),
    ("keda.sh", "v1alpha1", "TriggerAuthentication"),
]
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Cluster(NamedTuple):
    api: httpx.Client
    kubeconfig: str

    def restricted_namespace(self):
        name = f"n{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        body = {"metadata": {"name": name, "labels": labels}}
        self.api.post("/api/v1/namespaces", json=body).raise_for_status()
        return name

    def helm(self, namespace, *arguments, values=None):
        place = ["--kubeconfig", self.kubeconfig, "--namespace", namespace]
        done = helm(*arguments, *place, values=values)
        assert (done.returncode, done.stderr) == (0, "")

    def templates(self, namespace):
        found = self.api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments").json()["items"]
        templates = [deployment["spec"]["template"] for deployment in found]
        return {each["spec"]["containers"][0]["name"]: each for each in templates}

    def admit(self, namespace, template):
        """Pod Security judges pods, not the Deployments that would make them."""
        pod = changed(template, metadata={"name": "trial"})
        return self.api.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=pod)


def define(api, group, version, kind):
    plural = f"{kind.lower()}s"
    spec = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    definition = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    body = {"metadata": {"name": f"{plural}.{group}"}, "spec": definition}
    api.post(DEFINITIONS, json=body).raise_for_status()
    eventually(lambda: plural in api.get(f"/apis/{group}/{version}").text)


def command_lines(folder, port):
    store, peer = (f"http://{HOST}:{free_port()}" for _ in range(2))
    identity = folder / "server.pem"
    etcd = f"""etcd --data-dir={folder}/etcd --listen-client-urls={store}
        --advertise-client-urls={store} --listen-peer-urls={peer}
        --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"""
    server = f"""kube-apiserver --etcd-servers={store} --bind-address={HOST} --secure-port={port}
        --advertise-address={HOST} --endpoint-reconciler-type=none
        --service-cluster-ip-range=10.96.0.0/24 --token-auth-file={folder}/tokens.csv
        --authorization-mode=RBAC --tls-cert-file={identity} --tls-private-key-file={identity}
        --service-account-key-file={identity} --service-account-signing-key-file={identity}
        --service-account-issuer=https://radsect.example"""
    return etcd.split(), server.split()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    authority, token, port = trustme.CA(), secrets.token_hex(), free_port()
    url, ca, kubeconfig = f"https://{HOST}:{port}", folder / "ca.pem", folder / "kubeconfig"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    entries = {
        "cluster": {"server": url, "certificate-authority": str(ca)},
        "user": {"token": token},
        "context": {"cluster": "test", "user": "test"},
    }
    config = {f"{kind}s": [{"name": "test", kind: entry}] for kind, entry in entries.items()}
    kubeconfig.write_text(yaml.safe_dump(config | {"current-context": "test"}))
    kubeconfig.chmod(0o600)
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))
        processes = []
        for line in command_lines(folder, port):
            processes.append(stack.enter_context(subprocess.Popen(line, stdout=log, stderr=log)))
            stack.callback(processes[-1].kill)
        trust, login = ssl.create_default_context(cafile=ca), {"Authorization": f"Bearer {token}"}
        api = stack.enter_context(
            httpx.Client(base_url=url, verify=trust, headers=login, timeout=60)
        )

        def ready():
            assert all(each.poll() is None for each in processes), (folder / "log").read_text()
            try:
                return api.get("/readyz").is_success
            except httpx.TransportError:
                return False

        eventually(ready)
        for custom in CUSTOM:
            define(api, *custom)
        yield Cluster(api, str(kubeconfig))


@pytest.mark.parametrize(
    ("release", "values", "components"),
    [("radsect", LEAST, 2), ("a" * 53, EVERYTHING, 5)],
    ids=["least", "everything"],
)
def test_release_installs_and_its_pods_meet_the_restricted_level(
    cluster, release, values, components
):
    namespace = cluster.restricted_namespace()
    cluster.helm(namespace, "install", release, CHART, values=values)

    templates = cluster.templates(namespace)
    assert len(templates) == components
    for template in templates.values():
        answer = cluster.admit(namespace, template)
        assert answer.status_code == 201, answer.text
    as_root = changed(templates["worker"], spec={"securityContext": {"runAsUser": 0}})
    assert "violates PodSecurity" in cluster.admit(namespace, as_root).text


def test_with_a_storage_class_the_workers_keep_their_caches(cluster):
    namespace = cluster.restricted_namespace()
    values = changed(LEAST, worker={"cacheStorageClass": "fast"})
    cluster.helm(namespace, "install", "radsect", CHART, values=values)

    (found,) = cluster.api.get(f"/apis/apps/v1/namespaces/{namespace}/statefulsets").json()["items"]
    (claim,), pod = found["spec"]["volumeClaimTemplates"], found["spec"]["template"]["spec"]
    assert (claim["metadata"]["name"], claim["spec"]["storageClassName"]) == ("cache", "fast")
    assert "cache" not in [volume["name"] for volume in pod["volumes"]]
    assert environment(pod)["RADSECT_CACHE_DIR"].startswith("/cache/")


def test_model_rolls_out_and_back_without_touching_the_gateway(cluster):
    namespace = cluster.restricted_namespace()
    cluster.helm(namespace, "install", "radsect", CHART, values=EVERYTHING)
    before = cluster.templates(namespace)

    newer = ["--reuse-values", "--set-string", "model.version=site-3"]
    cluster.helm(namespace, "upgrade", "radsect", CHART, *newer)
    after = cluster.templates(namespace)
    assert environment(after["worker"]["spec"])["RADSECT_MODEL"] == "/models/site-3"
    assert {name for name in after if after[name] != before[name]} == {"worker", "serve", "sink"}

    cluster.helm(namespace, "rollback", "radsect")
    assert cluster.templates(namespace) == before
