"""The worker's Prometheus metrics. Labels come from fixed lists, never from a report."""

import time
from collections import Counter as Tally
from collections.abc import Sequence

from prometheus_client import Counter, Gauge, Histogram

from radsect.errors import Reason
from radsect.report import REVIEW_REASONS, Outcome, Result
from radsect.sections import SECTIONS
from radsect.sentence import Flag

LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)

OUTCOMES = Counter("radsect_outcomes", "Committed outcomes.", ["outcome", "reason"])
REVIEWS = Counter("radsect_review_reasons", "Reports tagged needs-review.", ["reason"])
SENTENCES = Counter("radsect_sentences", "Sentences by their first section.", ["section"])
FLAGGED = Counter("radsect_flagged_sentences", "Sentences flagged low-confidence.")
LATENCY = Histogram(
    "radsect_latency_seconds",
    "From the timestamp of a batch's oldest input record to its commit.",
    buckets=LATENCY_BUCKETS,
)
MODEL = Gauge("radsect_model_info", "The loaded model.", ["version", "sha256"])


def initialise() -> None:
    """Starts every series at zero, because `increase()` misses a series' first rise."""
    for slug in SECTIONS:
        SENTENCES.labels(slug)
    for review_reason in REVIEW_REASONS:
        REVIEWS.labels(review_reason)
    OUTCOMES.labels(Outcome.SECTIONED, "")
    for reason in Reason:
        OUTCOMES.labels(Outcome.REJECTED, reason)


def count(results: Sequence[Result]) -> None:
    sentences = [sentence for result in results for sentence in result.sentences]
    for labels, amount in Tally([(result.outcome, result.reason) for result in results]).items():
        OUTCOMES.labels(*labels).inc(amount)
    for reason, amount in Tally([reason for r in results for reason in r.review]).items():
        REVIEWS.labels(reason).inc(amount)
    for slug, amount in Tally([sentence.sections[0] for sentence in sentences]).items():
        SENTENCES.labels(slug).inc(amount)
    FLAGGED.inc(sum([Flag.LOW_CONFIDENCE in sentence.flags for sentence in sentences]))


def observe_age(latency: Histogram, timestamps_ms: Sequence[int]) -> None:
    """Records how long ago the oldest of a batch's records was written."""
    # A record without a timestamp has -1.
    if known := [stamp for stamp in timestamps_ms if stamp >= 0]:
        latency.observe(max(0.0, time.time() - min(known) / 1000))
