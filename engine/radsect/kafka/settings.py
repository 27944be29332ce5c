"""Where Kafka is, how to log in to it, and what the topics are called."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FilePath, HttpUrl, SecretStr, field_validator, model_validator

from radsect.process.settings import Settings
from radsect.process.tls import ClientTls, is_loopback
from radsect.site import CommaSeparated

_TOPIC = r"^[a-zA-Z0-9._-]{1,249}$"
_BROKER = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?")
_HL7_NAME = r"^[^|~\\\x00-\x1f]{0,227}$"
_REPORTS = "radsect.reports"
_Extension = Annotated[str, Field(pattern=r"^[A-Za-z]+=[ -~]+$")]
Mechanism = Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "OAUTHBEARER", "AWS_MSK_IAM"]


def _beside_reports(given: dict[str, Any], name: str) -> str:
    """So that workers with a reports topic of their own cannot write into the live topics."""
    reports = given.get("reports_topic", _REPORTS)
    return f"radsect.{name}" if reports == _REPORTS else f"{reports}.{name}"


class KafkaSettings(Settings):
    brokers: Annotated[tuple[str, ...], CommaSeparated] = Field(
        ("127.0.0.1:9092",), min_length=1, description="Kafka's bootstrap servers."
    )
    input_topic: str = Field("radsect.oru", pattern=_TOPIC, description="HL7 messages.")
    reports_topic: str = Field(_REPORTS, pattern=_TOPIC, description="What each message said.")
    current_topic: str = Field(
        default_factory=lambda given: _beside_reports(given, "current"),
        pattern=_TOPIC,
        description="Each report as it stands. The default is radsect.current, or else "
        "--reports-topic and .current.",
    )
    versions_topic: str = Field(
        default_factory=lambda given: _beside_reports(given, "versions"),
        pattern=_TOPIC,
        description="The merge's own state. The default is radsect.versions, or else "
        "--reports-topic and .versions.",
    )
    pulmonary_arteries_topic: str = Field(
        "radsect.pulmonary-arteries", pattern=_TOPIC, description="Reports cut to that section."
    )
    dead_letter_topic: str = Field(
        "radsect.dead-letters", pattern=_TOPIC, description="Rejected messages."
    )
    sink_dead_letter_topic: str = Field(
        "radsect.sink-dead-letters", pattern=_TOPIC, description="Reports a FHIR server refused."
    )
    outbound_topic: str = Field(
        default_factory=lambda given: _beside_reports(given, "outbound"),
        pattern=_TOPIC,
        description="HL7 to forward. The default is radsect.outbound, or else --reports-topic "
        "and .outbound.",
    )
    forward_dead_letter_topic: str = Field(
        "radsect.forward-dead-letters", pattern=_TOPIC, description="What a receiver refused."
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
    kafka_mechanism: Mechanism = Field("SCRAM-SHA-512", description="The SASL mechanism.")
    kafka_username: str = Field("", description="The SASL user, or the OAuth client.")
    kafka_password: SecretStr | None = None
    kafka_token_file: FilePath | None = Field(
        None, description="For OAUTHBEARER: a file with the token. Each login reads it again."
    )
    kafka_token_url: HttpUrl | None = Field(
        None, description="For OAUTHBEARER: the endpoint of a client-credentials login."
    )
    kafka_scope: str = Field("", description="The OAuth scopes to ask for, with spaces between.")
    kafka_extensions: Annotated[tuple[_Extension, ...], CommaSeparated] = Field(
        (), description="OAUTHBEARER's extensions, such as logicalCluster=lkc-1."
    )
    kafka_compression: Literal["lz4", "gzip", "snappy", "zstd", "none"] = Field(
        "lz4", description="How to compress what is written."
    )

    @field_validator("brokers")
    @classmethod
    def _addresses(cls, brokers: tuple[str, ...]) -> tuple[str, ...]:
        for broker in brokers:
            if not (found := _BROKER.fullmatch(broker)) or int(found[1] or 0) > 65535:
                raise ValueError("each broker is written host:port")
        return brokers

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.kafka_tls.check("SSL" in self.kafka_security, "--kafka-security SSL")
        self._check_login()
        topics = [value for name, value in self if name.endswith("_topic")]
        if len(set(topics)) < len(topics):
            raise ValueError("each --*-topic needs a name of its own")
        return self

    def _check_login(self) -> None:
        is_sasl, url = "SASL" in self.kafka_security, self.kafka_token_url
        login = {bool(self.kafka_username), bool(self.kafka_password)}
        oauth = (url, self.kafka_token_file, self.kafka_scope, self.kafka_extensions)
        if any(oauth) and self.kafka_mechanism != "OAUTHBEARER":
            raise ValueError("a token, scope or extension needs --kafka-mechanism OAUTHBEARER")
        if self.kafka_mechanism == "AWS_MSK_IAM":
            if self.kafka_security != "SASL_SSL" or any(login):
                raise ValueError("AWS_MSK_IAM needs --kafka-security SASL_SSL, and takes no user")
        elif self.kafka_mechanism == "OAUTHBEARER":
            if not is_sasl or bool(url) == bool(self.kafka_token_file) or login != {bool(url)}:
                raise ValueError(
                    "OAUTHBEARER needs --kafka-security SASL_*, and either --kafka-token-file, or "
                    "--kafka-token-url with --kafka-username and a password"
                )
            if url and url.scheme != "https" and not is_loopback(url.host or ""):
                raise ValueError("--kafka-token-url must be https, to keep the password secret")
        elif login != {is_sasl}:
            raise ValueError("--kafka-security SASL_*, --kafka-username and a password go together")

    @property
    def compacted_topics(self) -> tuple[str, ...]:
        """These must be compacted, and the others must not."""
        return (self.current_topic, self.versions_topic, self.corrections_topic)

    @property
    def kafka_tls(self) -> ClientTls:
        return ClientTls("kafka", self.kafka_ca, self.kafka_certificate, self.kafka_key)


class OutboundSettings(KafkaSettings):
    """For the workers, which write what `radsect forward` sends."""

    outbound: bool = Field(False, description="Write each change as HL7, for `radsect forward`.")
    receiving_application: str = Field(
        "", pattern=_HL7_NAME, description="Its MSH-5. The default is the original's MSH-3."
    )
    receiving_facility: str = Field(
        "", pattern=_HL7_NAME, description="Its MSH-6. The default is the original's MSH-4."
    )


class GroupSettings(KafkaSettings):
    """For services that share a topic's partitions."""

    group: str = Field(
        "radsect", min_length=1, description="The workers' consumer group. Others add a suffix."
    )
    session_timeout_seconds: float = Field(
        15, gt=0, description="How long a silent member keeps its partitions."
    )
