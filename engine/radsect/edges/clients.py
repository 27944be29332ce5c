"""Kafka clients, with the settings that keep a report from being lost, doubled or logged."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType
from prometheus_client import Counter, Gauge
from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

from radsect import limits
from radsect.edges import kafka_guards
from radsect.edges.connections import client_tls
from radsect.edges.health import Health
from radsect.edges.logs import log
from radsect.edges.settings import Settings
from radsect.errors import SetupError
from radsect.site import CommaSeparated

#: What the topics' max.message.bytes should be: the largest message, and room for its headers.
RECORD_BYTES = limits.MESSAGE_BYTES + (1 << 20)
BATCH_BYTES = 512 * 1024
_ANSWER_MS = 10_000
_BROKER_DEFAULT_RECORD_BYTES = 1_048_588

LAG = Gauge("radsect_lag_records", "Records not yet read.", ["topic", "partition"])
RECONNECTS = Counter("radsect_reconnects", "Times that the Kafka clients were built anew.")

_TOPIC = r"^[a-zA-Z0-9._-]{1,249}$"
_BROKER = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?")
_REFUSALS = (errors.AuthorizationError, errors.InvalidSessionTimeoutError)


class KafkaSettings(Settings):
    brokers: Annotated[tuple[str, ...], CommaSeparated] = Field(
        ("127.0.0.1:9092",), min_length=1, description="Kafka's bootstrap servers."
    )
    input_topic: str = Field("radsect.oru", pattern=_TOPIC, description="HL7 messages.")
    reports_topic: str = Field("radsect.reports", pattern=_TOPIC, description="Whole reports.")
    pulmonary_arteries_topic: str = Field(
        "radsect.pulmonary-arteries", pattern=_TOPIC, description="Reports cut to that section."
    )
    dead_letter_topic: str = Field(
        "radsect.dead-letters", pattern=_TOPIC, description="Rejected messages."
    )
    sink_dead_letter_topic: str = Field(
        "radsect.sink-dead-letters", pattern=_TOPIC, description="Reports a FHIR server refused."
    )
    corrections_topic: str = Field(
        "radsect.corrections", pattern=_TOPIC, description="Reviewers' corrections."
    )
    kafka_security: Literal["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"] = Field(
        "PLAINTEXT", description="Kafka's security.protocol."
    )
    kafka_ca: FilePath | None = Field(None, description="PEM of the CA, if not the system's.")
    kafka_certificate: FilePath | None = Field(None, description="PEM certificate for mutual TLS.")
    kafka_key: FilePath | None = Field(None, description="Its PEM key, not encrypted.")
    kafka_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = Field(
        "SCRAM-SHA-512", description="The SASL mechanism."
    )
    kafka_username: str = Field("", description="The SASL user.")
    kafka_password: SecretStr | None = None

    @field_validator("brokers")
    @classmethod
    def _addresses(cls, brokers: tuple[str, ...]) -> tuple[str, ...]:
        for broker in brokers:
            if not (found := _BROKER.fullmatch(broker)) or int(found[1] or 0) > 65535:
                raise ValueError("each broker is written host:port")
        return brokers

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        # A credential that is silently unused would leave patient data on an open connection.
        if (self.kafka_ca or self.kafka_certificate) and "SSL" not in self.kafka_security:
            raise ValueError("--kafka-ca and --kafka-certificate need --kafka-security SSL")
        if self.kafka_key and not self.kafka_certificate:
            raise ValueError("--kafka-key needs --kafka-certificate")
        sasl = {"SASL" in self.kafka_security, bool(self.kafka_username), bool(self.kafka_password)}
        if len(sasl) > 1:
            raise ValueError("--kafka-security SASL_*, --kafka-username and a password go together")
        topics = [value for name, value in self if name.endswith("_topic")]
        if len(set(topics)) < len(topics):
            raise ValueError("each --*-topic needs a name of its own")
        return self

    @cached_property
    def connection(self) -> dict[str, Any]:
        """What every kind of kafka-python client takes."""
        config: dict[str, Any] = {
            "bootstrap_servers": list(self.brokers),
            "security_protocol": self.kafka_security,
            "kafka_client": kafka_guards.network,
            "retry_backoff_ms": 10,
            "reconnect_backoff_max_ms": 2000,
            "bootstrap_timeout_ms": 10_000,
        }
        if "SSL" in self.kafka_security:
            config["ssl_context"] = client_tls(
                "kafka", self.kafka_ca, self.kafka_certificate, self.kafka_key
            )
        if self.kafka_password:
            config["sasl_mechanism"] = self.kafka_mechanism
            config["sasl_plain_username"] = self.kafka_username
            config["sasl_plain_password"] = self.kafka_password.get_secret_value()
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
    return KafkaConsumer(**settings.connection | config | overrides)


def producer(settings: KafkaSettings, **overrides: Any) -> kafka_guards.Producer:
    config = {
        "acks": "all",
        "enable_idempotence": True,
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "compression_type": "lz4",
        "batch_size": BATCH_BYTES,
        "max_request_size": RECORD_BYTES,
    }
    return kafka_guards.Producer(**settings.connection | config | overrides)


def admin(settings: KafkaSettings) -> KafkaAdminClient:
    return KafkaAdminClient(**settings.connection)


def check_topics(settings: KafkaSettings, topics: Sequence[str]) -> dict[str, int]:
    """Each topic's largest record. A missing topic stops start-up, and is never made."""
    with closing(admin(settings)) as client:
        if missing := sorted(set(topics) - set(client.list_topics())):
            raise SetupError(
                f"topic {', '.join(missing)} does not exist, or this user may not describe it; "
                "docs/deploying.md shows how to create the topics"
            )
        wanted = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics]
        described = client.describe_configs(wanted, config_filter="all").get("topic", {})
    sizes = {}
    for topic in topics:
        setting = described.get(topic, {}).get("max.message.bytes", {})
        sizes[topic] = min(RECORD_BYTES, int(setting.get("value", _BROKER_DEFAULT_RECORD_BYTES)))
        if sizes[topic] < RECORD_BYTES:
            log.warning("topic_limit_low", topic=topic, limit=sizes[topic], wanted=RECORD_BYTES)
    return sizes


