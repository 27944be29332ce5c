"""The sink's dead letters, and the receipts that say which have since been delivered."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kafka import KafkaProducer

from radsect.errors import SetupError
from radsect.kafka import clients, routing, topics
from radsect.kafka.record import Output, Position, Record
from radsect.kafka.routing import DETAIL_HEADER, REASON_HEADER, SOURCE_HEADER
from radsect.services.sink.delivery import POSITION_HEADER, Origin
from radsect.services.sink.failures import Refusal
from radsect.services.sink.settings import SinkSettings

#: The reason on a receipt.
RESENT = "resent"

_KAFKA_SECONDS = 30
# A report's key is its id. Another producer's may be anything.
_LONGEST_KEY_BYTES = 200


class Postbox(NamedTuple):
    producer: KafkaProducer
    topic: str
    record_bytes: int

    def dead_letter(self, record: Record, refusal: Refusal) -> Output:
        value, detail = record.value or b"", refusal.detail
        # Compression lets a record past its own topic's limit.
        if len(value) > routing.room_in(self.record_bytes):
            detail += f"; its {len(value):,} bytes do not fit this topic, and are left out"
            value = b""
        return self._output(record, value, refusal.cause, detail)

    def receipt(self, letter: Record) -> Output:
        return self._output(letter, None, RESENT, "the server now has this report")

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
    reports, refused = settings.reports_topic, settings.sink_dead_letter_topic
    sizes = topics.check(settings, [reports, refused])
    if sizes[refused] < sizes[reports]:
        raise SetupError(f"topic {refused} needs a max.message.bytes as large as {reports}'s")
    producer = clients.producer(settings, batch_size=min(clients.BATCH_BYTES, sizes[refused] // 2))
    try:
        yield Postbox(producer, refused, sizes[refused])
    finally:
        producer.close(timeout=1)


def outstanding(records: Iterable[Record]) -> set[Position]:
    """The letters that hold a report, and that no later letter or receipt for it follows.

    The topic is the only record of this. A group's offsets would expire after a week.
    """
    latest: dict[Origin, Position | None] = {}
    for record in records:
        latest[Origin.of(record)] = record.position if record.value else None
    return {position for position in latest.values() if position}
