"""A bearer token: fixed, from a file that is read again, or from OAuth's client credentials."""

import threading
import time
from contextlib import suppress
from urllib.parse import urlencode

import httpx
import orjson
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc7523 import PrivateKeyJWT
from joserfc import jwk
from joserfc.errors import JoseError

from radsect.errors import SetupError
from radsect.process import oauth
from radsect.services.sink.failures import LOGIN, Outage
from radsect.services.sink.settings import FhirSettings

_REREAD_SECONDS = 1
# SMART allows five minutes, and the server's clock may be behind ours.
_ASSERTION_SECONDS = 240
_CURVE_ALGORITHMS = {"P-256": "ES256", "P-384": "ES384"}
_FORM = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}


class Login:
    """Threads share one, so that a token is fetched once."""

    def __init__(self, settings: FhirSettings, client: httpx.Client) -> None:
        self._settings = settings
        self._client = client
        self._client_auth = _client_auth(settings) if settings.fhir_token_url else None
        self._lock = threading.Lock()
        self._token = settings.fhir_token.get_secret_value() if settings.fhir_token else ""
        self._can_renew = bool(settings.fhir_token_url or settings.fhir_token_file)
        self._renew_at = 0.0 if self._can_renew else float("inf")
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
            if self._can_renew and headers.get("Authorization") == f"Bearer {self._token}":
                self._renew_at = 0.0

    def _renew(self) -> None:
        if self._client_auth:
            self._fetch(self._client_auth)
        else:
            self._read_file()

    def _read_file(self) -> None:
        """While the file is being replaced, the last token stands."""
        assert self._settings.fhir_token_file
        self._token = oauth.token_in(self._settings.fhir_token_file) or self._token
        self._renew_at = time.monotonic() + _REREAD_SECONDS

    def _fetch(self, client_auth: ClientAuth) -> None:
        form = {"grant_type": "client_credentials"}
        if self._settings.fhir_scope:
            form["scope"] = self._settings.fhir_scope
        url = str(self._settings.fhir_token_url)
        url, headers, body = client_auth.prepare("POST", url, dict(_FORM), urlencode(form))
        try:
            response = self._client.post(url, headers=dict(headers), content=body)
        except httpx.HTTPError as error:
            raise Outage.unanswered(LOGIN, error) from None
        if response.status_code != httpx.codes.OK:
            raise Outage.answered(LOGIN, response)
        if not (grant := oauth.grant_in(response.content, unstated_seconds=float("inf"))):
            raise Outage("login: the answer holds no usable access_token")
        self._token, self._renew_at = grant.token, time.monotonic() + grant.seconds


def _client_auth(settings: FhirSettings) -> ClientAuth:
    """How the client proves itself: by its secret, or as SMART Backend Services has it."""
    if settings.fhir_client_secret:
        secret = settings.fhir_client_secret.get_secret_value()
        method = f"client_secret_{settings.fhir_client_auth}"
        return ClientAuth(settings.fhir_client_id, secret, method)
    assert settings.fhir_client_key
    key = _private_key(settings.fhir_client_key.get_secret_value())
    algorithm = _CURVE_ALGORITHMS[key.curve_name] if isinstance(key, jwk.ECKey) else "RS384"
    key_id = settings.fhir_client_key_id or key.kid or key.thumbprint()
    signer = PrivateKeyJWT(
        headers={"kid": key_id}, alg=key.alg or algorithm, expires_in=_ASSERTION_SECONDS
    )
    return ClientAuth(settings.fhir_client_id, key, signer)


def _private_key(text: str) -> jwk.RSAKey | jwk.ECKey:
    for kind in (jwk.RSAKey, jwk.ECKey):
        with suppress(JoseError, ValueError, TypeError, KeyError):
            key = kind.import_key(orjson.loads(text) if text.lstrip()[:1] == "{" else text)
            is_known = isinstance(key, jwk.RSAKey) or key.curve_name in _CURVE_ALGORITHMS
            if key.is_private and is_known:
                return key
    raise SetupError(
        "--fhir-client-key-file must hold a private RSA, P-384 or P-256 key, as a JWK or as PEM "
        "that is not encrypted"
    )
