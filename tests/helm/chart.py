"""Renders the chart with the real Helm."""

import subprocess
from pathlib import Path

import orjson
import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/radsect"
LEAST = {"timezone": "Europe/Oslo", "brokers": ["kafka:9092"]}
EVERYTHING = yaml.safe_load(Path(__file__).with_name("everything.yaml").read_text())


def helm(*arguments, values=None):
    line = ["helm", *map(str, arguments), *(["--values", "-"] if values is not None else [])]
    return subprocess.run(line, input=yaml.safe_dump(values), capture_output=True, text=True)


def changed(values, **changes):
    """A copy of the values, with the changes merged in at every depth."""
    merged = dict(values)
    for name, change in changes.items():
        nested = isinstance(change, dict) and name in values
        merged[name] = changed(values[name], **change) if nested else change
    return merged


def render(values, release="radsect"):
    """The objects by kind and component."""
    done = helm("template", release, CHART, "--namespace", "imaging", values=values)
    assert done.returncode == 0, done.stderr
    return {
        (found["kind"], found["metadata"]["labels"].get("app.kubernetes.io/component")): found
        for found in yaml.safe_load_all(done.stdout)
        if found
    }


def pod(objects, component):
    return objects["Deployment", component]["spec"]["template"]["spec"]


def environment(spec, pod_name="pod"):
    """The variables as the kubelet would set them."""
    fields = {"metadata.name": pod_name}
    return {
        entry["name"]: entry["value"].replace("$$", "$")
        if "value" in entry
        else fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        for entry in spec["containers"][0]["env"]
    }


def rules(objects):
    (group,) = objects["PrometheusRule", "alerts"]["spec"]["groups"]
    return group["rules"]


def dashboard_queries(objects):
    dashboard = orjson.loads(objects["ConfigMap", "dashboard"]["data"]["radsect.json"])
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
