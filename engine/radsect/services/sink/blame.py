"""Decides whether a failure is one report's, or the server's and so every report's.

No status says which: a server with the wrong profiles answers 400 to everything, and a healthy one
may answer 500 to a single report. So a failure counts against a report only while others succeed.
"""

import threading
import time
from dataclasses import dataclass

from radsect.kafka.record import Record
from radsect.services.sink.delivery import Deliverer
from radsect.services.sink.failures import Outage, Refusal

# A status that does not speak of the report may be bad luck, several times running.
_STRIKES_FOR_AN_OUTAGE = 8
# A server can answer a probe and still fail real writes, so its word goes only so far.
_DEAD_LETTERS_PER_WITNESS = 20
_RECENT_SECONDS = 30


@dataclass(slots=True)
class History:
    """The failures of one record."""

    failures: int = 0
    failed_at: float = 0
    #: The failures, running, at which the server was seen to work for other reports.
    strikes: int = 0


class Judge:
    """Threads share one."""

    def __init__(self, deliverer: Deliverer) -> None:
        self._deliverer = deliverer
        self._lock = threading.Lock()
        #: When the latest write that succeeded was begun.
        self._written_at = 0.0
        #: The record that was last delivered. With no newer traffic, it is tried again.
        self._witness: Record | None = None
        self._witnessed_at = 0.0
        self._dead_letters_left = 0
        self._probed_at = 0.0
        self._probe_passed = False

    def delivered(self, record: Record, began_at: float, was_written: bool) -> None:
        if record.value:
            self._witness = record
            self._witnessed_at = began_at
        self._dead_letters_left = _DEAD_LETTERS_PER_WITNESS
        if was_written:
            self._written_at = max(self._written_at, began_at)

    def will_erase(self, record: Record) -> None:
        """A probe must not bring the report back."""
        with self._lock:
            if self._witness and self._witness.key == record.key:
                self._witness = None

    def is_unexplained(self, history: History) -> bool:
        """Whether, for all that is known, this record's last failure was the server's."""
        return history.failures > 0 and not history.strikes and self._written_at < history.failed_at

    def condemns(self, history: History, failure: Outage | Refusal) -> bool:
        """Notes a failure. True if the record is now to be a dead letter."""
        last_failed_at = history.failed_at
        history.failed_at = time.monotonic()
        history.failures += 1
        if isinstance(failure, Outage) and failure.is_general:
            history.strikes = 0
            return False
        if history.failures == 1:
            return False
        needed = 1 if isinstance(failure, Refusal) else _STRIKES_FOR_AN_OUTAGE
        if self._written_at > last_failed_at:
            history.strikes += 1
            return history.strikes >= needed
        with self._lock:
            history.strikes = history.strikes + 1 if self._passes_probe(last_failed_at) else 0
            self._dead_letters_left -= history.strikes >= needed
        return history.strikes >= needed

    def _passes_probe(self, since: float) -> bool:
        if self._witness is None or self._dead_letters_left <= 0:
            return False
        if self._probed_at < since:
            is_recent = time.monotonic() - self._witnessed_at < _RECENT_SECONDS
            self._probe_passed = self._deliverer.probe(self._witness, is_recent)
            self._probed_at = time.monotonic()
        return self._probe_passed
