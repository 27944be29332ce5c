"""The sink, with every report linked to its patient, visit, order and study.

HAPI shares the cores here, so it measures HAPI. The distant server is a stand-in that does little
but wait, so it measures the sink.
"""

import asyncio
import multiprocessing
import time
from contextlib import contextmanager
from urllib.parse import parse_qs

import httpx
import orjson

from benchmarks import feed, runs
from benchmarks.streaming import _await_merged, _await_total, _peak, _running, _total
from radsect.sandbox import broker
from tests.faults import gauges
from tests.hapi import drivers
from tests.support import messages
from tests.support.running import Topics

DELAY_SECONDS = 0.05
_OID = "2.25.1"
_DONE, _CPU = "radsect_sink_reports_total", "process_cpu_seconds_total"


def run(folder):
    with broker.cluster() as (kafka,):
        runs.table("Sink", ["what", "figure", "unit", "peak MB"], _rows(kafka.address, folder))


def _rows(address, folder):
    with _distant_server() as url:
        yield from _measure("sink, with 50 ms for each request", url, 12_000, address, folder)
    with drivers.fhir_server(options=()) as url, httpx.Client(base_url=url, timeout=60) as client:
        for number in range(count := 3000):
            patient = _found("Patient", f"urn:oid:{_OID}", f"P{number}")
            client.put(f"Patient/{patient['id']}", json=patient).raise_for_status()
        yield from _measure("sink, to HAPI on the same cores", url, count, address, folder)


def _messages(count):
    for number, message in enumerate(feed.orus(count)):
        header, _, order, *text = message.decode().split("\r")
        authority = f"GENERAL&{_OID}&ISO"
        yield messages.message(
            header,
            messages.pid(f"P{number}^^^{authority}^MR"),
            messages.segment("PV1", f19=f"V{number}^^^{authority}"),
            order.replace(f"|O0N{number}|", f"|O{number}^EHR^{_OID}^ISO|"),
            messages.obx(f"{_OID}.{number}", "ST", "113014^DICOM Study^DCM"),
            *text,
        )


def _measure(name, url, count, address, folder):
    topics = Topics(address)
    topics.send(_messages(count))
    with _running(folder, topics, "run") as worker:
        _await_merged(worker, count)
    with _running(folder, topics, "sink", "--fhir-url", url) as sink:
        _await_total(sink, _DONE, count // 4)
        done, cpu, wall = _total(sink, _DONE), _total(sink, _CPU), time.perf_counter()
        _await_total(sink, _DONE, count)
        yield name, (count - done) / (time.perf_counter() - wall), "reports a second", _peak(sink)
        yield "", (count - done) / (_total(sink, _CPU) - cpu), "reports a second of its CPU", ""
        yield "", _total(sink, "radsect_sink_requests_total") / count, "requests a report", ""
        linked = gauges.metrics(sink)["radsect_sink_links_total", "linked"]
        yield "", 100 * linked / count, "% linked", ""


def _found(kind, system, value):
    number = value.rpartition(".")[2].lstrip("PVO")
    resource = {"resourceType": kind, "id": f"n{number}"}
    resource["identifier"] = [{"system": system, "value": value}]
    return (
        resource
        if kind == "Patient"
        else resource | {"subject": {"reference": f"Patient/n{number}"}}
    )


def _answer(method, path, body):
    """It has no report yet, takes every write, and finds whatever is searched for."""
    if method != "POST":
        return (404 if method == "GET" else 201), b""
    tokens = parse_qs(body.decode()).get("identifier", [""])[0].split(",")
    found = [_found(path.split("/")[2], *token.split("|")) for token in tokens if token]
    return 200, orjson.dumps({"resourceType": "Bundle", "entry": [{"resource": x} for x in found]})


async def _converse(reader, writer):
    while line := await reader.readline():
        method, path, _ = line.decode().split()
        headers = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = headers.partition(b"content-length:")[2].partition(b"\r")[0]
        status, body = _answer(method, path, await reader.readexactly(int(length or 0)))
        await asyncio.sleep(DELAY_SECONDS)
        writer.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body))


def _serve(port):
    async def serve():
        server = await asyncio.start_server(_converse, "127.0.0.1", port, backlog=512)
        await server.serve_forever()

    asyncio.run(serve())


@contextmanager
def _distant_server():
    port = broker.free_port()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(port,))
    process.start()
    try:
        yield f"http://127.0.0.1:{port}/fhir"
    finally:
        process.kill()
