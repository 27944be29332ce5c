"""The command, the HTTP API and the Python API read the same input alike."""

import bz2
import gzip
import lzma

import orjson
import pytest

import radsect
from radsect import limits
from tests.services.web.serving import Server
from tests.support import running
from tests.support.messages import oru
from tests.support.packing import tarred, workbook, zipped

ONE = oru("Clot.")
CASES = {
    "gzip": (gzip.compress(ONE), ["Clot."]),
    "bzip2": (bz2.compress(ONE), ["Clot."]),
    "xz": (lzma.compress(ONE), ["Clot."]),
    "zip": (zipped({"a.hl7": ONE, "b.txt": "Dry."}), ["Clot.", "Dry."]),
    "tar": (tarred({"a.hl7": ONE, "b.txt": b"Dry."}), ["Clot.", "Dry."]),
    "xlsx": (workbook([["id", "text"], [1, "Clot."]]), ["Clot."]),
    "array": (b'[{"text": "Clot."}, {"text": "Dry."}]', ["Clot.", "Dry."]),
    "long row": (
        b'{"text": "%b"}\n{"text": "Dry."}' % (b"x" * limits.MESSAGE_BYTES),
        ["too-large", "Dry."],
    ),
    "html in an OBX": (oru("<p><s>No</s> Clot.</p>"), ["Clot."]),
    "html in a cell": (b"id,text\n1,<p><s>No</s> Clot.</p>", ["Clot."]),
    "pdf": (b"%PDF-1.4\nFINDINGS: Clot.", ["unreadable-file"]),
    "utf-16": ("FINDINGS: Clot.".encode("utf-16"), ["bad-charset"]),
    "unmarked utf-16": (ONE.decode().encode("utf-16-be"), ["bad-charset"]),
    "no text column": (b"id,report\n1,Clot.\n2,Dry.\n", ["bad-row"]),
    "quoted": (b'"%b"\n' % ONE, ["Clot."]),
    "logged": (b"2026-03-04 10:15:00 INFO Received: %b\n" % ONE * 2, ["Clot.", "Clot."]),
    "no segment ends": (ONE.replace(b"\r", b"\\r"), ["bad-segment"]),
}
each_case = pytest.mark.parametrize(("sent", "meant"), CASES.values(), ids=CASES)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("serve") / "serve.log"
    arguments = ("--timezone", "UTC", "--max-request-bytes", 30_000_000)
    with Server(lambda *line, env: running.Service(log, line, env), *arguments) as started:
        yield started
        assert started.service.stop() == 0


def said(output):
    return [line["reason"] or line["text"] for line in map(orjson.loads, output.splitlines())]


def answered(response):
    """Each report's text or rejection. With no report, the answer is an OperationOutcome."""
    if response.headers["content-type"] != "application/fhir+json":
        return said(response.content)
    return [issue["details"]["text"] for issue in response.json()["issue"]]


def test_command(tmp_path):
    for number, (sent, _) in enumerate(CASES.values()):
        (tmp_path / f"{number:02}").write_bytes(sent)
    done = running.run("convert", tmp_path, "--to", "json")
    assert said(done.stdout) == [one for _, meant in CASES.values() for one in meant]


@each_case
def test_python(engine, sent, meant):
    assert [result.reason or result.report.text for result in engine.convert(sent)] == meant


@each_case
def test_http(server, sent, meant):
    assert answered(server.post("/convert?to=json", content=sent)) == meant


def test_python_takes_a_text_column():
    (result,) = radsect.Engine(text_column="report").convert("id,report\n1,Clot.")
    assert result.report.text == "Clot."


def test_http_heeds_the_declared_type(server):
    csv = {"content": b"Dictation\nClot.\nDry.", "headers": {"content-type": "Text/CSV; a=b"}}
    refused = server.post("/convert", **csv)
    assert (refused.status_code, "text_column" in refused.text) == (422, True)
    assert answered(server.post("/convert?to=json&text_column=dictation", **csv)) == [
        "Clot.",
        "Dry.",
    ]
    html = {"content": b"<s>No</s> Clot.", "headers": {"content-type": "text/html"}}
    assert answered(server.post("/convert?to=json", **html)) == ["Clot."]


def test_request_unpacks_to_no_more_than_a_request_may_hold(server):
    sent = zipped({str(number): b"Dry." + bytes(12_000_000) for number in range(4)})
    assert answered(server.post("/convert?to=json", content=sent)) == ["Dry.", "Dry.", "too-large"]
