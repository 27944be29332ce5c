"""What `radsect forward` can be told."""

from typing import Annotated, Self

from pydantic import Field, FilePath, model_validator

from radsect.kafka.settings import GroupSettings
from radsect.process.settings import ServiceSettings
from radsect.process.tls import ClientTls, is_loopback
from radsect.site import CommaSeparated


class ForwardSettings(ServiceSettings, GroupSettings):
    receiver_host: str = Field(
        pattern=r"^([\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F:]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)$",
        description="The name or address of the MLLP receiver.",
    )
    receiver_port: int = Field(2575, ge=1, le=65535, description="Its port.")
    receiver_plaintext: bool = Field(
        False, description="Send without TLS to a host other than loopback."
    )
    receiver_ca: FilePath | None = Field(None, description="PEM of the CA, if not the system's.")
    receiver_certificate: FilePath | None = Field(
        None, description="PEM certificate for mutual TLS."
    )
    receiver_key: FilePath | None = Field(None, description="Its PEM key, if in a file of its own.")
    ack_timeout_seconds: float = Field(
        20, gt=0, le=100, description="How long a message may take to be acknowledged."
    )
    most_rejections: int = Field(
        0, ge=0, description="Make a dead letter of a message after this many ARs. 0 is never."
    )
    senders: Annotated[frozenset[str], CommaSeparated] = Field(
        frozenset(), description="Send only the reports of these facilities, by MSH-4."
    )
    resend: bool = Field(False, description="Try the dead letters again, then stop.")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self.receiver_tls.check(not self.receiver_plaintext, "TLS; drop --receiver-plaintext")
        if self.ack_timeout_seconds >= self.stall_seconds:
            raise ValueError("--ack-timeout-seconds must be under --stall-seconds")
        return self

    @property
    def receiver_tls(self) -> ClientTls:
        return ClientTls("receiver", self.receiver_ca, self.receiver_certificate, self.receiver_key)

    @property
    def uses_tls(self) -> bool:
        if self.receiver_ca or self.receiver_certificate:
            return True
        return not (self.receiver_plaintext or is_loopback(self.receiver_host))

    @property
    def forward_group(self) -> str:
        return f"{self.group}-forward"
