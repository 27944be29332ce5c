"""The sink's dead letters, and the receipts that say which have since been delivered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kafka import KafkaProducer

from radsect.kafka import clients, routing, topics
from radsect.kafka.record import Output, Position, Record
from radsect.kafka.routing import DETAIL_HEADER, MESSAGES_HEADER, REASON_HEADER, SOURCE_HEADER
from radsect.services.sink.failures import Cause, Refusal
from radsect.services.sink.records import POSITION_HEADER, Origin
from radsect.services.sink.settings import SinkSettings

#: The reasons on a receipt. The second stands for every earlier letter of its report.
RESENT, ERASED = "resent", "erased"

_KAFKA_SECONDS = 30
# A report's key is its id. Another producer's may be anything.
_LONGEST_KEY_BYTES = 200


class Postbox(NamedTuple):
    producer: KafkaProducer
    topic: str
    record_bytes: int

    def dead_letter(self, record: Record, refusal: Refusal) -> Output:
        listed = [(name, value) for name, value in record.headers if name == MESSAGES_HEADER]
        size = len(record.value or b"") + sum(len(value or b"") for _, value in listed)
        # Compression lets a record past its own topic's limit.
        if size > routing.room_in(self.record_bytes):
            detail = f"{refusal.detail}; its {size:,} bytes do not fit this topic, and are left out"
            return self._output(record, b"", refusal.cause, detail)
        letter = self._output(record, record.value, refusal.cause, refusal.detail)
        return letter._replace(headers=letter.headers + listed)

    def receipt(self, letter: Record) -> Output:
        return self._output(letter, None, RESENT, "the server now has this report")

    def erasure(self, record: Record) -> Output:
        """So that no resend brings the report back."""
        return self._output(record, None, ERASED, "the report has been erased")

    def post(self, outputs: Iterable[Output]) -> None:
        for sent in [self.producer.send(*output) for output in outputs]:
            sent.get(timeout=_KAFKA_SECONDS)

    def _output(self, record: Record, value: bytes | None, reason: str, detail: str) -> Output:
        source = Position.parse(record.header(SOURCE_HEADER))
        headers = [
            *([(SOURCE_HEADER, str(source).encode())] if source else []),
            (POSITION_HEADER, str(Origin.of(record)).encode()),
            (REASON_HEADER, reason.encode()),
            (DETAIL_HEADER, detail.encode()),
        ]
        return Output(self.topic, value, record.key and record.key[:_LONGEST_KEY_BYTES], headers)


@contextmanager
def postbox(settings: SinkSettings) -> Iterator[Postbox]:
    reports, refused = settings.current_topic, settings.sink_dead_letter_topic
    largest = topics.check_dead_letters(settings, reports, refused)
    producer = clients.producer(settings, batch_size=min(clients.BATCH_BYTES, largest // 2))
    try:
        yield Postbox(producer, refused, largest)
    finally:
        producer.close(timeout=1)


def outstanding(records: Iterable[Record]) -> set[Position]:
    """The letters that hold a report or an erasure, and that no later letter or receipt follows.

    The topic is the only record of this. A group's offsets would expire after a week.
    """
    by_report: defaultdict[bytes | None, dict[Origin, Position]] = defaultdict(dict)
    for record in records:
        waiting, origin = by_report[record.key], Origin.of(record)
        reason = record.header(REASON_HEADER)
        is_refused_erasure = record.value is None and reason == Cause.REFUSED
        if is_refused_erasure or reason == ERASED:
            for earlier in [one for one in waiting if one.timestamp_ms <= origin.timestamp_ms]:
                del waiting[earlier]
        waiting.pop(origin, None)
        if record.value or is_refused_erasure:
            waiting[origin] = record.position
    return {position for waiting in by_report.values() for position in waiting.values()}
