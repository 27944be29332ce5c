"""Runs HAPI FHIR's validator and its JPA server, which Maven fetches at pinned versions."""

import subprocess
import tempfile
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import httpx
import orjson

from radsect.sandbox import broker, maven
from tests.support.running import eventually

_HAPI = "ca.uhn.hapi.fhir:hapi-fhir-{}:8.8.0"
_LOGGER = "org.slf4j:slf4j-simple:2.0.17"
_VALIDATOR_PARTS = ("validation", "structures-r4", "validation-resources-r4", "caching-caffeine")
VALIDATOR = (*map(_HAPI.format, _VALIDATOR_PARTS), _LOGGER)
SERVER = (
    _HAPI.format("jpaserver-base"),
    "com.h2database:h2:2.3.232",
    "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.0.21",
    _LOGGER,
)
# HL7 added this code after the copy of its terminology that HAPI carries.
_NEWER_THAN_HAPI = "Unknown code 'http://terminology.hl7.org/CodeSystem/v3-ObservationValue#AIAST'"
#: Starts a JVM sooner, at the cost of its top speed.
QUICK_START = ("-XX:TieredStopAtLevel=1",)
DEFINITIONS = sorted(Path(str(files("radsect_schemas")), "fhir").glob("*.json"))


@contextmanager
def _java(source, artifacts, arguments, options):
    """A running driver, and a check that it has not ended."""
    line = [maven.java(), "-Xmx2g", "-XX:+UseSerialGC", *options]
    line += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", maven.classpath(artifacts)]
    line += [Path(__file__).with_name(source), *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryFile() as log, subprocess.Popen(line, stderr=log, **pipes) as process:

        def require(condition):
            if not condition:
                log.seek(0)
                raise AssertionError(f"{source} ended:\n{log.read().decode()[-4000:]}")

        try:
            yield process, require
        finally:
            process.kill()


@contextmanager
def validator():
    """A function from a resource, as JSON or a dict, to the errors that HAPI finds in it."""
    with _java("Validate.java", VALIDATOR, DEFINITIONS, QUICK_START) as (process, require):

        def errors(resource, severities=("error", "fatal")):
            line = orjson.dumps(resource) if isinstance(resource, dict) else resource
            process.stdin.write(line + b"\n")
            process.stdin.flush()
            require(answer := process.stdout.readline())
            issues = orjson.loads(answer)
            found = [issue["text"] for issue in issues if issue["severity"] in severities]
            return [text for text in found if not text.endswith(_NEWER_THAN_HAPI)]

        yield errors


@contextmanager
def fhir_server(options=QUICK_START):
    """The base URL of an empty HAPI JPA server on loopback. A benchmark passes no JVM options."""
    port = broker.free_port()
    base = f"http://127.0.0.1:{port}/fhir"
    with _java("FhirServer.java", SERVER, [str(port)], options) as (process, require):

        def answers():
            require(process.poll() is None)
            try:
                return httpx.get(f"{base}/DiagnosticReport/none", timeout=120).status_code == 404
            except httpx.TransportError:
                return False

        eventually(answers, seconds=360)
        yield base
