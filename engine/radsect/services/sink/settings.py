"""What `radsect sink` can be told, and the combinations that it refuses."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    DirectoryPath,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    field_validator,
    model_validator,
)

from radsect.kafka.settings import GroupSettings
from radsect.process.oauth import TOKEN
from radsect.process.settings import ServiceSettings, Settings
from radsect.process.tls import ClientTls, is_loopback
from radsect.report import Part
from radsect.site import CommaSeparated, KeyValuePairs

_BASE = "The FHIR R4 server's base, such as https://host/fhir."


class FhirSettings(Settings):
    """How to reach the server. `radsect erase` searches it too."""

    fhir_url: HttpUrl | None = Field(None, description=_BASE)
    fhir_token: SecretStr | None = None
    fhir_token_file: Path | None = Field(
        None, description="A file that holds a bearer token, and is read again as it changes."
    )
    fhir_token_url: HttpUrl | None = Field(
        None, description="The OAuth token endpoint, for a client-credentials login."
    )
    fhir_client_id: str = Field("", description="The OAuth client.")
    fhir_client_secret: SecretStr | None = None
    fhir_client_key: SecretStr | None = None
    fhir_client_key_id: str = Field("", description="The key's kid, as the server has it.")
    fhir_client_auth: Literal["basic", "post"] = Field(
        "basic", description="Whether the client's secret goes in a header or in the form."
    )
    fhir_scope: str = Field("", description="The OAuth scopes to ask for, with spaces between.")
    fhir_allow_http: bool = Field(
        False, description="Send credentials over plain HTTP to a host other than loopback."
    )
    fhir_ca: FilePath | None = Field(None, description="PEM of the CA, if not the system's.")
    fhir_certificate: FilePath | None = Field(None, description="PEM certificate for mutual TLS.")
    fhir_key: FilePath | None = Field(None, description="Its PEM key, if in a file of its own.")
    fhir_connections: int = Field(64, ge=1, le=256, description="The most requests at a time.")
    fhir_timeout_seconds: float = Field(20, gt=0, description="How long to wait for an answer.")
    fhir_refusals: Annotated[tuple[int, ...], CommaSeparated] = Field(
        "400,413,422",
        validate_default=True,
        description="The HTTP statuses of a write that make its report a dead letter.",
    )
    fhir_ids: Literal["client", "server"] = Field(
        "client", description="Who chooses a report's id on the server."
    )

    @field_validator("fhir_url", "fhir_token_url")
    @classmethod
    def _without_password(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password):
            raise ValueError("a URL may not hold a user or password; see --fhir-token-file")
        return url

    @field_validator("fhir_url")
    @classmethod
    def _a_base(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.query or url.fragment):
            raise ValueError("give the server's base, with no query or fragment")
        return url

    @field_validator("fhir_token")
    @classmethod
    def _one_word(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not TOKEN.fullmatch(token.get_secret_value()):
            raise ValueError('give the token alone: one word of ASCII, without "Bearer"')
        return token

    @field_validator("fhir_refusals")
    @classmethod
    def _about_the_report(cls, statuses: tuple[int, ...]) -> tuple[int, ...]:
        if not set(statuses) <= {400, 409, 413, 422, 500}:
            raise ValueError("only 400, 409, 413, 422 and 500 can be the fault of one report")
        return statuses

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        proof = self.fhir_client_secret or self.fhir_client_key
        oauth = (self.fhir_token_url, self.fhir_client_id, proof)
        if any((*oauth, self.fhir_scope, self.fhir_client_key_id)) and not all(oauth):
            raise ValueError("--fhir-token-url, --fhir-client-id and a secret or key go together")
        if self.fhir_client_secret and self.fhir_client_key:
            raise ValueError("give a client secret or a client key, not both")
        if self.fhir_token and self.fhir_token_url:
            raise ValueError("give a bearer token or --fhir-token-url, not both")
        self.fhir_tls.check(len(self.plain_hosts) < len(self._urls), "an https URL")
        exposed = not all(map(is_loopback, self.plain_hosts)) and not self.fhir_allow_http
        if exposed and (self.fhir_token or self.fhir_token_url):
            raise ValueError(
                "credentials would cross the network in the clear; use https URLs, or "
                "--fhir-allow-http where a service mesh encrypts the connection"
            )
        return self

    @property
    def fhir_tls(self) -> ClientTls:
        return ClientTls("fhir", self.fhir_ca, self.fhir_certificate, self.fhir_key)

    @property
    def _urls(self) -> list[HttpUrl]:
        return [url for url in (self.fhir_url, self.fhir_token_url) if url]

    @property
    def plain_hosts(self) -> list[str]:
        """The hosts that are reached without TLS."""
        return [url.host or "" for url in self._urls if url.scheme == "http"]


class SinkSettings(FhirSettings, ServiceSettings, GroupSettings):
    fhir_url: HttpUrl = Field(description=_BASE)
    link_seconds: float = Field(
        15, gt=0, description="How often to look for the patients of unlinked reports."
    )
    model: DirectoryPath | None = Field(None, description="The workers' model bundle.")
    headings: Annotated[dict[str, Part], KeyValuePairs] = Field(
        {}, description="The workers' extra headings."
    )
    resend: bool = Field(False, description="Try the dead letters again, then stop.")
