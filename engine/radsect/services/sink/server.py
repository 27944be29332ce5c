"""Reads and writes DiagnosticReports on a FHIR server, with optimistic locking."""

import re
from typing import NamedTuple

import httpx
import orjson
from prometheus_client import Counter

from radsect.formats.fhir import Json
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
_VERSION = re.compile(r"[A-Za-z0-9.-]{1,64}")
_HAPI_NOT_FOUND = b"HAPI-2001"
_ISSUE_CODE = re.compile(rb'"code"\s*:\s*"([a-z-]{4,16})"\s*[,}]')


class Stored(NamedTuple):
    resource: Json | None
    #: The header that lets a write through only while the server still holds this.
    condition: dict[str, str]


class Server:
    """Threads share one. Every method raises Outage or Refusal."""

    def __init__(self, settings: SinkSettings) -> None:
        self._client = httpx.Client(
            verify=settings.fhir_tls.context(),
            timeout=settings.fhir_timeout_seconds,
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
            raise Outage("GET: the answer is not the report; check --fhir-url") from None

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

    def _request(
        self, method: str, report_id: str, headers: dict[str, str], body: bytes | None = None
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
