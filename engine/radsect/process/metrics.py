"""The worker's metrics. Labels come from fixed lists and settings, never from a report."""

import time
from collections import Counter as Tally
from collections.abc import Collection, Sequence
from functools import cache

from prometheus_client import Counter, Gauge, Histogram

from radsect.errors import Reason
from radsect.report import REVIEW_REASONS, Outcome, Result
from radsect.sections import SECTIONS
from radsect.sentence import Flag

LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)

LATENCY = Histogram(
    "radsect_latency_seconds",
    "From the timestamp of a batch's oldest input record to its commit.",
    buckets=LATENCY_BUCKETS,
)
MODEL = Gauge("radsect_model_info", "The loaded model.", ["version", "sha256"])


class _Counters:
    """`labels` are those that each has after its own."""

    def __init__(self, *labels: str) -> None:
        def counter(name: str, description: str, *own: str) -> Counter:
            return Counter(f"radsect_{name}", description, [*own, *labels])

        self.outcomes = counter("outcomes", "Committed outcomes.", "outcome", "reason")
        self.reviews = counter("review_reasons", "Reports tagged needs-review.", "reason")
        self.sentences = counter("sentences", "Sentences by their first section.", "section")
        self.flagged = counter("flagged_sentences", "Sentences flagged low-confidence.")


@cache
def _counters(has_facilities: bool) -> _Counters:
    return _Counters("facility") if has_facilities else _Counters()


def initialise(facilities: Collection[str] = ()) -> None:
    """Starts every series at zero, because `increase()` misses a series' first rise."""
    counters = _counters(bool(facilities))
    for facility in [(name,) for name in ("", *facilities)] if facilities else [()]:
        for slug in SECTIONS:
            counters.sentences.labels(slug, *facility)
        for review_reason in REVIEW_REASONS:
            counters.reviews.labels(review_reason, *facility)
        counters.outcomes.labels(Outcome.SECTIONED, "", *facility)
        for reason in Reason:
            counters.outcomes.labels(Outcome.REJECTED, reason, *facility)
        count([], *facility)


def count(results: Sequence[Result], *facility: str) -> None:
    """If `initialise` had facilities, `facility` is one of them, or "" for any other sender."""
    counters = _counters(bool(facility))
    sentences = [sentence for result in results for sentence in result.sentences]
    for labels, amount in Tally([(result.outcome, result.reason) for result in results]).items():
        counters.outcomes.labels(*labels, *facility).inc(amount)
    for reason, amount in Tally([reason for r in results for reason in r.review]).items():
        counters.reviews.labels(reason, *facility).inc(amount)
    for slug, amount in Tally([sentence.sections[0] for sentence in sentences]).items():
        counters.sentences.labels(slug, *facility).inc(amount)
    flagged = counters.flagged.labels(*facility) if facility else counters.flagged
    flagged.inc(sum([Flag.LOW_CONFIDENCE in sentence.flags for sentence in sentences]))


def observe_age(latency: Histogram, timestamps_ms: Sequence[int]) -> None:
    """Records how long ago the oldest of a batch's records was written."""
    # A record without a timestamp has -1.
    if known := [stamp for stamp in timestamps_ms if stamp >= 0]:
        latency.observe(max(0.0, time.time() - min(known) / 1000))
