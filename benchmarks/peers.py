"""HL7 bytes to FHIR bytes on one core, beside every peer, on the same messages."""

import os
import sys
from pathlib import Path

from benchmarks import feed, runs
from radsect.sandbox import maven

HERE = Path(__file__).parent
_PYTHON_PEERS = {
    "hl7v2-fhir-bridge 0.1.0": "bridge",
    "radreport 0.4.0, given the text": "radreport",
    "medspaCy 1.3.1, given the text; no FHIR": "medspacy",
    "brightohir 2.1.2": "brightohir",
    "the plain stack": "plain_stack",
}
_LINUX_FOR_HEALTH = ("io.github.linuxforhealth:hl7v2-fhir-converter:1.0.19",)


def run(folder):
    warm_up = feed.write(folder / "warm-up.hl7", 1000, seed=1)
    files = [
        feed.write(folder / "usual.hl7", 100_000),
        feed.write(folder / "long.hl7", 5000, length=10),
    ]
    ours, theirs = (
        [python, HERE / "contender.py"] for python in (sys.executable, os.environ["PEERS_PYTHON"])
    )
    java = [maven.java(), "-cp", maven.classpath(_LINUX_FOR_HEALTH), HERE / "LinuxForHealth.java"]
    lines = {
        "radsect, `convert_many`": [*ours, "radsect_batched"],
        "radsect, `convert` one at a time": [*ours, "radsect_singly"],
        **{name: [*theirs, function] for name, function in _PYTHON_PEERS.items()},
        "LinuxForHealth 1.0.19, warmed up": java,
    }

    def rows():
        best = None
        for name, line in lines.items():
            usual, long = (runs.measure([*line, warm_up, file], keep_output=True) for file in files)
            rates = [float(done.output.split()[-1]) for done in (usual, long)]
            best = best or rates
            yield name, rates[0], best[0] / rates[0], rates[1], best[1] / rates[1], usual.peak_mb

    size = files[0].stat().st_size // 100_000
    runs.table(
        f"HL7 to FHIR on one core, {size:,} bytes a message",
        ["converter", "reports/s", "radsect's lead", "ten times as long", "lead", "peak MB"],
        rows(),
    )
