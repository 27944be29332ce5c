"""How a client proves itself to Kafka with SASL: by a password, an OAuth token or AWS's IAM."""

import threading
import time
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from kafka.net.sasl.oauth import AbstractTokenProvider

from radsect.kafka.guards import Refused, Unreachable
from radsect.kafka.settings import KafkaSettings
from radsect.process import oauth

_UNSTATED_LIFE_SECONDS = 60
_ANSWER_SECONDS = 5


def sasl(settings: KafkaSettings) -> dict[str, Any]:
    """kafka-python's settings. It hides why a login could not be tried, so that is found here."""
    config: dict[str, Any] = {"sasl_mechanism": settings.kafka_mechanism}
    password = settings.kafka_password.get_secret_value() if settings.kafka_password else ""
    if settings.kafka_mechanism == "AWS_MSK_IAM":
        _check_aws()
        return config
    if settings.kafka_mechanism == "OAUTHBEARER":
        url, user = str(settings.kafka_token_url), settings.kafka_username
        file = settings.kafka_token_file
        source = _File(file) if file else _grant(url, user, password, settings.kafka_scope)
        source.token()
        return config | {"sasl_oauth_token_provider": _Tokens(source, settings.kafka_extensions)}
    login = {"sasl_plain_username": settings.kafka_username, "sasl_plain_password": password}
    return config | login


class _File:
    """A token that something else keeps fresh. Each login reads it again."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def token(self) -> str:
        if not (token := oauth.token_in(self._path)):
            raise Unreachable("--kafka-token-file cannot be read, or holds more than the token")
        return token


class _Grant:
    """A token from OAuth's client-credentials grant, which a process's clients share."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str) -> None:
        self._url = url
        self._login = (quote_plus(client_id), quote_plus(secret))  # RFC 6749, 2.3.1.
        self._scope = scope
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = 0.0

    def token(self) -> str:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                self._token, seconds = self._fetch()
                self._renew_at = time.monotonic() + seconds
            return self._token

    def _fetch(self) -> oauth.Grant:
        import httpx  # Only this login should wait for it.

        from radsect.process.http import Client

        form = {"grant_type": "client_credentials"}
        if self._scope:
            form["scope"] = self._scope
        try:
            with Client(_ANSWER_SECONDS) as client:
                answer = client.post(self._url, data=form, auth=self._login)
        except httpx.HTTPError as error:
            raise Unreachable(f"--kafka-token-url failed: {type(error).__name__}") from None
        if answer.status_code in (httpx.codes.BAD_REQUEST, httpx.codes.UNAUTHORIZED):
            raise Refused("--kafka-token-url refused --kafka-username, its password or the scope")
        if grant := oauth.grant_in(answer.content, _UNSTATED_LIFE_SECONDS):
            return grant
        raise Unreachable(f"--kafka-token-url answered {answer.status_code}, with no token")


_grant = cache(_Grant)


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, source: _File | _Grant, extensions: tuple[str, ...]) -> None:
        self._source = source
        self._extensions = dict(pair.split("=", 1) for pair in extensions)

    def token(self) -> str:
        return self._source.token()

    def extensions(self) -> dict[str, str]:
        return self._extensions


@cache
def _check_aws() -> None:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise Refused("AWS_MSK_IAM needs botocore; install radsect[aws]") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise Refused("AWS_MSK_IAM needs the cluster's region; set AWS_DEFAULT_REGION")
        if not session.get_credentials():
            raise Unreachable("botocore finds no AWS credentials")
    except BotoCoreError as error:
        raise Unreachable(f"botocore cannot log in: {type(error).__name__}") from None
