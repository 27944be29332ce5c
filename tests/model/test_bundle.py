import shutil

import pytest

from radsect.errors import BundleError
from radsect.model import bundle
from tests.support import running


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(bundle.SHIPPED, tmp_path / "model")


@pytest.mark.parametrize("name", [*bundle.FILES, bundle.MANIFEST])
@pytest.mark.parametrize("damage", ["cut", "removed"])
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    path = folder / name
    path.unlink() if damage == "removed" else path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BundleError, match=name):
        bundle.load(folder)


def test_an_edited_threshold_is_refused(folder):
    path = folder / bundle.MANIFEST
    path.write_text(path.read_text().replace('"embolism": 0.', '"embolism": 0.9'))
    with pytest.raises(BundleError, match="its own hash"):
        bundle.load(folder)


def test_a_newer_format_stops_start_up(folder):
    path = folder / bundle.MANIFEST
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    done = running.run("convert", "--model", folder, stdin=b"No clot.")
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"manifest.json has format 2" in done.stderr
