"""What the worker writes for one input record. docs/consuming.md gives the formats."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.formats import fhir
from radsect.hl7 import envelope
from radsect.kafka.record import Output, Position
from radsect.kafka.settings import KafkaSettings
from radsect.report import Outcome, Result

#: The input record, as "topic:partition:offset".
SOURCE_HEADER = "radsect-source"
REASON_HEADER = "radsect-reason"
DETAIL_HEADER = "radsect-detail"
#: "2/3" on the second of three pieces of a dead letter that is too large for its topic.
PART_HEADER = "radsect-part"

# Room for a record's key and headers, its batch's header, and compression that fails to shrink it.
_OVERHEAD = 2048
_MARGIN = 0.99
#: A record is committed whole, so its messages must fit into one transaction's time and memory.
RECORD_MESSAGES = 1_000


def messages(value: bytes) -> list[tuple[bytes, bytes | Rejection]]:
    """A record's messages: each as its dead letter would hold it, and as the pipeline takes it."""
    # Compression lets a record past its topic's limit.
    if len(value) > limits.MESSAGE_BYTES:
        return [(value, limits.too_large("bytes in a record", limits.MESSAGE_BYTES))]
    found = list(islice(envelope.stream((value,)), RECORD_MESSAGES + 1))
    if len(found) > RECORD_MESSAGES:
        return [(value, limits.too_large("messages in a record", RECORD_MESSAGES))]
    if len(found) > 1:
        return [(message, message) for message in found]
    return [(value, found[0] if found else value)]


def room_in(record_bytes: int) -> int:
    """The largest value that surely fits a topic with this max.message.bytes."""
    return max(1, int(record_bytes * _MARGIN) - _OVERHEAD)


class Routed(NamedTuple):
    #: It has become a rejection if its report could not be written.
    result: Result
    outputs: list[Output]


class Router(NamedTuple):
    """Sends results to their topics, within each topic's size limit."""

    settings: KafkaSettings
    record_bytes: Mapping[str, int]

    def route(self, message: bytes, results: list[Result], source: Position) -> Iterator[Routed]:
        """One message's results, one at a time, because all their outputs may not fit in memory."""
        headers = [(SOURCE_HEADER, str(source).encode())]
        has_letter = False
        for result in results:
            try:
                outputs = self._checked(result, headers)
            except Rejection as rejection:
                result, outputs = Result.rejected(rejection), []
            if result.outcome is Outcome.REJECTED and not has_letter:
                outputs = list(self._dead_letter(message, result, headers))
                has_letter = True
            yield Routed(result, outputs)

    def _checked(self, result: Result, headers: list[tuple[str, bytes]]) -> list[Output]:
        try:
            outputs = list(self._reports(result, headers))
        except Exception as error:
            # Not even a bug of ours may let one message stop a partition.
            detail = f"{type(error).__name__} while writing the report"
            raise Rejection(Reason.INTERNAL_ERROR, detail) from None
        if any(len(output.value or b"") > self._room(output.topic) for output in outputs):
            detail = "the result is larger than its topic's max.message.bytes"
            raise Rejection(Reason.TOO_LARGE, detail)
        return outputs

    def _room(self, topic: str) -> int:
        return room_in(self.record_bytes[topic])

    def _reports(self, result: Result, headers: list[tuple[str, bytes]]) -> Iterator[Output]:
        if result.report and result.published:
            key = result.report.id.encode()
            yield Output(self.settings.reports_topic, fhir.diagnostic_report(result), key, headers)
            if result.outcome is Outcome.SECTIONED:
                subset = fhir.pulmonary_arteries_report(result)
                yield Output(self.settings.pulmonary_arteries_topic, subset, key, headers)

    def _dead_letter(
        self, message: bytes, refusal: Result, headers: list[tuple[str, bytes]]
    ) -> Iterator[Output]:
        # The input's own key may be a patient id, so the source position is the key here.
        topic, key = self.settings.dead_letter_topic, headers[0][1]
        headers = [
            *headers,
            (REASON_HEADER, refusal.reason.encode()),
            (DETAIL_HEADER, refusal.detail.encode()),
        ]
        room = self._room(topic)
        starts = range(0, max(1, len(message)), room)
        for number, start in enumerate(starts, 1):
            part = [(PART_HEADER, f"{number}/{len(starts)}".encode())] if len(starts) > 1 else []
            yield Output(topic, message[start : start + room], key, headers + part)
