"""An example consumer, which `radsect demo` runs. Copy it as the start of a PE service.

Run it with `python -m radsect.examples.pe_service 127.0.0.1:9092`.
"""

import sys

from kafka import KafkaConsumer

import radsect

consumer = KafkaConsumer(
    "radsect.pulmonary-arteries",
    bootstrap_servers=sys.argv[1],
    isolation_level="read_committed",  # Without this, aborted transactions are read too.
    auto_offset_reset="earliest",
)
for record in consumer:
    report = radsect.read_report(record.value)
    sentences = radsect.section_sentences(report, "pulmonary-arteries")
    said = " ".join(sentence.annotated() for sentence in sentences)
    print(f"{report.id} {report.status}: {said or 'not mentioned; read the report'}", flush=True)
