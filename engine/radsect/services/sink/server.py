"""Reads and writes DiagnosticReports on a FHIR server, with optimistic locking."""

import re
import threading
from typing import NamedTuple

import httpx
import orjson
from prometheus_client import Counter

from radsect.formats.fhir import Json
from radsect.process import http
from radsect.services.sink.failures import Cause, Outage, Refusal
from radsect.services.sink.login import Login
from radsect.services.sink.settings import SinkSettings

REQUESTS = Counter("radsect_sink_requests", "Answers from the FHIR server.", ["method", "status"])

_FHIR_JSON = "application/fhir+json"
_WRITING = {
    "Content-Type": f"{_FHIR_JSON}; charset=utf-8",
    "Prefer": "return=minimal",
    # HAPI would keep the old tags, and so leave a corrected report marked needs-review.
    "X-Meta-Snapshot-Mode": "TAG",
}
_STORED = (200, 201, 204)
_CONFLICTS = (409, 412)
_BUSY = (429, 503)
#: How long a request that met a busy server waits before each repeat, unless it is told.
_REPEAT_SECONDS = (0.1, 0.2, 0.4)
_LONGEST_REPEAT_SECONDS = 5
_VERSION = re.compile(r"[A-Za-z0-9.-]{1,64}")
_HAPI_NOT_FOUND = b"HAPI-2001"
_ISSUE_CODE = re.compile(rb'"code"\s*:\s*"([a-z-]{4,16})"\s*[,}]')


class Stored(NamedTuple):
    resource: Json | None
    #: The header that lets a write through only while the server still holds this.
    condition: dict[str, str]


class Server:
    """Threads share one. Every method raises Outage or Refusal."""

    def __init__(self, settings: SinkSettings, stopping: threading.Event | None = None) -> None:
        self._stopping = stopping or threading.Event()
        self._client = http.Client(
            settings.fhir_timeout_seconds,
            verify=settings.fhir_tls.context(),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
            headers={"Accept": _FHIR_JSON, "Cache-Control": "no-cache", "User-Agent": "radsect"},
            # HTTP_PROXY would carry a loopback URL's credentials across the network.
            trust_env=not settings.plain_hosts,
        )
        self._login = Login(settings, self._client)
        self._reports = f"{str(settings.fhir_url).rstrip('/')}/DiagnosticReport"
        self._refusals = settings.fhir_refusals

    def close(self) -> None:
        self._client.close()

    def read(self, report_id: str) -> Stored:
        response = self._request("GET", report_id, {})
        if response.status_code in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
            return Stored(None, _while_absent(response))
        if response.status_code != httpx.codes.OK:
            raise Outage.answered("GET", response)
        try:
            resource = orjson.loads(response.content)
            if (resource["resourceType"], resource["id"]) != ("DiagnosticReport", report_id):
                raise ValueError
            return Stored(resource, _if_match(resource.get("meta", {}).get("versionId", "")))
        except (ValueError, KeyError, TypeError, AttributeError):
            detail = "GET: the answer is not the report; check --fhir-url"
            raise Outage(detail, is_general=False) from None

    def write(self, resource: Json, over: Stored) -> bool:
        """False if the report is no longer as it was read, and so nothing was written."""
        headers = _WRITING | over.condition
        response = self._request("PUT", resource["id"], headers, orjson.dumps(resource))
        status = response.status_code
        if status in self._refusals:
            # The rest of an OperationOutcome may quote the report.
            issues = dict.fromkeys(_ISSUE_CODE.findall(response.content[:10_000])[:5])
            raise Refusal(Cause.REFUSED, f"HTTP {status} {b' '.join(issues).decode()}".rstrip())
        if status not in (*_STORED, *_CONFLICTS):
            raise Outage.answered("PUT", response)
        return status in _STORED

    def probe(self, resource: Json) -> None:
        """Writes over a version that no report has, so that a working server changes nothing."""
        self.write(resource, Stored(resource, _if_match("0")))

    def _request(
        self, method: str, report_id: str, headers: dict[str, str], body: bytes | None = None
    ) -> httpx.Response:
        """A request that a busy server turns away is repeated by itself, if the wait is short."""
        for usual_seconds in _REPEAT_SECONDS:
            response = self._send(method, report_id, headers, body)
            if response.status_code not in _BUSY:
                return response
            seconds = max(usual_seconds, Outage.answered(method, response).retry_seconds)
            if seconds > _LONGEST_REPEAT_SECONDS or self._stopping.wait(seconds):
                return response
        return self._send(method, report_id, headers, body)

    def _send(
        self, method: str, report_id: str, headers: dict[str, str], body: bytes | None
    ) -> httpx.Response:
        login, url = self._login.headers(), f"{self._reports}/{report_id}"
        try:
            response = self._client.request(method, url, headers=headers | login, content=body)
        except httpx.HTTPError as error:
            raise Outage.unanswered(method, error) from None
        REQUESTS.labels(method, response.status_code).inc()
        if response.status_code == httpx.codes.UNAUTHORIZED:
            self._login.refused(login)
        return response


def _if_match(version: str) -> dict[str, str]:
    """Empty for a server that keeps no versions."""
    return {"If-Match": f'W/"{version}"'} if _VERSION.fullmatch(version) else {}


def _while_absent(response: httpx.Response) -> dict[str, str]:
    # HAPI ignores If-None-Match on a write. It does create under If-Match, where others refuse.
    if _HAPI_NOT_FOUND in response.content:
        return _if_match("0")
    _, named, deletion = response.headers.get("Location", "").rpartition("/_history/")
    return _if_match(deletion) if named else {"If-None-Match": "*"}
