import shutil

import pytest

from radsect.errors import BundleError
from radsect.model import bundle
from tests.support import running


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(bundle.SHIPPED, tmp_path / "model")


@pytest.mark.parametrize("name", sorted(path.name for path in bundle.SHIPPED.iterdir()))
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
    path.write_text(path.read_text().replace('"format": 2', '"format": 3'))
    done = running.run("convert", "--model", folder, stdin=b"No clot.")
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"manifest.json has format 3" in done.stderr


def test_a_bundle_with_other_sections_is_refused(tmp_path):
    shipped = bundle.load()
    fields = shipped.manifest.model_dump() | {"sections": shipped.manifest.sections[::-1]}
    manifest = bundle.Manifest(**fields | {"sha256": bundle._fingerprint(fields)})
    bundle.Bundle(manifest, shipped.files).save(tmp_path)
    with pytest.raises(BundleError, match="other sections"):
        bundle.load(tmp_path)
