"""Converts a poll's records in batches that are bounded by what they give, not only what came."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from radsect import batching
from radsect.errors import Reason, Rejection
from radsect.kafka import routing
from radsect.kafka.record import Record
from radsect.oru import reports
from radsect.pipeline import Pipeline
from radsect.report import Input, Result
from radsect.services import weights

_BATCH_OUTPUT_BYTES = 8 << 20
# A record is committed whole, so all that it gives must fit one transaction's time and memory.
_RECORD_OUTPUT_BYTES = 64 << 20
_NO_ROOM = Rejection(
    Reason.TOO_LARGE,
    f"the messages before it in its record give over {_RECORD_OUTPUT_BYTES >> 20} MiB; "
    "replay it, which sends it in a record of its own",
)


class _Message(NamedTuple):
    record: Record
    #: As its dead letter would hold it.
    original: bytes
    content: Input


class Converted(NamedTuple):
    record: Record
    original: bytes
    results: list[Result]
    #: The name of its sender's table of settings, if it has one.
    facility: str


def runs(records: Iterable[Record]) -> Iterator[list[Record]]:
    """As many records as the pipeline should take at once. Only the last of a run can be heavy."""
    return batching.batches(records, lambda record: weights.of_input(record.value or b""))


def convert_next(
    remaining: Iterator[list[Record]], pipeline: Pipeline, validate: bool
) -> list[Converted]:
    """The messages of one transaction. It takes runs until their results are large enough."""
    batch: list[Converted] = []
    size = 0
    for run in remaining:
        converted, run_size = _convert(run, pipeline, validate)
        batch += converted
        size += run_size
        if size >= _BATCH_OUTPUT_BYTES:
            break
    return batch


def _convert(run: list[Record], pipeline: Pipeline, validate: bool) -> tuple[list[Converted], int]:
    messages = [message for record in run for message in _messages(record)]
    converted: list[Converted] = []
    size = 0
    for chunk in batching.batches(messages, lambda message: weights.of_input(message.content)):
        has_room = size < _RECORD_OUTPUT_BYTES
        contents = [message.content if has_room else _NO_ROOM for message in chunk]
        for message, results in zip(chunk, pipeline.process(contents, validate), strict=True):
            sent = message.content if isinstance(message.content, bytes) else b""
            facility = reports.facility_of(sent, pipeline.site).name
            converted.append(Converted(message.record, message.original, results, facility))
            size += weights.of_results(results)
    return converted, size


def _messages(record: Record) -> list[_Message]:
    if record.fault:
        return [_Message(record, b"", Rejection(Reason.UNREADABLE_RECORD, record.fault))]
    return [_Message(record, *pair) for pair in routing.messages(record.value or b"")]
