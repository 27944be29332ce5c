"""The worker's ceiling: kafka-python copying the same bytes in transactions, with no other work.

Run as: python -m benchmarks.ceiling COUNT, with the worker's RADSECT_* variables. It prints the
seconds of CPU that COUNT records took.
"""

import os
import sys
import time
from itertools import cycle

from kafka.structs import OffsetAndMetadata

import radsect
from benchmarks import feed
from radsect.formats import fhir
from radsect.kafka import clients, transactions
from radsect.kafka.record import Output
from radsect.kafka.routing import SOURCE_HEADER
from radsect.kafka.settings import KafkaSettings

settings = KafkaSettings(
    **{
        name: os.environ[f"RADSECT_{name.upper()}"]
        for name in ("brokers", "input_topic", "reports_topic", "pulmonary_arteries_topic")
    }
)
headers = [(SOURCE_HEADER, f"{settings.input_topic}:0:100000".encode())]
ready_made = cycle(
    [
        [
            Output(topic, render(result), result.report.id.encode(), headers)
            for topic, render in (
                (settings.reports_topic, fhir.diagnostic_report),
                (settings.pulmonary_arteries_topic, fhir.pulmonary_arteries_report),
            )
        ]
        for result in radsect.Engine().convert_many(feed.orus(2000))
    ]
)
producer = clients.producer(settings, transactional_id="ceiling", linger_ms=1000)
producer.init_transactions()
consumer = clients.consumer(settings, group_id="ceiling")
consumer.subscribe([settings.input_topic])

left, started = int(sys.argv[1]), time.process_time()
while left > 0:
    if polled := consumer.poll(timeout_ms=500):
        count = sum(map(len, polled.values()))
        outputs = [output for _ in range(count) for output in next(ready_made)]
        positions = {one: OffsetAndMetadata(read[-1].offset + 1) for one, read in polled.items()}
        transactions.commit(producer, outputs, positions, consumer.group_metadata())
        left -= count
print(time.process_time() - started)
