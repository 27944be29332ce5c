"""Kafka clients, with the settings that keep a report from being lost, doubled or logged."""

from collections.abc import Callable
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, errors
from prometheus_client import Counter

from radsect import limits
from radsect.errors import SetupError
from radsect.kafka import guards, logins
from radsect.kafka.record import Record
from radsect.kafka.settings import KafkaSettings
from radsect.process.health import Health
from radsect.process.logs import log

#: What the topics' max.message.bytes should be: the largest message, and room for its headers.
RECORD_BYTES = limits.MESSAGE_BYTES + (1 << 20)
BATCH_BYTES = 512 * 1024
ANSWER_MS = 10_000

RECONNECTS = Counter("radsect_reconnects", "Times that the Kafka clients were built anew.")

_REFUSALS = (errors.AuthorizationError, errors.InvalidSessionTimeoutError)


def connection(settings: KafkaSettings) -> dict[str, Any]:
    """What every kind of kafka-python client takes."""
    config: dict[str, Any] = {
        "bootstrap_servers": list(settings.brokers),
        "security_protocol": settings.kafka_security,
        "kafka_client": guards.network,
        "retry_backoff_ms": 10,
        "reconnect_backoff_max_ms": 2000,
        "bootstrap_timeout_ms": 10_000,
    }
    if "SSL" in settings.kafka_security:
        config["ssl_context"] = settings.kafka_tls.context()
    if "SASL" in settings.kafka_security:
        config |= logins.sasl(settings)
    return config


def consumer(settings: KafkaSettings, **overrides: Any) -> KafkaConsumer:
    config = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        # A broker sends a larger record all the same, so this bounds memory and blocks nothing.
        "fetch_max_bytes": 4 << 20,
    }
    built = KafkaConsumer(**connection(settings) | config | overrides)
    guards.weigh_records(built)
    guards.fetch_when_drained(built)
    guards.unpack_safely(built)
    return built


def producer(settings: KafkaSettings, **overrides: Any) -> guards.Producer:
    compression = settings.kafka_compression
    config = {
        "acks": "all",
        "enable_idempotence": True,
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "compression_type": None if compression == "none" else compression,
        "batch_size": BATCH_BYTES,
        "max_request_size": RECORD_BYTES,
    }
    return guards.Producer(**connection(settings) | config | overrides)


def admin(settings: KafkaSettings) -> KafkaAdminClient:
    return KafkaAdminClient(**connection(settings), request_timeout_ms=ANSWER_MS)


def keep_running(session: Callable[[], None], health: Health) -> None:
    """Runs a session until told to stop, and starts a new one after any Kafka failure.

    A session builds its own clients, because kafka-python's carry state over from a failure.
    """
    pause = 0.1
    while not health.stopping.is_set():
        try:
            session()
        except guards.Refused:
            raise
        except _REFUSALS as error:
            raise SetupError(f"Kafka refused this client: {error}") from None
        except errors.KafkaError as error:
            pause = 0.1 if health.ready else min(5.0, 2 * pause)
            health.ready = False
            RECONNECTS.inc()
            log.warning("kafka_failed", error=cause_of(error), retry_seconds=pause)
            health.progressed()
            health.stopping.wait(pause)


def cause_of(error: Exception) -> str:
    # The library's own messages may quote a record.
    is_ours = isinstance(error, guards.Unreachable | guards.Refused)
    return str(error) if is_ours else type(error).__name__


def poll(reader: KafkaConsumer, timeout_ms: int) -> list[Record]:
    """What has come, partition by partition. `reader.Reader` also notices gaps."""
    polled = reader.poll(timeout_ms=timeout_ms)
    return [Record.of(read) for records in polled.values() for read in records]
