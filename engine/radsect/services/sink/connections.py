"""Sends requests to the FHIR server: logged in, so many at a time, and again if it is busy."""

import threading
from collections.abc import Mapping
from queue import LifoQueue

import httpx
from prometheus_client import Counter

from radsect.process import http
from radsect.services.sink.failures import Outage
from radsect.services.sink.login import Login
from radsect.services.sink.settings import FhirSettings

REQUESTS = Counter("radsect_sink_requests", "Answers from the FHIR server.", ["method", "status"])
FHIR_JSON = "application/fhir+json"

_HEADERS = {"Accept": FHIR_JSON, "Cache-Control": "no-cache", "User-Agent": "radsect"}
_BUSY = (429, 503)
#: How long a request that met a busy server waits before each repeat, unless it is told.
_REPEAT_SECONDS = (0.1, 0.2, 0.4)
_LONGEST_REPEAT_SECONDS = 5


class Connections:
    """Threads share one."""

    def __init__(self, settings: FhirSettings, stopping: threading.Event) -> None:
        self._stopping = stopping
        self.base = str(settings.fhir_url).rstrip("/")
        tls = settings.fhir_tls.context()
        # httpx looks at every connection of a client's pool for each request, which takes most of
        # the sink's time once there are dozens. So each client has one.
        self._clients = [
            http.Client(
                settings.fhir_timeout_seconds,
                verify=tls,
                headers=_HEADERS,
                # HTTP_PROXY would carry a loopback URL's credentials across the network.
                trust_env=not settings.plain_hosts,
            )
            for _ in range(1 + settings.fhir_connections)
        ]
        self._login = Login(settings, self._clients[0])
        self._idle: LifoQueue[http.Client] = LifoQueue()
        for client in self._clients[1:]:
            self._idle.put(client)

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def request(
        self, method: str, path: str, headers: Mapping[str, str] = {}, body: bytes | None = None
    ) -> httpx.Response:
        """`path` follows the server's base. It raises an Outage if no answer comes."""
        for usual_seconds in _REPEAT_SECONDS:
            response = self._send(method, path, headers, body)
            if response.status_code not in _BUSY:
                return response
            seconds = max(usual_seconds, Outage.answered(method, response).retry_seconds)
            if seconds > _LONGEST_REPEAT_SECONDS or self._stopping.wait(seconds):
                return response
        return self._send(method, path, headers, body)

    def _send(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None
    ) -> httpx.Response:
        login, url = self._login.headers(), self.base + path
        client = self._idle.get()
        try:
            response = client.request(method, url, headers={**headers, **login}, content=body)
        except httpx.HTTPError as error:
            raise Outage.unanswered(method, error) from None
        finally:
            self._idle.put(client)
        REQUESTS.labels(method, response.status_code).inc()
        if response.status_code == httpx.codes.UNAUTHORIZED:
            self._login.refused(login)
        return response
