"""A worker whose partitions hold a million reports: a cold start, a warm one, and its memory.

Run as: python -m benchmarks state, or python -m benchmarks.state COUNT
"""

import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from itertools import cycle
from pathlib import Path

import radsect
from benchmarks import feed, runs
from radsect.kafka import clients, placement, topics, transactions, versions
from radsect.kafka.record import Output, Position
from radsect.kafka.routing import Router
from radsect.oru.reports import report_id
from radsect.sandbox import broker
from tests.faults import gauges
from tests.support import histories, mishaps
from tests.support.running import Service, Topics, eventually

_ADDENDA = 5000


def run(folder, count=1_000_000):
    with broker.cluster() as (kafka,):
        rows = _rows(Topics(kafka.address, partitions=6), folder, count)
        runs.table(f"A worker with {count:,} reports of state", ["what", "figure", "unit"], rows)


def _fill(settings, count):
    """The versions topic as workers leave it. The texts recur, and the numbers do not."""
    used = placement.agreed(settings)
    router = Router(settings, defaultdict(lambda: clients.RECORD_BYTES), used)
    results = [one for one in radsect.Engine().convert_many(feed.orus(5000)) if one.published]

    def outputs():
        for number, result in zip(range(count), cycle(results)):
            numbers = {"accession": f"A{number}", "patient_id": f"P{number}", "codes": ()}
            report = result.report._replace(id=report_id(str(number)), **numbers)
            source = Position(settings.input_topic, 0, number)
            yield router.version(b"", result._replace(report=report), source)

    with closing(clients.producer(settings, linger_ms=1000)) as producer:
        transactions.send(producer, outputs())
        with closing(clients.admin(settings)) as admin:
            (topic_id,) = topics.ids(admin, [settings.versions_topic]).values()
        for number in range(used.versions):
            note = Output(settings.versions_topic, b"", versions.MERGED_KEY, [], number)
            first = producer.send(*note._replace(value=versions.merged_value(0, topic_id)))
            producer.flush()
            producer.send(*note._replace(value=versions.merged_value(first.get().offset, topic_id)))


def _rows(site, folder, count):
    _fill(site.settings, count)
    numbers = iter(random.Random(1).sample(range(count), 2 * (1 + _ADDENDA)))

    def send_addenda(how_many):
        chosen = [next(numbers) for _ in range(how_many)]
        site.send(histories.sent(23, "A", histories.ADDED, f"P{n}", f3=f"A{n}") for n in chosen)

    for name in ("cold", "warm"):
        send_addenda(1)
        worker = Service(folder / f"{name}.log", ["run", "--cache-dir", folder / "cache"], site.env)

        def changed(worker=worker):
            return gauges.metrics(worker).get(("radsect_merged_total", "text"), 0)

        try:
            started = time.perf_counter()
            eventually(changed, 3600)
            yield f"{name} cache", time.perf_counter() - started, "s from its start to a merge"
            eventually(lambda worker=worker: gauges.status(worker, "/readyz") == 200, 3600)
            restored = [event["seconds"] for event in mishaps.events(worker, "state_restored")]
            yield "", float(max(restored)), "s from its assignment until all partitions are merging"
            cpu = gauges.metrics(worker)[("process_cpu_seconds_total",)]
            yield "", cpu, "s of its CPU until then"
            send_addenda(_ADDENDA)
            eventually(lambda: changed() > _ADDENDA, 600)
            spent = gauges.metrics(worker)[("process_cpu_seconds_total",)] - cpu
            yield "", _ADDENDA / spent, "addenda to old reports a second of its CPU"
            yield "", gauges.memory_mb(worker, "VmHWM"), "MB at its peak"
        finally:
            worker.stop()
    yield "the cache", sum(x.stat().st_size for x in (folder / "cache").iterdir()) / 1e9, "GB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        run(Path(temporary), int(sys.argv[1]))
