"""Reads, writes and deletes DiagnosticReports on a FHIR server, with optimistic locking."""

import re
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import httpx
import orjson

from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.kafka.reports import MISSHAPEN
from radsect.services.sink.connections import FHIR_JSON, Connections
from radsect.services.sink.elements import items, with_items
from radsect.services.sink.failures import Cause, Outage, Refusal
from radsect.services.sink.settings import FhirSettings

#: On a server that chooses its own ids, an identifier of this system holds radsect's.
REPORT_ID_SYSTEM = f"{fhir.BASE}/report-id"
FHIR_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]{0,63}")

_KIND = "DiagnosticReport"
_JSON_BODY = {"Content-Type": f"{FHIR_JSON}; charset=utf-8"}
_FORM_BODY = {"Content-Type": "application/x-www-form-urlencoded"}
_WRITING = {
    **_JSON_BODY,
    "Prefer": "return=minimal",
    # HAPI would keep the old tags, and so leave a corrected report marked needs-review.
    "X-Meta-Snapshot-Mode": "TAG",
}
_DONE = (200, 201, 204)
_ABSENT = (404, 410)
_CONFLICTS = (409, 412)
_PAGE_REPORTS = 200
_HAPI_NOT_FOUND = b"HAPI-2001"
_ISSUE_CODE = re.compile(rb'"code"\s*:\s*"([a-z-]{4,16})"\s*[,}]')
_SEARCH_SYNTAX = re.compile(r"[\\,|$]")
_EXPUNGING = {
    "resourceType": "Parameters",
    "parameter": [
        {"name": "expungeDeletedResources", "valueBoolean": True},
        {"name": "expungePreviousVersions", "valueBoolean": True},
    ],
}
#: FHIR R4 has no way to remove a history. These are HAPI's and Medplum's, Azure's and Google's.
_PURGES: tuple[tuple[str, str, dict[str, str], bytes | None], ...] = (
    ("POST", "$expunge", _JSON_BODY, orjson.dumps(_EXPUNGING)),
    ("DELETE", "$purge-history", {}, None),
    ("DELETE", "$purge", {}, None),
)


class Stored(NamedTuple):
    #: Empty if the server has none. Its id is radsect's.
    resource: Json
    #: Its id on the server. Empty until a server that chooses ids has chosen one.
    server_id: str
    #: The header that lets a write through only while the server still holds this.
    condition: dict[str, str]
    was_deleted: bool = False

    @property
    def path(self) -> str:
        return f"/{_KIND}/{self.server_id}"


class Page(NamedTuple):
    resources: list[Json]
    #: The URL of the next page, if there is one.
    next: str


def token(system: str, value: str) -> str:
    """A search value in which commas, bars and the like are only text."""
    return "|".join(_SEARCH_SYNTAX.sub(r"\\\g<0>", part) for part in (system, value))


