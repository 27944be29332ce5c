"""Delivers records side by side, and remembers what became of those that will be offered again."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field

from prometheus_client import Gauge

from radsect.kafka.record import Partition, Position, Record
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.services.sink.blame import History, Judge
from radsect.services.sink.delivery import Delivered, Deliverer
from radsect.services.sink.failures import Cause, Outage, Refusal
from radsect.services.sink.records import Origin
from radsect.services.sink.settings import SinkSettings

WAITING = Gauge("radsect_sink_waiting", "1 while reports wait for the FHIR server.")

# A slow server must not keep the consumer from its next poll.
_ROUND_SECONDS = 10
# When nothing has finished for this long, a round ends, and what still runs goes on behind it.
_QUIET_SECONDS = 2
_WAKE_SECONDS = 0.25
# After this many failures that may be the server's, with no success between, it gets a rest.
_FAILURES_RUNNING = 16
_RESEND_ATTEMPTS = 3
# While the server works for others, there is no reason to spare it.
_STRIKE_SECONDS = 0.5
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 30

Outcome = Delivered | Refusal


@dataclass(slots=True)
class _Parcel:
    """How one record's delivery stands."""

    outcome: Outcome | None = None
    history: History = field(default_factory=History)
    retry_at: float = 0


class Courier:
    """Different reports go side by side, and the versions of one report in order."""

    def __init__(self, settings: SinkSettings, deliverer: Deliverer, vitals: Health) -> None:
        self._settings = settings
        self._deliverer = deliverer
        self._health = vitals
        self._judge = Judge(deliverer)
        self._parcels: dict[Position, _Parcel] = {}
        #: By the records' key.
        self._running: dict[bytes | None, Future[None]] = {}
        self._failures_running = 0
        self._rests = 0
        self._resume_at = 0.0

    @contextmanager
    def working(self) -> Iterator[None]:
        """For one reading of the topic. In the next, a position may stand for another record."""
        self._parcels.clear()
        self._running.clear()
        with ThreadPoolExecutor(self._settings.fhir_connections) as self._threads:
            yield

    def deliver(self, records: Sequence[Record]) -> None:
        """One round. It tries the records that are due, and may end before all have been tried."""
        self._running = {key: one for key, one in self._running.items() if not one.done()}
        started = set()
        if due := self._due(records):
            self._deliverer.expect(record for _, versions in due for record, _ in versions)
        for key, versions in due:
            self._running[key] = self._threads.submit(self._deliver_in_order, versions)
            started.add(self._running[key])
        began_at = finished_at = time.monotonic()
        while started:
            done, started = wait(started, _WAKE_SECONDS)
            now = time.monotonic()
            for future in done:
                future.result()
                finished_at = now
                self._health.progressed()
            if now - finished_at > _QUIET_SECONDS or now - began_at > _ROUND_SECONDS:
                break
        for future in started:
            future.cancel()

    def outcome(self, record: Record) -> Outcome | None:
        parcel = self._parcels.get(record.position)
        return parcel.outcome if parcel else None

    def is_due(self, record: Record) -> bool:
        """Whether offering it again would move it on."""
        parcel = self._parcels.get(record.position) or _Parcel()
        running = self._running.get(record.key)
        if parcel.outcome:
            return True
        if running and not running.done():
            return False
        return time.monotonic() >= max(parcel.retry_at, self._resume_at)

    def keep_from(self, offsets: Mapping[Partition, int]) -> None:
        """Forgets the records before these offsets, and those of other partitions."""
        for position in list(self._parcels):
            if position.offset < offsets.get(position.topic_partition, position.offset + 1):
                del self._parcels[position]

    def check_waiting(self) -> bool:
        """Whether records wait for the server, and not for a fault of their own."""
        is_waiting = any(
            parcel.outcome is None and self._judge.is_unexplained(parcel.history)
            for parcel in self._parcels.values()
        )
        WAITING.set(is_waiting)
        return is_waiting

    def _due(
        self, records: Sequence[Record]
    ) -> list[tuple[bytes | None, list[tuple[Record, _Parcel]]]]:
        by_report: dict[bytes | None, list[tuple[Record, _Parcel]]] = defaultdict(list)
        for record in records:
            parcel = self._parcels.setdefault(record.position, _Parcel())
            if parcel.outcome is None:
                by_report[record.key].append((record, parcel))
        due = [(key, found) for key, found in by_report.items() if self.is_due(found[0][0])]
        # Those that have failed least go first, since a success is what tells whose fault it is.
        return sorted(due, key=lambda entry: entry[1][0][1].history.failures)

    def _deliver_in_order(self, versions: list[tuple[Record, _Parcel]]) -> None:
        for record, parcel in versions:
            if self._health.stopping.is_set() or time.monotonic() < self._resume_at:
                return
            if parcel.outcome is None:
                parcel.outcome = self._attempt(record, parcel)
            if parcel.outcome is None:
                return

    def _attempt(self, record: Record, parcel: _Parcel) -> Outcome | None:
        began_at = time.monotonic()
        if record.value is None:
            self._judge.will_erase(record)
        try:
            delivered = self._deliverer.deliver(record)
        except (Outage, Refusal) as failure:
            return self._failed(record, parcel, failure)
        except Exception as error:
            # Not even a bug of ours may let one record stop a partition.
            bug = Outage(f"{type(error).__name__} in radsect", is_general=False)
            return self._failed(record, parcel, bug)
        self._judge.delivered(record, began_at, delivered != "unchanged")
        self._failures_running = self._rests = 0
        return delivered

    def _failed(self, record: Record, parcel: _Parcel, failure: Outage | Refusal) -> Refusal | None:
        """The refusal that makes the record a dead letter, or None if it is to be tried again."""
        history = parcel.history
        if isinstance(failure, Refusal) and failure.cause is not Cause.REFUSED:
            return Refusal(failure.cause, failure.detail)
        if self._health.stopping.is_set():
            return None  # Judging may take further requests.
        if self._judge.condemns(history, failure) or self._stays_dead(history, failure):
            return Refusal(Cause.REFUSED, failure.detail)
        seconds = _STRIKE_SECONDS if history.strikes else _backoff(history.failures - 1)
        if self._judge.is_unexplained(history):
            self._failures_running += 1
        if isinstance(failure, Outage) and failure.is_general:
            seconds = self._rest(failure.retry_seconds)
        elif self._failures_running >= _FAILURES_RUNNING:
            seconds = self._rest(0)
        parcel.retry_at = time.monotonic() + seconds
        log.warning(
            "fhir_failed",
            position=str(Origin.of(record)),
            detail=failure.detail,
            retry_seconds=round(seconds, 1),
        )
        return None

    def _stays_dead(self, history: History, failure: Outage | Refusal) -> bool:
        """A resend may have no other report to compare with, and loses nothing by giving up."""
        if not self._settings.resend:
            return False
        if isinstance(failure, Refusal):
            return True
        return not failure.is_general and history.failures >= _RESEND_ATTEMPTS

    def _rest(self, asked_seconds: float) -> float:
        """Holds back every record, and gives the seconds for which."""
        now = time.monotonic()
        # Requests that were under way together fail together, and count as one.
        if now >= self._resume_at:
            self._resume_at = now + _backoff(self._rests)
            self._rests += 1
        self._resume_at = max(self._resume_at, now + asked_seconds)
        self._failures_running = 0
        return self._resume_at - now


def _backoff(doublings: int) -> float:
    longest = min(_LONGEST_WAIT_SECONDS, _FIRST_WAIT_SECONDS * 2.0 ** min(doublings, 10))
    return longest * random.uniform(0.5, 1)
