import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from radsect import limits
from radsect.errors import Rejection
from radsect.files import inputs, json_values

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


@pytest.mark.parametrize(
    ("suffix", "saved"),
    [
        (".jsonl", '{"text": "%s"}\n{"text": "A"}\n{"text": "%s"}\n{"text": "B"}'),
        (".json", '[{"text": "%s"}, {"text": "A"}, {"text": "%s"}, {"text": "B"}]'),
        (".csv", 'text,size\n"%s\n""no"",\nrow", 1\nA,1\n%s,5" wide\nB,2'),
    ],
)
def test_row_past_the_limit_costs_only_itself(suffix, saved, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1000)
    found = rows(saved.replace("%s", "x" * 600_000), suffix)
    assert [text for _, text in found] == ["too-large", "A", "too-large", "B"]


OBJECTS = [{"id": 1, "text": 'A "}],\\'}, {"id": 2, "text": "B", "more": [{"text": "C"}]}]


@pytest.mark.parametrize("suffix", [".json", ""])
@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(OBJECTS),
        "\ufeff\n" + json.dumps(OBJECTS, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(one, indent=2) for one in OBJECTS),
        json.dumps({"count": 2, "tags": ["ct"], "reports": OBJECTS}),
        json.dumps({"reports": OBJECTS}, indent=2),
        "\n".join(json.dumps(one | {"age": float("nan")}) for one in OBJECTS),
    ],
)
def test_json_is_read_as_exports_save_it(saved, suffix):
    assert rows(saved, suffix) == [("1", 'A "}],\\'), ("2", "B")]


@pytest.mark.parametrize(
    ("suffix", "saved"),
    [(".csv", "text\nA\x00\x00"), (".jsonl", '{"text": "A"}'), (".json", '[\n{"text": "A"}\n]')],
)
def test_comments_fences_and_padding_are_no_rows(suffix, saved):
    assert rows(f"// March\n```{suffix[1:]}\n{saved}\n```\n", suffix) == [("", "A")]


def test_bad_item_of_an_array_costs_only_itself_and_a_cut_is_told():
    saved = b'[{"text": "A"}, 7, {"text": no}, {"id": 4, "text": "\xb0"}, {"text": "B"},'
    assert [text for _, text in rows(saved, "")] == [
        *("A", "bad-row", "bad-row", "bad-charset", "B", "bad-row")
    ]


@given(
    st.lists(st.dictionaries(st.text('a"\\]'), st.lists(st.text('{}",\\\n')))), st.integers(1, 9)
)
def test_where_json_is_cut_makes_no_difference(objects, size):
    saved = json.dumps(objects, indent=1)
    found = json_values.split(saved[at : at + size] for at in range(0, len(saved), size))
    assert [json.loads(text) for _, text in found] == objects


@pytest.mark.parametrize("saved", ["id,report\n1,Clot.\n2,Dry.\n", f"Acc No;Body\n1;{QUOTED}"])
def test_unnamed_export_without_the_text_column_is_not_one_report(saved):
    assert rows(saved, "") == [("", "bad-row")]


@pytest.mark.parametrize(
    "saved",
    [
        "CT report, chest\nNo clot, no fluid.",
        "MRN\t7\nAge\t50\nNo clot.",
        "Report,\nDry.",
        "Thyroid\tNormal\nHeart\tLarge",
        "Report\tCT\n" * 9 + "No clot.",
    ],
)
def test_report_that_starts_like_a_table_is_text(saved):
    assert rows(saved, "") == [("", saved)]


@pytest.mark.parametrize("saved", ["text\nA", '{"text": "A"}'])
def test_endless_empty_rows_are_refused(saved, monkeypatch):
    monkeypatch.setattr(limits, "EMPTY_ROWS", 100)
    assert rows(saved + "\n" * 90, "") == [("", "A")]
    assert rows(saved + "\n" * 900, "") == [("", "A"), ("", "too-large")]


def test_paragraphs_of_one_report_are_not_taken_for_reports():
    saved = '{"accession": 7, "paragraphs": [{"text": "No"}, {"text": "clot."}]}'
    assert rows(saved, ".json") == [("", "bad-row")]
