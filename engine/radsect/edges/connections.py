"""What decides whether a connection is safe for patient data."""

import ssl
from ipaddress import ip_address
from pathlib import Path

from radsect.errors import SetupError


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def client_tls(
    peer: str, ca: Path | None, certificate: Path | None, key: Path | None
) -> ssl.SSLContext:
    """`peer` is how the flags begin, as in --kafka-ca."""
    try:
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            # With no password at all, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise SetupError(f"--{peer}-ca, -certificate or -key is not usable: {error}") from None
    return context
