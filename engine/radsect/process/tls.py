"""What decides whether a connection is safe for patient data."""

import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, FilePath, model_validator

from radsect.errors import SetupError
from radsect.process.settings import Settings


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class ClientTls(NamedTuple):
    """How radsect trusts a server, and proves itself to it."""

    #: How the flags begin, as in --kafka-ca.
    peer: str
    ca: Path | None
    certificate: Path | None
    key: Path | None

    def check(self, is_used: bool, needs: str) -> None:
        """A file that is silently unused would leave patient data on an open connection."""
        if (self.ca or self.certificate) and not is_used:
            raise ValueError(f"--{self.peer}-ca and --{self.peer}-certificate need {needs}")
        if self.key and not self.certificate:
            raise ValueError(f"--{self.peer}-key needs --{self.peer}-certificate")

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.certificate:
                _present(context, self.certificate, self.key)
        except OSError as error:
            problem = f"--{self.peer}-ca, -certificate or -key is not usable: {error}"
            raise SetupError(problem) from None
        return context


class ListenerTls(Settings):
    """For commands that listen on a port."""

    tls_certificate: FilePath | None = Field(None, description="PEM chain. It turns TLS on.")
    tls_key: FilePath | None = Field(None, description="Its PEM key, if in a file of its own.")

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.tls_key and not self.tls_certificate:
            raise ValueError("--tls-key needs --tls-certificate")
        return self

    def listener_tls(self, client_ca: Path | None = None) -> ssl.SSLContext | None:
        """With `client_ca`, only clients that have a certificate from it are let in."""
        if not self.tls_certificate:
            return None
        # This trusts no CA of the system's, whose certificates anyone can buy.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            _present(context, self.tls_certificate, self.tls_key)
            if client_ca:
                context.load_verify_locations(client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            problem = f"--tls-certificate, -key or -client-ca is not usable: {error}"
            raise SetupError(problem) from None
        return context


def _present(context: ssl.SSLContext, certificate: Path, key: Path | None) -> None:
    # With no password at all, OpenSSL would wait at the terminal for an encrypted key's.
    context.load_cert_chain(certificate, key, password="")