class Server:
    """Threads share one. Every method raises Outage or Refusal."""

    def __init__(self, settings: FhirSettings, stopping: threading.Event | None = None) -> None:
        self._connections = Connections(settings, stopping or threading.Event())
        self._request = self._connections.request
        self._refusals = settings.fhir_refusals
        self._chooses_ids = settings.fhir_ids == "server"

    def close(self) -> None:
        self._connections.close()

    def read(self, report_id: str) -> Stored:
        if self._chooses_ids:
            return self._find(report_id)
        response = self._request("GET", f"/{_KIND}/{report_id}")
        if response.status_code in _ABSENT:
            was_deleted = response.status_code == httpx.codes.GONE
            return Stored({}, report_id, _while_absent(response), was_deleted)
        if response.status_code != httpx.codes.OK:
            raise Outage.answered("GET", response)
        try:
            resource = orjson.loads(response.content)
            if (resource["resourceType"], resource["id"]) != (_KIND, report_id):
                raise ValueError
            return Stored(resource, report_id, _while_as(resource))
        except MISSHAPEN:
            detail = "GET: the answer is not the report; check --fhir-url"
            raise Outage(detail, is_general=False) from None

    def _find(self, report_id: str) -> Stored:
        query = {"identifier": token(REPORT_ID_SYSTEM, report_id)}
        found = [x for x in self.search(_KIND, query).resources if _own_id(x) == report_id]
        if not found:
            return Stored({}, "", {"If-None-Exist": urlencode(query)})
        if len(found) > 1:
            raise Refusal(Cause.FOREIGN_RESOURCE, "the server holds several reports with this id")
        return Stored(found[0] | {"id": report_id}, found[0]["id"], _while_as(found[0]))

    def write(self, resource: Json, over: Stored) -> bool:
        """False if the report is no longer as it was read, and so nothing was written."""
        if self._chooses_ids:
            resource = _under_id(resource, over.server_id)
        method, path = ("PUT", over.path) if over.server_id else ("POST", f"/{_KIND}")
        response = self._request(method, path, _WRITING | over.condition, orjson.dumps(resource))
        status = response.status_code
        if status in self._refusals:
            raise _refusal(response)
        if status not in (*_DONE, *_CONFLICTS):
            raise Outage.answered(method, response)
        # A conditional create answers 200 if it found the report there.
        return status in _DONE if over.server_id else status == httpx.codes.CREATED

    def probe(self, resource: Json, over: Stored) -> None:
        """Writes over a version that no report has, so that a working server changes nothing."""
        if not over.server_id:
            raise Outage("the report is not on the server", is_general=False)
        self.write(resource, over._replace(condition=_if_match("0")))

    def delete(self, stored: Stored) -> None:
        response = self._request("DELETE", stored.path)
        # A conflict here means that another resource refers to the report.
        if response.status_code in (*self._refusals, httpx.codes.CONFLICT):
            raise _refusal(response)
        if response.status_code not in (*_DONE, *_ABSENT, httpx.codes.ACCEPTED):
            raise Outage.answered("DELETE", response)

    def purge_history(self, deleted: Stored) -> bool:
        """False if the server has no such operation, or does not allow it."""
        for method, operation, headers, body in _PURGES if deleted.server_id else ():
            response = self._request(method, f"{deleted.path}/{operation}", headers, body)
            if response.is_success:
                return True
            outage = Outage.answered(operation, response)
            if not (outage.is_unsupported or response.status_code in (400, 410, 422)):
                raise outage
        return False

    def search(self, kind: str, query: Mapping[str, str]) -> Page:
        """By POST, which keeps identifiers out of the URLs that proxies and servers log."""
        response = self._request("POST", f"/{kind}/_search", _FORM_BODY, urlencode(query).encode())
        return _page(kind, response)

    def tagged(self, tag: Json) -> Iterator[list[Json]]:
        """The reports that have a tag, the newest first."""
        return self.listed({"_tag": token(tag["system"], tag["code"]), "_sort": "-_lastUpdated"})

    def listed(self, criteria: Mapping[str, str]) -> Iterator[list[Json]]:
        """The subject, identifiers and id of each report that a search finds, page by page."""
        query = {**criteria, "_elements": "identifier,subject", "_count": str(_PAGE_REPORTS)}
        page = self.search(_KIND, query)
        while True:
            yield [x | {"id": _own_id(x) or x["id"]} for x in page.resources]
            if not page.next:
                return
            page = _page(_KIND, self._request("GET", _path_of(page.next)))


def _page(kind: str, response: httpx.Response) -> Page:
    if response.status_code in (400, 413, 422):
        raise _refusal(response)
    if response.status_code != httpx.codes.OK:
        raise Outage.answered("search", response)
    try:
        bundle = orjson.loads(response.content)
        if bundle["resourceType"] != "Bundle":
            raise ValueError
        found = [entry["resource"] for entry in bundle.get("entry", []) if "resource" in entry]
        links = {link["relation"]: link["url"] for link in bundle.get("link", [])}
        own = [one for one in found if one["resourceType"] == kind and FHIR_ID.fullmatch(one["id"])]
        return Page(own, links.get("next", ""))
    except MISSHAPEN:
        detail = "search: the answer is not a Bundle; check --fhir-url"
        raise Outage(detail, is_general=False) from None


def _path_of(next_page: str) -> str:
    """Behind a gateway a server names a base of its own, and no token may go there."""
    url = urlsplit(next_page)
    _, kind, rest = url.path.rpartition(f"/{_KIND}")
    return f"{kind}{rest}?{url.query}" if kind else f"?{url.query}"


def _own_id(resource: Json) -> str:
    found = [one for one in items(resource, "identifier") if one.get("system") == REPORT_ID_SYSTEM]
    return str(found[0].get("value")) if found else ""


def _under_id(resource: Json, server_id: str) -> Json:
    others = [x for x in items(resource, "identifier") if x.get("system") != REPORT_ID_SYSTEM]
    own = {"system": REPORT_ID_SYSTEM, "value": resource["id"]}
    resource = with_items(resource, "identifier", [*others, own])
    without_id = {name: value for name, value in resource.items() if name != "id"}
    return without_id | {"id": server_id} if server_id else without_id


def _refusal(response: httpx.Response) -> Refusal:
    # The rest of an OperationOutcome may quote the report.
    issues = dict.fromkeys(_ISSUE_CODE.findall(response.content[:10_000])[:5])
    detail = f"HTTP {response.status_code} {b' '.join(issues).decode()}"
    return Refusal(Cause.REFUSED, detail.rstrip())


def _while_as(resource: Json) -> dict[str, str]:
    return _if_match(resource.get("meta", {}).get("versionId", ""))


def _if_match(version: str) -> dict[str, str]:
    """Empty for a server that keeps no versions."""
    return {"If-Match": f'W/"{version}"'} if FHIR_ID.fullmatch(version) else {}


def _while_absent(response: httpx.Response) -> dict[str, str]:
    # HAPI ignores If-None-Match on a write. It does create under If-Match, where others refuse.
    if _HAPI_NOT_FOUND in response.content:
        return _if_match("0")
    _, named, deletion = response.headers.get("Location", "").rpartition("/_history/")
    return _if_match(deletion) if named else {"If-None-Match": "*"}
