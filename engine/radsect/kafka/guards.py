"""Mends kafka-python where its public interface offers no guard. docs/reliability.md says why.

This file uses the library's private names, so pyproject.toml pins its minor version, and
tests/faults/test_client.py tries each guard on a real broker.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, errors
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from radsect.errors import SetupError
from radsect.kafka import unpacking
from radsect.kafka.record import Partition

_BYTES_PER_RECORD = 4096
_LOGINS = {"OAUTHBEARER": "the token", "AWS_MSK_IAM": "the AWS credentials"}


class Refused(SetupError, errors.KafkaError):  # type: ignore[misc]
    """The broker and this client do not trust each other, and trying again will not help."""

    __str__ = Exception.__str__


class Unreachable(errors.KafkaTimeoutError):  # type: ignore[misc]
    """No broker answered, or no login can be had now. The text is ours, so it may be logged."""

    __str__ = Exception.__str__


def network(**config: Any) -> KafkaNetClient:
    """The `kafka_client` of every client."""
    selector = NetworkSelector(**config)
    return KafkaNetClient(selector, _Connections(selector, **config))


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """The library reports every failed bootstrap as a time-out, and leaves its thread running."""

    _refusal: str | None = None

    def bootstrap(self, timeout_ms: int | None = None, refresh: bool = True) -> None:
        try:
            super().bootstrap(timeout_ms, refresh)
        except errors.KafkaError as error:
            self.close()
            self._net.close()
            if not isinstance(error, errors.KafkaTimeoutError):
                raise
            raise Unreachable(
                f"no broker answered in {self.config['security_protocol']}; "
                "check --brokers and --kafka-security"
            ) from None

    def get_connection(self, node_id: object, **options: Any) -> Any:
        if self.bootstrapped:
            return super().get_connection(node_id, **options)
        if self._refusal:
            raise Refused(self._refusal)
        connection = super().get_connection(node_id, **options)
        connection.init_future.add_errback(self._failed)
        return connection

    async def _build_transport(self, node: object, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        receive = transport._sock_recv

        def data_before_error() -> tuple[bytes, Exception | None]:
            # A broker refuses and hangs up at once. The library would drop what it said first.
            data, error = receive()
            return data, None if data else error

        transport._sock_recv = data_before_error
        return transport

    def _failed(self, error: Exception) -> None:
        mechanism = self.config["sasl_mechanism"]
        for cause in (error, error.__context__, *error.args):
            if isinstance(cause, errors.SaslAuthenticationFailedError):
                login = _LOGINS.get(mechanism, "--kafka-username or its password")
                self._refusal = f"Kafka refused {login} ({mechanism})"
            elif isinstance(cause, errors.UnsupportedSaslMechanismError):
                self._refusal = f"Kafka does not offer --kafka-mechanism {mechanism}"
            elif isinstance(cause, errors.IllegalSaslStateError):
                self._refusal = "Kafka does not take SASL on this port; check --kafka-security"
            elif isinstance(cause, ssl.SSLCertVerificationError):
                self._refusal = (
                    f"Kafka's certificate is not trusted ({cause.verify_message}); "
                    "check --kafka-ca and the host names in --brokers"
                )
            elif isinstance(cause, ssl.SSLError) and _blames_certificate(cause.reason or ""):
                self._refusal = (
                    f"Kafka wants a client certificate that it trusts ({cause.reason}); "
                    "check --kafka-certificate"
                )


def _blames_certificate(reason: str) -> bool:
    return "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason)


class Producer(KafkaProducer):  # type: ignore[misc]
    """A producer whose transactional calls end at `max_block_ms`, and whose `close` closes."""

    def send_offsets_to_transaction(self, offsets: Any, group_metadata: Any) -> None:
        self._await(self._transaction_manager.send_offsets_to_transaction(offsets, group_metadata))

    def commit_transaction(self) -> None:
        self._await(self._transaction_manager.begin_commit())

    def _await(self, request: Any) -> None:
        self._sender.wakeup()
        if not request.wait(self.config["max_block_ms"]):
            raise errors.KafkaTimeoutError("the transaction's coordinator did not answer")

    def close(self, timeout: float | None = None, null_logger: bool = False) -> None:
        try:
            super().close(timeout, null_logger)
        except errors.KafkaTimeoutError:
            # The library gives up here, and its thread would go on sending for ever.
            self._sender.force_close()
            self._closed = True

    @property
    def running(self) -> bool:
        return bool(self._sender._running)

    def abandon(self) -> None:
        """Drops what is unsent, and returns once nothing more can leave."""
        self._sender.force_close()
        self._sender.join()
        with suppress(errors.KafkaError):
            self.close(timeout=0)


class FromCommitted(ConsumerRebalanceListener):  # type: ignore[misc]
    """Makes a group member start from the committed offsets after every rebalance.

    The library keeps its own position in a partition that it is given again. If the member was
    expelled in mid-rebalance, another has moved on from there, and records would be doubled.
    """

    def __init__(self, consumer: KafkaConsumer) -> None:
        self._coordinator = consumer._coordinator
        self._subscription = consumer._subscription

    def on_partitions_revoked(self, revoked: Any) -> None:
        # Otherwise a rebalance that new metadata began is forgotten if it outlasts one poll.
        self._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._coordinator._offset_fetch_futures.clear()
        self._subscription.assign_from_subscribed([])
        self._subscription.assign_from_subscribed(list(assigned))


def weigh_records(consumer: KafkaConsumer) -> None:
    """Makes a record count once more towards `max_poll_records` for each 4 KiB that it holds.

    The fetch limits count compressed bytes, so a poll could otherwise inflate to gigabytes.
    """
    append = consumer._fetcher._append

    def append_one(drained: Any, fetched: Any, _: int, update_offsets: bool) -> int:
        before = fetched.bytes_read
        count = append(drained, fetched, 1, update_offsets)
        return int(count and 1 + (fetched.bytes_read - before) // _BYTES_PER_RECORD)

    consumer._fetcher._append = append_one


def fetch_when_drained(consumer: KafkaConsumer) -> None:
    """Makes the next fetch wait for a poll that finds no records left.

    The library would send it sooner, without the partition in hand. If the others are idle, the
    broker keeps it for `fetch_max_wait_ms`, and the busy partition gets nothing meanwhile.
    """
    fetched_records = consumer._fetcher.fetched_records

    def records_and_whether_more(*arguments: Any, **options: Any) -> tuple[Any, bool]:
        records, has_more = fetched_records(*arguments, **options)
        return records, has_more or bool(records)

    consumer._fetcher.fetched_records = records_and_whether_more


def positions(consumer: KafkaConsumer) -> dict[Partition, int]:
    """The positions that are known. The library's `position` would also set about finding one."""
    return {
        Partition(*partition): state.position.offset
        for partition, state in list(consumer._subscription.assignment.items())
        if state.position is not None
    }


