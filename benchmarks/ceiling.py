"""The worker's ceiling: kafka-python copying the same bytes in transactions, with no other work.

It reads the input and the versions, and writes what both of the worker's stages would.

Run as: python -m benchmarks.ceiling COUNT, with the worker's RADSECT_* variables. It prints the
seconds of CPU that COUNT records took.
"""

import os
import sys
import time
from collections import defaultdict
from itertools import cycle

from kafka.structs import OffsetAndMetadata

import radsect
from benchmarks import feed
from radsect.current import family
from radsect.kafka import clients, placement, transactions
from radsect.kafka.record import Position
from radsect.kafka.routing import Router
from radsect.kafka.settings import KafkaSettings

names = ["brokers", *[name for name in KafkaSettings.model_fields if name.endswith("_topic")]]
settings = KafkaSettings(**{name: os.environ[f"RADSECT_{name.upper()}"] for name in names})
router = Router(settings, defaultdict(lambda: clients.RECORD_BYTES), placement.agreed(settings))
source = Position(settings.input_topic, 0, 100_000)


def outputs_of(result):
    (routed,) = router.route(b"", [result], source)
    (update,) = family.take(family.Family(), result)[1]
    return routed.outputs + router.publish(update, result.report.id, str(source))


results = radsect.Engine().convert_many(feed.orus(2000))
ready_made = cycle([outputs_of(result) for result in results if result.published])
producer = clients.producer(settings, transactional_id="ceiling", linger_ms=1000)
producer.init_transactions()
consumer = clients.consumer(settings, group_id="ceiling")
consumer.subscribe([settings.input_topic, settings.versions_topic])

left, started = int(sys.argv[1]), time.process_time()
while left > 0:
    if polled := consumer.poll(timeout_ms=500):
        count = sum(len(read) for one, read in polled.items() if one.topic == settings.input_topic)
        outputs = [output for _ in range(count) for output in next(ready_made)]
        positions = {one: OffsetAndMetadata(read[-1].offset + 1) for one, read in polled.items()}
        transactions.commit(producer, outputs, positions, consumer.group_metadata())
        left -= count
print(time.process_time() - started)
