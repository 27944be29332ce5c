"""Who has which task open, so that reviewers share the queue without meeting."""

import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

_HOLD_SECONDS = 600


class Reviewer(NamedTuple):
    name: str
    #: Tells apart people who share a name. It is empty until the browser has its cookie.
    browser: str

    def is_same(self, other: "Reviewer") -> bool:
        return self.name == other.name and len({self.browser, other.browser} - {""}) < 2


class _Claim(NamedTuple):
    reviewer: Reviewer
    until: float


class Claims:
    """A reviewer holds one task, named by its address, until they move on or fall silent."""

    def __init__(self, hold_seconds: float = _HOLD_SECONDS) -> None:
        self._hold_seconds = hold_seconds
        self._lock = threading.Lock()
        self._claims: dict[str, _Claim] = {}

    def take_first(self, reviewer: Reviewer, addresses: Iterable[str]) -> str | None:
        """Lets go of the reviewer's task, and holds the first of these that is free."""
        with self._lock:
            self._claims = self._of_others(reviewer)
            free = next((one for one in addresses if one not in self._claims), None)
            if free:
                self._claims[free] = _Claim(reviewer, time.monotonic() + self._hold_seconds)
            return free

    def release(self, reviewer: Reviewer) -> None:
        self.take_first(reviewer, ())

    def held_by_others(self, reviewer: Reviewer) -> dict[str, str]:
        """The holder's name, by address."""
        with self._lock:
            return {
                address: one.reviewer.name for address, one in self._of_others(reviewer).items()
            }

    def _of_others(self, reviewer: Reviewer) -> dict[str, _Claim]:
        now = time.monotonic()
        return {
            address: claim
            for address, claim in self._claims.items()
            if claim.until > now and not claim.reviewer.is_same(reviewer)
        }
