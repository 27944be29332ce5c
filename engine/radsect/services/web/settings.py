"""What `radsect serve` can be told, and the combinations that it refuses."""

import os
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from radsect import limits
from radsect.kafka.settings import KafkaSettings
from radsect.process.settings import LocalZone, ModelSettings, ServiceSettings, Validating
from radsect.process.tls import ListenerTls, is_loopback
from radsect.services.web import users
from radsect.site import CommaSeparated


class ServeSettings(
    LocalZone, Validating, ListenerTls, ServiceSettings, KafkaSettings, ModelSettings
):
    host: str = Field(
        "127.0.0.1", description="The address to listen on. Any but loopback needs logins."
    )
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on.")
    brokers: Annotated[tuple[str, ...], CommaSeparated] = Field(
        (), description="Kafka's bootstrap servers. Without them there is no review queue."
    )
    allowed_hosts: Annotated[tuple[str, ...], CommaSeparated] = Field(
        (), description="The names that clients reach it by, besides --host and loopback."
    )
    #: A line of "name:hash" for each user. It comes from --users-file or RADSECT_USERS.
    users: SecretStr | None = None
    user_header: str = Field(
        "", pattern=r"^[A-Za-z0-9-]*$", description="The header in which a proxy names the user."
    )
    trusted_proxies: Annotated[tuple[IPv4Network | IPv6Network, ...], CommaSeparated] = Field(
        (), description="The addresses or networks whose --user-header is believed."
    )
    api_users: Annotated[frozenset[str], CommaSeparated] = Field(
        frozenset(), description="Users who may convert, but not open the review queue."
    )
    reviewer: str = Field(
        default_factory=lambda: os.environ.get("USER") or "local",
        min_length=1,
        description="The name on corrections when there are no logins. The default is $USER.",
    )
    clinical_route: str = Field(
        "call the reporting radiologist or the referring clinician",
        min_length=1,
        description='Ends the review pages\' advice "If it matters to the patient, …".',
    )
    cache_dir: Path | None = Field(
        None,
        description="A folder, for this server alone, that keeps its copy of the reports across "
        "restarts. It holds patient data, and can be deleted.",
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
        if bool(self.user_header) != bool(self.trusted_proxies):
            raise ValueError("--user-header and --trusted-proxies go together")
        if any(network.prefixlen == 0 for network in self.trusted_proxies):
            raise ValueError("--trusted-proxies would let anyone be any user; name the proxy")
        if not self.has_logins and not all(map(is_loopback, (self.host, *self.allowed_hosts))):
            raise ValueError(
                "the pages show patient text, so a --host or --allowed-hosts other than loopback "
                "needs authentication; give --users-file, which `radsect passwords` writes, or "
                "--user-header"
            )
        unknown = self.api_users - self.passwords.keys()
        if unknown and not self.user_header:
            raise ValueError(f"--api-users: {', '.join(sorted(unknown))} is not in --users-file")
        return self

    @property
    def has_logins(self) -> bool:
        return bool(self.passwords or self.user_header)

    @cached_property
    def passwords(self) -> dict[str, SecretStr]:
        if self.users is None:
            return {}
        if not (found := users.parse(self.users.get_secret_value())):
            raise ValueError("--users-file names no user")
        return found
