"""The manual's commands, examples and links."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import click
import pytest

from radsect.commands import cli
from radsect.kafka.settings import KafkaSettings
from radsect.sandbox import broker
from tests.support import running
from tests.support.messages import oru

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "onnx_models/radsect_models/MODEL_CARD.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
WALK_THROUGH = ROOT / "docs/walk-through.md"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
SAMPLES = files("radsect.examples").joinpath("reports.hl7").read_bytes()
# Commands that end by themselves. The tests of the others start them against real servers.
RUNS_TO_AN_END = re.compile(
    r"radsect (convert|check|evaluate|trace|erase|backfill|dead-letters (list|replay))\b"
)


def blocks(language, pages=PAGES):
    fence = re.compile(rf"^ *```(?:{language})\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
    return [block for page in pages for block in fence.findall(page.read_text())]


def command_lines(pages=PAGES):
    lines = "".join(blocks("sh", pages)).replace("\\\n", " ").splitlines()
    lines += [x[2:] for x in "".join(blocks("console", pages)).splitlines() if x[:2] == "$ "]
    return [line.strip() for line in lines if re.search(r"(^|[ /])radsect [a-z]", line)]


def commands(group=cli.radsect):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        yield from commands(found) if isinstance(found, click.Group) else [(name, found)]


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag[:2] == "--"}


@pytest.mark.parametrize("line", command_lines())
def test_commands_and_their_flags_exist(line):
    by_name = dict(commands())
    for call in re.findall(r"(?:^|[ /])radsect ([a-z][^|>#]*)", line):
        words = shlex.split(call.removeprefix("dead-letters"))
        if line.startswith(("helm", "docker")):
            continue  # Here "radsect" is a release or an image.
        assert {word for word in words if word[:2] == "--"} <= flags(by_name[words[0]])


def test_every_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    every = {flag for _, command in commands() for flag in flags(command)}
    assert {flag for flag in every if not re.search(rf"{flag}(?![\w-])", manual)} == set()


def test_commands_run(tmp_path, topics, start):
    topics.send([oru()])
    start("run", env=topics.env)
    topics.wait_for(topics.settings.reports_topic, 1)
    (tmp_path / "archive").mkdir()
    for name in ("archive/a.hl7", "message.hl7"):
        (tmp_path / name).write_bytes(SAMPLES)
    (tmp_path / "export.csv").write_text("Accession,Report\nA1,No embolus.\n")
    (tmp_path / "labelled.jsonl").write_text(*blocks("json", [ROOT / "docs/training.md"]))
    (tmp_path / "models").mkdir()
    (tmp_path / "models/2026.03").symlink_to(ROOT / "onnx_models/radsect_models/shipped")

    lines = command_lines([page for page in PAGES if page != WALK_THROUGH])
    # A record's position is only an example.
    lines = [x for x in lines if RUNS_TO_AN_END.search(x) and "--source" not in x]
    assert len(lines) > 5
    for line in lines:
        script = line.replace("scripts/", "").replace("ACCESSION", "A100")
        environment = os.environ | topics.env | {"PATH": PATH}
        shell = ["bash", "-o", "pipefail", "-c", script]
        done = subprocess.run(shell, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, (line, done.stdout, done.stderr)


@pytest.fixture
def shell(tmp_path):
    """Types a script into one lasting shell, and gives its exit status and what it printed."""
    script, printed = tmp_path / "script", tmp_path / "printed"
    environment = os.environ | {"PATH": PATH, "TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash"], env=environment, start_new_session=True, **pipes) as bash:

        def typed(text):
            script.write_text(text)
            print(f"source '{script}' > '{printed}' 2>&1; echo $?", file=bash.stdin, flush=True)
            return int(bash.stdout.readline()), printed.read_text()

        yield typed
        with suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGKILL)


def test_the_walk_through_prints_what_it_shows(kafka, hapi, shell):
    page = WALK_THROUGH.read_text().replace("2575", str(broker.free_port()))
    page = page.replace("127.0.0.1:9092", kafka.address).replace("http://127.0.0.1:8080/fhir", hapi)
    steps = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL)
    # The tests' own broker stands in for the one that the first step installs and starts.
    assert steps.pop(0) == ("pip install . hl7\nradsect broker &\n", "")
    broker.create_topics(KafkaSettings(brokers=kafka.address))
    shell(f"export RADSECT_BROKERS={kafka.address}")

    assert any("ALERT WITHDRAWN" in shown for _, shown in steps)
    for script, shown in steps:
        deadline = time.monotonic() + 90
        # As the page says, a step is repeated until the services have caught up.
        while (done := shell(script)) != (0, shown) and shown and time.monotonic() < deadline:
            time.sleep(0.2)
        assert done == (0, shown), script


def test_the_readme_shows_what_convert_prints():
    before, after = blocks("text", [ROOT / "README.md"])
    printed = running.run("convert", "--to", "text", stdin=before.encode()).stdout.decode()
    assert printed.split("\n", 1)[1].strip() == after.strip()


@pytest.mark.parametrize("example", [x for x in blocks("python") if "KafkaConsumer" not in x])
def test_python_examples_run(example):
    assert "pulmonary-arteries" in subprocess.check_output(
        [sys.executable, "-c", example], text=True
    )


def test_the_consumer_example_reads_a_report(topics, start):
    (example,) = [block for block in blocks("python") if "KafkaConsumer" in block]
    example = example.replace("radsect.current", topics.settings.current_topic)
    example = example.replace("127.0.0.1:9092", topics.settings.brokers[0])
    topics.send([oru()])
    start("run", env=topics.env)
    line = [sys.executable, "-u", "-c", example]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as service:
        said = service.stdout.readline()
        service.kill()
    assert "final present" in said


@pytest.mark.parametrize("example", blocks("toml"))
def test_settings_files_are_accepted(example, tmp_path):
    (tmp_path / "radsect.toml").write_text(example)
    done = running.run("convert", "--config", tmp_path / "radsect.toml", stdin=SAMPLES)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{target}#{anchor}"
