"""A PE service. It raises an alert for an embolus, and withdraws it on a retraction.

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
alerts: set[str | None] = set()
for record in consumer:
    report = radsect.read_report(record.value)
    status = radsect.embolism(report)
    is_withdrawn = report.status in ("cancelled", "entered-in-error")
    # An addendum that came without its report cannot say that the report had no embolus.
    is_whole = "report-missing" not in radsect.review_reasons(report)
    if status in ("present", "indeterminate"):
        action = "alert stands" if report.id in alerts else "ALERT"
        alerts.add(report.id)
    elif report.id in alerts and is_whole and (status or is_withdrawn):
        action = "ALERT WITHDRAWN"
        alerts.remove(report.id)
    else:
        action = "alert stands" if report.id in alerts else "no alert"
    print(f"{report.id} {report.status}, embolism {status or 'not given'}: {action}", flush=True)
