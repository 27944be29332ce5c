"""Fetches pinned Java libraries with Maven, which knows the site's mirrors and checks checksums."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from radsect.errors import SetupError

_JAVA_VERSION = 17
_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
_WAY_OUT = "`radsect convert` needs neither Java nor a network."
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>radsect</groupId><artifactId>classpath</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


def java() -> str:
    """The path of a Java that is new enough."""
    found = shutil.which("java")
    if found:
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        version = re.search(r'version "(\d+)', banner)
        if version and int(version[1]) >= _JAVA_VERSION:
            return found
    raise SetupError(f"Java {_JAVA_VERSION} or later is missing, and Kafka needs it. {_WAY_OUT}")


def classpath(artifacts: Sequence[str]) -> str:
    """The jars of "group:artifact:version" coordinates, with all that they depend on."""
    pom = _POM.format("".join(_DEPENDENCY.format(*name.split(":")) for name in artifacts))
    cache = user_cache_path("radsect", ensure_exists=True)
    remembered = cache / f"{hashlib.sha256(pom.encode()).hexdigest()[:16]}.classpath"
    if remembered.exists():
        jars = remembered.read_text()
        if all(Path(jar).is_file() for jar in jars.split(os.pathsep)):
            return jars
    maven = shutil.which("mvn")
    if not maven:
        raise SetupError(f"Maven (mvn) is missing, and it fetches {artifacts[0]}. {_WAY_OUT}")
    # Two Mavens that fetch one file at once can damage it.
    with FileLock(cache / "maven.lock"), tempfile.TemporaryDirectory(dir=cache) as folder:
        Path(folder, "pom.xml").write_text(pom)
        arguments = [maven, "--batch-mode", "--quiet", _PLUGIN, "-Dmdep.outputFile=jars"]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            cause = next((line for line in done.stdout.splitlines() if "ERROR" in line), "")
            raise SetupError(
                f"Maven could not fetch {artifacts[0]}; is the network up? {_WAY_OUT}\n"
                f"{cause[:300]}"
            )
        Path(folder, "jars").replace(remembered)
    return remembered.read_text()
