"""Finds patients, visits, orders and studies by identifier, many with each request."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from radsect.formats.fhir import Json
from radsect.kafka.reports import MISSHAPEN
from radsect.process.logs import log
from radsect.services.sink.failures import Outage, Refusal
from radsect.services.sink.server import Server, token

PATIENT = "Patient"

_KEYS_A_SEARCH = 50
_SEARCHES_AT_ONCE = 8
# Searches that the server refuses, or is slow to fail, would otherwise delay every report.
_REST_SECONDS = 30
_SLOW_SECONDS = 5


class Key(NamedTuple):
    #: A resource type.
    kind: str
    system: str
    value: str


class Match(NamedTuple):
    #: Such as "Patient/12".
    reference: str
    #: Whose visit, order or study it is.
    subject: str


#: A key is missing if the server could not be asked.
_Found = dict[Key, list[Match]]


class Directory:
    """Threads share one. No failure here stops a report, which can be linked later."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._threads = ThreadPoolExecutor(_SEARCHES_AT_ONCE)
        self._expected: dict[Key, Future[_Found]] = {}
        self._rests_until: defaultdict[str, float] = defaultdict(float)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def expect(self, keys: Iterable[Key]) -> None:
        """Begins to look these up, in their order, and forgets the earlier answers."""
        batches: list[list[Key]] = []
        filling: dict[str, list[Key]] = {}
        for key in dict.fromkeys(keys):
            if len(filling.get(key.kind, ())) in (0, _KEYS_A_SEARCH):
                filling[key.kind] = []
                batches.append(filling[key.kind])
            filling[key.kind].append(key)
        searches = [(batch, self._threads.submit(self._look_up, batch)) for batch in batches]
        self._expected = {key: search for batch, search in searches for key in batch}

    def find(self, key: Key) -> list[Match] | None:
        """What has just this identifier, or None if the server did not say."""
        search = self._expected.get(key)
        return (search.result() if search else self._look_up([key])).get(key)

    def _look_up(self, keys: Sequence[Key]) -> _Found:
        kind, began_at = keys[0].kind, time.monotonic()
        if began_at < self._rests_until[kind]:
            return {}
        try:
            found = self._search(keys)
            is_futile = len(keys) > 1 and not found
        except Outage as outage:
            log.warning("search_failed", kind=kind, detail=outage.detail)
            found = {}
            is_futile = outage.is_unsupported or time.monotonic() - began_at > _SLOW_SECONDS
        if is_futile:
            self._rests_until[kind] = time.monotonic() + _REST_SECONDS
        return found

    def _search(self, keys: Sequence[Key]) -> _Found:
        """It halves a search that is refused, or whose answer takes more than a page."""
        kind = keys[0].kind
        wanted = {
            "identifier": ",".join(token(key.system, key.value) for key in keys),
            "_elements": "identifier,link" if kind == PATIENT else "identifier,subject",
            "_count": str(4 * _KEYS_A_SEARCH),
        }
        try:
            page = self._server.search(kind, wanted)
            if not page.next:
                return _matches(keys, page.resources)
        except Refusal as refusal:
            if len(keys) == 1:
                log.warning("search_failed", kind=kind, detail=refusal.detail)
        if len(keys) == 1:
            return {}
        half = len(keys) // 2
        return self._search(keys[:half]) | self._search(keys[half:])


def _matches(keys: Sequence[Key], resources: list[Json]) -> _Found:
    """A server may ignore letter case, or the whole parameter, so each match is checked."""
    found: _Found = {key: [] for key in keys}
    try:
        for resource in {one["id"]: one for one in resources}.values():
            kind = resource["resourceType"]
            if any(one["type"] == "replaced-by" for one in resource.get("link", [])):
                continue
            subject = resource.get("subject", {}).get("reference", "")
            identifiers = resource.get("identifier", [])
            own = {Key(kind, one.get("system"), one.get("value")) for one in identifiers}
            for key in own & found.keys():
                found[key].append(Match(f"{kind}/{resource['id']}", subject))
    except MISSHAPEN:
        raise Outage("search: the answer is not FHIR", is_general=False) from None
    return found
