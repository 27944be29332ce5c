"""What the logins to a FHIR server and to Kafka share: bearer tokens, and how they are given."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

#: What an HTTP header or a SASL message can carry after "Bearer ".
TOKEN = re.compile(r"[!-~]+")
_RENEW_AT = 0.9  # Of a token's life.


class Grant(NamedTuple):
    token: str
    #: How long to use it before asking for another.
    seconds: float


def grant_in(answer: bytes, unstated_seconds: float) -> Grant | None:
    """From a token endpoint's answer (RFC 6749, 5.1), if that holds a usable token."""
    with suppress(ValueError, KeyError, TypeError):
        fields = orjson.loads(answer)
        if TOKEN.fullmatch(token := fields["access_token"]):
            return Grant(token, float(fields.get("expires_in") or unstated_seconds) * _RENEW_AT)
    return None


def token_in(path: Path) -> str:
    """The token that a file holds alone, or "", as while the file is being replaced."""
    try:
        token = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError):
        return ""
    return token if TOKEN.fullmatch(token) else ""
