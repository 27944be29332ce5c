"""Commits a batch's outputs together with its input offsets, or not at all."""

from collections.abc import Iterable, Mapping

from kafka import KafkaProducer, errors
from kafka.structs import ConsumerGroupMetadata, MemberState

from radsect.kafka.group import as_committed
from radsect.kafka.record import Output, Partition


def commit(
    producer: KafkaProducer,
    outputs: Iterable[Output],
    positions: Mapping[Partition, int],
    group: ConsumerGroupMetadata,
) -> None:
    """`group` must be taken straight after the poll, so that the broker fences a zombie.

    After any exception, build both clients anew: kafka-python would carry an aborted
    transaction's offsets into the next.
    """
    # The broker checks no generation below zero, which is what a timed-out member has.
    if group.generation_id < 0 or group.state != MemberState.STABLE:
        raise errors.CommitFailedError("this worker is no longer in its group")
    producer.begin_transaction()
    deliveries = [producer.send(*output) for output in outputs]
    producer.send_offsets_to_transaction(as_committed(positions), group)
    producer.flush(producer.config["max_block_ms"] / 1000)
    # kafka-python commits even when a send has expired.
    for delivery in deliveries:
        delivery.get(timeout=0)
    producer.commit_transaction()
