"""`serve` with a million reports on a real broker: cold and warm starts, and each page's time."""

import random
import re
import statistics
import time
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

import radsect
from benchmarks import feed, runs
from radsect.current import identity, storage
from radsect.formats import fhir
from radsect.kafka import clients, versions
from radsect.oru.reports import report_id
from radsect.sandbox import broker
from tests.faults import gauges
from tests.services.web.serving import Server, addresses
from tests.support.running import Service, Topics

_TEXTS = 2000
_FACILITIES = 5
_REPORTS_A_PATIENT = 4
_MINUTES = 2 * 365 * 24 * 60
_REQUESTS = 100


def run(folder, count=1_000_000):
    with broker.cluster() as (kafka,):
        topics = Topics(kafka.address)
        _fill(topics, count)
        title = f"The review pages, with {count:,} reports"
        runs.table(title, ["what", "figure", "unit", "peak MB"], _rows(topics, folder, count))


def _fill(topics, count):
    """As workers would, but each text is read once and then given to many patients."""
    engine, kafka = radsect.Engine(timezone="UTC"), topics.settings
    results = [one for one in engine.convert_many(feed.orus(_TEXTS)) if one.published]
    with closing(clients.producer(kafka, linger_ms=50)) as producer:
        for number in range(count):
            result = results[number % len(results)]
            signed = datetime(2024, 3, 4) + timedelta(minutes=number * _MINUTES // count)
            report = result.report._replace(
                id=report_id(str(number)),
                accession=f"CT{number}",
                patient_id=f"P{number * 7919 % (count // _REPORTS_A_PATIENT)}",
                facility=f"SITE{number % _FACILITIES}",
                effective=f"{signed.isoformat()}+00:00",
                version_time=f"{signed.isoformat()}+00:00",
            )
            result, family = result._replace(report=report), identity.family_key(report)
            headers = [(versions.FAMILY_HEADER, family.encode())]
            value, key = fhir.diagnostic_report(result), report.id.encode()
            producer.send(kafka.current_topic, value, key, headers)
            key = versions.Key(family, versions.Kind.VERSION).new()
            delivery = producer.send(kafka.versions_topic, storage.encode(result), key)
            if number % 5000 == 0:
                delivery.get(600)
        producer.flush()


@contextmanager
def _serving(topics, folder, count):
    """The server once its queue is whole, and how many seconds that took."""
    started = time.perf_counter()

    def start(*line, env):
        return Service(folder / "serve.log", line, env)

    with Server(start, "--cache-dir", folder / "cache", env=topics.env) as server:
        try:
            while f">{count:,}<" not in (page := server.get("/queue").text) or "incomplete" in page:
                time.sleep(0.1 + (time.perf_counter() - started) / 100)
            yield server, time.perf_counter() - started
        finally:
            server.service.stop()


def _rows(topics, folder, count):
    with _serving(topics, folder, count) as (server, seconds):
        yield "cold start", seconds, "s", gauges.memory_mb(server.service, "VmHWM")
        yield "", gauges.metrics(server.service)[("process_cpu_seconds_total",)], "s of CPU", ""
    yield "", sum(x.stat().st_size for x in (folder / "cache").iterdir()) / 1e9, "GB on disk", ""

    with _serving(topics, folder, count) as (server, seconds):
        yield "restart with a warm cache", seconds, "s", ""
        for name, request in _requests(server, count).items():
            times = sorted(_milliseconds(request) for _ in range(_REQUESTS))
            yield name, statistics.median(times), "ms, median", ""
            yield "", times[-1], "ms, at worst", gauges.memory_mb(server.service, "VmHWM")


def _requests(server, count):
    rng = random.Random(0)
    queue = server.get("/queue", params={"skip": count // 2}).text
    sentences = [one for one in addresses(queue) if re.search(r"/\d+$", one)]

    def search(prefix, among):
        name = f"{prefix}{rng.randrange(among)}"
        return server.post("/find", data={"name": name}, follow_redirects=True)

    return {
        "search by accession, and the report's page": lambda: search("ct", count),
        "search by patient, and the list": lambda: search("p", count // _REPORTS_A_PATIENT),
        "queue": lambda: server.get("/queue"),
        "queue, under a filter that nothing passes": lambda: server.get("/queue?exam=none"),
        "overview of 90 days": lambda: server.get("/overview?days=90"),
        "open a sentence and save it": lambda: server.decide(rng.choice(sentences), ["other"]),
    }


def _milliseconds(request):
    started = time.perf_counter()
    assert not request().is_error
    return 1000 * (time.perf_counter() - started)