def keep_running(session: Callable[[], None], health: Health) -> None:
    """Runs a session until told to stop, and starts a new one after any Kafka failure.

    A session builds its own clients, because kafka-python's carry state over from a failure.
    """
    pause = 0.1
    while not health.stopping.is_set():
        try:
            session()
        except kafka_guards.Refused:
            raise
        except _REFUSALS as error:
            raise SetupError(f"Kafka refused this client: {error}") from None
        except errors.KafkaError as error:
            pause = 0.1 if health.ready else min(5.0, 2 * pause)
            health.ready = False
            RECONNECTS.inc()
            log.warning("kafka_failed", error=_cause(error), retry_seconds=pause)
            health.progressed()
            health.stopping.wait(pause)


def _cause(error: Exception) -> str:
    # The library's own messages may quote a record.
    return str(error) if isinstance(error, kafka_guards.Unreachable) else type(error).__name__


def check_lag(reader: KafkaConsumer) -> None:
    """Publishes the lag of the assigned partitions.

    It raises if the brokers do not answer. A poll never does: it only comes back empty.
    """
    assigned = reader.assignment()
    # A member with no partitions must still learn that the brokers have gone.
    asked = assigned or [TopicPartition(topic, 0) for topic in reader.subscription() or ()]
    ends = reader.end_offsets(list(asked), timeout_ms=_ANSWER_MS)
    positions = {partition: reader.position(partition, timeout_ms=0) for partition in assigned}
    LAG.clear()
    for partition, position in positions.items():
        if position is not None:
            LAG.labels(*partition).set(max(0, ends[partition] - position))


def scan(settings: KafkaSettings, topics: Iterable[str]) -> Iterator[Any]:
    """Every committed record that the topics hold now, read without joining a group."""
    try:
        with closing(consumer(settings)) as reader:
            partitions = []
            for topic in topics:
                if not (numbers := reader.partitions_for_topic(topic)):
                    raise SetupError(f"topic {topic} does not exist")
                partitions += [TopicPartition(topic, number) for number in numbers]
            reader.assign(partitions)
            ends = reader.end_offsets(partitions)
            while any((reader.position(p, _ANSWER_MS) or 0) < end for p, end in ends.items()):
                if not (polled := reader.poll(timeout_ms=100)):
                    check_lag(reader)
                for partition, records in polled.items():
                    yield from (record for record in records if record.offset < ends[partition])
    except kafka_guards.Refused:
        raise
    except errors.KafkaError as error:
        brokers = ",".join(settings.brokers)
        raise SetupError(f"Kafka at {brokers} cannot be read: {_cause(error)}") from None
