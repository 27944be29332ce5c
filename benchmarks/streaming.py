"""The worker, MLLP and HTTP, against a real broker."""

import http.client
import os
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from kafka import TopicPartition

from benchmarks import feed, runs
from radsect.kafka import clients
from radsect.sandbox import broker
from tests.faults import gauges
from tests.support.running import Service, Topics
from tests.support.senders import Sender

CONNECTIONS = 8
PACE = 100


def run(folder):
    with broker.cluster() as (kafka,):
        parts = (_worker, _mllp_rate, _latency, _http)
        rows = (row for part in parts for row in part(Topics(kafka.address), folder))
        runs.table("Services", ["what", "figure", "unit", "peak MB"], rows)


@contextmanager
def _running(folder, topics, *arguments):
    service = Service(folder / f"{arguments[0]}.log", arguments, topics.env)
    try:
        yield service.wait_until_ready()
    finally:
        service.stop()


def _total(service, name):
    return sum(value for key, value in gauges.metrics(service).items() if key[0] == name)


def _await_total(service, name, count):
    while _total(service, name) < count:
        time.sleep(0.25)


def _await_merged(worker, count):
    _await_total(worker, "radsect_outcomes_total", count)
    found = gauges.metrics(worker).items()
    wanted = [("radsect_outcomes_total", outcome, "") for outcome in ("sectioned", "unsectioned")]
    published = sum(value for key, value in found if key in wanted)
    _await_total(worker, "radsect_merged_total", published)


def _peak(service):
    return gauges.memory_mb(service, "VmHWM")


def _worker(first, folder):
    for count, length, name in ((100_000, 1, "worker"), (10_000, 10, "worker, ten times as long")):
        topics = Topics(first.settings.brokers[0])
        topics.send(feed.orus(count, length=length))
        with _running(folder, topics, "run") as worker:
            names = ("radsect_outcomes_total", "process_cpu_seconds_total")
            done, cpu, wall = *(_total(worker, n) for n in names), time.perf_counter()
            _await_merged(worker, count)
            rate = (count - done) / (_total(worker, names[1]) - cpu)
            yield name, rate, "reports a second of its CPU", _peak(worker)
            yield "", (count - done) / (time.perf_counter() - wall), "reports a second", ""
        if length == 1:
            line = [sys.executable, "-m", "benchmarks.ceiling", str(count)]
            ceiling = count / float(subprocess.check_output(line, env=os.environ | topics.env))
            yield "kafka-python copying the same bytes", ceiling, "reports a second of its CPU", ""
            yield "", rate / ceiling, "the worker's share of that ceiling", ""


def _mllp_rate(topics, folder):
    port = broker.free_port()

    def send(messages):
        with closing(Sender(port)) as sender:
            assert all(sender.send(message)[0] == "AA" for message in messages)

    with _running(folder, topics, "mllp", "--port", port) as gateway:
        for seed, each in enumerate((1500, 5000)):  # The first round warms the broker's JIT up.
            loads = [list(feed.orus(each, 10 * seed + n)) for n in range(CONNECTIONS)]
            started = time.perf_counter()
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                list(pool.map(send, loads))
            rate = CONNECTIONS * each / (time.perf_counter() - started)
        yield f"MLLP, {CONNECTIONS} connections", rate, "acknowledged a second", _peak(gateway)


def _latency(topics, folder, count=3000, warm_up=500):
    """From the moment that a message was due to be sent, so that a stall counts against all."""
    port, topic = broker.free_port(), topics.settings.current_topic
    messages = list(feed.orus(count, seed=7))
    with ExitStack() as stack:
        stack.enter_context(_running(folder, topics, "run"))
        stack.enter_context(_running(folder, topics, "mllp", "--port", port))
        reader = stack.enter_context(closing(clients.consumer(topics.settings)))
        reader.assign([TopicPartition(topic, n) for n in reader.partitions_for_topic(topic)])
        sender = stack.enter_context(closing(Sender(port)))
        started = time.perf_counter() + 1

        def send():
            for number, message in enumerate(messages):
                time.sleep(max(0, started + number / PACE - time.perf_counter()))
                sender.send(message)

        threading.Thread(target=send, daemon=True).start()
        delays = {}
        while len(delays) < count:
            for records in reader.poll(timeout_ms=1000).values():
                for record in records:
                    number = int(record.value.split(b'"value":"A7N')[1].split(b'"')[0])
                    delays[number] = 1000 * (time.perf_counter() - started - number / PACE)
    centiles = statistics.quantiles([delays[n] for n in range(warm_up, count)], n=100)
    yield f"MLLP send to current record, {PACE} a second", centiles[49], "ms, median", ""
    yield "", centiles[98], "ms, 99th centile", ""


@contextmanager
def _serving(topics, folder):
    """The server, and a function that makes a request and gives its milliseconds and body."""
    port = broker.free_port()

    def request(*arguments):
        started = time.perf_counter()
        client.request(*arguments)
        answer = client.getresponse()
        body = answer.read()
        assert answer.status == 200
        return 1000 * (time.perf_counter() - started), body

    with (
        _running(folder, topics, "serve", "--port", port) as server,
        closing(http.client.HTTPConnection("127.0.0.1", port)) as client,
    ):
        yield server, request


def _http(topics, folder):
    with _serving(topics, folder) as (server, request):
        for length, name in ((1, "`POST /convert`"), (10, "`POST /convert`, ten times as long")):
            times = [request("POST", "/convert", one)[0] for one in feed.orus(1000, length=length)]
            yield name, statistics.median(times), "ms, median", _peak(server)
