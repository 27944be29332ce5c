"""What the review queue keeps in memory: where each report is, and which sentences wait."""

import heapq
import sys
import threading
from collections.abc import Mapping
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from radsect.kafka.corrections import Correction, sentence_key
from radsect.report import WITHDRAWN, Result
from radsect.sections import PULMONARY_ARTERIES
from radsect.sentence import Flag, Sentence

_EXCERPT_CHARACTERS = 160
_DRAFT = ("registered", "partial", "preliminary")
_SIGNED = ("final", "amended", "corrected", "appended")


class Urgency(IntEnum):
    POSSIBLE_EMBOLISM = 0
    PULMONARY_ARTERIES = 1
    OTHER = 2


class Flagged(NamedTuple):
    """A sentence for review. Its fields sort the queue: the urgent first, then the newest."""

    urgency: Urgency
    age: int
    report_id: str
    start: int
    end: int
    #: Tells it from another sentence that a later version puts in the same place.
    text_hash: int
    excerpt: str
    sections: tuple[str, ...]
    confidence: float


class Entry(NamedTuple):
    """A report's latest version. The report itself stays on the topic."""

    partition: int
    offset: int
    timestamp_ms: int
    accession: str
    status: str
    version_time: float
    flagged: tuple[Flagged, ...]


def urgency(sentence: Sentence) -> Urgency:
    if "possible-embolism" in sentence.flags:
        return Urgency.POSSIBLE_EMBOLISM
    return Urgency.PULMONARY_ARTERIES if PULMONARY_ARTERIES in sentence.sections else Urgency.OTHER


def flagged(report_id: str, sentence: Sentence, timestamp_ms: int) -> Flagged:
    text = f"{sentence.heading}: {sentence.text}" if sentence.heading else sentence.text
    return Flagged(
        urgency(sentence),
        -timestamp_ms,
        report_id,
        sentence.start,
        sentence.end,
        hash(sentence.text),
        text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}…",
        tuple(map(sys.intern, sentence.sections)),
        sentence.confidence,
    )


class Index:
    """One thread adds to it, and requests read it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reports: dict[str, Entry] = {}
        self._corrections: dict[str, Correction] = {}
        self._waiting: dict[str, Flagged] = {}

    def add_report(self, result: Result, partition: int, offset: int, timestamp_ms: int) -> None:
        report = result.report
        assert report
        entry = Entry(
            partition,
            offset,
            timestamp_ms,
            report.accession,
            sys.intern(report.status),
            # A date alone cannot order the versions of one day, so it counts as no time.
            datetime.fromisoformat(time).timestamp() if "T" in (time := report.version_time) else 0,
            tuple(
                flagged(report.id, sentence, timestamp_ms)
                for sentence in result.sentences
                if Flag.LOW_CONFIDENCE in sentence.flags and report.status not in WITHDRAWN
            ),
        )
        with self._lock:
            if (known := self._reports.get(report.id)) and _is_stale(entry, known):
                return
            if known and not report.text and report.status not in WITHDRAWN:
                return  # It only changes the status, and the findings still stand.
            self._drop(report.id)
            self._reports[report.id] = entry
            self._requeue(entry)

    def drop_report(self, report_id: str) -> None:
        with self._lock:
            self._drop(report_id)

    def clear(self) -> None:
        with self._lock:
            self._reports.clear()
            self._corrections.clear()
            self._waiting.clear()

    def drop_expired(self, first_offsets: Mapping[int, int]) -> None:
        """Forgets what the topic's retention has deleted, which also bounds this index."""
        with self._lock:
            for report_id, entry in list(self._reports.items()):
                if entry.offset < first_offsets.get(entry.partition, 0):
                    self._drop(report_id)

    def set_correction(self, key: str, correction: Correction | None) -> None:
        with self._lock:
            if correction is None:
                self._corrections.pop(key, None)
            else:
                self._corrections[key] = correction
            if entry := self._reports.get(key.partition(":")[0]):
                self._requeue(entry)

    def entry(self, report_id: str) -> Entry | None:
        return self._reports.get(report_id)

    def correction(self, report_id: str, sentence: Sentence) -> Correction | None:
        found = self._corrections.get(sentence_key(report_id, sentence.start, sentence.end))
        return found if found and found.text == sentence.text else None

    def find(self, name: str, most: int) -> list[tuple[str, Entry]]:
        """The reports that have this accession or id."""
        with self._lock:
            found = [(id, e) for id, e in self._reports.items() if name in (id, e.accession)]
        return found[:most]

    def waiting(self, skip: int, most: int) -> list[Flagged]:
        with self._lock:
            return heapq.nsmallest(skip + most, self._waiting.values())[skip:]

    def following(self, current: Flagged) -> Flagged | None:
        """The next in the queue. After the last comes the first."""
        with self._lock:
            later = min((each for each in self._waiting.values() if each > current), default=None)
            return later or min(self._waiting.values(), default=None)

    def counts(self) -> dict[str, int]:
        with self._lock:
            urgencies = [each.urgency for each in self._waiting.values()]
            return {
                "waiting": len(urgencies),
                "arteries": len(urgencies) - urgencies.count(Urgency.OTHER),
                "reviewed": len(self._corrections),
                "reports": len(self._reports),
            }

    def _drop(self, report_id: str) -> None:
        if entry := self._reports.pop(report_id, None):
            for each in entry.flagged:
                self._waiting.pop(sentence_key(report_id, each.start, each.end), None)

    def _requeue(self, entry: Entry) -> None:
        for each in entry.flagged:
            key = sentence_key(each.report_id, each.start, each.end)
            if (found := self._corrections.get(key)) and hash(found.text) == each.text_hash:
                self._waiting.pop(key, None)
            else:
                self._waiting[key] = each


def _is_stale(arrival: Entry, known: Entry) -> bool:
    """Whether a version that arrived late is older than the one in hand."""
    is_older = 0 < arrival.version_time < known.version_time
    return is_older or (arrival.status in _DRAFT and known.status in _SIGNED)
