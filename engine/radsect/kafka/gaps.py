"""Makes known every stretch of a topic that a reader will never get."""

from enum import StrEnum

from prometheus_client import Counter

from radsect.process.logs import log


class Cause(StrEnum):
    """These codes appear in logs and metrics."""

    #: Retention, or an operator, deleted records that were not yet read.
    EXPIRED = "expired"
    #: The topic was deleted and made again. What it still held cannot be known.
    REMADE = "remade"
    #: The partition has lost its end, as it may in an unclean leader election.
    TRUNCATED = "truncated"
    #: A record is there, but is damaged or too large to hold.
    UNREADABLE = "unreadable"


_GAPS = Counter("radsect_topic_gaps", "Gaps that were met in a topic.", ["cause"])
_LOST = Counter("radsect_lost_records", "Offsets in those gaps, where that is known.", ["cause"])

# `increase()` misses a series' first rise.
for _cause in Cause:
    _GAPS.labels(_cause)
    _LOST.labels(_cause)


def report(cause: Cause, place: object, lost: int | None = None, **facts: str) -> None:
    """`place` is the position where the gap starts, or a topic."""
    _GAPS.labels(cause).inc()
    _LOST.labels(cause).inc(lost or 0)
    log.error("topic_gap", cause=cause, position=str(place), lost=lost, **facts)