class Seen(NamedTuple):
    """What a batch says of transactions, which the library does not pass on."""

    offsets: range
    #: None outside a transaction.
    producer: int | None = None
    marker: Literal["commit", "abort"] | None = None


def unpack_safely(
    consumer: KafkaConsumer, watcher: Callable[[Partition, Seen], None] | None = None
) -> None:
    """Has `unpacking` open each batch. Only an uncommitted reader may have a `watcher`."""

    class Batches(NamedTuple):
        partition: Partition
        fetched: Any

        def next_batch(self) -> Any:
            batch = self.fetched.next_batch()
            # Kafka has not written the older formats since 0.11.
            if batch is None or batch.magic < 2:
                return batch
            if watcher:
                watcher(self.partition, _seen(batch))
            return batch if batch.is_control_batch else unpacking.Batch(batch)

    class PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
        def _unpack_records(self, partition: Partition, fetched: Any, *deserializers: Any) -> Any:
            return super()._unpack_records(partition, Batches(partition, fetched), *deserializers)

    consumer._fetcher.PartitionRecords = PartitionRecords


def _seen(batch: Any) -> Seen:
    offsets = range(batch.base_offset, batch.next_offset)
    if not batch.is_transactional:
        return Seen(offsets)
    if not batch.is_control_batch:
        return Seen(offsets, batch.producer_id)
    marker = next(batch, None)
    return Seen(offsets, batch.producer_id, "abort" if marker and marker.abort else "commit")
