"""What `radsect serve` can be told, and the combinations that it refuses."""

import os
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from radsect import limits
from radsect.kafka.settings import KafkaSettings
from radsect.process.settings import LocalZone, ModelSettings, ServiceSettings, Validating
from radsect.process.tls import ListenerTls, is_loopback
from radsect.site import CommaSeparated

_SHORTEST_PASSWORD = 12
_HTPASSWD_HASHES = ("$2a$", "$2b$", "$2y$", "$apr1$", "$5$", "$6$", "{SHA}")


class ServeSettings(
    LocalZone, Validating, ListenerTls, ServiceSettings, KafkaSettings, ModelSettings
):
    host: str = Field(
        "127.0.0.1", description="The address to listen on. Any but loopback needs --users-file."
    )
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on.")
    brokers: Annotated[tuple[str, ...], CommaSeparated] = Field(
        (), description="Kafka's bootstrap servers. Without them there is no review queue."
    )
    allowed_hosts: Annotated[tuple[str, ...], CommaSeparated] = Field(
        (), description="The names that clients reach it by, besides --host and loopback."
    )
    #: A line of "name:password" for each user. It comes from --users-file or RADSECT_USERS.
    users: SecretStr | None = None
    api_users: Annotated[frozenset[str], CommaSeparated] = Field(
        frozenset(), description="Users who may convert, but not open the review queue."
    )
    reviewer: str = Field(
        default_factory=lambda: os.environ.get("USER") or "local",
        min_length=1,
        description="The name on corrections when there is no --users-file. The default is $USER.",
    )
    max_request_bytes: int = Field(
        limits.MESSAGE_BYTES, ge=1024, description="The largest request body."
    )

    @field_validator("allowed_hosts")
    @classmethod
    def _bare_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.lower().strip("[]") for name in names)
        if any("/" in name or "*" in name or name.count(":") == 1 for name in names):
            raise ValueError("give each name in full, with no scheme, port or wildcard")
        return names

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not self.passwords and not all(map(is_loopback, (self.host, *self.allowed_hosts))):
            raise ValueError(
                "the pages show patient text, so a --host or --allowed-hosts other than loopback "
                "needs authentication; give --users-file, with a line of name:password for each"
            )
        if unknown := self.api_users - self.passwords.keys():
            raise ValueError(f"--api-users: {', '.join(sorted(unknown))} is not in --users-file")
        return self

    @cached_property
    def passwords(self) -> dict[str, SecretStr]:
        if self.users is None:
            return {}
        found = {}
        for number, line in enumerate(self.users.get_secret_value().split("\n"), 1):
            if not line.strip() or line.startswith("#"):
                continue
            name, _, password = (part.strip() for part in line.partition(":"))
            place = f"--users-file, line {number}"
            if not name or name in found or len(password) < _SHORTEST_PASSWORD:
                raise ValueError(
                    f"{place}: write name:password, with a name of its own and a password of at "
                    f"least {_SHORTEST_PASSWORD} characters"
                )
            if password.startswith(_HTPASSWD_HASHES):
                raise ValueError(f"{place}: this is a hash; the file holds the passwords as typed")
            found[name] = SecretStr(password)
        if not found:
            raise ValueError("--users-file names no user")
        return found
