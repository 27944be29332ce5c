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


class Router(NamedTuple):
    """Sends results to their topics, within each topic's size limit."""

    settings: KafkaSettings
    record_bytes: Mapping[str, int]

    def route(
        self, message: bytes, results: list[Result], source: Position
    ) -> tuple[list[Output], list[Result]]:
        """One message's outputs, and its results as they stand after the size check."""
        headers = [(SOURCE_HEADER, str(source).encode())]
        outputs: list[Output] = []
        checked = []
        for result in results:
            own = list(self._reports(result, headers))
            if any(len(output.value or b"") > self._room(output.topic) for output in own):
                detail = "the result is larger than its topic's max.message.bytes"
                result, own = Result.rejected(Rejection(Reason.TOO_LARGE, detail)), []
            outputs += own
            checked.append(result)
        if refusal := next((r for r in checked if r.outcome is Outcome.REJECTED), None):
            outputs += self._dead_letter(message, refusal, headers)
        return outputs, checked

    def _room(self, topic: str) -> int:
        return max(1, int(self.record_bytes[topic] * _MARGIN) - _OVERHEAD)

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
