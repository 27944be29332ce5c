import io

import pytest

from radsect import limits
from radsect.errors import Rejection
from radsect.files import inputs

TEXT = 'FINDINGS:\nA "large" clot, left; none right.'
QUOTED = '"' + TEXT.replace('"', '""') + '"'


def rows(data, suffix=".csv", charset="utf-8", **settings):
    """Each row's id, and its text or the reason that it has none."""
    file = io.BytesIO(data if isinstance(data, bytes) else data.encode(charset))
    items = inputs.stream(file, "a", suffix, inputs.InputSettings(**settings), charset)
    return [
        (row.row_id, row.reason) if isinstance(row, Rejection) else (row.id, row.text)
        for _, row in items
    ]


@pytest.mark.parametrize("suffix", [".csv", ".txt", ""])
@pytest.mark.parametrize(
    "saved",
    [
        f"id,text\n007,{QUOTED}\n",
        f"\ufeffid,text\n007,{QUOTED}".replace("\n", "\r\n"),
        f"id,text\n007,{QUOTED}\n".replace("\n", "\r"),
        f"sep=;\nID;Text;\n007;{QUOTED};\n",
        f"id\ttext\n007\t{QUOTED}\n",
        f"id|text\n007|{QUOTED}\n",
        f'"id", "text"\n"007", {QUOTED}\n',
        f"Chest CTs,,\n\n,,\n Text ,ward, Id\n\n{QUOTED},B,007\n,,\nText,ward,Id\n",
    ],
)
def test_csv_is_read_as_spreadsheets_save_it(saved, suffix):
    assert rows(saved, suffix) == [("007", TEXT)]


@pytest.mark.parametrize("charset", ["cp1252", "utf-16"])
def test_character_set_is_the_sites(charset):
    assert rows("id,text\n1,75°\n", charset=charset) == [("1", "75°")]


def test_other_columns_can_be_named():
    names = {"text_column": "Report text", "id_column": "acc"}
    assert rows("id,ACC,report_text\n1,A1,Clot.\n", **names) == [("A1", "Clot.")]
    assert rows('{"Acc": 7, "Report Text": "Clot."}', ".jsonl", **names) == [("7", "Clot.")]


@pytest.mark.parametrize(
    ("saved", "settings"),
    [("id,report\n1,a\n", {}), ("text,text\na,b\n", {}), ("text\na\n", {"id_column": "acc"})],
)
def test_missing_or_doubled_column_refuses_the_file(saved, settings):
    assert rows(saved, **settings) == [("", "bad-row")]


def test_bad_csv_row_keeps_its_id_and_the_rest_is_read():
    saved = b"id,text\n1,No clot, no fluid.\n2,75\xb0\n\xb0,Clot.\nlost words\n5,Clot.\n"
    assert rows(saved) == [
        ("1", "bad-row"),
        ("2", "bad-charset"),
        ("", "bad-charset"),
        ("", "bad-row"),
        ("5", "Clot."),
    ]


def test_piece_of_a_report_is_never_taken_for_its_id():
    assert rows("text,id\nNo clot, no fluid.,1\n") == [("", "bad-row")]


def test_broken_quote_stops_the_file():
    assert rows('id,text\n1,Clot.\n2,"No clot\n3,Clot.\n') == [("1", "Clot."), ("", "bad-row")]


def test_bad_json_line_keeps_its_id_and_the_rest_is_read():
    saved = b"""\xef\xbb\xbf{"id": 0, "text": "Clot."}\r\n\r
        {"id": "b", "text": null}
        {"id": "c", "text": "75\xb0"}
        {"id": "d", "text": "cut
        ["e"]
        {"text": "Clot."}"""
    assert rows(saved, "") == [
        ("0", "Clot."),
        ("b", "bad-row"),
        ("c", "bad-charset"),
        ("", "bad-row"),
        ("", "bad-row"),
        ("", "Clot."),
    ]


@pytest.mark.parametrize("cell", [b"x" * 1024, b'"' + b"x" * 1020 + b'\n",'])
def test_endless_row_is_refused(cell):
    assert rows(b"id,text\n1," + cell * (limits.MESSAGE_BYTES // 1000)) == [("", "too-large")]
