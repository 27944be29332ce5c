"""The messages that the receiver refused, and the receipts that say which no longer matter.

A message holds a document's whole state. So a letter is outstanding only until the next letter or
delivery of its document, and a resend can never put an old version over a new one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import NamedTuple

from kafka import KafkaProducer

from radsect.kafka import clients, routing, scans, topics
from radsect.kafka.outbound import DOCUMENT_HEADER
from radsect.kafka.reader import reading
from radsect.kafka.record import Output, Position, Record
from radsect.kafka.routing import DETAIL_HEADER, REASON_HEADER, SOURCE_HEADER
from radsect.services.forward.settings import ForwardSettings

#: Each receiver has a consumer group, and letters, of its own.
GROUP_HEADER = "radsect-group"
#: On a message that was put back on the outbound topic: the position of its letter.
RESEND_HEADER = "radsect-resend-of"

_KAFKA_SECONDS = 30
_LONGEST_ANSWER_BYTES = 10_000
# It stands between the message and the receiver's answer, and cannot be part of either.
_SEPARATOR = b"\x1c\r"
_LONGEST_KEY_BYTES = 200


class Reason(StrEnum):
    REFUSED = "refused"
    UNREADABLE = "unreadable"
    #: A receipt.
    DELIVERED = "delivered"


class Postbox(NamedTuple):
    settings: ForwardSettings
    producer: KafkaProducer
    record_bytes: int

    def refused(self, record: Record, detail: str, answer: bytes) -> Position:
        value = (record.value or b"") + _SEPARATOR + answer[:_LONGEST_ANSWER_BYTES]
        return self._letter(record, Reason.REFUSED, detail, value)

    def unreadable(self, record: Record, detail: str) -> None:
        self._letter(record, Reason.UNREADABLE, detail, record.value or b"")

    def receipt(self, record: Record) -> None:
        self._letter(record, Reason.DELIVERED, "the receiver now has this document", None)

    def put_back(self, letter: Record) -> None:
        """The forwarder that has its partition then sends it, in order with newer messages."""
        message, _, _ = (letter.value or b"").partition(_SEPARATOR)
        headers = [*_copied(letter), (RESEND_HEADER, str(letter.position).encode())]
        self._post(Output(self.settings.outbound_topic, message, letter.key, headers))

    def _letter(self, record: Record, reason: Reason, detail: str, value: bytes | None) -> Position:
        room = routing.room_in(self.record_bytes)
        if value and len(value) > room:
            message, _, _ = value.partition(_SEPARATOR)
            value = message if len(message) <= room else b""
            detail += "; what does not fit this topic is left out"
        headers = [
            *_copied(record),
            (GROUP_HEADER, self.settings.forward_group.encode()),
            (REASON_HEADER, reason.encode()),
            (DETAIL_HEADER, detail.encode()),
        ]
        key = record.key and record.key[:_LONGEST_KEY_BYTES]
        return self._post(Output(self.settings.forward_dead_letter_topic, value, key, headers))

    def _post(self, output: Output) -> Position:
        return Position.of(self.producer.send(*output).get(timeout=_KAFKA_SECONDS))


def _copied(record: Record) -> list[tuple[str, bytes]]:
    return [(name, record.header(name).encode()) for name in (SOURCE_HEADER, DOCUMENT_HEADER)]


@contextmanager
def postbox(settings: ForwardSettings) -> Iterator[Postbox]:
    largest = topics.check_dead_letters(
        settings, settings.outbound_topic, settings.forward_dead_letter_topic
    )
    producer = clients.producer(settings, batch_size=min(clients.BATCH_BYTES, largest // 2))
    try:
        yield Postbox(settings, producer, largest)
    finally:
        producer.close(timeout=1)


def read(settings: ForwardSettings) -> Iterator[Record]:
    """This receiver's letters and receipts, in order for each document."""
    names = [settings.forward_dead_letter_topic]
    with reading(settings, names, **scans.HASTY) as reader:
        reader.assign_all()
        for record in scans.read_to(reader, reader.ends()):
            if record.header(GROUP_HEADER) == settings.forward_group:
                yield record


def outstanding(settings: ForwardSettings) -> dict[str, Position]:
    """By document: the letter that holds its last message, if the receiver refused that."""
    found: dict[str, Position] = {}
    for record in read(settings):
        document = record.header(DOCUMENT_HEADER)
        if record.header(REASON_HEADER) == Reason.REFUSED and record.value:
            found[document] = record.position
        else:
            found.pop(document, None)
    return found
