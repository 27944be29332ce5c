"""Commits a batch's outputs together with its input offsets, or not at all."""

from collections.abc import Iterable, Mapping
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors
from kafka.structs import ConsumerGroupMetadata, MemberState, OffsetAndMetadata

from radsect import batching
from radsect.kafka.record import Output

# The producer takes whatever it is given, however slowly the brokers take it in turn.
_UNSENT_BYTES = 8 << 20


def commit(
    producer: KafkaProducer,
    outputs: Iterable[Output],
    offsets: Mapping[TopicPartition, OffsetAndMetadata],
    group: ConsumerGroupMetadata,
) -> None:
    """`group` must be taken straight after the poll, so that the broker fences a zombie.

    `outputs` may be made as they are taken, and only a few megabytes are held at a time.

    After any exception, build both clients anew: kafka-python would carry an aborted
    transaction's offsets into the next.
    """
    # The broker checks no generation below zero, which is what a timed-out member has.
    if group.generation_id < 0 or group.state != MemberState.STABLE:
        raise errors.CommitFailedError("this worker is no longer in its group")
    producer.begin_transaction()
    deliveries = _begin_sending(producer, outputs)
    producer.send_offsets_to_transaction(offsets, group)
    _await(producer, deliveries)
    producer.commit_transaction()


def send(producer: KafkaProducer, outputs: Iterable[Output]) -> None:
    """Outside a transaction. It returns once Kafka has them all."""
    _await(producer, _begin_sending(producer, outputs))


def _begin_sending(producer: KafkaProducer, outputs: Iterable[Output]) -> list[Any]:
    """The deliveries of the last few megabytes, which may be on their way still."""
    deliveries: list[Any] = []
    for lot in batching.batches(outputs, lambda output: output.size, _UNSENT_BYTES):
        _await(producer, deliveries)
        deliveries = [producer.send(*output) for output in lot]
    return deliveries


def _await(producer: KafkaProducer, deliveries: list[Any]) -> None:
    producer.flush(producer.config["max_block_ms"] / 1000)
    # kafka-python commits even when a send has expired.
    for delivery in deliveries:
        delivery.get(timeout=0)
