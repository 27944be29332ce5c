"""A fixed bearer token, or one from OAuth's client-credentials grant (RFC 6749, 4.4)."""

import threading
import time
from urllib.parse import quote_plus

import httpx
import orjson

from radsect.services.sink.failures import Outage
from radsect.services.sink.settings import TOKEN, SinkSettings

_RENEW_AT = 0.9  # Of a token's life.


class Login:
    """Threads share one, so that a token is fetched once."""

    def __init__(self, settings: SinkSettings, client: httpx.Client) -> None:
        self._settings = settings
        self._client = client
        self._lock = threading.Lock()
        self._token = settings.fhir_token.get_secret_value() if settings.fhir_token else ""
        self._renew_at = 0.0 if settings.fhir_token_url else float("inf")
        self._failure: tuple[float, Outage] | None = None

    def headers(self) -> dict[str, str]:
        asked_at = time.monotonic()
        with self._lock:
            # Those who queued behind a failed request would each wait out another time-out.
            if self._failure and self._failure[0] > asked_at:
                raise self._failure[1]
            if asked_at >= self._renew_at:
                try:
                    self._renew()
                except Outage as outage:
                    self._failure = time.monotonic(), outage
                    raise
            return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def refused(self, headers: dict[str, str]) -> None:
        """Drops the token in `headers`, if another can be had."""
        with self._lock:
            if self._settings.fhir_token_url and headers["Authorization"].endswith(self._token):
                self._renew_at = 0.0

    def _renew(self) -> None:
        response = self._ask()
        if response.status_code != httpx.codes.OK:
            raise Outage.answered("login", response)
        try:
            grant = orjson.loads(response.content)
            token, seconds = grant["access_token"], float(grant.get("expires_in") or "inf")
            if not TOKEN.fullmatch(token):
                raise ValueError
        except (ValueError, KeyError, TypeError):
            raise Outage("login: the answer holds no usable access_token") from None
        self._token, self._renew_at = token, time.monotonic() + seconds * _RENEW_AT

    def _ask(self) -> httpx.Response:
        settings = self._settings
        assert settings.fhir_client_secret
        client, secret = settings.fhir_client_id, settings.fhir_client_secret.get_secret_value()
        form = {"grant_type": "client_credentials"}
        if settings.fhir_scope:
            form["scope"] = settings.fhir_scope
        url, accept = str(settings.fhir_token_url), {"Accept": "application/json"}
        try:
            if settings.fhir_client_auth == "post":
                form |= {"client_id": client, "client_secret": secret}
                return self._client.post(url, data=form, headers=accept)
            basic = (quote_plus(client), quote_plus(secret))  # RFC 6749, 2.3.1.
            return self._client.post(url, data=form, headers=accept, auth=basic)
        except httpx.HTTPError as error:
            raise Outage.unanswered("login", error) from None
