import os
import threading

import pytest

from radsect import limits
from radsect.errors import Rejection, SetupError
from radsect.files import inputs
from radsect.report import PlainText
from tests.support.messages import REPORT, oru


def contents(*paths, charset="utf-8", outputs=(), **settings):
    items = inputs.read(paths, inputs.InputSettings(**settings), charset, outputs)
    return [found.reason if isinstance(found, Rejection) else found for _, found in items]


@pytest.mark.parametrize(
    ("saved", "found"),
    [
        (oru(), oru()),
        (b"PID|1||7", b"PID|1||7"),
        (b"\xef\xbb\xbf" + REPORT.encode() + b"\x1a", PlainText(REPORT)),
        (b'{"text": "Clot."}', PlainText("Clot.")),
        (b"id,text\n1,Clot.", PlainText("Clot.", "1")),
        (oru("text"), oru("text")),
        (b"75\xb0", "bad-charset"),
        ("Clot.".encode("utf-16-le"), "bad-charset"),
        (b'[\n {\n  "text": "Clot."}]', PlainText("Clot.")),
        (b'{\n  "text": "Clot."\n}', PlainText("Clot.")),
        (b"", "empty"),
        (b"%PDF-1.4", "unreadable-file"),
        (b"7z\xbc\xaf\x27\x1c", "unreadable-file"),
        (b"<?xml version='1.0'?><ClinicalDocument/>", "unreadable-file"),
        (b"[X] Clot.", PlainText("[X] Clot.")),
    ],
)
def test_kind_of_a_file_shows_in_its_content(tmp_path, saved, found):
    (tmp_path / "export").write_bytes(saved)
    assert contents(tmp_path) == [found]


def test_kind_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_text("id,text")
    assert contents(tmp_path, **{"from": "text"}) == [PlainText("id,text")]


def test_folders_are_read_in_order_and_once(tmp_path):
    (tmp_path / "b").mkdir()
    for name in ("c", "b/a", "a", ".hidden"):
        (tmp_path / name).write_text(name)
    (tmp_path / "b/loop").symlink_to(tmp_path)
    (tmp_path / "b/broken").symlink_to(tmp_path / "gone")
    assert contents(tmp_path) == [
        PlainText("a"),
        PlainText("b/a"),
        "unreadable-file",
        PlainText("c"),
    ]


def test_output_is_never_read_back(tmp_path):
    output = tmp_path / "out.jsonl"
    output.write_text('{"text": "Clot."}')
    assert contents(tmp_path, outputs=[output.stat()]) == []
    with pytest.raises(SetupError, match="both read and written"):
        contents(output, outputs=[output.stat()])


def test_text_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"x " * limits.MESSAGE_BYTES)
    assert contents(tmp_path) == ["too-large"]


def test_pipe_in_a_folder_is_refused_and_a_named_one_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "a")
    (tmp_path / "b").write_text("Dry.")
    assert contents(tmp_path) == ["unreadable-file", PlainText("Dry.")]
    threading.Thread(target=pipe.write_text, args=["Clot."], daemon=True).start()
    assert contents(pipe) == [PlainText("Clot.")]
