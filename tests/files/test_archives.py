import bz2
import gzip
import io
import lzma
import random
import struct
import zipfile

import pytest

from radsect import limits
from radsect.errors import Rejection
from radsect.files import inputs
from radsect.report import PlainText
from tests.support.messages import oru
from tests.support.packing import tarred, zipped

FILES = {"./a/1.hl7": oru(), "a/2.csv.gz": gzip.compress(b"text,x\nClot.,1"), "b.txt": b"Dry."}
CLUTTER = {"__MACOSX/a/._1.hl7": b"\x00\x05", "a/.DS_Store": b"\x00"}
NOISE = random.Random(0).randbytes(150_000).hex()
FEED = b"\r".join(oru(NOISE[at : at + 3000]) for at in range(0, len(NOISE), 3000))


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def items(data, name="a", file=io.BytesIO, **more):
    return list(inputs.stream(file(data), name, "", inputs.InputSettings(), "utf-8", **more))


def contents(data, **more):
    return [one.reason if isinstance(one, Rejection) else one for _, one in items(data, **more)]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_file_is_read_as_what_it_holds(compress):
    assert contents(compress(oru() + b"\r") + compress(oru("Two."))) == [oru(), oru("Two.")]
    assert contents(compress(b"No clot."), name="a.csv.gz") == ["bad-row"]
    assert contents(compress(b"")) == ["empty"]


@pytest.mark.parametrize("file", [io.BytesIO, Pipe])
@pytest.mark.parametrize(
    "data",
    [
        zipped(dict(reversed(FILES.items())) | CLUTTER | {"a/": b""}),
        *(tarred(FILES | CLUTTER, mode) for mode in ("w", "w:gz", "w:bz2", "w:xz")),
        tarred({"inner.zip": zipped(FILES)}, "w:gz"),
    ],
    ids=len,
)
def test_archive_is_read_as_its_folder_would_be(data, file):
    assert contents(data, file=file) == [oru(), PlainText("Clot."), PlainText("Dry.")]


def test_bad_member_is_named_and_costs_only_itself():
    found = items(tarred({"a.pdf": b"%PDF-1.4", "link\x1b": None, "c": b"Dry."}), "x.tar")
    assert [item.place for item in found] == ["x.tar: a.pdf", "x.tar: link\ufffd", "x.tar: c"]
    assert [item.content.reason for item in found[:2]] == ["unreadable-file"] * 2
    assert found[2].content == PlainText("Dry.")


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(FEED),
        bz2.compress(FEED, 1),
        lzma.compress(FEED),
        zipped({"a": FEED}),
        tarred({"a": FEED}),
        tarred({"a": FEED}, "w:gz"),
    ],
    ids=len,
)
def test_archive_that_is_cut_short_says_so_and_gives_no_half_message(data):
    whole = contents(FEED)
    for tenths in (1, 5, 9):
        found = contents(data[: len(data) * tenths // 10])
        messages = [one for one in found if one != "unreadable-file"]
        assert (found[-1], messages) == ("unreadable-file", whole[: len(messages)])


@pytest.mark.parametrize("rest", [b"", b"x" * 512, bytes(1024) + tarred({"c": b"Lost."})], ids=len)
def test_tar_never_ends_early_in_silence(rest):
    first = tarred({"a": b"Dry."})[:1024]
    assert contents(first + rest) == [PlainText("Dry."), "unreadable-file"]


def with_field(data, offset, form, value):
    """Changes a field of a zip's entry in its list of files."""
    changed = bytearray(data)
    struct.pack_into(form, changed, data.index(b"PK\x01\x02") + offset, value)
    return bytes(changed)


@pytest.mark.parametrize(
    "data",
    [
        with_field(zipped({"a": b"Dry."}), 8, "<H", 1),
        with_field(zipped({"a": b"No clot."}), 24, "<I", 2),
        zipped({"a": b"Dry."}, zipfile.ZIP_BZIP2),
        zipped({"[Content_Types].xml": b"<Types/>", "word/document.xml": b"<w:document/>"}),
    ],
    ids=["encrypted", "false size", "bzip2", "docx"],
)
def test_zip_that_cannot_be_read_is_refused(data):
    assert contents(data) == ["unreadable-file"]


def test_inflation_is_limited_for_all_members_together(monkeypatch):
    monkeypatch.setattr(limits, "INFLATED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "INFLATION_RATIO", 10)
    padded = {str(n): b"Dry." + bytes(400_000) for n in range(9)}
    assert contents(zipped(padded)) == [PlainText("Dry.")] * 2 + ["too-large"]
    assert contents(gzip.compress(FEED * 5)) == contents(FEED * 5)
    assert contents(gzip.compress(FEED), most_unpacked=100_000)[-1] == "too-large"


def test_archives_nest_only_so_deep():
    data = b"Dry."
    for _ in range(limits.ARCHIVE_DEPTH):
        data = gzip.compress(data)
    assert contents(data) + contents(gzip.compress(data)) == [PlainText("Dry."), "too-large"]
