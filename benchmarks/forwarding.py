"""`radsect forward` to receivers on this machine, and what --outbound costs the worker."""

import time

from benchmarks import feed, runs
from benchmarks.streaming import _await_total, _peak, _running, _total
from radsect.sandbox import broker
from tests.support.receivers import Receiver
from tests.support.running import Topics

COUNT = 20_000
_CPU, _SENT = "process_cpu_seconds_total", "radsect_forward_messages_total"


def run(folder):
    with broker.cluster() as (kafka,):
        runs.table("Forwarding", ["what", "figure", "unit", "peak MB"], _rows(kafka, folder))


def _rates(service, counter):
    """From the first batch on: by the clock, and by the service's own CPU."""
    _await_total(service, counter, 1)
    done, cpu, started = _total(service, counter), _total(service, _CPU), time.perf_counter()
    _await_total(service, counter, COUNT)
    seconds = (time.perf_counter() - started, _total(service, _CPU) - cpu)
    return [(COUNT - done) / each for each in seconds]


def _rows(kafka, folder):
    for flags in ([], ["--outbound"]):
        topics = Topics(kafka.address)
        topics.send(feed.orus(COUNT))
        with _running(folder, topics, "run", *flags) as worker:
            _, rate = _rates(worker, "radsect_merged_total")
            yield " ".join(["worker", *flags]), rate, "reports a second of its CPU", _peak(worker)
    for kind in ("bare", "python-hl7", "hapi"):
        line = ("forward", "--group", f"{topics.prefix}-{kind}")
        with (
            Receiver(folder, kind).start() as receiver,
            _running(folder, topics, *line, *receiver.arguments) as forwarder,
        ):
            by_clock, by_cpu = _rates(forwarder, _SENT)
            yield f"forward to a {kind} receiver", by_clock, "messages a second", _peak(forwarder)
            yield "", by_cpu, "messages a second of its CPU", ""
