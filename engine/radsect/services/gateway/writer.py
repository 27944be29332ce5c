"""Writes messages to the input topic, and makes sure that one it gave up on stays unwritten."""

import asyncio
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from kafka import TopicPartition, errors

from radsect import keys
from radsect.hl7.acks import Verdict
from radsect.kafka import clients, topics
from radsect.kafka.guards import Producer
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.services.gateway.settings import GatewaySettings

_BROKER_CHECK_SECONDS = 5
_RECORD_OVERHEAD = 1024
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    # Without this the kernel would go on delivering a request after its socket was closed.
    (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)),
]


class Writer:
    """`session` runs in a thread of its own, and `write` on the event loop."""

    def __init__(self, settings: GatewaySettings, vitals: Health) -> None:
        self._settings = settings
        self._health = vitals
        self._loop = asyncio.get_running_loop()
        self._producer: Producer | None = None
        self._connected = asyncio.Event()
        self._largest = 0
        self._timeout_ms = int(settings.write_timeout_seconds * 1000)

    def session(self) -> None:
        """Keeps one producer, until the gateway is stopped or anything goes wrong with it."""
        settings, topic = self._settings, self._settings.input_topic
        record_bytes = topics.check(settings, [topic])[topic]
        producer = clients.producer(
            settings,
            batch_size=min(clients.BATCH_BYTES, record_bytes // 2),
            max_block_ms=2000,  # `send` waits this long, on the event loop, if the topic goes.
            max_in_flight_requests_per_connection=1,
            request_timeout_ms=self._timeout_ms,
            socket_options=_SOCKET_OPTIONS,
        )
        try:
            partitions = [TopicPartition(topic, n) for n in producer.partitions_for(topic)]
            self._watch(producer, partitions, record_bytes)
        except BaseException:
            producer.abandon()
            raise

    def _watch(self, producer: Producer, partitions: list[object], record_bytes: int) -> None:
        with closing(clients.consumer(self._settings)) as probe:
            self._loop.call_soon_threadsafe(self._adopt, producer, record_bytes)
            checked_at = time.monotonic()
            while not self._health.stopping.wait(0.1):
                if not producer.running:
                    raise errors.KafkaConnectionError("a write failed")
                # An idle producer never notices an outage, and readiness should.
                if time.monotonic() - checked_at > _BROKER_CHECK_SECONDS:
                    probe.end_offsets(partitions, timeout_ms=self._timeout_ms)
                    checked_at = time.monotonic()
                # Through the loop, so that liveness needs both it and this thread.
                self._loop.call_soon_threadsafe(self._health.progressed)

    def _adopt(self, producer: Producer, record_bytes: int) -> None:
        self._producer, self._largest = producer, record_bytes - _RECORD_OVERHEAD
        self._connected.set()
        self._health.ready = producer.running and not self._health.stopping.is_set()
        log.info("kafka_connected")

    async def write(self, messages: Sequence[bytes]) -> Verdict:
        """STORED once every in-sync replica has the messages."""
        producer = await self._live_producer()
        if producer is None:
            return Verdict.UNAVAILABLE
        if max(map(len, messages)) > self._largest:
            log.error("topic_limit_passed", topic=self._settings.input_topic, limit=self._largest)
            return Verdict.TOO_LARGE
        try:
            async with asyncio.timeout(self._settings.write_timeout_seconds):
                for delivery in [self._send(producer, message) for message in messages]:
                    if failure := await delivery:
                        raise failure
        except (errors.KafkaError, TimeoutError, ValueError) as error:
            log.warning("write_failed", error=type(error).__name__)
            # The producer would keep trying. Its copy could then land after the sender has
            # resent this version, perhaps through another gateway, and gone on to the next.
            await asyncio.to_thread(producer.abandon)
            return Verdict.UNAVAILABLE
        return Verdict.STORED

    async def _live_producer(self) -> Producer | None:
        if self._producer and self._producer.running:
            return self._producer
        self._connected.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connected.wait(), self._settings.write_timeout_seconds)
            return self._producer
        return None

    def _send(self, producer: Producer, message: bytes) -> asyncio.Future[Exception | None]:
        delivery: asyncio.Future[Exception | None] = self._loop.create_future()

        def settle(outcome: object) -> None:
            if not delivery.done():
                delivery.set_result(outcome if isinstance(outcome, Exception) else None)

        sent = producer.send(self._settings.input_topic, message, keys.input_key(message))
        sent.add_both(self._loop.call_soon_threadsafe, settle)
        return delivery

    def close(self) -> None:
        if self._producer:
            self._producer.abandon()
