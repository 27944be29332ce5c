"""Reads what a running command says of itself, and what the system says of it."""

from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.running import eventually


def metrics(service):
    """Each sample's value, by its name and its labels' values."""
    text = eventually(lambda: service.get("/metrics")).text
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def status(service, path):
    answer = service.get(path)
    return answer and answer.status_code


def memory_mb(service, field):
    """VmRSS is the resident size now, and VmHWM its peak. Linux only."""
    text = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(text.split(f"{field}:")[1].split()[0]) * 1024 / 1e6
