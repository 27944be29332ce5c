"""What `radsect mllp` can be told."""

from typing import Literal, Self

from pydantic import Field, FilePath, model_validator

from radsect import limits
from radsect.kafka.settings import KafkaSettings
from radsect.process.settings import ServiceSettings
from radsect.process.tls import ListenerTls


class GatewaySettings(ListenerTls, ServiceSettings, KafkaSettings):
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(2575, ge=0, le=65535, description="The port to listen on.")
    tls_client_ca: FilePath | None = Field(
        None, description="Admit only senders with a certificate from this PEM CA."
    )
    ack_mode: Literal["as-asked", "original"] = Field(
        "as-asked", description="Follow MSH-15 and MSH-16, or always answer AA, AE or AR."
    )
    when_unavailable: Literal["reject", "close"] = Field(
        "close", description="Ask for a resend by closing the connection, or with AR or CE."
    )
    write_timeout_seconds: float = Field(
        8, ge=0.1, le=60, description="How long to wait for Kafka before asking for a resend."
    )
    max_connections: int = Field(500, ge=1, description="The most senders at once.")
    max_frame_bytes: int = Field(
        limits.MESSAGE_BYTES, ge=1024, le=limits.MESSAGE_BYTES, description="The largest frame."
    )
    max_buffer_bytes: int = Field(
        128 << 20, ge=1024, description="The most bytes held for large frames, over all senders."
    )
    frame_timeout_seconds: float = Field(
        120, gt=0, description="How long a frame may take to arrive, or an ACK to be taken."
    )
    idle_timeout_seconds: float = Field(
        0, ge=0, description="Close a connection after this long without a frame. 0 is never."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.tls_client_ca and not self.tls_certificate:
            raise ValueError("--tls-client-ca needs --tls-certificate")
        if self.max_buffer_bytes < self.max_frame_bytes:
            raise ValueError("--max-buffer-bytes must be at least --max-frame-bytes")
        return self
