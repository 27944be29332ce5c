"""What the worker writes for an input record, and for a change to a report.

docs/consuming.md gives the formats.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from radsect import limits
from radsect.current import family, identity, listing, storage
from radsect.current.family import Update
from radsect.current.versions import report_of
from radsect.errors import Reason, Rejection
from radsect.formats import fhir
from radsect.hl7 import envelope
from radsect.kafka import versions
from radsect.kafka.placement import Placement
from radsect.kafka.record import Output, Position, Record
from radsect.kafka.settings import KafkaSettings
from radsect.report import Outcome, Result

#: The input record, as "topic:partition:offset".
SOURCE_HEADER = "radsect-source"
#: A hint at what changed in a report: new, text, status or model.
CHANGE_HEADER = "radsect-change"
#: On the current topic: `listing.encode` of a report's messages, unless it is simply one.
MESSAGES_HEADER = "radsect-messages"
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


def source_of(record: Record) -> Position:
    """The input record that this one came from, or else its own position."""
    return Position.parse(record.header(SOURCE_HEADER)) or record.position


def room_in(record_bytes: int) -> int:
    """The largest value that surely fits a topic with this max.message.bytes."""
    return max(1, int(record_bytes * _MARGIN) - _OVERHEAD)


class Routed(NamedTuple):
    #: It has become a rejection if its report could not be written.
    result: Result
    #: For the merge.
    version: Output | None
    #: Its DiagnosticReport, and the records of the reports and dead-letter topics.
    resource: bytes | None
    others: list[Output]

    @property
    def outputs(self) -> list[Output]:
        return [self.version, *self.others] if self.version else self.others


class Router(NamedTuple):
    """Sends results to their topics, within each topic's size limit."""

    settings: KafkaSettings
    record_bytes: Mapping[str, int]
    placement: Placement = Placement(1, 1)
    #: Whether a version keeps its MSH, PID, ORC and OBR, which only HL7 output needs.
    keeps_envelope: bool = False

    def route(self, message: bytes, results: list[Result], source: Position) -> Iterator[Routed]:
        """One message's results, one at a time, because all their outputs may not fit in memory."""
        refusal = None
        for number, result in enumerate(results, 1):
            try:
                routed = self._converted(message, result, source)
            except Rejection as rejection:
                routed = Routed(Result.rejected(rejection), None, None, [])
            if routed.result.outcome is Outcome.REJECTED:
                refusal = refusal or routed.result
            # The letter comes last, so a version of its message that is newer shows a cure.
            if refusal and number == len(results):
                routed.others.extend(self.dead_letter(message, refusal, source))
            yield routed

    def version(self, message: bytes, result: Result, source: Position) -> Output | None:
        """What a result gives the merge, if anything."""
        version = family.version_in(result)
        if version is None:
            return None
        name = identity.family_key(report_of(version))
        headers = [_source(source), (versions.MESSAGE_HEADER, versions.digest(message).encode())]
        key = versions.Key(name, versions.Kind.VERSION).new()
        value = storage.encode(version, self.keeps_envelope)
        partition = self.placement.of_family(name)
        return Output(self.settings.versions_topic, value, key, headers, partition)

    def publish(
        self, update: Update, family_hash: str, source: str, whole: bytes | None = None
    ) -> list[Output]:
        """Every record that tells a consumer of a change. `whole` saves writing the FHIR again."""
        settings, result = self.settings, update.result
        key = report_of(result).id.encode()
        headers = [
            (SOURCE_HEADER, source.encode()),
            (CHANGE_HEADER, update.changed.encode()),
            (versions.FAMILY_HEADER, family_hash.encode()),
        ]
        whole = whole or fhir.diagnostic_report(result)
        partition = self.placement.of_report(key)
        listed = listing.encode(update.messages).encode()
        own_headers = [*headers, (MESSAGES_HEADER, listed)] if listed else headers
        outputs = [Output(settings.current_topic, whole, key, own_headers, partition)]
        if update.concerns_arteries:
            subset = fhir.pulmonary_arteries_report(result)
            outputs.append(Output(settings.pulmonary_arteries_topic, subset, key, headers))
        self.check_sizes(outputs)
        return outputs

    def tombstone(self, report_id: str, family_hash: str) -> Output:
        """An erased report. The pulmonary arteries topic gets none, as it promises values."""
        key, headers = report_id.encode(), [(versions.FAMILY_HEADER, family_hash.encode())]
        return Output(
            self.settings.current_topic, None, key, headers, self.placement.of_report(key)
        )

    def dead_letter(self, message: bytes, refusal: Result, source: Position) -> Iterator[Output]:
        # The input's own key may be a patient id, so the source position is the key here.
        topic, key = self.settings.dead_letter_topic, str(source).encode()
        headers = [
            _source(source),
            (REASON_HEADER, refusal.reason.encode()),
            (DETAIL_HEADER, refusal.detail.encode()),
        ]
        room = self._room(topic)
        starts = range(0, max(1, len(message)), room)
        for number, start in enumerate(starts, 1):
            part = [(PART_HEADER, f"{number}/{len(starts)}".encode())] if len(starts) > 1 else []
            yield Output(topic, message[start : start + room], key, headers + part)

    def check_sizes(self, outputs: list[Output]) -> None:
        for output in outputs:
            listed = dict(output.headers).get(MESSAGES_HEADER, b"")
            if len(output.value or b"") + len(listed) > self._room(output.topic):
                detail = f"the result is larger than the max.message.bytes of {output.topic}"
                raise Rejection(Reason.TOO_LARGE, detail)

    def _converted(self, message: bytes, result: Result, source: Position) -> Routed:
        try:
            version = self.version(message, result, source)
            resource = fhir.diagnostic_report(result) if result.published else None
        except Exception as error:
            # Not even a bug of ours may let one message stop a partition.
            detail = f"{type(error).__name__} while writing the report"
            raise Rejection(Reason.INTERNAL_ERROR, detail) from None
        routed = Routed(result, version, resource, [])
        if resource:
            key = report_of(result).id.encode()
            routed.others.append(
                Output(self.settings.reports_topic, resource, key, [_source(source)])
            )
        self.check_sizes(routed.outputs)
        return routed

    def _room(self, topic: str) -> int:
        return room_in(self.record_bytes[topic])


def _source(source: Position) -> tuple[str, bytes]:
    return SOURCE_HEADER, str(source).encode()
