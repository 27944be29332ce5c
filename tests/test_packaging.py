"""What users install: it must work with no checkout near it, and without torch."""

import shutil
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from tests.support.messages import oru

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
DATA_PACKAGES = ["engine/radsect", "onnx_models/radsect_models", "schemas/radsect_schemas"]


def output(*line, cwd, stdin=b""):
    done = subprocess.run(list(map(str, line)), cwd=cwd, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def copy_of_checkout(folder, *paths):
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *paths]
    for name in output(*listing, cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


def wheel(source):
    """Built from only the files that the Containerfile is given."""
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    copy_of_checkout(source, *(rule[1:] for rule in rules if rule.startswith("!")))
    output("uv", "build", "--wheel", "--out-dir", source.parent, cwd=source)
    (built,) = source.parent.glob("*.whl")
    return built


def git_url(source):
    copy_of_checkout(source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@radsect.example"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        output("git", *step, cwd=source)
    return f"radsect @ git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_installed_package_converts_without_checkout_or_torch(package, tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    requirement = package(source)
    output("uv", "venv", "--python", sys.executable, venv, cwd=tmp_path)
    pinned = ["--python", venv, "--constraint", ROOT / "constraints.txt"]
    output("uv", "pip", "install", *pinned, requirement, cwd=tmp_path)
    sources = {
        path.relative_to((source / folder).parent)
        for folder in DATA_PACKAGES
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    shutil.rmtree(source)

    (installed,) = venv.glob("lib/python*/site-packages")
    assert Path("radsect_models/shipped/context.onnx") in sources
    assert any(path.parts[0] == "radsect_schemas" and path.suffix == ".json" for path in sources)
    assert [path for path in sources if not (installed / path).is_file()] == []
    assert not (installed / "torch").exists()
    converted = output(venv / "bin/radsect", "convert", "--to", "json", cwd=tmp_path, stdin=oru())
    embolus = orjson.loads(converted)["sentences"][0]
    assert embolus["text"] == "An embolus fills the left lower lobe pulmonary artery."
    assert "pulmonary-arteries" in embolus["sections"]
